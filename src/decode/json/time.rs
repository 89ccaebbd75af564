//! Parses times, with a shortcut for the two forms that Kubernetes writes.

use chrono::{DateTime, NaiveDate, Utc};

use crate::model::Time;

/// RFC 3339, also with a space for the `T` or an offset such as `+0100`.
pub fn parse(text: &[u8]) -> Option<Time> {
    in_utc(text).or_else(|| str::from_utf8(text).ok()?.parse::<DateTime<Utc>>().ok().map(Time::from))
}

/// `2026-01-31T08:00:05Z` or `2026-01-31T08:00:05.123456Z`.
fn in_utc(text: &[u8]) -> Option<Time> {
    let (whole, rest) = text.split_first_chunk::<19>()?;
    if [whole[4], whole[7], whole[10], whole[13], whole[16]] != *b"--T::" {
        return None;
    }
    let micros = match rest {
        b"Z" => 0,
        [b'.', fraction @ .., b'Z'] if fraction.len() == 6 => number(fraction)?,
        _ => return None,
    };
    let pair = |at: usize| number(&whole[at..at + 2]);
    let date = NaiveDate::from_ymd_opt(number(&whole[..4])? as i32, pair(5)?, pair(8)?)?;
    Some(date.and_hms_micro_opt(pair(11)?, pair(14)?, pair(17)?, micros)?.and_utc().into())
}

#[inline(always)]
fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + u32::from(digit - b'0')))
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
            "2028-02-29T24:00:",
            "2028-02-29T23:60:",
            "2028-02-29T23:59:",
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
