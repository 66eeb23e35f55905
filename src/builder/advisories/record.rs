//! One record in OSV's format, and reading a zip of them.

use std::fs::File;
use std::io::{BufReader, Read};

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use zip::ZipArchive;

use super::Severity;
use super::versions::{Range, Versions};
use crate::builder::fetch::Blobs;
use crate::builder::model::time;
use crate::builder::project::text;
use crate::console::{Error, Result, units};
use crate::format::{BlobRef, Time};
use crate::parallel;

const RECORD_BYTES: u64 = 64 << 20;
const ZIP_BYTES: u64 = 16 << 30;
const ID_BYTES: usize = 128;
const ALIASES: usize = 32;
const SUMMARY_CHARS: usize = 200;

/// What is kept of a record.
pub struct Advisory {
    pub id: String,
    pub aliases: Vec<String>,
    pub summary: String,
    pub modified: Option<Time>,
    pub is_withdrawn: bool,
    pub affected: Vec<Affected>,
    /// Its number among its zip's members.
    pub member: usize,
}

pub struct Affected {
    pub package: Package,
    pub severity: Severity,
    pub versions: Versions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Package {
    pub ecosystem: String,
    pub name: String,
    pub purl: Option<String>,
}

#[derive(Deserialize)]
struct Record {
    id: String,
    modified: Option<String>,
    withdrawn: Option<String>,
    summary: Option<String>,
    details: Option<String>,
    #[serde(default, deserialize_with = "list")]
    aliases: Vec<String>,
    #[serde(default, deserialize_with = "list")]
    severity: Vec<Score>,
    #[serde(default, deserialize_with = "list")]
    affected: Vec<Entry>,
    #[serde(default)]
    database_specific: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    package: Option<Package>,
    #[serde(deserialize_with = "list")]
    severity: Vec<Score>,
    #[serde(deserialize_with = "list")]
    ranges: Vec<Range>,
    #[serde(deserialize_with = "list")]
    versions: Vec<Box<str>>,
    ecosystem_specific: Value,
    database_specific: Value,
}

#[derive(Deserialize)]
struct Score {
    score: String,
}

/// The schema allows `null` for most lists.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// A CVSS vector, or one of the words that databases use.
fn severity_of(text: &str) -> Option<Severity> {
    // The crate scores a missing metric as harmless.
    let base_metrics = ["/AV:", "/AC:", "/PR:", "/UI:", "/S:", "/C:", "/I:", "/A:"];
    if text.starts_with("CVSS:3") && !base_metrics.iter().all(|metric| text.contains(metric)) {
        return None;
    }
    let word = text.parse().map_or(text.to_ascii_lowercase(), |vector: cvss::Cvss| vector.severity().to_string());
    Some(match word.as_str() {
        "none" | "negligible" | "unimportant" => Severity::None,
        "low" => Severity::Low,
        "medium" | "moderate" => Severity::Medium,
        "high" | "important" => Severity::High,
        "critical" => Severity::Critical,
        _ => return None,
    })
}

fn has(list: &Value, item: &str) -> bool {
    list.as_array().is_some_and(|items| items.iter().any(|one| one == item))
}

impl Record {
    fn severity(&self, entry: &Entry) -> Severity {
        // OpenSSF's ids, the weakness "embedded malicious code", and RustSec's category.
        if self.aliases.iter().chain([&self.id]).any(|id| id.starts_with("MAL-"))
            || has(&self.database_specific["cwe_ids"], "CWE-506")
            || has(&entry.database_specific["categories"], "malicious")
        {
            return Severity::Malware;
        }
        let highest = |scores: &[Score]| scores.iter().filter_map(|one| severity_of(&one.score)).max();
        let words = [
            &self.database_specific["severity"],
            &entry.ecosystem_specific["severity"],
            &entry.ecosystem_specific["urgency"],
        ];
        let scored = highest(&entry.severity).or_else(|| highest(&self.severity));
        let stated = scored.max(words.iter().filter_map(|word| severity_of(word.as_str()?)).max());
        let is_notice = entry.database_specific["informational"].is_string();
        stated.unwrap_or(if is_notice { Severity::None } else { Severity::Unknown })
    }
}

fn is_id(text: &str) -> bool {
    text.len() <= ID_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.:".contains(&b))
}

fn parse(bytes: &[u8], member: usize) -> Result<Advisory, String> {
    let mut record: Record = serde_json::from_str(&text::decode(bytes)?).map_err(|cause| cause.to_string())?;
    if !is_id(&record.id) {
        return Err("its `id` is not like GHSA-xxxx or CVE-2026-1".into());
    }
    let affected = std::mem::take(&mut record.affected).into_iter().filter_map(|entry| {
        let (severity, versions) = (record.severity(&entry), Versions { listed: entry.versions, ranges: entry.ranges });
        Some(Affected { package: entry.package?, severity, versions })
    });
    let affected = affected.collect();
    let Record { id, modified, withdrawn, summary, details, aliases, .. } = record;
    let summary = summary.filter(|text| !text.trim().is_empty()).or(details).unwrap_or_default();
    let words = summary.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    Ok(Advisory {
        id,
        aliases: aliases.into_iter().filter(|alias| is_id(alias)).take(ALIASES).collect(),
        summary: words.flat_map(str::chars).take(SUMMARY_CHARS).collect(),
        modified: modified.as_deref().and_then(time::from_rfc3339),
        is_withdrawn: withdrawn.is_some_and(|time| !time.is_empty()),
        affected,
        member,
    })
}

/// Hidden files and folders are a tool's, such as git's or those that macOS adds to a zip.
pub fn is_record_name(path: &str) -> bool {
    let is_hidden = |part: &str| part.starts_with('.') && part != ".";
    path.to_ascii_lowercase().ends_with(".json") && !path.split('/').any(is_hidden)
}

pub fn open_zip(blob: BlobRef, blobs: Blobs<'_>) -> Result<ZipArchive<BufReader<File>>> {
    ZipArchive::new(BufReader::new(blobs.open(blob)?))
        .map_err(|cause| Error::bad_input(format!("it is not a zip: {cause}")))
}

fn read_members(blob: BlobRef, members: &[usize], blobs: Blobs<'_>) -> Result<Vec<Advisory>> {
    let (mut zip, mut bytes) = (open_zip(blob, blobs)?, Vec::new());
    let read = |&number: &usize| {
        let member = zip.by_index(number).map_err(Error::bad_input)?;
        let (name, size) = (String::from_utf8_lossy(member.name_raw()).into_owned(), member.size());
        bytes.clear();
        let read = match size {
            // One more than is stated, so that the end is reached and its CRC checked.
            0..=RECORD_BYTES => member.take(size + 1).read_to_end(&mut bytes).map_err(|cause| cause.to_string()),
            _ => Err(format!("it is over the limit of {}", units::bytes(RECORD_BYTES))),
        };
        let name = name.rsplit('/').next().unwrap_or_default();
        read.and_then(|_| parse(&bytes, number)).map_err(|why| {
            Error::bad_input(format!("{name} is not an OSV record: {why}"))
                .hint("mend it or take it out; none is passed over, since it might have been about your packages")
        })
    };
    members.iter().map(read).collect()
}

pub fn read_zip(blob: BlobRef, blobs: Blobs<'_>) -> Result<Vec<Advisory>> {
    let (mut zip, mut members, mut total) = (open_zip(blob, blobs)?, Vec::new(), 0_u64);
    for number in 0..zip.len() {
        let member = zip.by_index_raw(number).map_err(Error::bad_input)?;
        if is_record_name(&String::from_utf8_lossy(member.name_raw())) {
            members.push(number);
            total = total.saturating_add(member.size());
        }
    }
    if total > ZIP_BYTES {
        return Err(Error::bad_input(format!("it unpacks to over the limit of {}", units::bytes(ZIP_BYTES))));
    }
    if members.is_empty() {
        return Err(Error::bad_input("it has no .json file").hint("records must be in OSV's JSON; YAML is not read"));
    }
    let shares = Vec::from_iter(members.chunks(members.len().div_ceil(parallel::cores())));
    let read = parallel::map(&shares, |share| read_members(blob, share, blobs));
    Ok(read.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn severity_is_read_wherever_databases_put_it() {
        let vector = |score| json!({ "severity": [{ "type": "CVSS", "score": score }] });
        for (mut record, entry, expected) in [
            (json!({ "severity": null, "aliases": null }), json!({ "versions": null }), Severity::Unknown),
            (vector("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"), json!({}), Severity::Critical),
            (vector("CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:N/VI:N/VA:H/SC:N/SI:N/SA:N"), json!({}), Severity::High),
            (vector("CVSS:3.1/nonsense"), json!({}), Severity::Unknown),
            (vector("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U"), json!({}), Severity::Unknown),
            (vector("CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N"), json!({}), Severity::Unknown),
            (
                json!({ "database_specific": { "severity": "low" } }),
                json!({ "ecosystem_specific": { "severity": "critical" } }),
                Severity::Critical,
            ),
            (vector("high"), vector("CVSS:3.0/AV:L/AC:H/PR:H/UI:R/S:U/C:L/I:N/A:N"), Severity::Low),
            (json!({ "database_specific": { "severity": "MODERATE" } }), json!({}), Severity::Medium),
            (json!({}), json!({ "ecosystem_specific": { "urgency": "not yet assigned" } }), Severity::Unknown),
            (json!({}), json!({ "database_specific": { "informational": "unmaintained" } }), Severity::None),
            (json!({ "aliases": ["MAL-2026-1"] }), json!({}), Severity::Malware),
            (
                json!({ "database_specific": { "severity": "LOW", "cwe_ids": ["CWE-506"] } }),
                json!({}),
                Severity::Malware,
            ),
        ] {
            (record["id"], record["affected"]) = (json!("X-1"), json!([entry]));
            record["affected"][0]["package"] = json!({ "name": "a" });
            assert_eq!(parse(record.to_string().as_bytes(), 0).unwrap().affected[0].severity, expected, "{record}");
        }
    }
}
