//! What shared code knows about container images.

use crate::builder::model::{Client, HostTraces, Osv, Profile, ProjectTraces, PurlType, StandIn, Versions};
use crate::builder::toolkit::names;

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "oci",
        form: "NAME",
        keeps_case: false,
        fold: names::as_it_is,
        could_name: |name| names::has_only(name, "-_."),
        versions: Versions::Ids { prefix: "sha256:" },
        osv: Osv::OnlyByPurl,
    },
    client: Client {
        rank: 90,
        names: "Container images",
        prefix: "oci/",
        usage: "drop the scheme and oci/, then add HOST/REPOSITORY:TAG",
    },
    stand_in: StandIn::USUAL,
    token_variables: &[],
    in_project: ProjectTraces::NONE,
    on_host: HostTraces::NONE,
};
