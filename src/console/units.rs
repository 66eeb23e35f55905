//! Sizes, durations and counts, as people read and type them.

use std::time::Duration;

const SECONDS_IN: [(&str, u64); 5] = [("w", 604_800), ("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1)];

pub fn bytes(count: u64) -> String {
    indicatif::HumanBytes(count).to_string()
}

/// The largest whole unit up to days, such as `3h`.
pub fn duration(span: Duration) -> String {
    let seconds = span.as_secs();
    let (unit, length) = SECONDS_IN[1..].iter().find(|(_, length)| seconds >= *length).unwrap_or(&("s", 1));
    format!("{}{unit}", seconds / length)
}

/// `1 file`, `2 files`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Ascending numbers as `1-3, 7`.
pub fn ranges<N: Copy + Into<u64>>(numbers: &[N]) -> String {
    let runs = numbers.chunk_by(|a, b| (*a).into() + 1 == (*b).into()).map(|run| match run {
        [first, .., last] => format!("{}-{}", (*first).into(), (*last).into()),
        _ => run.iter().map(|only| (*only).into().to_string()).collect(),
    });
    runs.collect::<Vec<_>>().join(", ")
}

/// Splits `12.5 GiB` into its number and its lower-case unit.
pub fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let unit_start = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    Some((number.parse().ok()?, unit.trim().to_ascii_lowercase()))
}

/// Reads `700MB`, `4.3GiB` or `500M`. A bare `K`, `M`, `G` or `T` is binary, as in `split`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let wrong = || format!("`{text}` is not a size; write it like 700MB or 4GiB");
    let (number, unit) = number_and_unit(text).ok_or_else(wrong)?;
    let scale = match unit.split_at_checked(1) {
        None if unit.is_empty() => 1.0,
        Some(("b", "")) => 1.0,
        Some((prefix, suffix @ ("" | "ib" | "b"))) => {
            let power = "kmgt".find(prefix).ok_or_else(wrong)? as i32 + 1;
            f64::powi(if suffix == "b" { 1000.0 } else { 1024.0 }, power)
        }
        _ => return Err(wrong()),
    };
    Ok((number * scale).round() as u64)
}

/// Reads `90s`, `15m`, `12h`, `30d` or `2w`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = number_and_unit(text).and_then(|(number, unit)| {
        let (_, length) = SECONDS_IN.iter().find(|(name, _)| *name == unit)?;
        // Beyond a century, adding the span to a clock could overflow.
        Duration::try_from_secs_f64(number * *length as f64).ok().filter(|span| span.as_secs() < 1 << 32)
    });
    parsed.ok_or_else(|| format!("`{text}` is not a duration; write it like 90s, 15m, 12h, 30d or 2w"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_decimal_and_binary_units() {
        for (text, size) in [("12", 12), ("4.7GB", 4_700_000_000), ("1.5 KiB", 1536), ("2m", 2 << 20), ("9B", 9)] {
            assert_eq!(parse_size(text), Ok(size), "{text}");
        }
        for text in ["", "-1", "1,5GB", "4Gbit", "1é", "GB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_need_a_unit() {
        assert_eq!(parse_duration("1.5h"), Ok(Duration::from_secs(5400)));
        assert!(parse_duration("30").is_err());
        assert!(parse_duration("99999999w").is_err());
        assert_eq!(duration(Duration::from_secs(7300)), "2h");
    }
}
