//! Reads objects by their keys.

use std::sync::Arc;
use std::time::Duration;

use scylla::response::PagingState;
use scylla::value::Row;

use super::layout::{Layout, all_layouts, key_values, quoted, value_of};
use super::{Keyspace, Traffic, rows_of};
use crate::store::cassandra::objects::{Object, ObjectKey, Stored};
use crate::store::cassandra::retry::retrying;
use crate::store::{Result, StoreError};

const KEYS_PER_SCAN: i32 = 2_000;
/// A page of a scan times out when a node has just died, so it is tried again for so long.
const SCAN_PATIENCE: Duration = Duration::from_secs(60);
const READ_PAGE: &str =
    "SELECT contents FROM fanline.lists WHERE list = ? AND owner = ? AND page = ?";

impl Keyspace {
    pub async fn read_object(&self, key: &ObjectKey) -> Result<Stored> {
        let object = match key {
            ObjectKey::Page { .. } => {
                let page = self.rows(Traffic::Reads, READ_PAGE, key_values(key)).await?.pop();
                let decode = |(bytes,): (Vec<u8>,)| postcard::from_bytes(&bytes).map(Object::Page);
                page.map(decode).transpose().map_err(StoreError::new)?
            }
            ObjectKey::Row(_, own) | ObjectKey::Alternate(_, own) => {
                let layout = Layout::of(key);
                let (columns, condition) =
                    (quoted(&layout.value_columns()), layout.key_condition());
                let cql =
                    format!("SELECT {columns} FROM fanline.{} WHERE {condition}", layout.name);
                let own = own.0[..layout.key_values()].iter().cloned();
                let row = self.rows::<Row>(Traffic::Reads, &cql, key_values(key)).await?.pop();
                row.map(|row| {
                    Object::Row(own.chain(row.columns.into_iter().map(value_of)).collect())
                })
            }
        };
        Ok(object.map(Arc::new))
    }

    /// Visits the keys of all objects, some thousands at a time. It is the only scan of a table.
    pub async fn scan_keys(
        &self,
        years: &[i16],
        mut visit: impl AsyncFnMut(Vec<ObjectKey>) -> Result<()>,
    ) -> Result<()> {
        for layout in all_layouts(years) {
            let cql =
                format!("SELECT {} FROM fanline.{}", quoted(&layout.key_columns()), layout.name);
            let statement = self.statement(&cql).with_page_size(KEYS_PER_SCAN);
            let mut next = Some(PagingState::start());
            while let Some(place) = next {
                let page = || {
                    self.call(
                        Traffic::Reads,
                        self.session.execute_single_page(statement.clone(), (), place.clone()),
                    )
                };
                let (result, rest) = retrying(SCAN_PATIENCE, page).await?;
                let keys = rows_of(result)?
                    .into_iter()
                    .map(|row| layout.key_in(row))
                    .collect::<Option<_>>();
                visit(keys.ok_or_else(|| {
                    StoreError::new(format!("{} has a malformed key", layout.name))
                })?)
                .await?;
                next = rest.into_paging_control_flow().continue_value();
            }
        }
        Ok(())
    }
}
