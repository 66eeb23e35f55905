//! Whether a version is among those that an advisory is about.

use std::cmp::Ordering;

use serde::Deserialize;

use crate::builder::model::Order;

/// Comes before every version.
const LOWEST: &str = "0";

pub struct Versions {
    pub listed: Vec<Box<str>>,
    pub ranges: Vec<Range>,
}

#[derive(Deserialize)]
pub struct Range {
    #[serde(rename = "type")]
    kind: Kind,
    events: Vec<Event>,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Kind {
    Ecosystem,
    Semver,
    /// Such as one of commits.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Introduced(Box<str>),
    Fixed(Box<str>),
    LastAffected(Box<str>),
    Limit(Box<str>),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    Spared,
    Affected { fixed: Option<&'a str> },
    Uncertain,
}

impl Range {
    /// The nearest event at or below the version decides, in whatever order they are written. `None` if some cannot be
    /// compared.
    fn judge(&self, version: &str, order: Order) -> Option<Verdict<'_>> {
        let compare = |a: &str, b: &str| match (a, b) {
            (LOWEST, LOWEST) => Some(Ordering::Equal),
            (LOWEST, _) => Some(Ordering::Less),
            (_, LOWEST) => Some(Ordering::Greater),
            _ => order.compare(a, b),
        };
        // Of two events at one version, the higher rank holds: what is fixed there may be introduced again.
        let (mut nearest, mut fixed, mut is_within_limit) = (None::<(&str, u8)>, None::<&str>, None);
        for event in &self.events {
            let (at, rank, is_passed) = match event {
                Event::Fixed(at) => (at, 0, compare(version, at)?.is_ge()),
                Event::Introduced(at) => (at, 1, compare(version, at)?.is_ge()),
                Event::LastAffected(at) => (at, 2, compare(version, at)?.is_gt()),
                Event::Limit(at) => {
                    *is_within_limit.get_or_insert(false) |= &**at == "*" || compare(version, at)?.is_lt();
                    continue;
                }
            };
            if is_passed
                && nearest.map_or(Some(true), |(other, its)| Some(compare(at, other)?.then(rank.cmp(&its)).is_gt()))?
            {
                nearest = Some((at, rank));
            } else if !is_passed && rank == 0 && fixed.map_or(Some(true), |other| Some(compare(at, other)?.is_lt()))? {
                fixed = Some(at);
            }
        }
        let is_affected = matches!(nearest, Some((_, 1))) && is_within_limit != Some(false);
        Some(if is_affected { Verdict::Affected { fixed } } else { Verdict::Spared })
    }
}

impl Versions {
    pub fn judge(&self, version: &str, order: Order) -> Verdict<'_> {
        let ranges = self.ranges.iter().filter(|range| range.kind != Kind::Other);
        let mut verdicts = Vec::from_iter(ranges.map(|range| range.judge(version, order)));
        if let Some(at) = verdicts.iter().position(|verdict| matches!(verdict, Some(Verdict::Affected { .. }))) {
            return verdicts.swap_remove(at).unwrap_or(Verdict::Uncertain);
        }
        let is_listed = |listed: &str| listed == version || order.compare(version, listed).is_some_and(Ordering::is_eq);
        if self.listed.iter().any(|listed| is_listed(listed)) {
            return Verdict::Affected { fixed: None };
        }
        // A list that was made from a range stands in for it, but only for a version that can be looked for in it.
        let has_list = !self.listed.is_empty() && order.compare(version, version).is_some();
        if has_list || (!verdicts.is_empty() && verdicts.iter().all(Option::is_some)) {
            Verdict::Spared
        } else {
            Verdict::Uncertain
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::builder::toolkit::semantic::Semantic;

    /// Each event is its first letter and its version.
    fn judge(kind: &str, events: &str, listed: &[&str], version: &str) -> String {
        let name = |event: &str| ["introduced", "fixed", "last_affected", "limit"]["ifal".find(&event[..1]).unwrap()];
        let events = Vec::from_iter(events.split_whitespace().map(|event| json!({ name(event): event[1..] })));
        let ranges = serde_json::from_value(json!([{ "type": kind, "events": events }])).unwrap();
        let versions = Versions { listed: listed.iter().map(|one| (*one).into()).collect(), ranges };
        match versions.judge(version, Order::of::<Semantic>()) {
            Verdict::Affected { fixed } => format!("yes {}", fixed.unwrap_or("-")),
            Verdict::Spared => "no".into(),
            Verdict::Uncertain => "uncertain".into(),
        }
    }

    #[test]
    fn ranges_have_the_ends_that_the_schema_gives_them() {
        for (events, version, expected) in [
            ("i0", "0.0.0-20200101-abc", "yes -"),
            ("i1 f2", "1.0.0", "yes 2"),
            ("i1 f2", "1.0.0-rc1", "no"),
            ("i1 f2", "2.0.0-rc1", "yes 2"),
            ("i1 f2", "v2.0.0+incompatible", "no"),
            ("i1 a2", "2.0.0", "yes -"),
            ("i2 a2", "2.0.1", "no"),
            ("f4 i3 f2 i1", "1.5.0", "yes 2"),
            ("f4 i3 f2 i1", "2.5.0", "no"),
            ("f4 i3 f2 i1", "3.5.0", "yes 4"),
            ("i2 f3 i1 f2", "2.0.0", "yes 3"),
            ("i0 l2", "2.0.0", "no"),
            ("i0 l2 l*", "2.0.0", "yes -"),
            ("i0 fsoon", "1.0.0", "uncertain"),
            ("i0 f2", "latest", "uncertain"),
        ] {
            assert_eq!(judge("SEMVER", events, &[], version), expected, "{events} {version}");
        }
    }

    #[test]
    fn a_list_counts_beside_a_range_and_in_place_of_one_that_cannot_be_read() {
        assert_eq!(judge("ECOSYSTEM", "i1 f2", &["3.0"], "3.0.0"), "yes -");
        assert_eq!(judge("ECOSYSTEM", "i0 fsoon", &["3.0"], "1.0.0"), "no");
        assert_eq!(judge("GIT", "i0 fabc", &["3.0"], "1.0.0"), "no");
        assert_eq!(judge("GIT", "i0 fabc", &[], "1.0.0"), "uncertain");
    }
}
