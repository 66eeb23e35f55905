//! `sealift-depot audit` and the addressless forwarder.

pub mod forwarder;
pub mod host;
pub mod layout;
pub mod namespace;
pub mod probe;
mod topology;

use serde_json::Value;

use crate::support::Outcome;

pub const DEPOT: &str = env!("CARGO_BIN_EXE_sealift-depot");

/// What an audit said.
pub trait Report {
    /// Each finding of a list as `RULE CHECK`.
    fn findings(&self, list: &str) -> Vec<String>;

    /// The violations, once the exit status is seen to agree.
    fn violations(&self) -> Vec<String>;

    fn assert_bad_input(self, words: &str);
}

impl Report for Outcome {
    fn findings(&self, list: &str) -> Vec<String> {
        let name = |finding: &Value| format!("{} {}", finding["rule"], finding["check"].as_str().unwrap());
        self.json()[list].as_array().unwrap().iter().map(name).collect()
    }

    fn violations(&self) -> Vec<String> {
        let violations = self.findings("violations");
        assert_eq!(self.code, if violations.is_empty() { 0 } else { 3 }, "{self:?}");
        assert_eq!(self.json()["passed"], violations.is_empty());
        violations
    }

    #[track_caller]
    fn assert_bad_input(self, words: &str) {
        assert_eq!(self.exits(2).says(words).stdout, "");
    }
}
