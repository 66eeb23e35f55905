//! apt's part in a rehearsal. It downloads for a system with nothing installed, and installs nothing.

use super::Apt;
use super::wants::Section;
use crate::builder::ecosystem::Rehearse;
use crate::builder::model::Install;
use crate::builder::project::{InputFile, Project};
use crate::builder::toolkit::shell;
use crate::console::Result;

/// Each of the script's arguments alone, since a list's packages may conflict.
const DOWNLOAD: &str = r#"state=$(mktemp -d)
mkdir -p "$state/lists/partial" "$state/archives/partial"
: >"$state/status"
foreign=$(printf '%s\n' "$@" | sed -n 's|^[^:=/]*:\([a-z0-9]*\).*|-oAPT::Architectures::=\1|p' | sort -u)
apt() {
    apt-get -y -oDir::State="$state" -oDir::State::status="$state/status" -oDir::Cache="$state" -oAPT::Sandbox::User=root \
        -oAPT::Architectures::="$(dpkg --print-architecture)" $foreign -oAPT::Update::Error-Mode=any "$@"
}
apt update
for package; do apt install --download-only --no-install-recommends -- "${package%%/*}"; done"#;

impl Rehearse for Apt {
    fn install_lock(_project: &Project, lock: &InputFile) -> Result<Install> {
        let words = "set -f\nset -- $(sed 's/#.*//' \"./$lock\" | tr -d '\\r')";
        Ok(lock.install().with("apt-get", format!("{words}\n{DOWNLOAD}")))
    }

    fn install_section(project: &Project) -> Result<Vec<Install>> {
        let Section { packages, .. } = project.manifest.get("apt")?.unwrap_or_default();
        let words = shell::words(&packages);
        let install = Install::of_section("[apt] packages").with("apt-get", format!("set -- {words}\n{DOWNLOAD}"));
        Ok((!words.is_empty()).then_some(install).into_iter().collect())
    }
}
