//! All the sources' advisories, by the package that they are about.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::record::{self, Advisory, Affected, Package};
use super::versions::Verdict;
use super::{Finding, Pin, Severity};
use crate::builder::fetch::Blobs;
use crate::builder::model::{Order, Osv, Purl, PurlType, Subject, Versions};
use crate::builder::project::Screening;
use crate::console::{Error, Result};
use crate::review::findings::Source;

pub struct Database {
    pub pins: Vec<Pin>,
    pub sources: Vec<Source>,
    /// Each with the number of its source. Of two with one id, only the newer is here.
    pub(super) advisories: Vec<(usize, Advisory)>,
    /// The ecosystems, as OSV names them, that some source is all about.
    pub(super) whole: BTreeSet<String>,
    /// The same, as [`Subject::ecosystem`] names them.
    covered: HashSet<String>,
    types: Types,
    /// By ecosystem and name: an advisory, and one of its entries.
    entries: HashMap<(String, String), Vec<(usize, usize)>>,
}

/// The types of package that have an order of versions.
struct Types {
    all: Vec<(&'static PurlType, Order)>,
    /// The type that records with a purl give to each of OSV's ecosystems.
    learnt: HashMap<String, &'static PurlType>,
}

impl Package {
    /// Its ecosystem without any release or repository.
    pub(super) fn family(&self) -> &str {
        self.ecosystem.split(':').next().unwrap_or_default()
    }

    fn parsed_purl(&self) -> Option<Purl> {
        self.purl.as_ref()?.parse().ok()
    }
}

fn key(kind: &PurlType, ecosystem: &str, name: &str) -> (String, String) {
    (ecosystem.into(), if kind.keeps_case { name.into() } else { kind.folded(name) })
}

impl Types {
    fn named(&self, name: &str) -> Option<(&'static PurlType, Order)> {
        self.all.iter().copied().find(|(kind, _)| kind.name == name)
    }

    fn learn(&mut self, package: &Package) {
        if !package.family().is_empty()
            && !self.learnt.contains_key(package.family())
            && let Some((kind, _)) = package.parsed_purl().and_then(|purl| self.named(purl.kind()))
        {
            self.learnt.insert(package.family().into(), kind);
        }
    }

    /// `None` for a package of a kind that sealift does not carry.
    fn key_of(&self, package: &Package) -> Option<(String, String)> {
        let (purl, written) = (package.parsed_purl(), package.name.replace(':', "/"));
        let is_named = |kind: &&PurlType| match kind.osv {
            Osv::Named(name) => name == package.family(),
            Osv::ByRelease(release) => release(&package.ecosystem).is_some(),
            Osv::OnlyByPurl => false,
        };
        let kind = match &purl {
            Some(purl) => self.named(purl.kind())?.0,
            None => {
                self.all.iter().map(|(kind, _)| *kind).find(is_named).or(self.learnt.get(package.family()).copied())?
            }
        };
        let ecosystem = match kind.osv {
            Osv::ByRelease(release) => release(&package.ecosystem)?,
            _ => kind.name.into(),
        };
        // A purl may have lost the name's capitals.
        let in_purl = purl.as_ref().map(Purl::name).filter(|name| !name.eq_ignore_ascii_case(&written));
        Some(key(kind, &ecosystem, in_purl.as_deref().unwrap_or(&written)))
    }
}

impl Advisory {
    /// One ecosystem's zip also has the records that are about several, and a list of malware says nothing of
    /// vulnerabilities. So neither kind shows that an ecosystem is covered.
    fn shows_coverage(&self) -> bool {
        let is_alike = |entry: &Affected| entry.package.family() == self.affected[0].package.family();
        self.affected.iter().all(|entry| is_alike(entry) && entry.severity != Severity::Malware)
    }
}

impl Database {
    pub fn load(pins: Vec<Pin>, types: impl Iterator<Item = &'static PurlType>, blobs: Blobs<'_>) -> Result<Self> {
        let (mut sources, mut by_id) = (Vec::new(), BTreeMap::<String, (usize, Advisory)>::new());
        for (number, Pin { name, blob, .. }) in pins.iter().enumerate() {
            let all = record::read_zip(*blob, blobs).map_err(|error| error.context(name))?;
            let newest =
                all.iter().filter_map(|one| one.modified).max().map(|time| time.to_string()).unwrap_or_default();
            sources.push(Source { name: name.clone(), sha256: blob.sha256, records: all.len() as u64, newest });
            for advisory in all {
                if by_id.get(&advisory.id).is_none_or(|(_, known)| known.modified <= advisory.modified) {
                    by_id.insert(advisory.id.clone(), (number, advisory));
                }
            }
        }
        let advisories = Vec::from_iter(by_id.into_values().filter(|(_, advisory)| !advisory.is_withdrawn));
        let with_order = |kind: &'static PurlType| {
            if let Versions::Ordered(order) = kind.versions { Some((kind, order)) } else { None }
        };
        let mut types = Types { all: types.filter_map(with_order).collect(), learnt: HashMap::new() };
        advisories.iter().flat_map(|(_, advisory)| &advisory.affected).for_each(|entry| types.learn(&entry.package));
        let (mut entries, mut covered, mut whole) = (HashMap::<_, Vec<_>>::new(), HashSet::new(), BTreeSet::new());
        for (number, (_, advisory)) in advisories.iter().enumerate() {
            let shows_coverage = advisory.shows_coverage();
            for (position, Affected { package, .. }) in advisory.affected.iter().enumerate() {
                whole.extend(shows_coverage.then(|| package.family().to_owned()));
                let Some(key) = types.key_of(package) else { continue };
                covered.extend(shows_coverage.then(|| key.0.clone()));
                entries.entry(key).or_default().push((number, position));
            }
        }
        Ok(Self { pins, sources, advisories, whole, covered, types, entries })
    }

    pub fn covers(&self, ecosystem: &str) -> bool {
        self.covered.contains(ecosystem)
    }

    /// Why the absence of findings would say nothing of a package. `None` if it is covered.
    pub fn gap(&self, subject: &Subject) -> Option<&'static str> {
        match &subject.built_from {
            Some(source) if source.release.is_none() => Some("they are of no known release of a distribution"),
            _ if self.types.named(subject.purl.kind()).is_none() => {
                Some("advisories cannot be matched with such files")
            }
            _ if !self.covers(subject.ecosystem()) => Some("no advisories for them were given"),
            _ => None,
        }
    }

    /// Whether any advisory names a package, of a type that has no releases.
    pub fn names(&self, kind: &str, name: &str) -> bool {
        self.types.named(kind).is_some_and(|(kind, _)| self.entries.contains_key(&key(kind, kind.name, name)))
    }

    pub fn findings(&self, subject: &Subject) -> Vec<Finding> {
        let Some((kind, order)) = self.types.named(subject.purl.kind()) else { return Vec::new() };
        let (name, version) = match &subject.built_from {
            Some(source) => (source.name.as_str().into(), source.version.as_str().into()),
            None => (subject.purl.name(), subject.purl.version().unwrap_or_default()),
        };
        // A build such as `2.5.1+cpu` has its own faults and its release's. To dpkg, a `+` is part of the version.
        let release = version.split_once('+').filter(|_| subject.built_from.is_none()).map(|(release, _)| release);
        let entries = self.entries.get(&key(kind, subject.ecosystem(), &name)).map_or(&[][..], Vec::as_slice);
        let finding = |same: &[(usize, usize)]| {
            let Advisory { id, aliases, summary, affected, .. } = &self.advisories[same[0].0].1;
            let verdicts = same.iter().map(|(_, at)| &affected[*at]).map(|entry| {
                match (entry.versions.judge(&version, order), release) {
                    (Verdict::Spared | Verdict::Uncertain, Some(release)) => {
                        (entry, entry.versions.judge(release, order))
                    }
                    (verdict, _) => (entry, verdict),
                }
            });
            let verdicts = verdicts.filter(|(_, verdict)| *verdict != Verdict::Spared);
            let (entry, verdict) = verdicts.min_by_key(|(Affected { severity, .. }, verdict)| {
                (*severity == Severity::Unknown, Reverse(*severity), *verdict == Verdict::Uncertain)
            })?;
            Some(Finding {
                package: subject.purl.without_qualifiers().into(),
                ecosystem: subject.ecosystem().into(),
                advisory: id.clone(),
                aliases: aliases.clone(),
                severity: entry.severity,
                summary: summary.clone(),
                fixed: if let Verdict::Affected { fixed: Some(fixed) } = verdict {
                    fixed.chars().take(200).collect()
                } else {
                    String::new()
                },
                uncertain: verdict == Verdict::Uncertain,
            })
        };
        let mut findings = Vec::from_iter(entries.chunk_by(|a, b| a.0 == b.0).filter_map(finding));
        share_severities(&mut findings);
        findings
    }

    /// Why the policy refuses a package, for the worst of its findings.
    pub fn refusal(&self, subject: &Subject, screening: &Screening) -> Option<Error> {
        Self::refusal_among(&self.findings(subject), subject, screening)
    }

    pub fn refusal_among(findings: &[Finding], subject: &Subject, screening: &Screening) -> Option<Error> {
        let refusals =
            findings.iter().filter_map(|one| Some((one.severity, screening.refusal_for(&subject.purl, one)?)));
        refusals.max_by_key(|(severity, _)| *severity).map(|(_, refusal)| refusal)
    }
}

/// Two databases may have a record of one fault, and only one its severity.
fn share_severities(findings: &mut [Finding]) {
    let ids = |one: &Finding| Vec::from_iter(one.aliases.iter().chain([&one.advisory]).cloned());
    let mut known = HashMap::new();
    for finding in findings.iter().filter(|one| one.severity != Severity::Unknown) {
        for id in ids(finding) {
            let highest = known.entry(id).or_insert(finding.severity);
            *highest = finding.severity.max(*highest);
        }
    }
    for finding in findings.iter_mut().filter(|one| one.severity == Severity::Unknown) {
        finding.severity =
            ids(finding).iter().filter_map(|id| known.get(id).copied()).max().unwrap_or(Severity::Unknown);
    }
}
