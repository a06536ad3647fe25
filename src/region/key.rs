//! How a reading region shows the writing one that its store is a replica of that region's.

use std::sync::Arc;

use axum::http::HeaderName;
use constant_time_eq::constant_time_eq;

use super::Refusal;
use crate::store::SharedStore;

/// Every call between regions has this header.
pub const REGION_KEY: HeaderName = HeaderName::from_static("fanline-region-key");

/// It has two parts. The first is made from the store's secret, so it needs no setting, and no client can know it.
/// The second is the store's id, which tells the store from its copies.
#[derive(Clone)]
pub struct RegionKey {
    pub store: Arc<dyn SharedStore>,
}

impl RegionKey {
    fn proof(&self) -> String {
        blake3::keyed_hash(&self.store.cursor_key(), b"region").to_hex().to_string()
    }

    pub fn text(&self) -> String {
        self.proof() + &self.store.id().borrow()
    }

    pub fn check(&self, given: &[u8]) -> Result<(), Refusal> {
        let proof = self.proof();
        match given
            .split_at_checked(proof.len())
            .filter(|it| constant_time_eq(it.0, proof.as_bytes()))
        {
            Some((_, id)) if id == self.store.id().borrow().as_bytes() => Ok(()),
            Some(_) => Err(Refusal::OtherId),
            None => Err(Refusal::OtherStore),
        }
    }
}
