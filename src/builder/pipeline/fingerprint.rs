//! The digest of an ecosystem's inputs, by which its part of `sealift.lock` goes stale.

use crate::builder::model::Purl;
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::project::Project;
use crate::format::Digest;

/// The digests that a fresh lock may hold for the same inputs.
pub struct InputDigests {
    /// It leaves `deny` out, since pins are held against the rules directly.
    pub current: Digest,
    /// The same from a release that did not read all of the project's settings.
    without_settings: Digest,
    /// What version 0.1.0 wrote. It took in every rule, and the values of variables.
    pub as_in_0_1: Digest,
    /// Whether the inputs have a placeholder, and no address with the secret that it stands for.
    pub hides_secrets: bool,
}

/// The digest of the JSON text `[WANTS,PLATFORMS,POLICY]`.
fn digest(wants: &str, deny: Vec<&Purl>, project: &Project) -> Digest {
    let platforms = project.platforms.fingerprint();
    let policy = Json::object().and("deny", deny).and("released-before", project.policy.cut_off()).end();
    Digest::of(format!("[{wants},{},{}]", platforms.as_str(), policy.as_str()).as_bytes())
}

impl InputDigests {
    pub fn of(wants: &Json, settings: Option<Json>, project: &Project) -> Self {
        let with_settings = settings.map(|settings| Json::object().and("wants", wants).and("settings", settings).end());
        let wants = wants.as_str();
        let without_settings = digest(wants, Vec::new(), project);
        let current = with_settings.map_or(without_settings, |all| digest(all.as_str(), Vec::new(), project));
        let filled_in = project.secrets.with_hidden(|hidden| hidden.fill_in(wants));
        let has_placeholders = filled_in != wants;
        let rules: Vec<_> = project.policy.deny.iter().map(|rule| rule.purl()).collect();
        let as_in_0_1 =
            if has_placeholders || !rules.is_empty() { digest(&filled_in, rules, project) } else { without_settings };
        let hides_secrets = has_placeholders && !project.secrets.with_hidden(|hidden| hidden.is_spelled_out_in(wants));
        Self { current, without_settings, as_in_0_1, hides_secrets }
    }

    pub fn matches(&self, stored: Digest) -> bool {
        [self.current, self.without_settings, self.as_in_0_1].contains(&stored)
    }

    /// Whether a digest that matches was taken without some of the project's settings.
    pub fn lacks_settings(&self, stored: Digest) -> bool {
        stored != self.current && self.current != self.without_settings
    }
}
