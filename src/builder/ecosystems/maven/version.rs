//! The order of Maven's versions, from "Version Order Specification" in its POM reference.

use std::cmp::Ordering;

use crate::builder::model::VersionOrder;

/// The qualifiers that Maven knows, lowest first. The empty one is a release, and any other word comes after them all.
const QUALIFIERS: [&str; 7] = ["alpha", "beta", "milestone", "rc", "snapshot", "", "sp"];

/// Groups of items. A group starts at a hyphen, and where digits and letters meet.
#[derive(Clone, Debug)]
pub struct Version(Vec<Vec<Item>>);

#[derive(Clone, Debug)]
enum Item {
    Word(String),
    /// Without leading zeros, so zero is empty.
    Number(String),
}

/// What a version has at one position, in ascending order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank<'a> {
    Word(usize, &'a str),
    NextGroup,
    Number(usize, &'a str),
}

impl Item {
    fn new(token: &str, precedes_digit: bool) -> Self {
        if token.bytes().all(|b| b.is_ascii_digit()) {
            return Self::Number(token.trim_start_matches('0').into());
        }
        Self::Word(String::from(match token {
            "a" if precedes_digit => "alpha",
            "b" if precedes_digit => "beta",
            "m" if precedes_digit => "milestone",
            "cr" => "rc",
            "ga" | "final" | "release" => "",
            other => other,
        }))
    }

    fn rank(&self) -> Rank<'_> {
        match self {
            Self::Word(word) => {
                Rank::Word(QUALIFIERS.iter().position(|known| known == word).unwrap_or(QUALIFIERS.len()), word)
            }
            Self::Number(digits) => Rank::Number(digits.len(), digits),
        }
    }

    /// How it compares with a version that has ended before it.
    fn against_nothing(&self) -> Ordering {
        let nothing = match self {
            Self::Word(_) => Self::Word(String::new()),
            Self::Number(_) => Self::Number(String::new()),
        };
        self.rank().cmp(&nothing.rank())
    }
}

impl Version {
    /// Every item, with `None` between two groups.
    fn positions(&self) -> Vec<Option<&Item>> {
        self.0.iter().flat_map(|group| [None].into_iter().chain(group.iter().map(Some))).skip(1).collect()
    }
}

impl VersionOrder for Version {
    fn read(text: &str) -> Option<Self> {
        if !text.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_+~".contains(&b)) {
            return None;
        }
        let text = text.to_ascii_lowercase();
        let (mut groups, mut group, mut rest) = (Vec::new(), Vec::new(), text.as_str());
        while !rest.is_empty() {
            let is_number = rest.starts_with(|c: char| c.is_ascii_digit());
            let end = rest.find(|c: char| c == '.' || c == '-' || c.is_ascii_digit() != is_number);
            let (token, after) = rest.split_at(end.unwrap_or(rest.len()));
            let item = Item::new(token, after.starts_with(|c: char| c.is_ascii_digit()));
            // `1.0.rc1` is `1.0-rc1`.
            if matches!(item, Item::Word(_)) && !after.starts_with(['.', '-']) && !group.is_empty() {
                groups.push(std::mem::take(&mut group));
            }
            group.push(item);
            if !after.starts_with('.') {
                groups.push(std::mem::take(&mut group));
            }
            rest = after.strip_prefix(['.', '-']).unwrap_or(after);
        }
        groups.push(group);
        for group in &mut groups {
            while group.last().is_some_and(|item| item.against_nothing().is_eq()) {
                group.pop();
            }
        }
        while groups.last().is_some_and(Vec::is_empty) {
            groups.pop();
        }
        Some(Self(groups))
    }

    fn compare(&self, other: &Self) -> Ordering {
        let (ours, theirs) = (self.positions(), other.positions());
        for (our, their) in ours.iter().zip(&theirs) {
            let order = our.map_or(Rank::NextGroup, Item::rank).cmp(&their.map_or(Rank::NextGroup, Item::rank));
            if order.is_ne() {
                return order;
            }
        }
        let shared = ours.len().min(theirs.len());
        let surplus = |items: &[Option<&Item>]| {
            items[shared..].iter().flatten().map(|item| item.against_nothing()).fold(Ordering::Equal, Ordering::then)
        };
        surplus(&ours).then(surplus(&theirs).reverse())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(a: &str, b: &str) -> Ordering {
        Version::read(a).unwrap().compare(&Version::read(b).unwrap())
    }

    #[test]
    fn mavens_order_is_that_of_its_specification() {
        let ascending = "1-alpha-1=1-a1=1.0.ALPHA1 1-alpha2 1-b1 1-m1 1-rc1=1-cr1=1.0.RC1 1-snapshot 1=1.0=1-0=1.ga=1-final=1.0.0.RELEASE \
        1-sp 1-sp1 1-foo=1.foo 1-foo2 1-foo10 1-1 1.0.1 1.1 1.10 1.100000000000000000000 2";
        let ranked = ascending
            .split_whitespace()
            .enumerate()
            .flat_map(|(rank, same)| same.split('=').map(move |one| (rank, one)));
        let ranked = Vec::from_iter(ranked);
        for (our_rank, ours) in &ranked {
            for (their_rank, theirs) in &ranked {
                assert_eq!(compare(ours, theirs), our_rank.cmp(their_rank), "{ours} and {theirs}");
            }
        }
    }
}
