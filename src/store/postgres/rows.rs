//! Runs queries and rules on one connection, in as few round trips as it can.

use futures_util::future::join;
use tokio_postgres::{Client, Error, Row, SimpleQueryMessage};

use super::params::typed;
use super::routines::{Arguments, Request};
use super::schema::Schema;
use crate::store::rounds::{BetweenRounds, Fetched, Remote};
use crate::store::tables::{Answer, Changes, Lookup, Source};
use crate::store::{LogState, Result, StoreError, codes};

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub enum Fault {
    /// The server refused a statement, or the connection broke.
    Driver(#[from] Error),
    /// The connection is as good as before.
    Rows(#[from] StoreError),
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Driver(error) => error.into(),
            Fault::Rows(error) => error,
        }
    }
}

pub type CallResult<T> = std::result::Result<T, Fault>;

pub struct RowClient<'a> {
    pub db: &'a Client,
    pub schema: &'a Schema,
    /// `fn_read`, or its twin for following the log.
    pub read_routine: &'static str,
}

impl Remote for RowClient<'_> {
    type Error = Fault;

    async fn fetch(
        &self,
        lookups: Vec<Lookup>,
    ) -> CallResult<impl Iterator<Item = (Lookup, Answer)>> {
        let request = Request::new(lookups);
        let rows = self.call(self.read_routine, &request).await?;
        Ok(request.answers(&rows)?)
    }
}

impl RowClient<'_> {
    async fn call(&self, routine: &str, request: &Request) -> CallResult<Vec<Row>> {
        let sql = self.schema.qualify(&format!("SELECT * FROM fanline.{routine}($1, $2, $3)"));
        let Arguments { groups, numbers, texts } = request.arguments();
        Ok(self.db.query_typed(&sql, &typed(params![groups, numbers, texts])).await?)
    }

    /// A commit holds the write lock for two round trips: one locks and reads, and one writes and
    /// commits. It needs more only if the rules ask for rows that the plan did not foresee. `sent` gets
    /// the transaction's id just before the commit is sent.
    pub async fn commit<T>(
        &self,
        begin: &str,
        sent: &mut Option<String>,
        mut decide: impl FnMut(&mut dyn Source) -> Result<(T, Changes)>,
    ) -> CallResult<T> {
        let request = Request::new(self.plan(&mut decide).await?);
        let decided = async {
            let locking = self.call("fn_lock_and_read", &request);
            let begin = format!("{begin}; SELECT pg_current_xact_id()");
            let (begun, rows) = join(self.db.simple_query(&begin), locking).await;
            let transaction_id = begun?.iter().rev().find_map(|message| match message {
                SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
                _ => None,
            });
            let mut fetched = Fetched::default();
            fetched.add(request.answers(&rows?)?);
            let decided =
                self.run_until_fetched(&mut fetched, BetweenRounds::RowsStay, decide).await?;
            *sent = transaction_id;
            Ok(decided)
        };
        let (result, changes) = match decided.await {
            Ok(decided) => decided,
            Err(fault) => {
                self.db.batch_execute("ROLLBACK").await?;
                return Err(fault);
            }
        };
        // After a failed write, this COMMIT rolls back.
        let (written, committed) =
            join(self.write(&changes), self.db.batch_execute("COMMIT")).await;
        Ok(written.and(committed).map(|()| result)?)
    }

    pub async fn write(&self, changes: &Changes) -> std::result::Result<(), Error> {
        let differs_beyond_head =
            |(old, new): &(LogState, LogState)| *old != LogState { head: old.head, ..*new };
        let state = changes.log.filter(differs_beyond_head);
        if changes.rows.is_empty() && state.is_none() && !changes.is_acknowledged {
            return Ok(());
        }
        let state = state.map(|(_, new)| codes::state_numbers(&new).to_vec());
        let cursor_key = changes.cursor_key.map(Vec::from);
        let Arguments { groups, numbers, texts } = Arguments::for_writing(&changes.rows);
        let sql = self.schema.qualify("SELECT fanline.fn_write($1, $2, $3, $4, $5)");
        let given = params![groups, numbers, texts, state, cursor_key];
        self.db.query_typed(&sql, &typed(given)).await.map(drop)
    }
}
