//! Reads `created_at`. It never guesses: a form that has two readings needs `--date-format`.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use crate::clock::Clock;

/// Forms other than ISO 8601 that have only one reading, as spreadsheets and databases write them.
const YEAR_FIRST: [&str; 6] = [
    "%Y-%m-%d %H:%M:%S%.f %z",
    "%Y-%m-%d %H:%M:%S%.f %:z",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d %I:%M:%S %p",
    "%Y-%m-%d",
];

/// This is a date in March 1973 as milliseconds, and in the year 5138 as seconds. A smaller positive
/// number is almost certainly seconds, so `--date-format ms` refuses it.
const MIN_UNIX_MS: i64 = 100_000_000_000;

pub struct Dates {
    pub format: Option<String>,
    pub clock: Clock,
}

impl Dates {
    pub fn unix_ms(&self, text: &str) -> Result<u64, String> {
        let time = match self.format.as_deref() {
            Some("ms") => from_unix_ms(text)?,
            Some(format) => with_format(format, text)
                .map_err(|cause| format!("{text:?} does not fit --date-format: {cause}"))?,
            None => unambiguous(text).ok_or_else(|| {
                format!(
                    "{text:?} is not a date like 2024-01-31T10:00:00Z; if it is another valid form, \
                     describe it with --date-format, such as '%d/%m/%Y %H:%M', %s for Unix \
                     seconds or ms for Unix milliseconds"
                )
            })?,
        };
        self.in_range(time, text)
    }

    /// Reads the value of MongoDB's `$date`. It has only one meaning, so `--date-format` does not
    /// apply.
    pub fn mongo_ms(&self, text: &str) -> Result<u64, String> {
        let time = text.parse().map_or_else(|_| text.parse(), Timestamp::from_millisecond);
        self.in_range(time.map_err(|cause| format!("{text:?} is not a $date: {cause}"))?, text)
    }

    fn in_range(&self, time: Timestamp, text: &str) -> Result<u64, String> {
        match u64::try_from(time.as_millisecond()) {
            Ok(unix_ms) if unix_ms <= self.clock.now_ms() => Ok(unix_ms),
            Ok(_) => Err(format!("{text} is in the future")),
            Err(_) => Err(format!("{text} is before 1970")),
        }
    }
}

fn from_unix_ms(text: &str) -> Result<Timestamp, String> {
    match text.parse() {
        Ok(1..MIN_UNIX_MS) => {
            Err(format!("{text} is too small for milliseconds; for seconds give --date-format %s"))
        }
        number => number
            .ok()
            .and_then(|unix_ms| Timestamp::from_millisecond(unix_ms).ok())
            .ok_or_else(|| format!("{text:?} is not a time in whole Unix milliseconds")),
    }
}

fn unambiguous(text: &str) -> Option<Timestamp> {
    let (year, rest) = text.split_at_checked(4)?;
    if !year.bytes().all(|byte| byte.is_ascii_digit()) || !rest.starts_with(['-', '/']) {
        return None;
    }
    let text = text.trim_end_matches(" UTC").trim_end_matches(" GMT");
    let Ok(pieces) = Pieces::parse(text) else {
        let dashed = text.replace('/', "-");
        return YEAR_FIRST.into_iter().find_map(|format| with_format(format, &dashed).ok());
    };
    let offset = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
        (None, Some(_)) => return None,
        (offset, _) => offset.unwrap_or(Offset::UTC),
    };
    offset.to_timestamp(DateTime::from_parts(pieces.date(), pieces.time().unwrap_or_default())).ok()
}

fn with_format(format: &str, text: &str) -> Result<Timestamp, jiff::Error> {
    let parts = strtime::parse(format, text)?;
    if let Some(time) = parts.timestamp() {
        return Ok(time);
    }
    match (parts.offset(), parts.iana_time_zone()) {
        // This refuses a time that the zone's clocks skipped or showed twice.
        (None, Some(zone)) => {
            TimeZone::get(zone)?.to_ambiguous_timestamp(parts.to_datetime()?).unambiguous()
        }
        (offset, _) => offset.unwrap_or(Offset::UTC).to_timestamp(parts.to_datetime()?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN_O_CLOCK_MS: u64 = 1_704_189_600_000;

    fn read(format: Option<&str>, text: &str) -> Result<u64, String> {
        let clock = Clock::new(|| 1_800_000_000_000);
        Dates { format: format.map(Into::into), clock }.unix_ms(text)
    }

    #[test]
    fn every_unambiguous_spelling_is_the_same_time() {
        for text in [
            "2024-01-02T10:00:00Z",
            "2024-01-02T10:00:00.000999z",
            "2024-01-02 10:00:00+00",
            "2024-01-02 15:30:00+05:30",
            "2024-01-02 05:00:00 -0500",
            "2024-01-02 11:00:00.000 +01:00",
            "2024-01-02 10:00:00 UTC",
            "2024-01-02 10:00",
            "2024/1/2 10:00:00",
            "2024-01-02 10:00:00 AM",
        ] {
            assert_eq!(read(None, text), Ok(TEN_O_CLOCK_MS), "{text}");
        }
        assert_eq!(read(None, "2024-01-02"), Ok(TEN_O_CLOCK_MS - 10 * 3_600_000));
    }

    #[test]
    fn other_forms_need_their_format() {
        for (format, text) in [
            ("%d/%m/%Y %H:%M", "02/01/2024 10:00"),
            ("%d-%m-%y %H", "02-01-24 10"),
            ("%s", "1704189600"),
        ] {
            assert!(read(None, text).unwrap_err().contains("--date-format"), "{text}");
            assert_eq!(read(Some(format), text), Ok(TEN_O_CLOCK_MS), "{text}");
        }
    }

    #[test]
    fn impossible_dates_and_unknown_zones_are_refused() {
        for text in [
            "2024-02-30",
            "2099-01-01",
            "1969-12-31",
            "2024-01-02 10:00 CET",
            "2024-01-02T10:00[Asia/Tokyo]",
        ] {
            assert!(read(None, text).is_err(), "{text}");
        }
    }
}
