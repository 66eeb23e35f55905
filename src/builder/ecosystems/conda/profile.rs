//! What shared code knows about conda packages.

use rattler_conda_version::Version;

use crate::builder::model::{Client, HostTraces, Order, Osv, Profile, ProjectTraces, PurlType, StandIn, Versions};
use crate::builder::toolkit::local_version::LocalVersion;
use crate::builder::toolkit::names;

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "conda",
        form: "NAME",
        keeps_case: false,
        fold: names::as_it_is,
        could_name: |name| names::has_only(name, "-_.+"),
        versions: Versions::Ordered(Order::of::<Version>()),
        osv: Osv::OnlyByPurl,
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

impl LocalVersion for Version {
    fn without_local_part(&self) -> Self {
        self.strip_local().into_owned()
    }
}
