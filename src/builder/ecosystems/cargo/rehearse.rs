//! Cargo's part in a rehearsal.

use super::registry::{index_path, is_crate_name};
use super::solve::Spec;
use crate::builder::input::InputFile;
use crate::builder::rehearse::{Install, Miss, Remedy};
use crate::builder::setup::quote;

/// Checking runs the build scripts, which are what downloads things.
pub fn install_lock(lock: &InputFile) -> Install {
    let script = "[ \"$lock\" = Cargo.lock ] || cp -- \"$lock\" Cargo.lock\ncargo fetch --locked\ncargo check --locked --workspace";
    Install::of_lock(lock).beside(&["Cargo.toml"]).with("cargo", script)
}

/// Each spec alone, as it was solved. One with no library is only fetched.
pub fn install_specs<'a>(specs: impl Iterator<Item = &'a Spec>) -> Option<Install> {
    let check =
        |spec: &Spec| format!("printf %s {} >Cargo.toml\nrm -f Cargo.lock\ncargo check\n", quote(&spec.project()));
    let script: String = specs.map(check).collect();
    (!script.is_empty()).then(|| Install::of_section("[cargo] packages").with("cargo", format!(": >none.rs\n{script}")))
}

pub fn remedy(miss: &Miss) -> Option<Remedy> {
    let path = miss.path.as_ref()?.strip_prefix("cargo/")?;
    let name = path.rsplit('/').next().filter(|name| is_crate_name(name) && index_path(name) == path)?;
    Some(Remedy::Package { section: "cargo", spec: name.into() })
}
