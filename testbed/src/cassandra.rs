//! Apache Cassandra: one node, or a cluster on 127.0.0.1 and the addresses after it.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::java::{Jvm, Tuning, jars, java};
use crate::process::{Home, free_port, output};

const OPENED_PACKAGES: &str = "java.base/java.io java.base/java.lang java.base/java.lang.reflect \
    java.base/java.nio java.base/java.util java.base/java.util.concurrent \
    java.base/java.util.concurrent.atomic java.base/jdk.internal.misc java.base/jdk.internal.ref \
    java.base/sun.nio.ch java.rmi/sun.rmi.registry java.management.rmi/com.sun.jmx.remote.internal.rmi \
    jdk.unsupported/sun.misc";
const LOGGING: &str = r#"<configuration>
    <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
        <encoder><pattern>%level %date{HH:mm:ss.SSS} %msg%n</pattern></encoder>
    </appender>
    <root level="WARN"><appender-ref ref="out"/></root>
</configuration>"#;

#[derive(Clone)]
pub struct CassandraOptions {
    pub tuning: Tuning,
    /// As for `nice`.
    pub niceness: u8,
    pub commitlog_sync: &'static str,
    /// Further lines of `cassandra.yaml`.
    pub yaml: String,
    /// Schema changes are several times faster, and a node that is killed loses them.
    pub skips_schema_sync: bool,
    pub has_nodetool: bool,
}

impl Default for CassandraOptions {
    fn default() -> Self {
        Self {
            tuning: Tuning::ForTests,
            niceness: 0,
            commitlog_sync: "batch",
            yaml: String::new(),
            skips_schema_sync: false,
            has_nodetool: false,
        }
    }
}

pub struct Cassandra {
    jvm: Option<Jvm>,
    home: Home,
    /// Its place in its cluster, from 1. It is the last byte of its address.
    number: u8,
    pub port: u16,
    storage_port: u16,
    jmx_port: u16,
    /// For its next start.
    pub options: CassandraOptions,
}

fn cassandra_java(heap_mib: u32, tuning: Tuning) -> Result<Command> {
    let mut command = java("cassandra", heap_mib, tuning)?;
    command.args(
        OPENED_PACKAGES.split(' ').map(|package| format!("--add-opens={package}=ALL-UNNAMED")),
    );
    Ok(command)
}

impl Cassandra {
    pub fn start(options: CassandraOptions) -> Result<Self> {
        Self::start_at(1, free_port(), free_port(), options)
    }

    /// Starts a further node of the cluster whose first node this is. It takes over no data.
    pub fn start_node(&self, number: u8, options: CassandraOptions) -> Result<Self> {
        Self::start_at(number, self.port, self.storage_port, options)
    }

    fn start_at(
        number: u8,
        port: u16,
        storage_port: u16,
        options: CassandraOptions,
    ) -> Result<Self> {
        let (home, jmx_port) = (Home::new()?, free_port());
        let mut node = Self { jvm: None, home, number, port, storage_port, jmx_port, options };
        node.resume()?;
        Ok(node)
    }

    pub fn address(&self) -> String {
        format!("127.0.0.{}:{}", self.number, self.port)
    }

    pub fn id(&self) -> Result<u32> {
        Ok(self.jvm.as_ref().context("it is stopped")?.id())
    }

    /// Its warnings and errors since it last started.
    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.home.path("log"))?)
    }

    pub fn nodetool(&self, arguments: &str) -> Result<String> {
        let mut command = cassandra_java(128, Tuning::ForTests)?;
        command.arg(format!("-Duser.home={}", self.home.path("").display()));
        command.arg("org.apache.cassandra.tools.NodeTool").arg("-p").arg(self.jmx_port.to_string());
        output(command.args(arguments.split(' ')))
    }

    /// It has a folder for each of the keyspace's tables.
    pub fn folder_of(&self, keyspace: &str) -> PathBuf {
        self.home.path("data").join("data").join(keyspace)
    }

    pub fn crash(&mut self) {
        self.jvm = None;
    }

    pub fn resume(&mut self) -> Result<()> {
        self.crash();
        let path = |name| self.home.path(name).display().to_string();
        fs::write(path("cassandra.yaml"), self.yaml())?;
        fs::write(path("logback.xml"), LOGGING)?;
        let mut files = fs::read_dir(jars("cassandra")?)?.flatten();
        let jamm = files.find(|file| file.file_name().to_string_lossy().starts_with("jamm-"));

        let heap_mib = if self.options.tuning == Tuning::ForTests { 1_024 } else { 4_096 };
        let mut command = cassandra_java(heap_mib, self.options.tuning)?;
        command.arg(format!(
            "-javaagent:{}",
            jamm.context("the jamm jar is missing")?.path().display()
        ));
        command.args(
            self.options
                .has_nodetool
                .then(|| format!("-Dcassandra.jmx.local.port={}", self.jmx_port)),
        );
        command.args([
            format!("-Dcassandra.config=file://{}", path("cassandra.yaml")),
            format!("-Dcassandra.storagedir={}", path("data")),
            format!("-Dlogback.configurationFile={}", path("logback.xml")),
            format!("-Dcassandra.unsafesystem={}", self.options.skips_schema_sync),
        ]);
        command.args([
            "-Dcassandra-foreground=yes",
            "-Dcassandra.skip_wait_for_gossip_to_settle=0",
            "-Dcassandra.ring_delay_ms=1000",
            "-Dcassandra.superuser_setup_delay_ms=0",
            "org.apache.cassandra.service.CassandraDaemon",
        ]);
        let mut niced = Command::new("nice");
        niced.arg(format!("-n{}", self.options.niceness)).arg("java").args(command.get_args());
        let address = self.address();
        self.jvm =
            Some(Jvm::start(&self.home, &mut niced, || TcpStream::connect(&address).is_ok())?);
        Ok(())
    }

    fn yaml(&self) -> String {
        let Self { number, port, storage_port, .. } = self;
        let CassandraOptions { commitlog_sync, yaml, .. } = &self.options;
        let period = if *commitlog_sync == "periodic" { "commitlog_sync_period: 10s" } else { "" };
        // Three nodes share the ring evenly.
        let token = (i64::from(*number) - 2) * (i64::MAX / 3 * 2);
        format!(
            "cluster_name: testbed
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
num_tokens: 1
initial_token: {token}
auto_bootstrap: false
auto_snapshot: false
listen_address: 127.0.0.{number}
rpc_address: 127.0.0.{number}
storage_port: {storage_port}
native_transport_port: {port}
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters: [{{seeds: '127.0.0.1:{storage_port}'}}]
commitlog_sync: {commitlog_sync}
{period}
{yaml}
"
        )
    }
}
