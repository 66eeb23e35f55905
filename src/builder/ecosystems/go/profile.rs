//! What shared code knows about Go modules.

use crate::builder::model::{Client, HostTraces, Order, Osv, Profile, ProjectTraces, PurlType, StandIn, Versions};
use crate::builder::toolkit::names;
use crate::builder::toolkit::semantic::Semantic;

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "golang",
        form: "MODULE",
        keeps_case: true,
        fold: names::as_it_is,
        could_name: |name| names::has_only(name, "-_.~/"),
        versions: Versions::Ordered(Order::of::<Semantic>().strict()),
        osv: Osv::Named("Go"),
    },
    client: Client { rank: 60, names: "go", prefix: "go/", usage: "GOPROXY, with GOSUMDB=off" },
    stand_in: StandIn::USUAL,
    token_variables: &[],
    in_project: ProjectTraces { vendored_folders: &["vendor"], ..ProjectTraces::NONE },
    on_host: HostTraces { toolchain_marks: &["go.env"], ..HostTraces::NONE },
};
