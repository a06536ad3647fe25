//! How many rows a second Cassandra takes from the bare driver.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::statement::Consistency;
use scylla::statement::prepared::PreparedStatement;

use crate::workload::text;

const WRITES_AT_ONCE: usize = 256;
const SET_UP: [&str; 2] = [
    "CREATE KEYSPACE bare WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
    "CREATE TABLE bare.posts (id bigint PRIMARY KEY, text text)",
];

pub struct BareDriver {
    session: Session,
    insert: PreparedStatement,
}

impl BareDriver {
    pub async fn connect(address: &str) -> Result<Self> {
        let session = SessionBuilder::new().known_node(address).build().await?;
        for statement in SET_UP {
            session.query_unpaged(statement, ()).await?;
        }
        let mut insert = session.prepare("INSERT INTO bare.posts (id, text) VALUES (?, ?)").await?;
        insert.set_consistency(Consistency::Quorum);
        Ok(Self { session, insert })
    }

    pub async fn rows_a_second(&self, length: Duration) -> Result<f64> {
        let began = Instant::now();
        let write = async |number| {
            let (text, mut rows) = (text(number as u32), 0.0);
            while began.elapsed() < length {
                self.session.execute_unpaged(&self.insert, (fastrand::i64(..), &text)).await?;
                rows += 1.0;
            }
            anyhow::Ok(rows)
        };
        let rows: f64 = try_join_all((0..WRITES_AT_ONCE).map(write)).await?.iter().sum();
        Ok(rows / began.elapsed().as_secs_f64())
    }
}
