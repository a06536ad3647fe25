//! What a column holds, and how the model's types are kept in one.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::Kind;
use crate::model::{
    Access, AuthorMode, ChannelId, ChannelKey, KindId, NotificationType, Position, PostKind,
    UserId, UserKey, Visibility,
};
use crate::store::codes;

/// A flag is the number 0 or 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Null,
    Number(i64),
    Text(CompactString),
}

impl Value {
    pub fn number(&self) -> Option<i64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// A type that a column can hold.
pub trait Field: Sized {
    const KIND: Kind;

    fn into_value(self) -> Value;

    /// Returns `None` if the stored value is not one of this type.
    fn from_value(value: &Value) -> Option<Self>;
}

macro_rules! number_fields {
    ($($type:ty, $kind:ident: $into:expr, $from:expr;)*) => {
        $(impl Field for $type {
            const KIND: Kind = Kind::$kind;

            fn into_value(self) -> Value {
                Value::Number($into(self))
            }

            fn from_value(value: &Value) -> Option<Self> {
                value.number().and_then($from)
            }
        })*
    };
}

number_fields! {
    i64, Number: |it| it, Some;
    u64, Number: u64::cast_signed, |it: i64| it.try_into().ok();
    u8, Number: i64::from, |it: i64| it.try_into().ok();
    bool, Flag: i64::from, |it| Some(it != 0);
    Position, Number: |it: Position| it.get().cast_signed(), |it: i64| Position::new(it.cast_unsigned());
    UserKey, Number: |it: UserKey| it.get().into(), |it: i64| UserKey::new(it.try_into().ok()?);
    KindId, Number: |it: KindId| it.get().cast_signed(), |it: i64| KindId::new(it.try_into().ok()?);
    Visibility, Number: codes::visibility_number, codes::visibility;
}

macro_rules! text_fields {
    ($($type:ty: $into:expr, $from:expr;)*) => {
        $(impl Field for $type {
            const KIND: Kind = Kind::Text;

            fn into_value(self) -> Value {
                Value::Text($into(self))
            }

            fn from_value(value: &Value) -> Option<Self> {
                $from(value.text()?)
            }
        })*
    };
}

text_fields! {
    String: CompactString::from, |it: &str| Some(it.into());
    CompactString: |it| it, |it: &str| Some(it.into());
    UserId: |it: UserId| it.as_str().into(), |it: &str| it.parse().ok();
    AuthorMode: |it| codes::mode_name(it).into(), codes::mode;
    ChannelId: |it: ChannelId| it.as_str().into(), |it: &str| it.parse().ok();
    PostKind: |it: PostKind| it.as_str().into(), |it: &str| it.parse().ok();
    NotificationType: |it: NotificationType| it.name().into(), |it: &str| it.parse().ok();
    Access: |it| codes::access_name(it).into(), codes::access;
}

/// A post's channels are their keys with commas between them, or null if it has none.
impl Field for Vec<ChannelKey> {
    const KIND: Kind = Kind::Text;

    fn into_value(self) -> Value {
        let keys: Vec<_> = self.iter().map(|key| key.get().to_string()).collect();
        (!keys.is_empty()).then(|| keys.join(",")).into_value()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let keys = value.text().unwrap_or_default().split_terminator(',');
        keys.map(|key| ChannelKey::new(key.parse().ok()?)).collect()
    }
}

impl<T: Field> Field for Option<T> {
    const KIND: Kind = T::KIND;

    fn into_value(self) -> Value {
        self.map_or(Value::Null, T::into_value)
    }

    fn from_value(value: &Value) -> Option<Self> {
        if *value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}
