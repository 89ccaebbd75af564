//! Parses times, with a shortcut for the two forms that Kubernetes writes.

use chrono::{DateTime, NaiveDate, NaiveTime, Timelike, Utc};

use crate::model::Time;

/// RFC 3339, also with a space for the `T` or an offset such as `+0100`.
pub fn parse(text: &[u8]) -> Option<Time> {
    in_utc(text).or_else(|| str::from_utf8(text).ok()?.parse::<DateTime<Utc>>().ok().map(Time::from))
}

/// `2026-01-31T08:00:05Z` or `2026-01-31T08:00:05.123456Z`.
pub fn in_utc(text: &[u8]) -> Option<Time> {
    let (whole, rest) = text.split_first_chunk::<19>()?;
    let micros = match rest {
        b"Z" => 0,
        _ => {
            let [_, high, _, middle, _, low, ..] = pairs(rest.try_into().ok()?, b".000000Z")?;
            high * 10_000 + middle * 100 + low
        }
    };
    let [century, _, year, _, _, month, ..] = pairs(whole.first_chunk()?, b"0000-00-")?;
    let [day, ..] = pairs(whole[8..].first_chunk()?, b"00T00:00")?;
    let [hour, _, _, minute, _, _, second, _] = pairs(whole.last_chunk()?, b"00:00:00")?;
    let date = NaiveDate::from_ymd_opt((century * 100 + year) as i32, month, day)?;
    let time = NaiveTime::from_hms_opt(hour, minute, second)?;
    let seconds = i64::from(date.to_epoch_days()) * 86_400 + i64::from(time.num_seconds_from_midnight());
    Some(Time::from_micros(seconds * 1_000_000 + i64::from(micros)))
}

/// For each place, the number of two digits that starts there. The text must equal the form, with any digit for a `0`.
#[inline(always)]
fn pairs(text: &[u8; 8], form: &[u8; 8]) -> Option<[u32; 8]> {
    let digits = u64::from_le_bytes(*text) ^ u64::from_le_bytes(*form);
    // Adding this sets the high bit of a byte that is too large.
    let room = u64::from_le_bytes(form.map(|byte| if byte == b'0' { 0x7f - 9 } else { 0x7f }));
    let fits = (digits | digits.wrapping_add(room)) & u64::from_le_bytes([0x80; 8]) == 0;
    fits.then(|| (digits * 10 + (digits >> 8)).to_le_bytes().map(u32::from))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_offset_needs_no_colon() {
        assert_eq!(super::parse(b"2026-01-31 09:00:00+0100"), "2026-01-31T08:00:00Z".parse().ok());
    }

    #[test]
    fn the_shortcut_agrees_with_the_parser_whatever_one_byte_is() {
        for sound in ["2026-01-21T08:00:05Z", "1999-12-31T23:59:59.987654Z"] {
            for (at, byte) in (0..sound.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut text = sound.as_bytes().to_vec();
                text[at] = byte;
                let expected = str::from_utf8(&text).ok().and_then(|text| text.parse().ok());
                assert!(super::in_utc(&text).is_none_or(|time| Some(time) == expected), "{text:?}");
            }
            assert_eq!(super::in_utc(sound.as_bytes()), Some(sound.parse().unwrap()));
        }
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
