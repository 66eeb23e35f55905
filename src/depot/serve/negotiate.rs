//! The request headers that choose what is sent: `Accept`, `If-None-Match` and `Range` (RFC 9110).

use std::ops::Range;

use super::entry::{Entry, Representation};

/// The variant that `Accept` ranks highest. The default wins a tie, and is sent even if nothing is acceptable.
pub fn variant<'a, 'h, Accept: Iterator<Item = &'h str>>(
    entry: &'a Entry,
    accept: impl Fn() -> Accept,
) -> &'a Representation {
    let quality_of = |representation: &Representation| quality(representation.content.media_type.essence(), accept());
    entry
        .variants
        .iter()
        .fold(&entry.default, |best, next| if quality_of(next) > quality_of(best) { next } else { best })
}

/// The `q`, in thousandths, of the most specific range that matches.
fn quality<'h>(essence: &str, accept: impl Iterator<Item = &'h str>) -> u32 {
    let main = essence.split('/').next().unwrap_or_default();
    let matches = accept.flat_map(|header| header.split(',')).filter_map(|item| {
        let mut parts = item.split(';').map(str::trim);
        let specificity = match parts.next()? {
            range if range.eq_ignore_ascii_case(essence) => 2,
            range if range.strip_suffix("/*").is_some_and(|range| range.eq_ignore_ascii_case(main)) => 1,
            "*/*" => 0,
            _ => return None,
        };
        let weight = parts.find_map(|part| part.strip_prefix("q=").or(part.strip_prefix("Q="))?.parse::<f32>().ok());
        Some((specificity, (weight.unwrap_or(1.0) * 1000.0) as u32))
    });
    matches.max().map_or(0, |(_, weight)| weight)
}

pub fn is_unmodified<'h>(etag: &[u8], if_none_match: impl Iterator<Item = &'h str>) -> bool {
    let mut tags = if_none_match.flat_map(|header| header.split(',')).map(str::trim);
    tags.any(|tag| tag == "*" || tag.strip_prefix("W/").unwrap_or(tag).as_bytes() == etag)
}

#[derive(Debug, PartialEq, Eq)]
pub enum Span {
    Whole,
    Part(Range<u64>),
    Unsatisfiable,
}

/// A header that is malformed, or asks for several ranges, is ignored.
pub fn span(header: &str, length: u64) -> Span {
    // A number too large to hold is still beyond the end.
    let number = |text: &str| {
        (!text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())).then(|| text.parse().unwrap_or(u64::MAX))
    };
    let asked =
        header.trim().split_once('=').filter(|(unit, _)| unit.eq_ignore_ascii_case("bytes")).and_then(|(_, range)| {
            match range.split_once('-')? {
                ("", suffix) => Some(length.saturating_sub(number(suffix)?)..length),
                (first, "") => Some(number(first)?..length),
                (first, last) => {
                    let (first, last) = (number(first)?, number(last)?);
                    (first <= last).then(|| first..last.saturating_add(1).min(length))
                }
            }
        });
    asked.map_or(Span::Whole, |range| if range.is_empty() { Span::Unsatisfiable } else { Span::Part(range) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_follow_the_rfc() {
        for (header, expected) in [
            ("bytes=0-0", Span::Part(0..1)),
            ("bytes=4-", Span::Part(4..10)),
            ("bytes=-3", Span::Part(7..10)),
            ("bytes=-30", Span::Part(0..10)),
            ("bytes=8-99999999999999999999999", Span::Part(8..10)),
            ("bytes=10-", Span::Unsatisfiable),
            ("bytes=-0", Span::Unsatisfiable),
            ("bytes=5-2", Span::Whole),
            ("bytes=0-1,4-5", Span::Whole),
            ("bytes=+1-2", Span::Whole),
            ("lines=0-1", Span::Whole),
        ] {
            assert_eq!(span(header, 10), expected, "{header}");
        }
    }

    #[test]
    fn the_most_specific_range_sets_the_quality() {
        let accept = ["application/x+json, text/*; q=0.5", "text/html;q=0.01, */*;q=0.1"];
        let qualities = ["application/x+json", "text/html", "text/plain", "image/png"]
            .map(|essence| quality(essence, accept.into_iter()));
        assert_eq!(qualities, [1000, 10, 500, 100]);
    }
}
