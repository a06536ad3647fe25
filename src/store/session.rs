//! Runs queries and rules in a [`Session`].

use super::backend::Session;
use super::rules::Batch;
use super::tables::Rows;
use super::{Result, StoreError, queries};

impl dyn Session + '_ {
    pub(super) fn read<T>(&mut self, query: impl Fn(&mut Rows<'_>) -> T) -> Result<T> {
        let mut result = None;
        self.run_read(&mut |source| {
            result = Some(queries::run(source, &query)?);
            Ok(())
        })?;
        result.ok_or_else(never_ran)
    }

    pub(super) fn write<T>(
        &mut self,
        now_ms: u64,
        rule: impl Fn(&mut Batch<'_>) -> T,
    ) -> Result<T> {
        let mut result = None;
        self.run_write(&mut |source| {
            let mut batch = Batch::new(source, now_ms);
            result = Some(rule(&mut batch));
            batch.finish()
        })?;
        result.ok_or_else(never_ran)
    }
}

fn never_ran() -> StoreError {
    StoreError::new("the store left out a step")
}
