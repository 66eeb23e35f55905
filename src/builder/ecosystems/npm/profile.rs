//! What shared code knows about JavaScript packages.

use std::cmp::Ordering;

use crate::builder::model::{
    Client, HostTraces, Order, Osv, Profile, ProjectTraces, PurlType, StandIn, VersionOrder, Versions,
};
use crate::builder::toolkit::names;
use crate::builder::toolkit::semantic::Semantic;

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "npm",
        form: "NAME or @SCOPE/NAME",
        keeps_case: true,
        fold: names::as_it_is,
        could_name,
        versions: Versions::Ordered(Order::of::<Version>()),
        osv: Osv::Named("npm"),
    },
    client: Client { rank: 20, names: "npm, pnpm, yarn, bun", prefix: "npm/", usage: "the registry" },
    stand_in: StandIn {
        rank: 30,
        certificate_variables: &["NODE_EXTRA_CA_CERTS", "npm_config_cafile"],
        lasting_certificate_variables: &["NODE_EXTRA_CA_CERTS"],
        proxy_variables: &["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"],
        assignments: &["NODE_USE_ENV_PROXY=1"],
    },
    token_variables: &[],
    in_project: ProjectTraces {
        installed_folders: &["node_modules"],
        vendored_folders: &["bower_components"],
        ..ProjectTraces::NONE
    },
    on_host: HostTraces { module_folders: &["node_modules"], settings: &["npmrc"], ..HostTraces::NONE },
};

fn could_name(name: &str) -> bool {
    const MARKS: &str = "-_.~!'()/";

    match name.strip_prefix('@') {
        Some(scoped) => names::has_two_parts(scoped) && names::has_only(scoped, MARKS),
        // A wildcard at the start may stand for a scope.
        None if name.contains('/') => {
            name.starts_with('*') && names::has_two_parts(name) && names::has_only(name, MARKS)
        }
        None => names::has_only(name, MARKS),
    }
}

struct Version(Semantic);

impl VersionOrder for Version {
    /// Old packages have versions such as `1.0.0beta`, which npm tidies.
    fn read(text: &str) -> Option<Self> {
        Semantic::read(text)
            .or_else(|| Semantic::read(&nodejs_semver::Version::parse(text).ok()?.to_string()))
            .map(Self)
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.0.compare(&other.0)
    }

    fn is_named_by(&self, written: &Self) -> bool {
        self.0.is_named_by(&written.0)
    }
}
