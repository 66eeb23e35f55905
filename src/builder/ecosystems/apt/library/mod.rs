//! `[apt.library]`: packages of the section's sources, served as a suite beside the pinned ones.

mod lists;
mod relations;
mod suite;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::suite::Sealed;
pub use self::suite::Suite;
use super::os::Os;
use super::package::is_word;
use super::render::DEB;
use super::solver::Solver;
use super::version::Version;
use super::wants::{self, Section, Wants};
use super::{ARCHIVES, Apt, Shared};
use crate::builder::ecosystem::{Around, Library, Pin, Resolver, nowhere};
use crate::builder::fetch::{Fetcher, Ways};
use crate::builder::library::{Build, Catalog, Entry, File, Lines, Rules, Settings, Source, Stored};
use crate::builder::model::fingerprint::{Fingerprint, Json};
use crate::builder::model::{Fetched, Purl, Subject, VersionOrder};
use crate::builder::project::Project;
use crate::builder::routes::{BINARY, RouteTable};
use crate::console::{Error, Result};

/// Starts the name under which a source package is known, which a binary package may have too.
const SOURCE: &str = "src:";

pub struct AptLibrary(Wants);

#[derive(Serialize, Deserialize)]
pub struct Listed {
    vendor: String,
    /// Its paragraph, without the fields about its files.
    control: String,
    /// The architectures whose index lists it. A source package has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    indexes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    release: Option<String>,
}

/// All is in the catalog before anything is chosen.
struct Architectures(Vec<String>);

impl Source for Architectures {
    fn targets(&self) -> Vec<String> {
        self.0.clone()
    }
}

/// Where a build's files are served, from the top of the repository. Two versions of a source package may share one.
fn folder(name: &str, version: &str) -> String {
    format!("library/{}/{version}", name.replacen(SOURCE, "source/", 1))
}

fn top(os: Option<&Os>) -> String {
    os.map_or("apt".into(), Os::folder)
}

impl Fingerprint for AptLibrary {
    fn fingerprint(&self) -> Json {
        let Wants { sources, architectures, recommends, .. } = &self.0;
        Json::object().and("sources", sources).and("architectures", architectures).and("recommends", recommends).end()
    }
}

impl Rules for AptLibrary {
    fn matcher(builds: &[Build<&str>]) -> impl Fn(&str, &[String]) -> Vec<usize> {
        let versions: Vec<_> = builds.iter().map(|build| Version::read(build.version)).collect();
        move |range, _| (0..builds.len()).filter(|at| relations::allows(range, versions[*at].as_ref())).collect()
    }

    fn public_name(name: &str) -> &str {
        name.strip_prefix(SOURCE).unwrap_or(name)
    }

    fn purl(name: &str, version: &str) -> Result<Purl> {
        Purl::new("deb", Self::public_name(name), version, &[])
    }
}

impl Library for AptLibrary {
    type Of = Apt;
    type Facts = Listed;
    type Shared = Sealed;

    fn read(project: &Project) -> Result<Vec<(String, Settings, Self)>> {
        let Some(Section { library: Some(section), .. }) = project.manifest.get("apt")? else { return Ok(Vec::new()) };
        let Some(Apt { default, distributions, .. }) = wants::read(project, &[])? else { return Ok(Vec::new()) };
        let library = |wants: Wants| {
            let spell = |name: &str| (is_word(name) && !name.contains(':')).then(|| name.to_ascii_lowercase());
            let id = wants.os.as_ref().map_or("apt".into(), |os| format!("apt/{os}"));
            Ok((id, Settings::read(&section, project, (1, false), spell)?, Self(wants)))
        };
        default.into_iter().chain(distributions.into_values()).map(library).collect()
    }

    fn open<'a>(&'a self, _settings: &Settings, resolver: &'a Resolver<'a>) -> Result<(impl Source, Catalog, Sealed)> {
        let Wants { os, architectures, .. } = &self.0;
        if resolver.fetcher.options.offline {
            return Err(Error::failed("`--offline` forbids asking the upstream for its indexes")
                .hint("run `sealift lock` without it"));
        }
        let solver = Solver::new(&self.0, &[], &[], resolver)?;
        let catalog = lists::read(&solver.lists(architectures)?, &self.0, resolver.fetcher)?;
        Ok((Architectures(architectures.clone()), catalog, Sealed::new(os.clone(), architectures.clone())))
    }

    fn seal(
        &self,
        sealed: &mut Sealed,
        earlier: &Sealed,
        lines: &Lines,
        resolver: &Resolver<'_>,
    ) -> Result<Vec<String>> {
        sealed.seal(earlier, lines, resolver)
    }

    fn caches(&self, entry: &Entry<Listed>, file: &File) -> Vec<PathBuf> {
        let name = file.name.split('_').next().unwrap_or_default();
        vec![PathBuf::from(ARCHIVES).join(format!(
            "{name}_{}_{}.deb",
            entry.version.replace(':', "%3a"),
            entry.variant
        ))]
    }

    fn locate(
        &self,
        _sealed: &Sealed,
        _name: &str,
        _entry: &Entry<Listed>,
        file: &File,
        _fetcher: &Fetcher<'_>,
    ) -> Result<Ways> {
        file.url.as_ref().map(Ways::from).ok_or_else(nowhere)
    }

    fn subject(sealed: &Sealed, name: &str, entry: &Entry<Listed>) -> Result<Subject> {
        let Listed { vendor, control, release, .. } = &entry.facts;
        let purl = Purl::new("deb", &format!("{vendor}/{}", Self::public_name(name)), &entry.version, &[])?;
        Ok(super::package::subject(purl, control, release.as_ref(), sealed.os.as_ref()))
    }

    fn announce(sealed: &Sealed, shared: &mut Shared) {
        shared.repository(sealed.os.as_ref()).library = sealed.suite();
    }

    fn render_package(
        around: &Around<'_, Self>,
        name: &str,
        builds: &[Stored<Listed>],
        _pins: &[&Pin<'_, Self>],
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        for build @ Stored { entry, .. } in builds {
            let Listed { vendor, control, .. } = &entry.facts;
            let purl = Purl::new(
                "deb",
                &format!("{vendor}/{}", Self::public_name(name)),
                &entry.version,
                &[("arch", &entry.variant)],
            )?;
            let license = control.lines().find_map(|line| line.strip_prefix("License: "));
            for (file, blob) in build.files() {
                let path =
                    format!("{}/{}/{}", top(around.library.os.as_ref()), folder(name, &entry.version), file.name);
                let file = Fetched { artifact: &entry.artifact(file, purl.clone()), facts: &(), blob };
                table.artifact(&path, if name.starts_with(SOURCE) { BINARY } else { DEB }, &file, license)?;
            }
        }
        Ok(())
    }

    fn render_whole(
        around: &Around<'_, Self>,
        lines: &Lines,
        _pins: &[Pin<'_, Self>],
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        around.library.render(lines, table)
    }
}
