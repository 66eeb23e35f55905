//! The inputs by which its pins go stale. Locks hold a digest of this text, so no key may change or move.

use std::collections::BTreeMap;

use super::address::Address;
use super::channels::Source;
use super::folders::Folder;
use super::lockfile::Omission;
use super::package::{Record, Row};
use super::wants::{Conda, Loose, Spec, WantedChannel};
use crate::builder::model::fingerprint::{Fingerprint, Json};

impl Fingerprint for Conda {
    fn fingerprint(&self) -> Json {
        let Self { subdirs, locked, loose, environments, folders, omissions, tokens: _, indexes: _, dir: _ } = self;
        Json::object()
            .and("subdirs", subdirs)
            .and("locked", locked)
            .and("loose", loose)
            .and("folders", folders)
            .and("omissions", omissions)
            .and_if(!environments.is_empty(), "environments", environments)
            .end()
    }
}

impl Fingerprint for Row {
    fn fingerprint(&self) -> Json {
        let Self { address, url, record, place, solved, why } = self;
        Json::object()
            .and("address", address)
            .and("url", url)
            .and("record", record)
            .and("place", place)
            .and("solved", solved)
            .and("why", why)
            .end()
    }
}

impl Fingerprint for Address {
    fn fingerprint(&self) -> Json {
        let Self { channel, subdir, file } = self;
        Json::object().and("channel", channel).and("subdir", subdir).and("file", file).end()
    }
}

impl Fingerprint for Record {
    fn fingerprint(&self) -> Json {
        match self {
            Self::Whole(fields) => Json::case("whole", fields),
            Self::Patch(fields) => Json::case("patch", fields),
        }
    }
}

impl Fingerprint for Loose {
    fn fingerprint(&self) -> Json {
        let Self { specs, place, channels, system } = self;
        let system: BTreeMap<_, _> = system.iter().map(|(key, version)| (key.name(), version)).collect();
        Json::object().and("specs", specs).and("place", place).and("channels", channels).and("system", system).end()
    }
}

impl Fingerprint for Spec {
    fn fingerprint(&self) -> Json {
        let Self { text, system, place } = self;
        Json::object().and("text", text).and("place", place).and_if(system.is_some(), "system", system).end()
    }
}

impl Fingerprint for WantedChannel {
    fn fingerprint(&self) -> Json {
        match self {
            Self::Url(url) => Json::case("Url", url),
            Self::Name(name) => Json::case("Name", name),
        }
    }
}

impl Fingerprint for Folder {
    fn fingerprint(&self) -> Json {
        let Self { path, channel, files, index, place } = self;
        Json::object()
            .and("path", Json::text(path.display()))
            .and("channel", channel)
            .and("files", files)
            .and("index", index)
            .and("place", place)
            .end()
    }
}

impl Fingerprint for Source {
    fn fingerprint(&self) -> Json {
        match self {
            Self::Url(url) => Json::case("url", url),
            Self::Folder(path) => Json::case("folder", path),
        }
    }
}

impl Fingerprint for Omission {
    fn fingerprint(&self) -> Json {
        match self {
            Self::Local { location } => Json::case("Local", Json::object().and("location", location).end()),
            Self::Source { name } => Json::case("Source", Json::object().and("name", name).end()),
            Self::All { subdirs } => Json::case("All", Json::object().and("subdirs", subdirs).end()),
        }
    }
}
