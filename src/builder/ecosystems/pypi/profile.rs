//! What shared code knows about Python packages.

use super::pep::Version;
use crate::builder::model::{Client, HostTraces, Order, Osv, Profile, ProjectTraces, PurlType, StandIn, Versions};
use crate::builder::toolkit::names;

pub const PROFILE: Profile = Profile {
    purl: PurlType {
        name: "pypi",
        form: "NAME",
        keeps_case: false,
        fold: names::with_hyphens,
        could_name: |name| names::has_only(name, "-_."),
        versions: Versions::Ordered(Order::of::<Version>()),
        osv: Osv::Named("PyPI"),
    },
    client: Client {
        rank: 10,
        names: "pip, uv",
        prefix: "pypi/simple/",
        usage: "the index URL; over plain http, pip also needs --trusted-host",
    },
    stand_in: StandIn {
        rank: 20,
        certificate_variables: &["REQUESTS_CA_BUNDLE", "PIP_CERT"],
        lasting_certificate_variables: &["REQUESTS_CA_BUNDLE"],
        ..StandIn::USUAL
    },
    token_variables: &[],
    in_project: ProjectTraces {
        installed_folders: &["__pycache__"],
        installed_marks: &["pyvenv.cfg"],
        vendored_folders: &["site-packages"],
    },
    on_host: HostTraces {
        toolchain_marks: &["pyvenv.cfg"],
        version_managers: &[("PYENV_ROOT", ".pyenv"), ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python")],
        settings: &["pip.conf", "uv", "xdg/pip"],
        ..HostTraces::NONE
    },
};
