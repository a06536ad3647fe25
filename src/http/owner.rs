//! Records which user a request is charged to, for the limits on each user's buffers and reads.

use std::sync::{Arc, OnceLock};

use axum::http::Extensions;

use super::concurrency::ReadPermit;
use crate::model::UserId;

/// An extension of every request. It is filled in once the token has been checked. It stays empty for
/// an admin token, to which the limits on each user do not apply.
#[derive(Clone, Default)]
pub struct Owner(Arc<OwnerState>);

#[derive(Default)]
struct OwnerState {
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

    /// Holds the permit until the request has been answered.
    pub fn keep(&self, permit: ReadPermit) {
        self.0.read_permit.get_or_init(|| permit);
    }
}
