//! Whose share of the node a request uses.

use std::sync::{Arc, OnceLock};

use axum::http::Extensions;

use super::concurrency::ReadPermit;
use crate::model::UserId;

/// An extension of every request. It is filled in once the token has been checked, and never for an
/// admin's, which has no share.
#[derive(Clone, Default)]
pub struct Owner(Arc<Share>);

#[derive(Default)]
struct Share {
    user: OnceLock<UserId>,
    read_permit: OnceLock<ReadPermit>,
}

impl Owner {
    pub fn of(request: &Extensions) -> Self {
        request.get().cloned().unwrap_or_default()
    }

    pub fn user(&self) -> Option<&UserId> {
        self.0.user.get()
    }

    pub fn set_user(&self, user: &UserId) {
        self.0.user.get_or_init(|| user.clone());
    }

    /// The permit is given back when the request has been answered.
    pub fn keep(&self, permit: ReadPermit) {
        self.0.read_permit.get_or_init(|| permit);
    }
}
