//! What shared code knows about Maven repositories.

use super::version::Version;
use crate::builder::model::{Client, HostTraces, Order, Osv, Profile, ProjectTraces, PurlType, StandIn, Versions};
use crate::builder::toolkit::names;

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "maven",
        form: "GROUP/ARTIFACT",
        keeps_case: false,
        fold: names::as_it_is,
        could_name: |name| names::has_two_parts(name) && names::has_only(name, "-_.+~/"),
        versions: Versions::Ordered(Order::of::<Version>()),
        osv: Osv::Named("Maven"),
    },
    client: Client { rank: 70, names: "Maven, Gradle", prefix: "maven/", usage: "the mirror of every repository" },
    stand_in: StandIn::USUAL,
    token_variables: &[],
    in_project: ProjectTraces { vendored_folders: &["target"], ..ProjectTraces::NONE },
    on_host: HostTraces { toolchain_marks: &["jmods", "bin/m2.conf"], ..HostTraces::NONE },
};
