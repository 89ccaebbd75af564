//! Parses times. Those of a log nearly always share their minute with the one before, which saves the calendar's work.

use std::cell::Cell;

use chrono::{DateTime, Utc};

use crate::model::Time;

thread_local! {
    /// A minute such as `2026-01-31T08:00:`, and when it starts in UTC.
    static MINUTE: Cell<Option<([u8; 17], Time)>> = const { Cell::new(None) };
}

/// RFC 3339, also with a space for the `T` or an offset such as `+0100`.
pub fn parse(text: &[u8]) -> Option<Time> {
    let slowly = || str::from_utf8(text).ok()?.parse::<DateTime<Utc>>().ok().map(Time::from);
    let Some((minute, micros)) =
        text.split_first_chunk().and_then(|(minute, rest)| Some((minute, within_minute(rest)?)))
    else {
        return slowly();
    };
    if let Some((_, start)) = MINUTE.get().filter(|(known, _)| known == minute) {
        return Some(Time::from_micros(start.micros() + micros));
    }
    let time = slowly()?;
    // A time that was clamped says nothing of its minute.
    if time.micros() > micros + 1 && time < Time::MAX {
        MINUTE.set(Some((*minute, Time::from_micros(time.micros() - micros))));
    }
    Some(time)
}

/// The microseconds of `05Z` or `05.123456Z`, the two forms that Kubernetes writes.
fn within_minute(text: &[u8]) -> Option<i64> {
    let digits = match *text {
        [a @ ..=b'5', b, b'Z'] => [a, b, b'0', b'0', b'0', b'0', b'0', b'0'],
        [a @ ..=b'5', b, b'.', c, d, e, f, g, h, b'Z'] => [a, b, c, d, e, f, g, h],
        _ => return None,
    };
    digits
        .iter()
        .all(u8::is_ascii_digit)
        .then(|| digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_offset_needs_no_colon() {
        assert_eq!(super::parse(b"2026-01-31 09:00:00+0100"), "2026-01-31T08:00:00Z".parse().ok());
    }

    #[test]
    fn the_shortcut_agrees_with_the_parser() {
        let minutes = [
            "2026-01-31T08:00:",
            "2026-01-31T08:01:",
            "2026-02-30T08:00:",
            "1969-12-31T23:59:",
            "1970-01-01T00:00:",
            "9999-12-31T23:59:",
        ];
        for minute in minutes {
            for rest in
                ["00Z", "59.999999Z", "07.000001Z", "60Z", "7aZ", "07.5Z", "07+01:00", "07.123456789Z", "00Z", ""]
            {
                let text = format!("{minute}{rest}");
                assert_eq!(super::parse(text.as_bytes()), text.parse().ok(), "{text}");
            }
        }
    }
}
