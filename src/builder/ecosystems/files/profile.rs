//! What shared code knows about plain files.

use crate::builder::model::{Client, HostTraces, Osv, Profile, ProjectTraces, PurlType, StandIn, Versions};
use crate::builder::toolkit::names;

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "generic",
        form: "FILE-NAME or local/PATH",
        keeps_case: false,
        fold: names::as_it_is,
        could_name: |name| name.split_once('/').is_none_or(|(first, _)| first == "local" || first.contains('*')),
        versions: Versions::Labels,
        osv: Osv::OnlyByPurl,
    },
    client: Client {
        rank: 110,
        names: "curl, wget",
        prefix: "files/",
        usage: "add HOST/PATH of the original URL, or local/PATH",
    },
    stand_in: StandIn { rank: 10, certificate_variables: &["CURL_CA_BUNDLE"], ..StandIn::USUAL },
    token_variables: &[],
    in_project: ProjectTraces::NONE,
    on_host: HostTraces { settings: &["wgetrc"], ..HostTraces::NONE },
};
