//! The rules, and what an audit says about them. The JSON form and the check names are a contract.

use std::fmt::Display;

use serde::{Serialize, Serializer};

use crate::console::{self, Result, Status, units};

/// Numbered as in docs/sandbox.md.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    OneNetwork = 1,
    AddresslessForwarders = 2,
    NoForwardingOut = 3,
    OutOfBandManagement = 4,
    NoRadio = 5,
    OneWayIn = 6,
}

impl Rule {
    fn statement(self) -> &'static str {
        match self {
            Self::OneNetwork => "no host is in both the sandbox and another network",
            Self::AddresslessForwarders => "forwarders have no address that the sandbox can reach",
            Self::NoForwardingOut => "no frame from the sandbox is forwarded to a port outside it",
            Self::OutOfBandManagement => "management is out of band",
            Self::NoRadio => "no radio",
            Self::OneWayIn => "packages come from local disk, and data enters one way",
        }
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(*self as u8)
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub rule: Rule,
    statement: &'static str,
    /// A lasting name for scripts to match.
    pub check: &'static str,
    pub evidence: String,
    fix: String,
    /// In a topology, the way out that this opens.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
}

impl Finding {
    pub fn new(rule: Rule, check: &'static str, evidence: impl Display, fix: impl Display) -> Self {
        let (evidence, fix) = (evidence.to_string(), fix.to_string());
        Self { rule, statement: rule.statement(), check, evidence, fix, path: Vec::new() }
    }

    fn print(&self, heading: &str, advice: &str) -> Result<()> {
        console::print(format_args!("{heading}: rule {}, {} [{}]", self.rule as u8, self.statement, self.check))?;
        console::print(format_args!("  evidence: {}", self.evidence))?;
        if !self.path.is_empty() {
            console::print(format_args!("  path out: {}", self.path.join(" -> ")))?;
        }
        console::print(format_args!("  {advice}: {}", self.fix))?;
        console::print("")
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub violations: Vec<Finding>,
    /// What software cannot check, and a person must. These never change the exit status.
    pub unproven: Vec<Finding>,
    /// In a topology, what the sandbox reaches outside itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached: Option<Vec<String>>,
}

impl Report {
    pub fn violation(&mut self, rule: Rule, check: &'static str, evidence: impl Display, fix: impl Display) {
        self.violations.push(Finding::new(rule, check, evidence, fix));
    }

    pub fn unproven(&mut self, rule: Rule, check: &'static str, evidence: impl Display, fix: impl Display) {
        self.unproven.push(Finding::new(rule, check, evidence, fix));
    }

    pub fn status(&self) -> Status {
        if self.violations.is_empty() { Status::Done } else { Status::Refused }
    }

    pub fn verdict(&self) -> String {
        let word = if self.violations.is_empty() { "passed" } else { "failed" };
        format!("{word}: {}, {} unproven", units::count(self.violations.len(), "violation"), self.unproven.len())
    }

    pub fn show(mut self, json: bool) -> Result<Status> {
        self.violations.sort_by_key(|finding| finding.rule);
        self.unproven.sort_by_key(|finding| finding.rule);
        if json { self.print_json() } else { self.print_text() }?;
        Ok(self.status())
    }

    fn print_json(&self) -> Result<()> {
        #[derive(Serialize)]
        struct Json<'a> {
            passed: bool,
            #[serde(flatten)]
            report: &'a Report,
        }
        console::print_json(&Json { passed: self.violations.is_empty(), report: self })
    }

    fn print_text(&self) -> Result<()> {
        for finding in &self.violations {
            finding.print("violation", "fix")?;
        }
        for finding in &self.unproven {
            finding.print("unproven", "check by hand")?;
        }
        if let Some(reached @ [_, ..]) = self.reached.as_deref() {
            console::print(format_args!("reached from the sandbox: {}", reached.join(", ")))?;
        }
        console::print(self.verdict())
    }
}
