//! MirrorMaker 2, with the settings that `deploy/mirror.properties` gives operators.

use std::fs;

use anyhow::{Context, Result};

use crate::Kafka;
use crate::java::{Jvm, java};
use crate::process::Home;

const SETTINGS: &str = include_str!("../../deploy/mirror.properties");

/// It copies one topic by way of the source's proxy, and begins some seconds after it has started.
pub struct Mirror {
    jvm: Option<Jvm>,
    home: Home,
    tuning: crate::Tuning,
}

impl Mirror {
    pub fn start(source: &Kafka, target: &Kafka, topic: &str) -> Result<Self> {
        let settings = SETTINGS
            .replace("east-kafka-1:9092", &format!("127.0.0.1:{}", source.proxy.port))
            .replace("west-kafka-1:9092", &target.address())
            .replace("topics = fanline", &format!("topics = {topic}"))
            .replace("replication.factor = 3", "replication.factor = 1");
        let mut mirror = Self { jvm: None, home: Home::new()?, tuning: target.tuning };
        fs::write(mirror.home.path("mirror.properties"), settings)?;
        mirror.resume()?;
        Ok(mirror)
    }

    pub fn id(&self) -> Result<u32> {
        Ok(self.jvm.as_ref().context("it is stopped")?.id())
    }

    /// It records its progress only now and then, so it repeats records when it resumes.
    pub fn crash(&mut self) {
        self.jvm = None;
    }

    pub fn resume(&mut self) -> Result<()> {
        self.crash();
        let mut command = java("kafka", 512, self.tuning)?;
        command.args([
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "org.apache.kafka.connect.mirror.MirrorMaker",
            "mirror.properties",
            "--clusters",
            "west",
        ]);
        self.jvm = Some(Jvm::start(&self.home, &mut command, || true)?);
        Ok(())
    }
}
