//! Semantic versions as rules write them: with or without a `v`, and with one, two or three numbers.

use std::cmp::Ordering;

use crate::builder::model::VersionOrder;

pub struct Semantic {
    version: semver::Version,
    numbers_written: usize,
}

impl VersionOrder for Semantic {
    fn read(text: &str) -> Option<Self> {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        let spellings = [(text.to_owned(), 3), (format!("{text}.0"), 2), (format!("{text}.0.0"), 1)];
        spellings
            .into_iter()
            .find_map(|(full, numbers_written)| Some(Self { version: full.parse().ok()?, numbers_written }))
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.version.cmp_precedence(&other.version)
    }

    fn is_named_by(&self, written: &Self) -> bool {
        let (ours, theirs) = (&self.version, &written.version);
        match written.numbers_written {
            1 => ours.major == theirs.major,
            2 => ours.major == theirs.major && ours.minor == theirs.minor,
            _ => self.compare(written).is_eq(),
        }
    }
}
