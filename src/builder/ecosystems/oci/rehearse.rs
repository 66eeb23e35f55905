//! Container images' part in a rehearsal.

use serde::Deserialize;

use crate::builder::project::Project;
use crate::builder::rehearse::Install;
use crate::builder::setup::quote;
use crate::console::Result;

/// What a client is told of an entry.
#[derive(Deserialize)]
struct Entry {
    image: String,
}

pub fn install_section(project: &Project) -> Result<Vec<Install>> {
    let install = |Entry { image }| {
        // skopeo takes a tag or a digest, but not both.
        let untagged = |name: &'_ str| {
            name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name.len(), |(name, _)| name.len())
        };
        let asked = image
            .split_once('@')
            .map_or(image.clone(), |(name, digest)| format!("{}@{digest}", &name[..untagged(name)]));
        let script = format!("skopeo --insecure-policy copy {} dir:image", quote(&format!("docker://{asked}")));
        Install::of_section(format!("image {image}")).with("skopeo", script)
    };
    Ok(project.manifest.get::<Vec<Entry>>("oci")?.into_iter().flatten().map(install).collect())
}
