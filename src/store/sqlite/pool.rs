//! Lends connections to tokio's blocking threads.

use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use crate::store::{Result, StoreError};

pub struct Pool {
    idle: Arc<Mutex<Vec<Connection>>>,
    turns: Arc<Semaphore>,
}

impl Pool {
    pub fn new(connections: Vec<Connection>) -> Self {
        let turns = Arc::new(Semaphore::new(connections.len()));
        Self { idle: Arc::new(Mutex::new(connections)), turns }
    }

    /// Once started, the work runs to its end even if the caller goes away.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turns.clone().acquire_owned().await.map_err(StoreError::new)?;
        let idle = self.idle.clone();
        let task = tokio::task::spawn_blocking(move || {
            let mut db = idle.lock().pop().ok_or_else(|| StoreError::new("lost a connection"))?;
            let result = work(&mut db);
            idle.lock().push(db);
            drop(turn);
            result
        });
        task.await.map_err(StoreError::new)?
    }
}
