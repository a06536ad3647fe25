//! Creates the topics, refuses settings that could lose a write, and trims what is no longer needed.

use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode::{
    self, TopicAlreadyExists, TopicAuthorizationFailed, UnknownTopicOrPartition,
};
use rdkafka::{Offset, TopicPartitionList};
use tokio::task::spawn_blocking;

use super::failures::lacks;
use super::{Kafka, PARTITION, Topic};
use crate::clock::millis;
use crate::store::cassandra::records::PART_BYTES;
use crate::store::cassandra::retry::retrying;
use crate::store::{OpenError, Result, StoreError};

const TOPICS: [Topic; 2] = [Topic::Log, Topic::Requests];
const LONGEST_SEGMENT: Duration = Duration::from_secs(600);
const SHORTEST_SEGMENT: Duration = Duration::from_secs(1);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(50);

/// A setting that a topic must have.
struct Need {
    name: &'static str,
    /// What Fanline creates a topic with.
    value: String,
    /// What is accepted.
    rule: Rule,
    otherwise: &'static str,
}

enum Rule {
    Equal,
    AtLeast(u64),
    AtMost(u64),
}

impl Need {
    /// The error for a value that is not accepted.
    fn fault(&self, topic: &str, value: &str) -> Option<String> {
        let Self { name, otherwise, .. } = self;
        let number = value.parse::<u64>();
        let (is_met, needed) = match self.rule {
            Rule::Equal => (value == self.value, self.value.clone()),
            Rule::AtLeast(least) => {
                (number.is_ok_and(|it| it >= least), format!("at least {least}"))
            }
            Rule::AtMost(most) => (number.is_ok_and(|it| it <= most), format!("at most {most}")),
        };
        (!is_met).then(|| {
            format!(
                "the Kafka topic {topic} has {name}={value}, and needs {needed}, or {otherwise}"
            )
        })
    }
}

/// What keeps every acknowledged write.
fn needs_of_durability(replicas: usize) -> Vec<Need> {
    let equal = |name, value: &str, otherwise| Need {
        name,
        value: value.into(),
        rule: Rule::Equal,
        otherwise,
    };
    let at_least = |name, least: usize, otherwise| Need {
        name,
        value: least.to_string(),
        rule: Rule::AtLeast(least as u64),
        otherwise,
    };
    let deletes_too_early = "Kafka could delete writes that are not in Cassandra yet";
    vec![
        equal("retention.ms", "-1", deletes_too_early),
        equal("retention.bytes", "-1", deletes_too_early),
        equal("cleanup.policy", "delete", "compaction would break the chain of writes"),
        equal("unclean.leader.election.enable", "false", "a broker that lacks writes could lead"),
        equal("flush.messages", "1", "a power loss could lose acknowledged writes"),
        at_least(
            "min.insync.replicas",
            replicas / 2 + 1,
            "a write could be acknowledged by too few brokers",
        ),
        at_least("max.message.bytes", PART_BYTES * 3 / 2, "large writes would fail"),
    ]
}

fn need_of_retention(retention: Duration) -> Need {
    Need {
        name: "segment.ms",
        value: millis((retention / 8).clamp(SHORTEST_SEGMENT, LONGEST_SEGMENT)).to_string(),
        rule: Rule::AtMost(millis((retention / 2).max(SHORTEST_SEGMENT))),
        otherwise: "deleted text would stay on disk for much longer than log.retention",
    }
}

fn all_needs(replicas: usize, retention: Duration) -> Vec<Need> {
    needs_of_durability(replicas).into_iter().chain([need_of_retention(retention)]).collect()
}

struct Placement {
    brokers: usize,
    /// How many replicas the topic has. `None` if there is no such topic.
    replicas: Option<usize>,
}

impl Kafka {
    fn options(&self) -> AdminOptions {
        AdminOptions::new()
            .request_timeout(Some(self.timeout))
            .operation_timeout(Some(self.timeout))
    }

    async fn placement(&self, topic: Topic) -> Result<Placement> {
        let (admin, name, timeout) =
            (self.admin.clone(), self.name(topic).to_owned(), self.timeout);
        let asked = spawn_blocking(move || admin.inner().fetch_metadata(Some(&name), timeout));
        let metadata = asked.await.map_err(StoreError::new)?.map_err(|_| {
            let cause = self.no_answer();
            StoreError::new(format!(
                "{cause}; store.log_url must name the brokers as their certificates do, and have the login and the TLS that they ask for"
            ))
        })?;
        let found = metadata.topics().first();
        let replicas = match found.and_then(|topic| topic.error()).map(RDKafkaErrorCode::from) {
            None | Some(UnknownTopicOrPartition) => {
                found.and_then(|topic| topic.partitions().first()).map(|it| it.replicas().len())
            }
            Some(error) => return Err(self.refused(topic, "Describe", error)),
        };
        Ok(Placement { brokers: metadata.brokers().len(), replicas })
    }

    /// `permission` is the one that the call takes.
    fn refused(&self, topic: Topic, permission: &str, error: RDKafkaErrorCode) -> StoreError {
        StoreError::new(match error {
            TopicAuthorizationFailed => lacks(permission, self.name(topic)),
            _ => format!("Kafka refuses the topic {}: {error}", self.name(topic)),
        })
    }

    /// Tells the log's topic from one of the same name in another cluster.
    pub async fn full_name(&self) -> Result<String> {
        let (admin, timeout) = (self.admin.clone(), self.timeout);
        let asked = spawn_blocking(move || admin.inner().fetch_cluster_id(timeout));
        let cluster = asked.await.map_err(StoreError::new)?.ok_or_else(|| self.no_answer())?;
        Ok(format!("the topic {} of the Kafka cluster {cluster}", self.name(Topic::Log)))
    }

    pub async fn has_log(&self) -> Result<bool> {
        Ok(self.placement(Topic::Log).await?.replicas.is_some())
    }

    /// Creates the topics if need be, and checks their settings and this user's permissions. Several nodes may do so at once.
    pub async fn prepare_topics(
        &self,
        replicas: usize,
        retention: Duration,
    ) -> std::result::Result<(), OpenError> {
        let needs = all_needs(replicas, retention);
        for topic in TOPICS {
            if !self.exists_with_replicas(topic, replicas).await? {
                self.create(topic, replicas, &needs).await?;
            }
            self.fault_of(topic, &needs).await?.map(OpenError::Unfit).map_or(Ok(()), Err)?;
        }
        self.check_requests_pass().await?;
        self.check_trimming(Topic::Log).await?;
        Ok(self.check_trimming(Topic::Requests).await?)
    }

    /// Checks the topics that exist, and that there are enough brokers for the others.
    pub async fn check_topics(
        &self,
        replicas: usize,
        retention: Duration,
    ) -> std::result::Result<(), OpenError> {
        for topic in TOPICS {
            if self.exists_with_replicas(topic, replicas).await?
                && let Some(fault) = self.fault_of(topic, &all_needs(replicas, retention)).await?
            {
                return Err(OpenError::Unfit(fault));
            }
        }
        Ok(())
    }

    /// Returns whether the topic exists. It is an error if it has, or would have, fewer than `replicas`.
    async fn exists_with_replicas(
        &self,
        topic: Topic,
        replicas: usize,
    ) -> std::result::Result<bool, OpenError> {
        match self.placement(topic).await? {
            Placement { replicas: Some(count), .. } if count < replicas => {
                Err(OpenError::Unfit(format!(
                    "store.replicas is {replicas}, and the Kafka topic {} has only {count}",
                    self.name(topic)
                )))
            }
            Placement { replicas: None, brokers, .. } if brokers < replicas => {
                Err(OpenError::Unfit(format!(
                    "store.replicas is {replicas}, and the number of Kafka's brokers is only {brokers}"
                )))
            }
            Placement { replicas, .. } => Ok(replicas.is_some()),
        }
    }

    /// It trims nothing, and fails only for a missing permission. A broker that is down must not stop a start.
    async fn check_trimming(&self, topic: Topic) -> Result<()> {
        let is_permitted = || async {
            let answer = self.admin.delete_records(&self.place(topic, 0)?, &self.options()).await?;
            match answer.elements().iter().try_for_each(|partition| partition.error()) {
                Err(error) if error.rdkafka_error_code() == Some(TopicAuthorizationFailed) => {
                    Ok(false)
                }
                trimmed => Ok(trimmed.map(|()| true)?),
            }
        };
        match retrying(self.timeout, is_permitted).await {
            Ok(false) => Err(self.refused(topic, "Delete", TopicAuthorizationFailed)),
            _ => Ok(()),
        }
    }

    /// Appends a record that is no request, and reads it back. The barrier does the same for the log.
    async fn check_requests_pass(&self) -> Result<()> {
        let offsets = retrying(self.timeout, || self.offsets(Topic::Requests)).await?;
        let reader = self.read_from(Topic::Requests, offsets.end)?;
        self.append(Topic::Requests, &())?;
        let read = tokio::time::timeout(self.timeout, reader.next()).await.map(drop);
        spawn_blocking(|| drop(reader));
        read.map_err(|_| self.no_answer())
    }

    async fn create(&self, topic: Topic, replicas: usize, needs: &[Need]) -> Result<()> {
        let replication = TopicReplication::Fixed(replicas as i32);
        let new = NewTopic::new(self.name(topic), 1, replication);
        // Trimming goes by the records' times, which must not depend on the nodes' clocks.
        let new = new.set("message.timestamp.type", "LogAppendTime");
        let new = needs.iter().fold(new, |new, need| new.set(need.name, &need.value));
        match self.admin.create_topics([&new], &self.options()).await?.pop() {
            Some(Err((_, error))) if error != TopicAlreadyExists => {
                Err(self.refused(topic, "Create", error))
            }
            _ => Ok(()),
        }
    }

    /// Finds out whether a topic's settings have been changed so that a write could be lost.
    pub async fn check_settings(&self, replicas: usize) -> Result<()> {
        let needs = needs_of_durability(replicas);
        let fault = self
            .fault_of(Topic::Log, &needs)
            .await?
            .or(self.fault_of(Topic::Requests, &needs).await?);
        *self.unsafe_setting.lock() = fault;
        Ok(())
    }

    /// What the last check found wrong.
    pub fn unsafe_setting(&self) -> Option<String> {
        self.unsafe_setting.lock().clone()
    }

    async fn fault_of(&self, topic: Topic, needs: &[Need]) -> Result<Option<String>> {
        let (name, began) = (self.name(topic), Instant::now());
        // A broker may not have heard of a new topic yet. It then tells no settings.
        while began.elapsed() < self.timeout {
            let resource = ResourceSpecifier::Topic(name);
            let described = self.admin.describe_configs([&resource], &self.options()).await?.pop();
            if let Some(Ok(settings)) =
                described.filter(|it| it.as_ref().is_ok_and(|it| !it.entries.is_empty()))
            {
                let value =
                    |need: &Need| settings.get(need.name).and_then(|it| it.value.as_deref());
                return Ok(needs
                    .iter()
                    .find_map(|need| need.fault(name, value(need).unwrap_or_default())));
            }
            tokio::time::sleep(ASK_AGAIN_AFTER).await;
        }
        Err(StoreError::new(format!(
            "Kafka does not tell the settings of the topic {name}; that takes DescribeConfigs on it"
        )))
    }

    /// The offsets that the topic holds.
    pub async fn offsets(&self, topic: Topic) -> Result<Range<i64>> {
        let (admin, name, timeout) =
            (self.admin.clone(), self.name(topic).to_owned(), self.timeout);
        let asked =
            spawn_blocking(move || admin.inner().fetch_watermarks(&name, PARTITION, timeout));
        let (start, end) = asked.await.map_err(StoreError::new)??;
        Ok(start..end)
    }

    /// The offset of the log's first record from this time on, if there is one.
    pub async fn first_offset_since(&self, unix_ms: u64) -> Result<Option<i64>> {
        let (config, timeout) = (self.config.clone(), self.timeout);
        let time = self.place(Topic::Log, unix_ms.cast_signed())?;
        let asked = spawn_blocking(move || {
            config
                .create::<BaseConsumer>()
                .and_then(|client| client.offsets_for_times(time, timeout))
        });
        first_offset_in(&asked.await.map_err(StoreError::new)??)
    }

    pub async fn delete_below(&self, topic: Topic, offset: i64) -> Result<()> {
        let place = self.place(topic, offset)?;
        first_offset_in(&self.admin.delete_records(&place, &self.options()).await?).map(drop)
    }
}

fn first_offset_in(answer: &TopicPartitionList) -> Result<Option<i64>> {
    let Some(partition) = answer.elements().pop() else { return Ok(None) };
    partition.error()?;
    Ok(if let Offset::Offset(offset) = partition.offset() { Some(offset) } else { None })
}
