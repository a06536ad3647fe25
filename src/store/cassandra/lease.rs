//! Which process is the writer. It is the one whose claim is the last in the log. An import claims it too, and
//! its claims keep a second import out.
//!
//! The lease only avoids wasted work. If two processes both believe that they hold it, the
//! [chain](super::chain) lets only one's batches count.
//!
//! A reading region has no writer, and its lease picks only the applier. Its copy of the log also holds other
//! regions' claims, so its own claims carry its name.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::Shared;
use super::kafka::Topic;
use super::records::{Claim, Id, LogRecord};
use crate::store::{Result, StoreError};

const RENEW_EVERY: Duration = Duration::from_millis(500);
/// Another node takes over once the lease has not been renewed for this long.
const EXPIRES_AFTER: Duration = Duration::from_millis(2_500);

#[derive(Clone, Copy)]
struct Holder {
    claim: Claim,
    /// A claim's age goes by this node's own timer once it is read, so that no clock can step it.
    read_at: Instant,
    age_when_read: Duration,
}

impl Holder {
    fn age(self) -> Duration {
        self.age_when_read + self.read_at.elapsed()
    }
}

#[derive(Default)]
struct Claims {
    last: Option<Holder>,
    /// The last claim of any import. A node's late renewal may follow it, and must not hide it.
    last_of_import: Option<Holder>,
    /// Whether this process is running an import.
    is_importing: bool,
    /// Whether it has just failed as the writer.
    is_stepping_down: bool,
}

#[derive(Default)]
pub struct Lease(watch::Sender<Claims>);

impl Lease {
    fn note_claim(&self, claim: Claim, now_ms: u64) {
        let age_when_read = Duration::from_millis(now_ms.saturating_sub(claim.unix_ms));
        let holder = Some(Holder { claim, read_at: Instant::now(), age_when_read });
        self.0.send_modify(|claims| {
            claims.last = holder;
            if claim.is_import {
                claims.last_of_import = holder;
            } else {
                claims.last_of_import.take_if(|it| it.claim.node == claim.node);
            }
        });
    }

    pub fn note_resignation(&self, node: Id) {
        self.0.send_modify(|claims| {
            claims.last.take_if(|it| it.claim.node == node);
            claims.last_of_import.take_if(|it| it.claim.node == node);
        });
    }

    pub fn is_held_by(&self, node: Id) -> bool {
        self.0.borrow().is_held_by(node)
    }

    pub async fn until_held_by(&self, node: Id, is_held: bool) {
        drop(self.0.subscribe().wait_for(|claims| claims.is_held_by(node) == is_held).await);
    }

    /// How long ago it was renewed. `None` if nobody holds it.
    pub fn age(&self) -> Option<Duration> {
        self.0.borrow().last.map(Holder::age)
    }

    pub fn has_expired(&self) -> bool {
        self.age().is_none_or(|age| age >= EXPIRES_AFTER)
    }

    /// The process that is running an import, if any is.
    fn importer(&self) -> Option<Id> {
        self.0.borrow().last_of_import.filter(|it| it.age() < EXPIRES_AFTER).map(|it| it.claim.node)
    }
}

impl Claims {
    fn is_held_by(&self, node: Id) -> bool {
        self.last.is_some_and(|it| it.claim.node == node)
    }
}

fn another_import() -> StoreError {
    StoreError::new("another import is running; imports go one at a time")
}

impl Shared {
    pub fn claim(&self) -> Claim {
        Claim {
            node: self.id,
            unix_ms: self.clock.now_ms(),
            is_import: self.lease.0.borrow().is_importing,
        }
    }

    /// A claim that is lost is made again.
    fn send_claim(&self) {
        let record = match &self.reading_region {
            Some(region) => LogRecord::ClaimInRegion { region, claim: self.claim() },
            None => LogRecord::Claim(self.claim()),
        };
        drop(self.kafka.append(Topic::Log, &record));
    }

    /// Takes a claim from the log, unless it is for another region's lease.
    pub fn note_claim(&self, claim: Claim, reading_region: Option<&str>) {
        if reading_region == self.reading_region.as_deref() {
            self.lease.note_claim(claim, self.clock.now_ms());
        }
    }

    /// Renews the lease while this process holds it, and takes it when it has expired. A process that
    /// cannot reach Cassandra does neither, so that one which can takes over.
    pub async fn keep_lease(&self) {
        loop {
            if !self.keyspace.is_silent()
                && self.should_claim().await
                && !self.lease.0.borrow().is_stepping_down
            {
                self.send_claim();
            }
            let mut claims = self.lease.0.subscribe();
            let was_held = claims.borrow().last.is_some();
            drop(timeout(RENEW_EVERY, claims.wait_for(|it| was_held && it.last.is_none())).await);
        }
    }

    async fn should_claim(&self) -> bool {
        // A node that is behind in the log cannot tell who holds the lease. That includes a writer which has
        // been frozen, or no longer reads its own claims back.
        if self.lease.has_expired() && self.pass_barrier().await.is_err() {
            return false;
        }
        let is_the_importer = self.claim().is_import && self.check_is_only_import().is_ok();
        is_the_importer || self.lease.is_held_by(self.id) || self.lease.has_expired()
    }

    /// Gives the lease up, and leaves the other nodes a moment to take it.
    pub async fn step_down(&self) {
        self.lease.0.send_modify(|claims| claims.is_stepping_down = true);
        self.resign();
        tokio::time::sleep(RENEW_EVERY).await;
        self.lease.0.send_modify(|claims| claims.is_stepping_down = false);
    }

    /// Takes the lease from whoever holds it. An import's steps are code and not requests, so it must be the
    /// writer itself. It also decides the nodes' requests meanwhile.
    pub async fn begin_import(&self) -> Result<()> {
        self.refuse_in_reading_region()?;
        self.pass_barrier().await?;
        // An import that has just been killed holds the lease for a moment longer.
        let began = Instant::now();
        while self.lease.importer().is_some() && began.elapsed() < EXPIRES_AFTER {
            tokio::time::sleep(RENEW_EVERY / 5).await;
            self.pass_barrier().await?;
        }
        let mut was_importing = true;
        if self.lease.importer().is_none() {
            self.lease
                .0
                .send_modify(|it| was_importing = std::mem::replace(&mut it.is_importing, true));
        }
        if was_importing {
            return Err(another_import());
        }
        self.send_claim();
        Ok(())
    }

    pub fn check_is_only_import(&self) -> Result<()> {
        let last = self.lease.0.borrow().last_of_import;
        last.filter(|it| it.claim.node != self.id && it.age() < EXPIRES_AFTER)
            .map_or(Ok(()), |_| Err(another_import()))
    }

    pub fn end_import(&self) {
        self.lease.0.send_modify(|claims| claims.is_importing = false);
        self.resign();
    }

    pub fn resign(&self) {
        // If this is lost, the lease expires instead.
        drop(self.kafka.append(Topic::Log, &LogRecord::Resign { node: self.id }));
    }
}
