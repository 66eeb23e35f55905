//! What shared code knows about conda packages.

use std::cmp::Ordering;

use rattler_conda_version::Version;

use crate::builder::model::{
    Client, HostTraces, Order, Profile, ProjectTraces, PurlType, StandIn, VersionOrder, Versions,
};
use crate::builder::toolkit::names;

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "conda",
        form: "NAME",
        keeps_case: false,
        fold: names::as_it_is,
        could_name: |name| names::has_only(name, "-_.+"),
        versions: Versions::Ordered(Order::of::<Version>()),
    },
    client: Client { rank: 50, names: "conda, mamba, pixi", prefix: "conda/", usage: "add a channel's name" },
    stand_in: StandIn { rank: 60, certificate_variables: &["CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY"], ..StandIn::USUAL },
    token_variables: &[],
    in_project: ProjectTraces {
        installed_folders: &[".pixi"],
        installed_marks: &["conda-meta"],
        ..ProjectTraces::NONE
    },
    on_host: HostTraces { toolchain_marks: &["conda-meta"], settings: &["conda"], ..HostTraces::NONE },
};

impl VersionOrder for Version {
    fn read(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.cmp(other)
    }

    /// `1.1` names `1.1+cpu` too.
    fn is_named_by(&self, written: &Self) -> bool {
        if written.has_local() { self == written } else { *self.strip_local() == *written }
    }
}
