//! The order of Debian's versions, from section 5.6.12 of the Debian Policy Manual.

use std::cmp::Ordering;

use crate::builder::model::VersionOrder;

/// `[EPOCH:]UPSTREAM[-REVISION]`.
#[derive(Clone, Debug)]
pub struct Version {
    epoch: Option<u64>,
    upstream: String,
    revision: Option<String>,
}

impl VersionOrder for Version {
    fn read(text: &str) -> Option<Self> {
        let (epoch, rest) = match text.split_once(':') {
            Some((epoch, rest)) => (Some(epoch.parse().ok()?), rest),
            None => (None, text),
        };
        let (upstream, revision) = match rest.rsplit_once('-') {
            Some((upstream, revision)) => (upstream, Some(revision)),
            None => (rest, None),
        };
        let is_sound = upstream.starts_with(|c: char| c.is_ascii_digit())
            && revision != Some("")
            && rest.bytes().all(|b| b.is_ascii_alphanumeric() || b".+-~:".contains(&b));
        is_sound.then(|| Self { epoch, upstream: upstream.into(), revision: revision.map(Into::into) })
    }

    fn compare(&self, other: &Self) -> Ordering {
        let [ours, theirs] = [self, other].map(|version| version.revision.as_deref().unwrap_or_default());
        let by_epoch = self.epoch.unwrap_or(0).cmp(&other.epoch.unwrap_or(0));
        by_epoch.then(compare_part(&self.upstream, &other.upstream)).then(compare_part(ours, theirs))
    }

    /// Whether `written` names this version. An epoch or a revision that it leaves out may be any.
    fn is_named_by(&self, written: &Self) -> bool {
        let (epoch, revision) = (written.epoch.or(self.epoch), written.revision.as_ref().or(self.revision.as_ref()));
        self.compare(&Self { epoch, upstream: written.upstream.clone(), revision: revision.cloned() }).is_eq()
    }
}

/// Takes the start of some text, up to the first character that `belongs` refuses.
fn take<'a>(text: &mut &'a str, belongs: fn(char) -> bool) -> &'a str {
    let (start, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
    *text = rest;
    start
}

/// A tilde sorts before the end of the text, and letters before all other marks.
fn weights(word: &str) -> impl Iterator<Item = i32> {
    const END: i32 = 0;
    let weight = |byte: u8| match byte {
        b'~' => END - 1,
        _ if byte.is_ascii_alphabetic() => i32::from(byte),
        _ => i32::from(byte) + 256,
    };
    word.bytes().map(weight).chain([END])
}

/// Words and numbers take turns. A number may have any length.
fn compare_part(mut ours: &str, mut theirs: &str) -> Ordering {
    while !ours.is_empty() || !theirs.is_empty() {
        let our_word = take(&mut ours, |c| !c.is_ascii_digit());
        let their_word = take(&mut theirs, |c| !c.is_ascii_digit());
        let our_number = take(&mut ours, |c| c.is_ascii_digit()).trim_start_matches('0');
        let their_number = take(&mut theirs, |c| c.is_ascii_digit()).trim_start_matches('0');
        let by_number = (our_number.len(), our_number).cmp(&(their_number.len(), their_number));
        let order = weights(our_word).cmp(weights(their_word)).then(by_number);
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn compare(a: &str, b: &str) -> Ordering {
        Version::read(a).unwrap().compare(&Version::read(b).unwrap())
    }

    #[test]
    fn debians_order_is_dpkgs() {
        let versions = "1 1.0 1.00 1-0 1-1 1~ 1~~ 1~a 1a 1A 1+ 1. 1.a 1-1~b 1-1+b 1-1-1 0:1 1:0 1:0:1 2 10 100000000000000000000001";
        for a in versions.split(' ') {
            for b in versions.split(' ') {
                let relation = match compare(a, b) {
                    Ordering::Less => "lt",
                    Ordering::Equal => "eq",
                    Ordering::Greater => "gt",
                };
                let agrees =
                    Command::new("dpkg").args(["--compare-versions", a, relation, b]).status().unwrap().success();
                assert!(agrees, "{a} {relation} {b}");
            }
        }
    }
}
