//! The inputs by which its pins go stale. Locks hold a digest of this text, so no key may change or move.

use super::lockfile::Locked;
use super::solve::Spec;
use super::{Cargo, Crate};
use crate::builder::model::fingerprint::{Fingerprint, Json, fingerprint_as_text};

fingerprint_as_text!(Spec);

impl Fingerprint for Cargo {
    fn fingerprint(&self) -> Json {
        let Self { locked, loose, projects, handed, folders, upstreams: _ } = self;
        let in_folders = Json::object().and("crates", &folders.crates).end();
        Json::object()
            .and("locked", locked)
            .and("loose", loose)
            .and_if(!folders.is_empty(), "folders", in_folders)
            .and_if(!projects.is_empty(), "projects", Json::list(projects.iter().map(|one| (&one.place, one.digest()))))
            .and_if(!handed.is_empty(), "handed", handed)
            .end()
    }
}

impl Fingerprint for Locked {
    fn fingerprint(&self) -> Json {
        let Self { id, checksum, place } = self;
        Json::object().and("id", id).and("checksum", checksum).and("place", place).end()
    }
}

impl Fingerprint for Crate {
    fn fingerprint(&self) -> Json {
        let Self { name, version, registry } = self;
        Json::object()
            .and("name", name)
            .and("version", version)
            .and_if(!registry.is_default(), "registry", registry.url())
            .end()
    }
}
