//! The part of `[policy]` that goes by what is known of a package: its advisories and its licence.

use std::collections::BTreeSet;

use serde::Deserialize;
use spdx::{Expression, LicenseReq};

use crate::builder::model::{Place, Purl, Rule};
use crate::console::Error;
use crate::format::Time;
use crate::review::findings::{Finding, Severity};

const EXCEPTION: &str =
    "to carry it all the same, add a `[[policy.exceptions]]` with `package`, `reason`, `expires`, and";

/// What becomes of a package that a rule cannot be applied to.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unknown {
    #[default]
    Deny,
    Allow,
}

pub struct Screening {
    pub(super) deny_severity: Option<Severity>,
    pub(super) unknown_severity: Unknown,
    pub(super) not_covered: Unknown,
    pub(super) allowed_licenses: Option<BTreeSet<String>>,
    pub(super) denied_licenses: BTreeSet<String>,
    pub(super) unknown_licenses: Unknown,
    pub(super) exceptions: Vec<Exception>,
    pub(super) expired: Vec<Exception>,
}

pub(super) struct Exception {
    pub package: Rule,
    pub excuses: Excuses,
    pub expires: Time,
    pub place: Place,
}

pub(super) enum Excuses {
    /// By its id, or an alias.
    Advisory(String),
    Licenses(BTreeSet<String>),
    UnknownLicense,
}

impl Screening {
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let warning = |Exception { package, expires, place, .. }: &Exception| {
            format!("{place}: the exception for {package} expired at {expires}, and no longer counts")
        };
        self.expired.iter().map(warning)
    }

    fn excuses(&self, package: &Purl) -> impl Iterator<Item = &Excuses> {
        self.exceptions.iter().filter(|one| one.package.names(package)).map(|one| &one.excuses)
    }

    pub fn denies_uncovered(&self) -> bool {
        self.deny_severity.is_some() && self.not_covered == Unknown::Deny
    }

    /// Malware is refused whatever the policy, unless an exception names its advisory.
    pub fn refusal_for(&self, package: &Purl, finding: &Finding) -> Option<Error> {
        let Finding { advisory, aliases, severity, summary, fixed, uncertain, .. } = finding;
        let is_it = |id: &String| aliases.iter().chain([advisory]).any(|own| own.eq_ignore_ascii_case(id));
        if self.excuses(package).any(|one| matches!(one, Excuses::Advisory(id) if is_it(id))) {
            return None;
        }
        let said = format!("{advisory}{}{summary}", if summary.is_empty() { "" } else { ": " });
        let mut error = match (*severity, self.deny_severity) {
            (Severity::Malware, _) => Error::refused(format!("it is known malware ({said})")),
            (Severity::Unknown, Some(_)) if self.unknown_severity == Unknown::Deny => {
                Error::refused(format!("it has a vulnerability of unknown severity ({said})"))
                    .hint("`unknown-severity = \"allow\"` in `[policy]` lets in what has no severity")
            }
            (found, Some(lowest)) if found != Severity::Unknown && found >= lowest => {
                Error::refused(format!("it has a vulnerability of {found} severity ({said})"))
            }
            _ => return None,
        };
        if *uncertain {
            error = error.detail("the advisory names the package, and the versions cannot be compared");
        } else if !fixed.is_empty() {
            error = error.detail(format_args!("it is fixed in {fixed}"));
        }
        Some(
            error
                .hint("lock another version; a rule in `deny` makes a solver choose one")
                .hint(format_args!("{EXCEPTION} `advisory`")),
        )
    }

    pub fn has_license_rules(&self) -> bool {
        self.allowed_licenses.is_some() || !self.denied_licenses.is_empty()
    }

    /// `spdx` is the package's licence, if it could be told. Of licences that are joined by `OR`, one must pass.
    pub fn license_refusal(&self, package: &Purl, spdx: Option<&str>) -> Option<Error> {
        let allows_unknown = self.unknown_licenses == Unknown::Allow
            || self.excuses(package).any(|one| matches!(one, Excuses::UnknownLicense));
        let passes = |one: &LicenseReq| {
            let id = one.license.id().map_or_else(|| one.license.to_string(), |id| id.name.into());
            let is_allowed = match &self.allowed_licenses {
                Some(allowed) if allowed.contains(&id) => true,
                _ if one.license.id().is_none() => allows_unknown,
                allowed => allowed.is_none(),
            };
            (is_allowed && !self.denied_licenses.contains(&id))
                || self.excuses(package).any(|one| matches!(one, Excuses::Licenses(ids) if ids.contains(&id)))
        };
        let error = match spdx.and_then(|text| Expression::parse(text).ok()) {
            Some(expression) if expression.evaluate(passes) => return None,
            Some(expression) => Error::refused(format!("the policy does not allow its licence, {expression}")),
            None if allows_unknown => return None,
            None => Error::refused("its licence cannot be told")
                .hint("`unknown-licenses = \"allow\"` in `[policy]` lets in what has no known licence"),
        };
        Some(error.hint(format_args!("{EXCEPTION} `license`")))
    }
}
