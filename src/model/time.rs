//! Points in a cluster's time.

use std::{fmt, num::NonZeroI64, ops, str::FromStr, time::Duration};

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Microseconds since 1970, clamped to the years 1970 to 9999. RFC 3339 in text formats, a number in binary ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(NonZeroI64);

impl Time {
    pub const MIN: Self = Self::from_micros(i64::MIN);
    pub const MAX: Self = Self::from_micros(i64::MAX);

    pub const fn from_micros(micros: i64) -> Self {
        const LAST: i64 = 253_402_300_799_000_000;
        let clamped = if micros < 1 {
            1
        } else if micros > LAST {
            LAST
        } else {
            micros
        };
        Self(NonZeroI64::new(clamped).expect("clamped to at least one"))
    }

    pub const fn micros(self) -> i64 {
        self.0.get()
    }

    /// The wall clock. The engine must never call this.
    pub fn wall() -> Self {
        Utc::now().into()
    }

    /// The time from `earlier` to this one, or zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros((self.micros() - earlier.micros()).max(0) as u64)
    }

    /// Its day in UTC.
    pub fn day(self) -> chrono::NaiveDate {
        self.utc().date_naive()
    }

    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.micros()).unwrap_or_default()
    }
}

impl Default for Time {
    fn default() -> Self {
        Self::MIN
    }
}

impl From<DateTime<Utc>> for Time {
    fn from(time: DateTime<Utc>) -> Self {
        Self::from_micros(time.timestamp_micros())
    }
}

/// The start of the day in UTC.
impl From<chrono::NaiveDate> for Time {
    fn from(day: chrono::NaiveDate) -> Self {
        day.and_time(chrono::NaiveTime::MIN).and_utc().into()
    }
}

fn micros_of(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

impl ops::Add<Duration> for Time {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self::from_micros(self.micros().saturating_add(micros_of(duration)))
    }
}

impl ops::Sub<Duration> for Time {
    type Output = Self;
    fn sub(self, duration: Duration) -> Self {
        Self::from_micros(self.micros().saturating_sub(micros_of(duration)))
    }
}

impl FromStr for Time {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        DateTime::parse_from_rfc3339(text)
            .map(|time| time.to_utc().into())
            .map_err(|error| format!("not an RFC 3339 time such as 2026-01-31T08:00:00Z ({error})"))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::Micros, true))
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_i64(self.micros())
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self::from_micros)
        }
    }
}

/// A duration as people say it: `534 ms`, `4.2s`, `8m30s`, `3h05m`, `2d04h`.
pub fn spoken(duration: Duration) -> String {
    let seconds = duration.as_secs();
    match seconds {
        0 => format!("{} ms", (duration.as_micros() + 500) / 1000),
        1..10 => format!("{:.1}s", duration.as_secs_f64()),
        10..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}
