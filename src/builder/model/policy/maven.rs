//! The order of Maven's versions, from "Version Order Specification" in its POM reference.

use std::cmp::Ordering;

/// In ascending order. The empty one is a release, and any other word comes after all of these.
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
    pub fn parse(text: &str) -> Option<Self> {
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

    /// Every item, with `None` between two groups.
    fn positions(&self) -> Vec<Option<&Item>> {
        self.0.iter().flat_map(|group| [None].into_iter().chain(group.iter().map(Some))).skip(1).collect()
    }

    pub fn compare(&self, other: &Self) -> Ordering {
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
