//! The digest of an ecosystem's inputs, by which its part of `sealift.lock` goes stale.

use serde::Serialize;

use super::model::Purl;
use super::project::Project;
use crate::format::{Digest, Time};

pub struct Fingerprint {
    /// It leaves `deny` out, since pins are held against the rules directly.
    pub current: Digest,
    /// What version 0.1.0 wrote for the same inputs. It took in every rule.
    pub first: Digest,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct PolicyPart<'a> {
    deny: Vec<&'a Purl>,
    released_before: Option<Time>,
}

impl Fingerprint {
    pub fn of(wants: &impl Serialize, project: &Project) -> serde_json::Result<Self> {
        let (wants, platforms) = (serde_json::to_string(wants)?, serde_json::to_string(&project.platforms)?);
        let digest = |wants: &str, deny| {
            let policy = serde_json::to_string(&PolicyPart { deny, released_before: project.policy.released_before })?;
            Ok(Digest::of(format!("[{wants},{platforms},{policy}]").as_bytes()))
        };
        let rules = project.policy.deny.iter().map(|rule| rule.purl()).collect();
        Ok(Self { current: digest(&wants, Vec::new())?, first: digest(&wants, rules)? })
    }

    pub fn matches(&self, stored: Digest) -> bool {
        stored == self.current || stored == self.first
    }
}
