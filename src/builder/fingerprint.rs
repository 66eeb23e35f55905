//! The digest of an ecosystem's inputs, by which its part of `sealift.lock` goes stale.

use serde::Serialize;

use super::model::Purl;
use super::project::Project;
use crate::format::{Digest, Hasher, Time};

pub struct Fingerprint {
    /// It leaves `deny` out, since pins are held against the rules directly.
    pub current: Digest,
    /// What version 0.1.0 wrote for the same inputs. It took in every rule, and the values of variables.
    pub first: Digest,
    /// Whether the inputs have a placeholder, and no address with the secret that it stands for.
    pub hides_secrets: bool,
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
            let mut hasher = Hasher::default();
            for part in ["[", wants, ",", &platforms, ",", &policy, "]"] {
                hasher.update(part.as_bytes());
            }
            Ok(hasher.finish().sha256)
        };
        let current = digest(&wants, Vec::new())?;
        let filled_in = project.secrets.with_hidden(|hidden| hidden.fill_in(&wants));
        let has_placeholders = filled_in != wants;
        let rules: Vec<_> = project.policy.deny.iter().map(|rule| rule.purl()).collect();
        let first = if has_placeholders || !rules.is_empty() { digest(&filled_in, rules)? } else { current };
        let hides_secrets = has_placeholders && !project.secrets.with_hidden(|hidden| hidden.is_spelled_out_in(&wants));
        Ok(Self { current, first, hides_secrets })
    }

    pub fn matches(&self, stored: Digest) -> bool {
        stored == self.current || stored == self.first
    }
}
