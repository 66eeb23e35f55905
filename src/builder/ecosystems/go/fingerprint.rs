//! The inputs by which its pins go stale. Locks hold a digest of this text, so no key may change or move.

use super::{Go, ModuleFile, Part};
use crate::builder::model::fingerprint::{Fingerprint, Json};

impl Fingerprint for Go {
    fn fingerprint(&self) -> Json {
        let Self { files, named: _, toolchains: _, upstream, upstreams: _ } = self;
        Json::object().and("files", files).and("upstream", upstream).end()
    }
}

impl Fingerprint for ModuleFile {
    fn fingerprint(&self) -> Json {
        let Self { module, version, part, h1 } = self;
        Json::object().and("module", module).and("version", version).and("part", part).and("h1", h1).end()
    }
}

impl Fingerprint for Part {
    fn fingerprint(&self) -> Json {
        Json::text(match self {
            Self::Mod => "mod",
            Self::Zip => "zip",
        })
    }
}
