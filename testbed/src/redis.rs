//! Redis, alone or as a cluster. `REDIS_SERVER` names another program for it, such as Valkey's.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use redis::{Connection, FromRedisValue};

use crate::process::{Home, Running, Signal, free_port, wait_until};

const SLOTS: u32 = 16_384;

pub struct Redis {
    running: Option<Running>,
    home: Home,
    pub port: u16,
    options: Vec<String>,
}

impl Redis {
    pub fn program() -> PathBuf {
        std::env::var_os("REDIS_SERVER").unwrap_or("redis-server".into()).into()
    }

    pub fn start(options: &[&str]) -> Result<Self> {
        let options = options.iter().map(ToString::to_string).collect();
        let mut redis = Self { running: None, home: Home::new()?, port: free_port(), options };
        redis.resume()?;
        Ok(redis)
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn id(&self) -> Result<u32> {
        Ok(self.running.as_ref().context("it is stopped")?.id())
    }

    pub fn crash(&mut self) {
        self.running = None;
    }

    /// It comes back with what it had at its last `SAVE`, if any.
    pub fn resume(&mut self) -> Result<()> {
        self.crash();
        let mut command = Command::new(Self::program());
        command.current_dir(self.home.path("")).args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
        ]);
        command.arg(self.port.to_string()).args(&self.options);
        let is_ready = || match self.call::<String>("PING") {
            Ok(_) => true,
            Err(error) => error.to_string().contains("NOAUTH"),
        };
        self.running = Some(self.home.serve(&mut command, Signal::KILL, is_ready)?);
        Ok(())
    }

    pub fn connect(&self) -> Result<Connection> {
        Ok(redis::Client::open(self.url())?.get_connection()?)
    }

    /// The command's words have blanks between them.
    pub fn call<T: FromRedisValue>(&self, command: &str) -> Result<T> {
        let mut words = redis::Cmd::new();
        command.split(' ').for_each(|word| _ = words.arg(word));
        Ok(words.query(&mut self.connect()?)?)
    }

    /// A number that `INFO` gives.
    pub fn figure(&self, name: &str) -> Result<f64> {
        self.call::<redis::InfoDict>("INFO")?
            .get(name)
            .with_context(|| format!("INFO has no {name}"))
    }
}

/// Three primaries, and then a replica of each.
pub struct RedisCluster {
    pub servers: Vec<Redis>,
}

impl RedisCluster {
    pub fn start() -> Result<Self> {
        let buses = [(); 6].map(|()| free_port().to_string());
        let start = |bus: &String| {
            let options = "--cluster-enabled yes --repl-diskless-sync-delay 0 \
                --cluster-replica-validity-factor 0 --cluster-require-full-coverage no --cluster-port";
            Redis::start(&options.split(' ').chain([&**bus]).collect::<Vec<_>>())
        };
        let servers: Vec<_> = buses.iter().map(start).collect::<Result<_>>()?;
        for (n, server) in (0..).zip(&servers) {
            server.call::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", n + 1))?;
            if n < 3 {
                let (first, last) = (SLOTS * n / 3, SLOTS * (n + 1) / 3 - 1);
                server.call::<()>(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"))?;
            }
        }
        for (n, server) in servers.iter().enumerate() {
            for (other, bus) in servers.iter().zip(&buses).take(n) {
                server.call::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", other.port))?;
            }
        }
        for (primary, replica) in servers.iter().zip(&servers[3..]) {
            let command = format!("CLUSTER REPLICATE {}", primary.call::<String>("CLUSTER MYID")?);
            wait_until("a replica knows its primary", || Ok(replica.call::<()>(&command).is_ok()))?;
        }
        for server in &servers {
            wait_until("the cluster is whole", || {
                Ok(server
                    .call::<String>("CLUSTER INFO")?
                    .contains("cluster_state:ok\r\ncluster_slots_assigned:16384")
                    && server.call::<String>("CLUSTER NODES")?.matches("slave").count() == 3
                    && !server.call::<String>("INFO replication")?.contains("link_status:down"))
            })?;
        }
        Ok(Self { servers })
    }

    pub fn url(&self) -> String {
        let hosts: Vec<_> =
            self.servers[..3].iter().map(|it| format!("127.0.0.1:{}", it.port)).collect();
        format!("redis+cluster://{}", hosts.join(","))
    }

    /// Moves a slot as `redis-cli --cluster reshard` does, and calls `between` after each few keys.
    pub fn move_slot(&self, slot: u16, from: &Redis, to: &Redis, between: impl Fn()) -> Result<()> {
        let (source, target): (String, String) =
            (from.call("CLUSTER MYID")?, to.call("CLUSTER MYID")?);
        to.call::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {source}"))?;
        from.call::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {target}"))?;
        loop {
            let keys: Vec<String> = from.call(&format!("CLUSTER GETKEYSINSLOT {slot} 2"))?;
            if keys.is_empty() {
                break;
            }
            from.call::<()>(&format!(
                "MIGRATE 127.0.0.1 {}  0 5000 KEYS {}",
                to.port,
                keys.join(" ")
            ))?;
            between();
        }
        [to, from]
            .iter()
            .try_for_each(|server| server.call(&format!("CLUSTER SETSLOT {slot} NODE {target}")))
    }
}
