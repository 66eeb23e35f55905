//! Reads `[policy]`.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::screening::{Exception, Excuses, Screening, Unknown};
use super::{Manifest, values};
use crate::builder::model::{Policy, Profile, Rule, suggest};
use crate::console::{Error, Result, units};
use crate::format::Time;
use crate::review::findings::Severity;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Section {
    deny: Vec<Spanned<String>>,
    released_before: Option<CutOff>,
    deny_severity: Option<Spanned<Level>>,
    unknown_severity: Unknown,
    not_covered: Unknown,
    allow_licenses: Option<Vec<Spanned<String>>>,
    deny_licenses: Vec<Spanned<String>>,
    unknown_licenses: Unknown,
    exceptions: Vec<Spanned<WrittenException>>,
}

enum CutOff {
    At(Time),
    Age(Duration),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Low,
    #[serde(alias = "moderate")]
    Medium,
    High,
    Critical,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenException {
    package: Spanned<String>,
    advisory: Option<String>,
    license: Option<Spanned<String>>,
    reason: String,
    #[serde(deserialize_with = "values::date_or_time")]
    expires: Option<Time>,
}

impl<'de> Deserialize<'de> for CutOff {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = values::text(deserializer)?;
        let age = || units::parse_duration(&text).ok().filter(|_| text.trim_end().ends_with(char::is_alphabetic));
        values::time_in(&text).map(Self::At).or_else(|| age().map(Self::Age)).ok_or_else(|| {
            D::Error::custom(format!(
                "`{text}` is not a date like 2026-06-01, a time like 2026-06-01T12:00:00Z or an age like \"14d\""
            ))
        })
    }
}

/// The SPDX ids that one entry stands for. `GPL-3.0` is both its `-only` and its `-or-later`.
fn license_ids(entry: &Spanned<String>, manifest: &Manifest) -> Result<BTreeSet<String>> {
    let (text, all) = (entry.get_ref().trim(), || spdx::identifiers::LICENSES.iter().map(|license| license.name));
    if text.starts_with("LicenseRef-") {
        return Ok([text.into()].into());
    }
    let is_meant = |id: &&str| match text.strip_suffix('*') {
        Some(start) => id.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)),
        None => {
            let spellings =
                [id.to_string(), id.replace("-only", ""), id.replace("-or-later", ""), id.replace("-or-later", "+")];
            spellings.iter().any(|own| own.eq_ignore_ascii_case(text))
        }
    };
    let ids = BTreeSet::from_iter(all().filter(is_meant).map(String::from));
    if ids.is_empty() {
        let error = manifest.error_at(entry, format_args!("`{text}` is not the SPDX id of a licence"));
        return Err(suggest(error, text, all())
            .hint("write one id in each entry, such as `Apache-2.0`, or a start, such as `GPL-*`"));
    }
    Ok(ids)
}

fn exception(written: &Spanned<WrittenException>, package: Rule, manifest: &Manifest) -> Result<Exception> {
    let WrittenException { advisory, license, reason, expires, .. } = written.get_ref();
    let excuses = match (advisory, license) {
        (Some(id), None) => Excuses::Advisory(id.trim().into()),
        (None, Some(entry)) if entry.get_ref() == "unknown" => Excuses::UnknownLicense,
        (None, Some(entry)) => Excuses::Licenses(license_ids(entry, manifest)?),
        _ => return Err(manifest.error_at(written, "an exception needs either `advisory` or `license`")),
    };
    let expires = expires.filter(|_| !reason.trim().is_empty());
    let expires =
        expires.ok_or_else(|| manifest.error_at(written, "an exception needs a `reason`, and a date in `expires`"))?;
    Ok(Exception { package, excuses, expires, place: manifest.place(written) })
}

pub fn read(manifest: &Manifest, profiles: &[&'static Profile]) -> Result<(Policy, Screening)> {
    let (section, now): (Section, Time) = (manifest.get("policy")?.unwrap_or_default(), SystemTime::now().into());
    let types: Vec<_> = profiles.iter().map(|profile| &profile.purl).collect();
    let rule = |text: &Spanned<String>| {
        Rule::parse(text.get_ref(), &types).map_err(|error| error.context(manifest.place(text)))
    };
    let (released_before, least_age) = match section.released_before {
        Some(CutOff::At(time)) => (Some(time), None),
        Some(CutOff::Age(age)) => (Some(Time::from_unix(now.unix().saturating_sub(age.as_secs()))), Some(age)),
        None => (None, None),
    };
    let policy = Policy { deny: section.deny.iter().map(rule).collect::<Result<_>>()?, released_before, least_age };

    if let (Some(level), None) = (&section.deny_severity, manifest.get::<serde::de::IgnoredAny>(super::ADVISORIES)?) {
        return Err(Error::bad_input("`deny-severity` cannot be applied without advisories")
            .context(manifest.place(level))
            .hint("add `[advisories]` with `from = [\"PATH-OR-URL\"]`, which takes zips and folders in OSV's format"));
    }
    let ids = |entries: &[Spanned<String>]| -> Result<BTreeSet<_>> {
        Ok(entries
            .iter()
            .map(|entry| license_ids(entry, manifest))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    };
    let exceptions = section.exceptions.iter().map(|one| exception(one, rule(&one.get_ref().package)?, manifest));
    let (exceptions, expired) = exceptions.collect::<Result<Vec<_>>>()?.into_iter().partition(|one| now < one.expires);
    let screening = Screening {
        deny_severity: section.deny_severity.map(|level| match level.into_inner() {
            Level::Low => Severity::Low,
            Level::Medium => Severity::Medium,
            Level::High => Severity::High,
            Level::Critical => Severity::Critical,
        }),
        unknown_severity: section.unknown_severity,
        not_covered: section.not_covered,
        allowed_licenses: section.allow_licenses.as_deref().map(ids).transpose()?,
        denied_licenses: ids(&section.deny_licenses)?,
        unknown_licenses: section.unknown_licenses,
        exceptions,
        expired,
    };
    Ok((policy, screening))
}
