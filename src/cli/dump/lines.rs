//! The fields of each kind of line.

use std::fmt::Display;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

use crate::clock::Time;
use crate::model::{
    Access, AuthorMode, ChannelId, MarkerName, NotificationType, Position, PostId, PostKind,
    RankingMode, Tuning, UserId, Visibility,
};

/// A value as a JSON string.
#[derive(PartialEq)]
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map(Self).map_err(de::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Dump,
    User,
    Follow,
    Request,
    Block,
    Mute,
    Post,
    Like,
    IdempotencyKey,
    EndedFollow,
    EndedBlock,
    EndedMute,
    EndedLike,
    Channel,
    Member,
    ChannelFollow,
    EndedMember,
    EndedChannelFollow,
    EndedRepost,
    Notification,
    EarlierAction,
    UndoneAction,
    Marker,
    Webhook,
    End,
}

macro_rules! lines {
    ($($name:ident $(<$life:lifetime>)? { $($(#[$rule:meta])* $field:ident: $kind:ty,)* })*) => {
        $(#[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name $(<$life>)? {
            #[serde(rename = "type")]
            pub kind: Kind,
            $($(#[$rule])* pub $field: $kind,)*
        })*
    };
}

lines! {
    Header {
        version: u32,
        position: Text<Position>,
        user: Option<Text<UserId>>,
        cursor_key: Option<String>,
        paused: Option<bool>,
        ranking: Option<Ranking>,
        fanout: Option<Tuning>,
    }
    User<'a> {
        id: Text<UserId>,
        name: Option<String>,
        avatar_url: Option<String>,
        #[serde(borrow)]
        data: Option<&'a RawValue>,
        app_data: Option<&'a RawValue>,
        locked: bool,
        suspended: bool,
        erasing: bool,
        erased_at: Option<Text<Time>>,
        erased_through: Option<Text<Position>>,
        locked_through: Option<Text<Position>>,
        mode: AuthorMode,
        over_threshold: bool,
        number: u32,
        fields_set: u8,
    }
    Link {
        user: Text<UserId>,
        target: Text<UserId>,
    }
    Channel<'a> {
        id: Text<ChannelId>,
        access: Access,
        name: Option<String>,
        #[serde(borrow)]
        data: Option<&'a RawValue>,
        mode: AuthorMode,
        over_threshold: bool,
        number: u32,
        fields_set: u8,
    }
    ChannelLink {
        user: Text<UserId>,
        channel: Text<ChannelId>,
    }
    Post<'a> {
        post_id: Text<PostId>,
        author: Text<UserId>,
        created_at: Text<Time>,
        external_id: Option<String>,
        text: Option<String>,
        #[serde(borrow)]
        media: Option<&'a RawValue>,
        data: Option<&'a RawValue>,
        app_data: Option<&'a RawValue>,
        visibility: Visibility,
        #[serde(rename = "kind")]
        post_kind: Option<Text<PostKind>>,
        #[serde(default)]
        channels: Vec<Text<ChannelId>>,
        #[serde(default)]
        mentions: Vec<Text<UserId>>,
        reply_to: Option<Parent>,
        repost_of: Option<Text<PostId>>,
        quote_of: Option<Text<PostId>>,
        edited_at: Option<Text<Time>>,
        deleted: bool,
        fingerprint: Option<Text<i64>>,
    }
    Like {
        user: Text<UserId>,
        post_id: Text<PostId>,
        liked_at: Option<Text<Time>>,
        position: Option<Text<Position>>,
    }
    EndedReaction {
        user: Text<UserId>,
        post_id: Text<PostId>,
    }
    Key {
        user: Text<UserId>,
        key: String,
        post_id: Text<PostId>,
        visibility: Visibility,
        position: Option<Text<Position>>,
    }
    Notification {
        key: Text<Position>,
        user: Text<UserId>,
        #[serde(rename = "of")]
        notification_type: NotificationType,
        post_id: Option<Text<PostId>>,
        latest: Moment,
        actor: Option<Text<UserId>>,
    }
    EarlierAction {
        notification: Text<Position>,
        actor: Text<UserId>,
        acted: Moment,
    }
    UndoneAction {
        actor: Text<UserId>,
        user: Text<UserId>,
        #[serde(rename = "of")]
        notification_type: NotificationType,
        post_id: Option<Text<PostId>>,
        undone: Moment,
        notification: Option<Text<Position>>,
        acted: Option<Moment>,
    }
    Marker {
        user: Text<UserId>,
        name: MarkerName,
        id: Text<Position>,
    }
    Webhook {
        position: Text<Position>,
    }
    End {
        rows: u64,
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ranking {
    pub mode: RankingMode,
    pub percent: f64,
    pub holdout_percent: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parent {
    pub post_id: Text<PostId>,
    pub author_id: Text<UserId>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Moment {
    pub position: Text<Position>,
    pub at: Text<Time>,
}
