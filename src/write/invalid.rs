//! Why a field is refused.

/// Names the field and the cause.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("{0}")]
    Malformed(String),
    #[error("{field}: has {found} {unit}, and the limit is {limit} (limits.{setting})")]
    OverLimit { field: String, found: u64, unit: &'static str, limit: u64, setting: &'static str },
}

pub fn require(holds: bool, otherwise: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::Malformed(otherwise.into())) }
}

pub fn within(
    field: impl ToString,
    (found, unit): (usize, &'static str),
    (limit, setting): (u64, &'static str),
) -> Result<(), Invalid> {
    match found as u64 {
        found if found <= limit => Ok(()),
        found => Err(Invalid::OverLimit { field: field.to_string(), found, unit, limit, setting }),
    }
}
