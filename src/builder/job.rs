//! Lets the builder hold ecosystems of different types in one list.

use std::path::PathBuf;

use super::ecosystem::{Ecosystem, Fetched, Handover, Pinned, Resolver};
use super::fetch::{Fetcher, Request, Secrets};
use super::fingerprint::Fingerprint;
use super::input::InputFile;
use super::lock::{self, Section};
use super::model::{Artifact, Missing, Policy, Purl};
use super::project::Project;
use super::rehearse::{Install, Miss, Remedy};
use super::site::Site;
use crate::console::{Error, Result, redact};
use crate::format::BlobRef;

/// What can be asked of an ecosystem before a project is read.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub claims_name: fn(&str) -> bool,
    pub claims_text: fn(&str) -> bool,
    pub pins: fn(&InputFile) -> Result<Vec<Purl>>,
    pub read: ReadJob,
    pub install_lock: fn(&Project, &InputFile) -> Result<Install>,
    pub install_section: fn(&Project) -> Result<Vec<Install>>,
    pub remedy: fn(&Miss) -> Option<Remedy>,
}

type ReadJob = fn(&Project, &[InputFile], &mut Handover) -> Result<Option<Box<dyn Job>>>;

impl Kind {
    pub const fn of<E: Ecosystem>() -> Self {
        Self {
            name: E::NAME,
            claims_name: E::claims_name,
            claims_text: E::claims_text,
            pins: E::pins,
            install_lock: E::install_lock,
            install_section: E::install_section,
            remedy: E::remedy,
            read: |project, locks, handover| {
                let Some(wants) = E::read(project, locks, handover)? else { return Ok(None) };
                let input = Fingerprint::of(&wants, project).map_err(|cause| {
                    Error::failed(format!("cannot take the fingerprint of the {} inputs: {cause}", E::NAME))
                })?;
                Ok(Some(Box::new(Typed { wants, input, pinned: Pinned::default() })))
            },
        }
    }
}

/// One ecosystem's work for one project.
pub trait Job {
    fn name(&self) -> &'static str;
    /// The fingerprint of what was read.
    fn input(&self) -> &Fingerprint;
    /// Its pins that the policy refuses.
    fn refusals(&self, project: &Project) -> Vec<Missing>;
    /// Whether its pins leave something out because of a rule that the policy no longer has.
    fn follows_lifted_rule(&self, policy: &Policy) -> bool;
    /// Takes out the secrets that version 0.1.0 wrote in a lock. Gives whether there were any.
    fn conceal(&self, section: &mut Section, secrets: &Secrets) -> bool;
    /// Takes its pins from a lock.
    fn load(&mut self, section: &Section) -> Result<()>;
    /// Replaces its pins, keeping those that still hold.
    fn resolve(&mut self, resolver: &mut Resolver<'_>) -> Result<()>;
    fn section(&self) -> Result<Section>;
    fn artifacts(&self) -> Vec<&Artifact>;
    fn warnings(&self) -> &[String];
    fn caches(&self, index: usize) -> Vec<PathBuf>;
    fn locate(&self, index: usize, fetcher: &Fetcher<'_>) -> Result<Request>;
    /// `blobs` has one for each artifact, in order.
    fn render(&self, blobs: &[BlobRef], site: &mut Site<'_>) -> Result<()>;
}

struct Typed<E: Ecosystem> {
    wants: E,
    input: Fingerprint,
    pinned: Pinned<E>,
}

impl<E: Ecosystem> Job for Typed<E> {
    fn name(&self) -> &'static str {
        E::NAME
    }

    fn input(&self) -> &Fingerprint {
        &self.input
    }

    fn refusals(&self, project: &Project) -> Vec<Missing> {
        let mut refusals = Vec::new();
        for (artifact, facts) in &self.pinned.artifacts {
            let refusal = |purl: &Purl| project.policy.refusal(purl, artifact.released);
            let reason = match E::other_purls(facts, project) {
                Ok(others) => std::iter::once(&artifact.purl).chain(&others).find_map(refusal),
                Err(error) => Some(error.context("it cannot be checked against `[policy]`")),
            };
            if let Some(reason) = reason {
                refusals.push(Missing::new(&artifact.purl, &artifact.by, reason));
            }
        }
        refusals
    }

    fn follows_lifted_rule(&self, policy: &Policy) -> bool {
        E::limiting_rules(&self.pinned.shared).any(|limiting| policy.deny.iter().all(|rule| rule.purl() != limiting))
    }

    fn conceal(&self, section: &mut Section, secrets: &Secrets) -> bool {
        let may_hold_secrets = E::HAS_VARIABLES || (self.input.hides_secrets && section.input == self.input.first);
        secrets.with_hidden(|hidden| {
            let holds_secrets = may_hold_secrets && section.lines().any(|line| hidden.is_spelled_out_in(line));
            if holds_secrets {
                for line in section.lines() {
                    *line = hidden.conceal_line(line);
                }
            }
            holds_secrets
        })
    }

    fn load(&mut self, section: &Section) -> Result<()> {
        self.pinned = lock::decode(section)?;
        Ok(())
    }

    fn resolve(&mut self, resolver: &mut Resolver<'_>) -> Result<()> {
        let mut pinned = self.wants.resolve(resolver, std::mem::take(&mut self.pinned))?;
        pinned.warnings = pinned.warnings.iter().map(|warning| redact(warning)).collect();
        pinned.warnings.sort();
        pinned.warnings.dedup();
        pinned.artifacts.sort_by(|(a, _), (b, _)| a.identity().cmp(&b.identity()));
        pinned.artifacts.dedup_by(|(later, later_facts), (first, first_facts)| {
            let is_same = later.identity() == first.identity()
                && serde_json::to_vec(later_facts).ok() == serde_json::to_vec(first_facts).ok();
            if is_same {
                first.absorb(later);
            }
            is_same
        });
        // Rendering sees exactly what a build from the written lock would see.
        self.load(&lock::encode(self.input.current, &pinned)?)
    }

    fn section(&self) -> Result<Section> {
        lock::encode(self.input.current, &self.pinned)
    }

    fn artifacts(&self) -> Vec<&Artifact> {
        self.pinned.artifacts.iter().map(|(artifact, _)| artifact).collect()
    }

    fn warnings(&self) -> &[String] {
        &self.pinned.warnings
    }

    fn caches(&self, index: usize) -> Vec<PathBuf> {
        let (artifact, facts) = &self.pinned.artifacts[index];
        self.wants.caches(artifact, facts)
    }

    fn locate(&self, index: usize, fetcher: &Fetcher<'_>) -> Result<Request> {
        let (artifact, facts) = &self.pinned.artifacts[index];
        if let (true, Some(url)) = (E::HAS_VARIABLES, &artifact.url) {
            fetcher.secrets().admit_locked(url);
        }
        self.wants.locate(artifact, facts, fetcher)
    }

    fn render(&self, blobs: &[BlobRef], site: &mut Site<'_>) -> Result<()> {
        let pairs = self.pinned.artifacts.iter().zip(blobs);
        let fetched: Vec<_> = pairs.map(|((artifact, facts), blob)| Fetched { artifact, facts, blob: *blob }).collect();
        E::render(&self.pinned.shared, &fetched, site)
    }
}
