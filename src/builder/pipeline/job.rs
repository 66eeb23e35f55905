//! What the pipeline does with one ecosystem, whatever its types.

use std::path::PathBuf;

use serde::Serialize;

use super::fingerprint::InputDigests;
use super::lock::{self, Section};
use crate::builder::ecosystem::{Ecosystem, Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::model::fingerprint::Json;
use crate::builder::model::{Artifact, Fetched, Found, Handover, Missing, Policy, Purl};
use crate::builder::project::{InputFile, Project, Secrets};
use crate::builder::routes::RouteTable;
use crate::console::{Result, redact};
use crate::format::BlobRef;

/// `None` if the project wants nothing of the ecosystem.
pub fn read<E: Ecosystem>(
    project: &Project,
    locks: &[InputFile],
    handover: &mut Handover,
) -> Result<Option<Box<dyn Job>>> {
    let Some(wants) = E::read(project, locks, handover)? else { return Ok(None) };
    let fingerprint = match project.records.digest(E::NAME) {
        Some(recorded) => Json::object().and("wants", &wants).and("recorded", recorded).end(),
        None => wants.fingerprint(),
    };
    let input = InputDigests::of(&fingerprint, wants.settings(), project);
    Ok(Some(Box::new(Typed { wants, input, pinned: Pinned::default() })))
}

/// One ecosystem's work for one project: what is wanted, and the pins for it.
///
/// It hides the ecosystem's types, so that a [`Plan`](super::Plan) can treat all alike. An `index` counts in
/// [`Job::artifacts`].
pub trait Job {
    fn name(&self) -> &'static str;
    /// The fingerprint of what was read.
    fn input(&self) -> &InputDigests;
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
    fn hand_on(&self, found: &mut Found);
    fn section(&self) -> Result<Section>;
    fn artifacts(&self) -> Vec<&Artifact>;
    fn warnings(&self) -> &[String];
    fn caches(&self, index: usize) -> Vec<PathBuf>;
    fn locate(&self, index: usize, fetcher: &Fetcher<'_>) -> Result<Ways>;
    /// `blobs` has one for each artifact, in order.
    fn render(&self, blobs: &[BlobRef], table: &mut RouteTable<'_>) -> Result<()>;
}

/// Makes one pin of neighbours that are the same file with the same facts.
fn merge_repeats<Facts: Serialize>(sorted: Vec<(Artifact, Facts)>) -> Vec<(Artifact, Facts)> {
    let mut merged: Vec<(Artifact, Facts)> = Vec::with_capacity(sorted.len());
    for (mut artifact, facts) in sorted {
        match merged.last_mut() {
            Some((first, first_facts))
                if first.identity() == artifact.identity()
                    && serde_json::to_vec(first_facts).ok() == serde_json::to_vec(&facts).ok() =>
            {
                first.absorb(&mut artifact);
            }
            _ => merged.push((artifact, facts)),
        }
    }
    merged
}

struct Typed<E: Ecosystem> {
    wants: E,
    input: InputDigests,
    pinned: Pinned<E>,
}

impl<E: Ecosystem> Job for Typed<E> {
    fn name(&self) -> &'static str {
        E::NAME
    }

    fn input(&self) -> &InputDigests {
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
        let may_hold_secrets = E::HAS_VARIABLES || (self.input.hides_secrets && section.input == self.input.as_in_0_1);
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
        if resolver.project.records.have(E::NAME) {
            self.wants.add_recorded(resolver, &mut pinned)?;
        }
        pinned.warnings = pinned.warnings.iter().map(|warning| redact(warning)).collect();
        pinned.warnings.sort();
        pinned.warnings.dedup();
        pinned.artifacts.sort_by(|(a, _), (b, _)| a.identity().cmp(&b.identity()));
        pinned.artifacts = merge_repeats(pinned.artifacts);
        // Rendering sees exactly what a build from the written lock would see.
        self.load(&lock::encode(self.input.current, &pinned)?)
    }

    fn hand_on(&self, found: &mut Found) {
        E::hand_on(&self.pinned, found);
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

    fn locate(&self, index: usize, fetcher: &Fetcher<'_>) -> Result<Ways> {
        let (artifact, facts) = &self.pinned.artifacts[index];
        if let (true, Some(url)) = (E::HAS_VARIABLES, &artifact.url) {
            fetcher.secrets().admit_locked(url);
        }
        self.wants.locate(artifact, facts, fetcher)
    }

    fn render(&self, blobs: &[BlobRef], table: &mut RouteTable<'_>) -> Result<()> {
        let pairs = self.pinned.artifacts.iter().zip(blobs);
        let fetched: Vec<_> = pairs.map(|((artifact, facts), blob)| Fetched { artifact, facts, blob: *blob }).collect();
        E::render(&self.pinned.shared, &fetched, table)
    }
}
