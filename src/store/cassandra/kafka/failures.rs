//! Keeps the reasons that the Kafka client reports on the side, because a call that waits for a broker only
//! times out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};

use crate::store::StoreError;

#[derive(Clone, Default)]
pub struct Failures(Arc<Mutex<Latest>>);

#[derive(Default)]
struct Latest {
    error: Option<String>,
    /// A login or a permission that a broker has refused, and when. It explains the errors that follow it.
    refusal: Option<(String, Instant)>,
}

pub fn lacks(permission: &str, topic: &str) -> String {
    format!("Kafka refuses the topic {topic}, because the user lacks {permission} on it")
}

impl Failures {
    pub fn note_refusal(&self, refusal: String) {
        self.0.lock().refusal = Some((refusal, Instant::now()));
    }

    pub fn refusal_within(&self, period: Duration) -> Option<String> {
        let refusal = self.0.lock().refusal.clone();
        refusal.filter(|(_, at)| at.elapsed() < period).map(|(refusal, _)| refusal)
    }

    /// The error for a call that has waited for so long in vain.
    pub fn no_answer(&self, timeout: Duration) -> StoreError {
        let error = self.0.lock().error.clone();
        let error = error.map_or(String::new(), |error| format!("; its last error was: {error}"));
        let silence = format!("Kafka did not answer within store.timeout{error}");
        StoreError::new(self.refusal_within(timeout * 2).unwrap_or(silence))
    }
}

impl ClientContext for Failures {
    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AllBrokersDown) => {}
            Some(RDKafkaErrorCode::Authentication) => {
                self.note_refusal(format!("Kafka refuses the login: {reason}"))
            }
            _ => self.0.lock().error = Some(reason.replace("ssl.ca.location", "store.ca_file")),
        }
    }
}

impl ConsumerContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    /// Nobody waits for this. A record has arrived when it is read back.
    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        let Err((error, record)) = result else { return };
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::MessageTimedOut) => {}
            Some(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                self.note_refusal(lacks("Write", record.topic()))
            }
            _ => self.0.lock().error = Some(error.to_string()),
        }
    }
}
