//! What shared code knows about the Hub's models and data sets.

use crate::builder::model::{Client, HostTraces, Osv, Profile, ProjectTraces, PurlType, StandIn, Versions};
use crate::builder::toolkit::names;

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "huggingface",
        form: "OWNER/NAME",
        keeps_case: false,
        fold: names::as_it_is,
        could_name: |name| names::has_two_parts(name) && names::has_only(name, "-_./"),
        versions: Versions::Ids { prefix: "" },
        osv: Osv::OnlyByPurl,
    },
    client: Client { rank: 80, names: "Hugging Face", prefix: "hf/", usage: "HF_ENDPOINT, without the final slash" },
    stand_in: StandIn::USUAL,
    token_variables: &["HF_TOKEN", "HUGGING_FACE_"],
    in_project: ProjectTraces::NONE,
    on_host: HostTraces::NONE,
};
