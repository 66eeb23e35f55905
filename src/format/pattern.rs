//! A set of channels: one name, or a name with a `*`.

use std::fmt;
use std::str::FromStr;

use super::{Channel, FormatError, ensure, text_type};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelPattern(String);

impl ChannelPattern {
    fn matches_name(&self, name: &str) -> bool {
        match self.0.split_once('*') {
            Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => name == self.0,
        }
    }

    pub fn matches(&self, channel: &Channel) -> bool {
        self.matches_name(channel.as_str())
    }

    /// Whether some name matches both.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self.0.split_once('*'), other.0.split_once('*')) {
            (None, _) => other.matches_name(&self.0),
            (_, None) => self.matches_name(&other.0),
            (Some((a, y)), Some((b, z))) => {
                (a.starts_with(b) || b.starts_with(a)) && (y.ends_with(z) || z.ends_with(y))
            }
        }
    }
}

impl FromStr for ChannelPattern {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        ensure!(
            text.replacen('*', "a", 1).parse::<Channel>().is_ok(),
            "`{text}` matches no channel: write a channel's name, which may have one `*`, as in 'vision-*'"
        );
        Ok(Self(text.into()))
    }
}

impl fmt::Display for ChannelPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

text_type!(ChannelPattern);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_patterns_overlap_exactly_if_some_name_matches_both() {
        let patterns = ["*", "a*", "b*", "*a", "a*a", "ab*b", "a", "ab", "aa"].map(|text| ChannelPattern(text.into()));
        let spell = |bits: u32| String::from_iter((0..bits.ilog2()).map(|bit| ['a', 'b'][(bits >> bit & 1) as usize]));
        let names = Vec::from_iter((2..64).map(spell));
        for (a, b) in patterns.iter().flat_map(|a| patterns.iter().map(move |b| (a, b))) {
            assert_eq!(a.overlaps(b), names.iter().any(|name| a.matches_name(name) && b.matches_name(name)), "{a} {b}");
        }
        assert!(!patterns[4].matches_name("a"));
        assert!(["", "a**", "A*", "a?", "*-"].iter().all(|text| text.parse::<ChannelPattern>().is_err()));
    }
}
