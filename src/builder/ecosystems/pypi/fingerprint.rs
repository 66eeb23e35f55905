//! The inputs by which its pins go stale. Locks hold a digest of this text, so no key may change or move.

use super::Pypi;
use super::pep::{Name, Requirement, Version};
use super::pyproject::BuildSystem;
use super::settings::{CutOff, CutOffs, Environment, Settings};
use super::target::Target;
use super::wants::{Build, Entry, File, Files, Input, Loose, Source, Unlocked};
use super::wheelhouse::Wheelhouse;
use crate::builder::model::fingerprint::{Fingerprint, Json, fingerprint_as_text};

fingerprint_as_text!(Name, Version);

impl Fingerprint for Pypi {
    fn fingerprint(&self) -> Json {
        let Self { inputs, required, folders, manifest, upstreams } = self;
        Json::object()
            .and("inputs", inputs)
            .and("required", required)
            .and("folders", folders)
            .and("manifest", manifest)
            .and("upstreams", Json::object().and("stated", &upstreams.stated).end())
            .end()
    }
}

/// What earlier releases did not read.
pub fn settings(inputs: &[Input]) -> Option<Json> {
    let of_input = |input: &Input| {
        let refined = input.entries.iter().filter(|entry| entry.simply.is_some());
        let refined: Vec<_> = refined.map(|entry| (&entry.needed, &entry.possible)).collect();
        let rare = input.loose.iter().filter(|loose| !loose.rarely.is_empty());
        let refined = [refined, rare.map(|loose| (&loose.needed, &loose.rarely)).collect()].concat();
        let is_plain = refined.is_empty() && input.settings.is_empty() && input.pages().next().is_none();
        (!is_plain).then(|| (&input.place, (&input.settings, refined)).fingerprint())
    };
    let all: Vec<_> = inputs.iter().filter_map(of_input).collect();
    (!all.is_empty()).then(|| all.fingerprint())
}

impl Settings {
    pub fn is_empty(&self) -> bool {
        self.fingerprint() == Self::default().fingerprint()
    }
}

impl Fingerprint for Settings {
    fn fingerprint(&self) -> Json {
        let Self {
            cut_offs,
            build_constraints,
            build_extras,
            build_sources,
            from_source,
            environments,
            bind_one_client: _,
        } = self;
        let environments =
            environments.iter().map(|Environment { purpose, requires, place }| (purpose, (requires, place)));
        Json::object()
            .and("cut_offs", cut_offs)
            .and("build_constraints", build_constraints)
            .and("build_extras", build_extras)
            .and("build_sources", build_sources)
            .and("from_source", from_source)
            .and("environments", Json::list(environments))
            .end()
    }
}

impl Fingerprint for CutOffs {
    fn fingerprint(&self) -> Json {
        let Self { usual, own } = self;
        Json::object().and("usual", usual).and("own", own).end()
    }
}

impl Fingerprint for CutOff {
    fn fingerprint(&self) -> Json {
        match self {
            Self::At(time) => Json::case("At", time),
            Self::Ago(seconds) => Json::case("Ago", seconds),
        }
    }
}

impl Fingerprint for Unlocked {
    fn fingerprint(&self) -> Json {
        let Self { choices, overrides, is_lockable, oldest_python } = self;
        Json::object()
            .and("choices", choices)
            .and("overrides", overrides)
            .and("is_lockable", is_lockable)
            .and("oldest_python", oldest_python)
            .end()
    }
}

impl Fingerprint for Input {
    fn fingerprint(&self) -> Json {
        let Self {
            place,
            targets,
            sources,
            entries,
            loose,
            constraints,
            provided,
            builds,
            from_source,
            allows_prereleases,
            is_open,
            is_list,
            has_own_python: _,
            warnings,
            settings: _,
            unlocked,
        } = self;
        Json::object()
            .and("place", place)
            .and("targets", targets)
            .and("sources", sources)
            .and("entries", entries)
            .and("loose", loose)
            .and("constraints", constraints)
            .and("provided", provided)
            .and("builds", builds)
            .and("from_source", from_source)
            .and("allows_prereleases", allows_prereleases)
            .and("is_open", is_open)
            .and("is_list", is_list)
            .and("warnings", warnings)
            .and_if(unlocked.is_some(), "unlocked", unlocked)
            .end()
    }
}

impl Fingerprint for Entry {
    fn fingerprint(&self) -> Json {
        let Self { name, version, extras, source, files, needed, possible, simply, before: _, place } = self;
        let (needed, possible) = simply.as_ref().map_or((needed, possible), |(needed, possible)| (needed, possible));
        Json::object()
            .and("name", name)
            .and("version", version)
            .and("extras", extras)
            .and("source", source)
            .and("files", files)
            .and("needed", needed)
            .and("possible", possible)
            .and("place", place)
            .end()
    }
}

impl Fingerprint for Source {
    fn fingerprint(&self) -> Json {
        match self {
            Self::Default => Json::text("Default"),
            Self::Index(url) => Json::case("Index", url),
            Self::Links(url) => Json::case("Links", url),
            Self::Folder(wheelhouse) => Json::case("Folder", wheelhouse),
        }
    }
}

impl Fingerprint for Files {
    fn fingerprint(&self) -> Json {
        match self {
            Self::Located(files) => Json::case("Located", files),
            Self::Named(files) => Json::case("Named", files),
            Self::Hashed(hashes) => Json::case("Hashed", hashes),
            Self::Direct(file) => Json::case("Direct", file),
            Self::Chosen(file) => Json::case("Chosen", file),
        }
    }
}

impl Fingerprint for File {
    fn fingerprint(&self) -> Json {
        let Self {
            name,
            url,
            checksum,
            size,
            released,
            requires_python,
            has_metadata,
            is_yanked: _,
            why_yanked: _,
            path: _,
        } = self;
        Json::object()
            .and("name", name)
            .and("url", url)
            .and("checksum", checksum)
            .and("size", size)
            .and("released", released)
            .and("requires_python", requires_python)
            .and("has_metadata", has_metadata)
            .end()
    }
}

impl Fingerprint for Wheelhouse {
    fn fingerprint(&self) -> Json {
        let Self { projects, strays } = self;
        (&**projects, Json::list(&**strays)).fingerprint()
    }
}

impl Fingerprint for Loose {
    fn fingerprint(&self) -> Json {
        let Self { requirement, needed, rarely, home, place } = self;
        let needed = &(needed - rarely);
        let object = Json::object().and("requirement", requirement).and("needed", needed).and("place", place);
        object.and_if(home.is_some(), "home", home).end()
    }
}

impl Fingerprint for Requirement {
    fn fingerprint(&self) -> Json {
        let Self { name, extras, specifiers, url: _, marker: _ } = self;
        let specifiers = Vec::from_iter(specifiers.iter().map(ToString::to_string)).join(",");
        Json::object().and("name", name).and("extras", extras).and("specifiers", specifiers).end()
    }
}

impl Fingerprint for Build {
    fn fingerprint(&self) -> Json {
        let Self { system, place } = self;
        Json::object().and("system", system).and("place", place).end()
    }
}

impl Fingerprint for BuildSystem {
    fn fingerprint(&self) -> Json {
        let Self { requires, likely } = self;
        Json::object().and("requires", requires).and("likely", likely).end()
    }
}

impl Fingerprint for Target {
    fn fingerprint(&self) -> Json {
        Json::text(self.key())
    }
}
