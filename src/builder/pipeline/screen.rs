//! Holds a plan's packages against its advisories, and a snapshot's against the policy's licences.

use std::collections::{BTreeMap, HashSet};

use super::lock::{self, Section};
use super::{Chosen, Job};
use crate::builder::advisories::{Database, Finding, Pin, Sources};
use crate::builder::ecosystems;
use crate::builder::fetch::Fetcher;
use crate::builder::model::{Missing, Subject};
use crate::builder::project::{ADVISORIES, Project, Screening};
use crate::builder::routes::{RouteTable, TEXT};
use crate::builder::toolkit::license::ids_in;
use crate::console::{Error, Result, units};
use crate::format::{BlobRef, Digest, about_of};
use crate::review::findings::{Coverage, Statement};
use crate::review::{askers, each_route, identity, license, spdx};
use crate::store::Store;

/// How many refusals are named, of a library's or of those for licences.
const SHOWN: usize = 50;

/// Gives the advisories with their line in the lock. The pins of `earlier` are kept where their sources are the same.
pub fn open(
    sources: &Sources,
    earlier: Option<&Section>,
    project: &Project,
    fetcher: &Fetcher<'_>,
) -> Result<(Database, Section)> {
    let earlier = earlier.map(lock::decode_own::<Vec<Pin>>).transpose();
    let earlier = earlier.map_err(|error| error.context(project.manifest.lock_path().display()))?;
    let pins = sources.pin(&earlier.unwrap_or_default().0, project, fetcher)?;
    let section = lock::encode_own(ADVISORIES, sources.input(), &pins, &[])?;
    let types = ecosystems::profiles().into_iter().map(|profile| &profile.purl);
    Ok((Database::load(pins, types, fetcher.blobs())?, section))
}

/// What advisories say of all that a plan carries.
#[derive(Default)]
pub struct Screened {
    findings: Vec<Finding>,
    coverage: BTreeMap<String, Coverage>,
    pub refusals: Vec<Missing>,
}

/// Whether a library that was chosen earlier has something that is refused now.
pub fn refuses_part_of(library: &dyn Chosen, database: &Database, screening: &Screening) -> Result<bool> {
    let mut refuses = false;
    library.each_subject(&mut |subject| refuses |= database.refusal(&subject, screening).is_some())?;
    Ok(refuses)
}

impl Screened {
    pub fn of(
        jobs: &[Box<dyn Job>],
        libraries: &[Box<dyn Chosen>],
        database: &Database,
        project: &Project,
    ) -> Result<Self> {
        let (mut screened, mut pinned, screening) = (Self::default(), HashSet::new(), &project.screening);
        let key = |subject: &Subject| format!("{} {}", subject.ecosystem(), subject.purl.without_qualifiers());
        for (artifact, subject) in jobs.iter().flat_map(|job| job.subjects()) {
            if pinned.insert(key(&subject)) {
                let refusal = screened.add(&subject, database, screening);
                screened
                    .refusals
                    .extend(refusal.map(|why| Missing::new(subject.purl.without_qualifiers(), &artifact.by, why)));
            }
        }
        for library in libraries {
            let (by, most) = ([format!("the {} library", library.lines().id)], screened.refusals.len() + SHOWN);
            library.each_subject(&mut |subject| {
                if !pinned.contains(&key(&subject))
                    && let Some(why) = screened.add(&subject, database, screening)
                    && screened.refusals.len() < most
                {
                    let why = why.hint("without `--locked`, a library is chosen again without what is refused");
                    screened.refusals.push(Missing::new(subject.purl.without_qualifiers(), &by, why));
                }
            })?;
        }
        for Coverage { ecosystem, packages, gap, .. } in screened.coverage.values() {
            if !gap.is_empty() && screening.denies_uncovered() {
                let why = Error::refused(format!("`deny-severity` cannot be applied, since {gap}"))
                    .hint("add advisories for them, or `not-covered = \"allow\"` in `[policy]`");
                let what = format!("{} of {ecosystem}", units::count(*packages, "package"));
                screened.refusals.push(Missing::new(what, [project.manifest.file.place(None)], why));
            }
        }
        Ok(screened)
    }

    /// Gives why the package is refused, if it is.
    fn add(&mut self, subject: &Subject, database: &Database, screening: &Screening) -> Option<Error> {
        let (ecosystem, gap) = (subject.ecosystem().to_owned(), database.gap(subject).unwrap_or_default());
        let new =
            |ecosystem: &String| Coverage { ecosystem: ecosystem.clone(), gap: gap.into(), ..Coverage::default() };
        self.coverage.entry(ecosystem).or_insert_with_key(new).add(subject.purl.without_qualifiers());
        let findings = database.findings(subject);
        let refusal = Database::refusal_among(&findings, subject, screening);
        self.findings.extend(findings);
        refusal
    }

    pub fn render(
        &self,
        jobs: &[Box<dyn Job>],
        database: &Database,
        fetcher: &Fetcher<'_>,
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        let nothing = table.content(TEXT, "")?;
        let sources = database.sources.iter().cloned().map(Statement::Source);
        let coverage = self.coverage.values().cloned().map(Statement::Coverage);
        for statement in sources.chain(coverage).chain(self.findings.iter().cloned().map(Statement::Finding)) {
            table.route(&statement.path(), nothing.clone())?.about = about_of(&statement)?;
        }
        // An audit's answer names packages.
        if table.lists_packages {
            jobs.iter().try_for_each(|job| job.render_audit(database, &self.findings, table))?;
        }
        database.carry(fetcher, table)
    }
}

/// A licence is in its package's file, so it is known only once that has been rendered.
pub fn check_licenses(store: &Store, snapshot: BlobRef, screening: &Screening) -> Result<()> {
    if !screening.has_license_rules() {
        return Ok(());
    }
    // A file may be served at several paths, and a package have several files, of which only some name its licence.
    let (mut refused, mut told) = (BTreeMap::<String, (bool, Missing)>::new(), HashSet::new());
    each_route(store, &store.snapshot(snapshot)?, "", |route| {
        let Some(purl) = route.package.as_deref().map(identity) else { return Ok(()) };
        let is_told = spdx(route).is_some();
        told.extend(is_told.then(|| Digest::of(purl.as_bytes())));
        let package = purl.parse().map_err(Error::failed)?;
        let in_part = || {
            let ids = ids_in(license(route).filter(|_| !is_told)?);
            ids.iter().find_map(|id| screening.license_refusal(&package, Some(id)))
        };
        if let Some(why) = screening.license_refusal(&package, spdx(route)).or_else(in_part)
            && refused.get(purl).is_none_or(|(was_told, _)| !was_told)
        {
            let is_declared = license(route).is_some();
            refused.insert(purl.into(), (is_declared, Missing::new(purl, askers(route), why)));
        }
        Ok(())
    })?;
    refused.retain(|purl, (is_declared, _)| *is_declared || !told.contains(&Digest::of(purl.as_bytes())));
    let (count, shown) = (refused.len(), Vec::from_iter(refused.into_values().map(|(_, one)| one).take(SHOWN)));
    Missing::none_of(&shown).map_err(|error| match count - shown.len() {
        0 => error,
        more => error.detail(format_args!("and {more} more")),
    })
}
