//! `npm audit`. Every question gets all the findings, and npm drops those that are not about its project.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::render::PREFIX;
use crate::builder::advisories::{Finding, Severity};
use crate::builder::model::Purl;
use crate::builder::routes::{JSON, RouteTable};
use crate::console::{Error, Result};
use crate::format::{encode_line, reserved};

fn advisory(Finding { advisory, severity, summary, .. }: &Finding, versions: &[String]) -> Value {
    let severity = match severity {
        Severity::None => "info",
        Severity::Low => "low",
        Severity::Medium => "moderate",
        // npm has no word for it, and `--audit-level` should not pass it.
        Severity::High | Severity::Unknown => "high",
        Severity::Critical | Severity::Malware => "critical",
    };
    let mut entry = json!({
        "id": crc32fast::hash(advisory.as_bytes()),
        "url": format!("https://osv.dev/vulnerability/{advisory}"),
        "title": summary,
        "severity": severity,
        "vulnerable_versions": versions.join(" || "),
    });
    entry.sort_all_objects();
    entry
}

pub fn render(findings: &[&Finding], table: &mut RouteTable<'_>) -> Result<()> {
    let mut by_advisory = BTreeMap::new();
    for finding in findings {
        let purl: Purl = finding.package.parse().map_err(Error::failed)?;
        let key = (purl.name().into_owned(), &finding.advisory);
        by_advisory.entry(key).or_insert((finding, Vec::new())).1.extend(purl.version().map(String::from));
    }
    let mut answer = BTreeMap::<_, Vec<_>>::new();
    for ((name, _), (finding, versions)) in by_advisory {
        answer.entry(name).or_default().push(advisory(finding, &versions));
    }
    let path = format!("{}{PREFIX}-/npm/v1/security/advisories/bulk", reserved::POSTS);
    table.document(&path, JSON, encode_line(&answer)).map(drop)
}
