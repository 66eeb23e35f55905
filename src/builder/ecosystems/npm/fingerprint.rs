//! The inputs by which its pins go stale. Locks hold a digest of this text, so no key may change or move.

use super::Npm;
use super::entry::{Declared, Entry, Source};
use super::folders::Found;
use super::git::Repository;
use super::manager::Manager;
use super::platform::Limits;
use super::settings::Settings;
use super::solve::Spec;
use crate::builder::model::fingerprint::{Fingerprint, Json, fingerprint_as_text};

fingerprint_as_text!(Spec);

impl Fingerprint for Npm {
    fn fingerprint(&self) -> Json {
        let Self {
            locks,
            additions: _,
            modules,
            jsr,
            projects,
            managers,
            loose,
            settings,
            found,
            upstreams: _,
            caches: _,
            dir: _,
        } = self;
        let wanted = modules.wanted.iter().map(|(module, checksum, place)| (module.purl().ok(), (checksum, place)));
        let unlocked = projects.iter().map(|one| ((&one.place, one.digest()), (&one.settings, &one.warnings)));
        Json::object()
            .and("locks", locks)
            .and("managers", managers)
            .and("loose", loose)
            .and("settings", settings)
            .and("found", found)
            .and_if(!modules.wanted.is_empty(), "modules", (jsr, Json::list(wanted)))
            .and_if(!modules.warnings.is_empty(), "warnings", &modules.warnings)
            .and_if(!projects.is_empty(), "projects", Json::list(unlocked))
            .end()
    }
}

impl Fingerprint for Entry {
    fn fingerprint(&self) -> Json {
        let Self { name, version, source, checksum, declared, only_for: _, place } = self;
        Json::object()
            .and("name", name)
            .and("version", version)
            .and("source", source)
            .and("checksum", checksum)
            .and("declared", declared)
            .and("place", place)
            .end()
    }
}

impl Fingerprint for Source {
    fn fingerprint(&self) -> Json {
        match self {
            Self::Registry(url) => Json::case("Registry", url),
            Self::Tarball(url) => Json::case("Tarball", url),
            Self::Git(repository) => Json::case("Git", repository),
            Self::Runtime(url, limits) => Json::case("Runtime", (url, limits)),
            Self::Included => Json::text("Included"),
            Self::Unknown(protocol) => Json::case("Unknown", protocol),
        }
    }
}

impl Fingerprint for Repository {
    fn fingerprint(&self) -> Json {
        let Self { pin, archive } = self;
        Json::object().and("pin", pin).and("archive", archive).end()
    }
}

impl Fingerprint for Declared {
    fn fingerprint(&self) -> Json {
        let Self { has_install_script, optional, limits } = self;
        Json::object()
            .and("has_install_script", has_install_script)
            .and("optional", optional)
            .and("limits", limits)
            .end()
    }
}

impl Fingerprint for Limits {
    fn fingerprint(&self) -> Json {
        let Self { os, cpu, libc } = self;
        Json::object().and("os", os).and("cpu", cpu).and("libc", libc).end()
    }
}

impl Fingerprint for Settings {
    fn fingerprint(&self) -> Json {
        let Self { registry, scopes, without_pnpms, unplaced: _, has_credentials: _ } = self;
        let (registry, scopes) =
            without_pnpms.as_ref().map_or((registry, scopes), |(registry, scopes)| (registry, scopes));
        Json::object().and("registry", registry).and("scopes", scopes).end()
    }
}

impl Fingerprint for Manager {
    fn fingerprint(&self) -> Json {
        let Self { name, version, place } = self;
        Json::object().and("name", name).and("version", version).and("place", place).end()
    }
}

impl Fingerprint for Found {
    fn fingerprint(&self) -> Json {
        let Self { path, blob, place } = self;
        Json::object().and("path", path).and("blob", blob).and("place", place).end()
    }
}
