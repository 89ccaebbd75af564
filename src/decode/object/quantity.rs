//! Kubernetes quantities, such as `500m`, `2Gi` and `1e3`.

/// The amount as Kueue counts it: thousandths for `cpu`, whole units for all else, both rounded up.
pub fn amount(resource: &[u8], quantity: &str) -> Option<i64> {
    let quantity = quantity.strip_prefix('+').unwrap_or(quantity);
    let length = quantity.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
    let (number, suffix) = quantity.split_at(length);
    let (mut digits, mut places, mut seen) = (0u128, None, false);
    for byte in number.bytes() {
        match (byte, &mut places) {
            (b'.', Some(_)) => return None,
            (b'.', None) => places = Some(0i32),
            (digit, places) => {
                digits = digits.checked_mul(10)?.checked_add((digit - b'0').into())?;
                *places = places.map(|places| places.saturating_add(1));
                seen = true;
            }
        }
    }
    let (twos, tens) = match suffix {
        _ if !seen => return None,
        "" => (0, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
    };
    let tens = (tens + if resource == b"cpu" { 3 } else { 0i32 }).saturating_sub(places.unwrap_or(0));
    let (digits, scale) = (digits.saturating_mul(1 << twos), 10u128.saturating_pow(tens.unsigned_abs()));
    let value = if tens >= 0 { digits.saturating_mul(scale) } else { digits.div_ceil(scale) };
    Some(value.try_into().unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::amount;

    #[test]
    fn quantities_count_as_in_kueue() {
        for (text, millis) in [("500m", 500), ("2", 2000), ("1.5", 1500), ("100u", 1), (".25", 250), ("0", 0)] {
            assert_eq!(amount(b"cpu", text), Some(millis), "{text}");
        }
        let giga = 1_000_000_000;
        for (text, units) in [("1G", giga), ("1e9", giga), ("1.5Gi", 3 << 29), ("1500m", 2), ("99Ei", i64::MAX)] {
            assert_eq!(amount(b"memory", text), Some(units), "{text}");
        }
        for text in ["", "Gi", "-1", "1.2.3", "1GB", "."] {
            assert_eq!(amount(b"memory", text), None, "{text}");
        }
    }
}
