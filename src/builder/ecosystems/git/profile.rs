//! What shared code knows about git repositories.

use crate::builder::model::{Client, HostTraces, Osv, Profile, ProjectTraces, PurlType, StandIn, Versions};

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "git",
        form: "HOST/PATH",
        keeps_case: false,
        fold: |name| name.trim_end_matches(".git").into(),
        could_name,
        versions: Versions::Ids { prefix: "" },
        osv: Osv::OnlyByPurl,
    },
    client: Client { rank: 100, names: "git", prefix: "git/", usage: "add HOST/PATH of the original URL" },
    stand_in: StandIn { rank: 40, certificate_variables: &["GIT_SSL_CAINFO"], ..StandIn::USUAL },
    token_variables: &[],
    in_project: ProjectTraces::NONE,
    on_host: HostTraces { settings: &["gitconfig"], ..HostTraces::NONE },
};

/// A name has a path after its host, and no scheme before it.
fn could_name(name: &str) -> bool {
    name.contains(['/', '*']) && !name.split('/').next().unwrap_or_default().ends_with(':')
}
