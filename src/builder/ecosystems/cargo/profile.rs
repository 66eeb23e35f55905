//! What shared code knows about Rust crates.

use crate::builder::model::{Client, HostTraces, Order, Osv, Profile, ProjectTraces, PurlType, StandIn, Versions};
use crate::builder::toolkit::names;
use crate::builder::toolkit::semantic::Semantic;

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "cargo",
        form: "NAME",
        keeps_case: false,
        fold: names::with_hyphens,
        could_name: |name| names::has_only(name, "-_."),
        versions: Versions::Ordered(Order::of::<Semantic>()),
        osv: Osv::OnlyByPurl,
    },
    client: Client { rank: 30, names: "cargo", prefix: "cargo/", usage: "a replacement source, with sparse+ in front" },
    stand_in: StandIn { rank: 50, certificate_variables: &["CARGO_HTTP_CAINFO"], ..StandIn::USUAL },
    token_variables: &["CARGO_REGISTR"],
    in_project: ProjectTraces { vendored_folders: &["target", "vendor"], ..ProjectTraces::NONE },
    on_host: HostTraces { version_managers: &[("RUSTUP_HOME", ".rustup")], ..HostTraces::NONE },
};
