//! Apache Kafka, in which every server is both a broker and a controller.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::java::{Jvm, Tuning, java};
use crate::process::{Home, free_port, output, wait_until};
use crate::proxy::Proxy;

#[derive(Clone, Default)]
pub struct KafkaOptions {
    pub tuning: Tuning,
    /// Clients must then use TLS, and log in as `ana` with this password. She has no permissions at first.
    pub security: Option<KafkaSecurity>,
}

#[derive(Clone)]
pub struct KafkaSecurity {
    pub password: &'static str,
    /// The server's key and certificate, in one PEM text.
    pub identity: String,
}

pub struct Kafka {
    jvm: Option<Jvm>,
    home: Home,
    pub port: u16,
    /// A broker tells its clients where to connect, so this leads to a listener that names the proxy.
    pub proxy: Proxy,
    pub(crate) tuning: Tuning,
}

impl Kafka {
    pub fn start(options: &KafkaOptions) -> Result<Self> {
        Self::cluster(1, options)?.pop().context("no broker")
    }

    /// A broker's id is its index.
    pub fn cluster(size: usize, options: &KafkaOptions) -> Result<Vec<Self>> {
        let controllers: Vec<_> = (0..size).map(|_| free_port()).collect();
        let brokers = (0..size).map(|id| Self::format(id, &controllers, options));
        let mut brokers = brokers.collect::<Result<Vec<_>>>()?;
        // None is ready until most of them run.
        brokers.iter_mut().try_for_each(Self::launch)?;
        brokers.iter().try_for_each(Self::until_ready)?;
        Ok(brokers)
    }

    fn format(id: usize, controllers: &[u16], options: &KafkaOptions) -> Result<Self> {
        let (home, [port, inner, proxied]) = (Home::new()?, [(); 3].map(|()| free_port()));
        let proxy = Proxy::to(proxied)?;
        let protocol = if options.security.is_some() { "SASL_SSL" } else { "PLAINTEXT" };
        // Each has a name, a protocol, the port that it listens on, and the port that it tells clients.
        let listeners = [
            ("CONTROLLER", "PLAINTEXT", controllers[id], controllers[id]),
            ("INNER", "PLAINTEXT", inner, inner),
            ("CLIENTS", protocol, port, port),
            ("PROXIED", "PLAINTEXT", proxied, proxy.port),
        ];
        let each = |text: fn(&(&str, &str, u16, u16)) -> String| {
            listeners.iter().map(text).collect::<Vec<_>>().join(",")
        };
        let voters =
            controllers.iter().enumerate().map(|(id, port)| format!("{id}@127.0.0.1:{port}"));
        let mut properties = format!(
            "process.roles=broker,controller
node.id={id}
log.dirs=data
controller.quorum.voters={}
controller.listener.names=CONTROLLER
inter.broker.listener.name=INNER
listeners={}
advertised.listeners={}
listener.security.protocol.map={}
num.network.threads=1
num.io.threads=4
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
log.cleaner.dedupe.buffer.size=2097152
",
            voters.collect::<Vec<_>>().join(","),
            each(|(name, _, port, _)| format!("{name}://127.0.0.1:{port}")),
            each(|(name, _, _, told)| format!("{name}://127.0.0.1:{told}")),
            each(|(name, protocol, ..)| format!("{name}:{protocol}")),
        );
        let mut format = java("kafka", 256, Tuning::ForTests)?;
        format.args([
            "kafka.tools.StorageTool",
            "format",
            "-t",
            // An id has 22 characters, and no two clusters here have the same first controller.
            &format!("fanline-testbed-{:05}A", controllers[0]),
            "-c",
            "server.properties",
        ]);
        if let Some(KafkaSecurity { password, identity }) = &options.security {
            fs::write(home.path("identity.pem"), identity)?;
            properties += "ssl.keystore.type=PEM
ssl.keystore.location=identity.pem
sasl.enabled.mechanisms=SCRAM-SHA-512
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
listener.name.clients.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
";
            format.arg("--add-scram").arg(format!("SCRAM-SHA-512=[name=ana,password={password}]"));
        }
        fs::write(home.path("server.properties"), properties)?;
        output(format.current_dir(home.path("")))?;
        Ok(Self { jvm: None, home, port, proxy, tuning: options.tuning })
    }

    fn command(&self) -> Result<Command> {
        let mut command = java("kafka", 512, self.tuning)?;
        command.args([
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
            "kafka.Kafka",
            "server.properties",
        ]);
        Ok(command)
    }

    fn launch(&mut self) -> Result<()> {
        self.crash();
        self.jvm = Some(Jvm::start(&self.home, &mut self.command()?, || true)?);
        Ok(())
    }

    fn until_ready(&self) -> Result<()> {
        let log = || fs::read_to_string(self.home.path("log")).unwrap_or_default();
        wait_until("Kafka is ready", || Ok(log().contains("Kafka Server started")))
            .with_context(log)
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Changes `ana`'s permissions. The arguments are those of `kafka-acls`.
    pub fn change_permissions(&self, arguments: &str) -> Result<()> {
        let mut command = java("kafka", 128, Tuning::ForTests)?;
        command.args([
            "org.apache.kafka.tools.AclCommand",
            "--force",
            "--allow-principal=User:ana",
        ]);
        command.arg(format!("--bootstrap-server=127.0.0.1:{}", self.proxy.port));
        output(command.args(arguments.split(' '))).map(drop)
    }

    pub fn id(&self) -> Result<u32> {
        Ok(self.jvm.as_ref().context("it is stopped")?.id())
    }

    pub fn crash(&mut self) {
        self.jvm = None;
    }

    pub fn resume(&mut self) -> Result<()> {
        self.launch()?;
        self.until_ready()
    }
}
