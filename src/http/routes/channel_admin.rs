//! Setting channels up.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Answer, JsonRead, apply};
use crate::http::Shared;
use crate::http::auth::Admin;
use crate::http::extract::{Body, NoBody, given};
use crate::http::ids::{PathChannel, PathUser};
use crate::http::wire::Channel;
use crate::model::Access;
use crate::model::strict::Name;
use crate::overload::Context;
use crate::store::Write;
use crate::write::ChannelFields;

/// Read a channel as it is stored
///
/// It is shown also if it is private.
#[utoipa::path(
    get, path = "/v1/admin/channels/{id}", tag = "admin",
    params(("id" = String, Path, description = "The channel's id")),
    responses((status = 200, description = "The channel; open and all zeros for an id never seen", body = Channel))
)]
pub async fn get_stored_channel(
    State(api): State<Shared>,
    _: Admin,
    PathChannel(id): PathChannel,
) -> JsonRead<Channel> {
    let (_, channel) =
        api.engine.feed.store.admit(Context::background()).await?.channel(&id, None).await?;
    api.read_from_store(Ok(Json(channel.into()))).await
}

/// A field that is left out is kept, and null clears it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ChannelChange<'a> {
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<Access>, nullable = false)]
    access: Option<Name<Access>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    name: Option<Option<String>>,
    /// Any JSON object of the application's, which everyone who sees the channel can read.
    #[serde(borrow, default, deserialize_with = "given")]
    #[schema(value_type = Option<Object>)]
    data: Option<Option<&'a RawValue>>,
}

/// Set a channel up, or change it
///
/// `access` cannot change to or from `private` while the channel has posts. Making it private ends
/// the follows of all who are not members.
#[utoipa::path(
    put, path = "/v1/admin/channels/{id}", tag = "admin", request_body = ChannelChange,
    params(("id" = String, Path, description = "The channel's id")),
    responses(
        (status = 200, description = "The channel", body = Channel),
        (status = 409, description = "channel_in_use, too_many_channels"),
    )
)]
pub async fn set_channel(
    State(api): State<Shared>,
    admin: Admin,
    PathChannel(id): PathChannel,
    body: Body,
) -> JsonRead<Channel> {
    let ChannelChange { access, name, data } = body.json()?;
    let edit =
        ChannelFields { access: access.map(|Name(it)| it), name, data }.validate(&api.limits)?;
    apply(&api, Write::SetChannel(id.clone(), edit)).await?;
    get_stored_channel(State(api), admin, PathChannel(id)).await
}

/// Add a member to a channel
///
/// That does not make them follow it.
#[utoipa::path(
    put, path = "/v1/admin/channels/{id}/members/{user}", tag = "admin",
    params(("id" = String, Path, description = "The channel's id"), ("user" = String, Path, description = "The user's id")),
    responses(
        (status = 204, description = "They are a member"),
        (status = 409, description = "too_many_channels, erasure_in_progress"),
    )
)]
pub async fn add_member(
    State(api): State<Shared>,
    _: Admin,
    PathChannel(channel): PathChannel,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    apply(&api, Write::SetMember { channel, user, is_member: true }).await
}

/// Remove a member from a channel
///
/// If the channel is private, that also ends their follow of it.
#[utoipa::path(
    delete, path = "/v1/admin/channels/{id}/members/{user}", tag = "admin",
    params(("id" = String, Path, description = "The channel's id"), ("user" = String, Path, description = "The user's id")),
    responses((status = 204, description = "They are not a member"))
)]
pub async fn remove_member(
    State(api): State<Shared>,
    _: Admin,
    PathChannel(channel): PathChannel,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    apply(&api, Write::SetMember { channel, user, is_member: false }).await
}
