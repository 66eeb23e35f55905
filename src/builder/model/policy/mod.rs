//! `[policy]`: packages that a snapshot must not hold.

mod order;
mod purl_type;
mod range;
mod rule;

use std::time::Duration;

pub use self::order::{Order, VersionOrder};
pub use self::purl_type::{Osv, PurlType, Versions};
pub use self::rule::{Rule, Verdict};
use super::fingerprint::{Fingerprint, Json};
use super::{Artifact, Purl};
use crate::console::Error;
use crate::format::Time;

/// What a manifest forbids: packages by name and version, and releases after a date.
///
/// Solvers consult it to avoid what it forbids, and every pin is then checked against it, so an ecosystem that forgets
/// to consult it still cannot carry a denied package.
#[derive(Debug, Default)]
pub struct Policy {
    pub deny: Vec<Rule>,
    pub released_before: Option<Time>,
    /// If that was written as an age, and so moves with the clock.
    pub least_age: Option<Duration>,
}

impl Policy {
    /// What a lock goes stale by. A pin that was old enough stays so, whatever the day.
    pub fn cut_off(&self) -> Json {
        self.least_age.map_or(self.released_before.fingerprint(), |age| Json::case("age", age.as_secs()))
    }

    /// About rules that deny more than they seem to.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let narrowed = self.deny.iter().filter(|rule| rule.purl().to_string() != rule.purl().without_qualifiers());
        narrowed.map(|rule| {
            format!("the rule {rule} denies every file of that package: a `?` or `#` part does not narrow it")
        })
    }

    /// The rules for one type of package URL.
    pub fn rules_for(&self, kind: &str) -> impl Iterator<Item = &Rule> {
        self.deny.iter().filter(move |rule| rule.purl().kind() == kind)
    }

    /// The first rule that denies a version of a package.
    pub fn rule_against(&self, kind: &str, name: &str, version: &str) -> Option<&Rule> {
        self.deny.iter().find(|rule| rule.denies(kind, name, version))
    }

    /// The first rule that denies a package whatever its version.
    pub fn rule_against_all(&self, kind: &str, name: &str) -> Option<&Rule> {
        self.deny.iter().find(|rule| rule.denies_every_version() && rule.denies(kind, name, ""))
    }

    /// Why an artifact may not be carried. An unknown release date is no violation, but is reported.
    pub fn violation(&self, artifact: &Artifact) -> Option<Error> {
        self.refusal(&artifact.purl, artifact.released)
    }

    /// The same, for a version that a solver might choose.
    pub fn refusal(&self, package: &Purl, released: Option<Time>) -> Option<Error> {
        let hint = "lock a version that `[policy]` allows, or change the policy";
        let (name, version) = (package.name(), package.version().unwrap_or_default());
        for rule in &self.deny {
            let problem = match rule.judge(package.kind(), &name, &version) {
                Verdict::Allowed => continue,
                Verdict::Denied => format!("the policy denies {rule}"),
                Verdict::Unreadable => {
                    format!("the policy denies {rule}, and it has no version that can be compared with that")
                }
            };
            return Some(Error::refused(problem).hint(hint));
        }
        let (released, cut_off) = released.zip(self.released_before)?;
        (released >= cut_off)
            .then(|| Error::refused(format!("it was released at {released}, which is not before {cut_off}")).hint(hint))
    }
}
