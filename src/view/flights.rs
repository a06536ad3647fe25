//! The loads that are in progress, so that a miss is loaded once for all who wait for it.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// A load in progress. The semaphore has no permits and is closed when the load is over, which wakes
/// all who wait on it.
type Flight = Arc<Semaphore>;

pub struct Flights<Key>(Mutex<HashMap<Key, Flight>>);

impl<Key> Default for Flights<Key> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Key: Clone + Eq + Hash> Flights<Key> {
    /// Claims the keys that nobody is loading yet.
    pub fn claim(&self, keys: &[Key]) -> Claim<'_, Key> {
        let flight = Arc::new(Semaphore::new(0));
        let mut claim = Claim { flights: self, keys: Vec::new(), flight, others: Vec::new() };
        let mut flights = self.0.lock();
        for key in keys {
            match flights.get(key) {
                Some(other) => claim.others.push(other.clone()),
                None => {
                    flights.insert(key.clone(), claim.flight.clone());
                    claim.keys.push(key.clone());
                }
            }
        }
        claim
    }
}

/// The duty to load some keys. Dropping it wakes whoever waits for them, also on an error or when
/// the request is cancelled.
pub struct Claim<'a, Key: Eq + Hash> {
    flights: &'a Flights<Key>,
    pub keys: Vec<Key>,
    flight: Flight,
    others: Vec<Flight>,
}

impl<Key: Eq + Hash> Claim<'_, Key> {
    /// Releases this claim, then waits for the loads of the keys that others had claimed.
    pub async fn wait_for_others(mut self) {
        let others = std::mem::take(&mut self.others);
        drop(self);
        for flight in others {
            drop(flight.acquire().await);
        }
    }
}

impl<Key: Eq + Hash> Drop for Claim<'_, Key> {
    fn drop(&mut self) {
        let mut flights = self.flights.0.lock();
        for key in &self.keys {
            flights.remove(key);
        }
        self.flight.close();
    }
}
