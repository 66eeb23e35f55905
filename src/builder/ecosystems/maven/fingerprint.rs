//! The inputs by which its pins go stale. Locks hold a digest of this text, so no key may change or move.

use super::Maven;
use super::folder::Folder;
use super::gradle::{Locked, Metadata};
use super::layout::Coordinates;
use crate::builder::model::fingerprint::{Fingerprint, Json};

impl Fingerprint for Maven {
    fn fingerprint(&self) -> Json {
        let Self { locks, versions, folders, upstream, upstreams: _ } = self;
        Json::object()
            .and("locks", locks)
            .and("folders", folders)
            .and("upstream", upstream)
            .and_if(!versions.is_empty(), "versions", versions)
            .end()
    }
}

impl Fingerprint for Metadata {
    fn fingerprint(&self) -> Json {
        let Self { files, signatures } = self;
        Json::object().and("files", files).and("signatures", signatures).end()
    }
}

impl Fingerprint for Locked {
    fn fingerprint(&self) -> Json {
        let Self { id, checksum, place } = self;
        Json::object().and("id", id).and("checksum", checksum).and("place", place).end()
    }
}

impl Fingerprint for Folder {
    fn fingerprint(&self) -> Json {
        let Self { files, mismatched, strays, place, top: _ } = self;
        Json::object().and("files", files).and("mismatched", mismatched).and("strays", strays).and("place", place).end()
    }
}

impl Fingerprint for Coordinates {
    fn fingerprint(&self) -> Json {
        let Self { group, artifact, version, file } = self;
        Json::object().and("group", group).and("artifact", artifact).and("version", version).and("file", file).end()
    }
}
