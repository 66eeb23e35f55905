//! Container images' part in a rehearsal.

use super::reference::Reference;
use super::{Image, Oci};
use crate::builder::ecosystem::Rehearse;
use crate::builder::model::Install;
use crate::builder::project::Project;
use crate::builder::toolkit::shell::quote;
use crate::console::Result;

impl Rehearse for Oci {
    fn install_section(project: &Project) -> Result<Vec<Install>> {
        let install = |Image { reference, .. }| {
            let install = Install::of_section(format!("image {reference}"));
            // skopeo takes a tag or a digest, but not both.
            let asked = Reference { tag: reference.tag.filter(|_| reference.digest.is_none()), ..reference };
            install.with(
                "skopeo",
                format!("skopeo --insecure-policy copy {} dir:image", quote(&format!("docker://{asked}"))),
            )
        };
        Ok(Image::read_all(project)?.into_iter().map(install).collect())
    }
}
