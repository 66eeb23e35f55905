//! JavaScript's part in a rehearsal.

use super::lockfile::Client;
use super::{Npm, Section};
use crate::builder::ecosystem::{Ecosystem, Rehearse};
use crate::builder::model::Install;
use crate::builder::project::{InputFile, Project};
use crate::builder::toolkit::shell::{self, with_lock_named};
use crate::console::Result;

const IS_CLASSIC: &str = "version=$(yarn --version)\ncase $version in 1.*) true ;; *) false ;; esac";

impl Rehearse for Npm {
    fn with_version(name: &str, rest: &str) -> Option<String> {
        let spec =
            format!("{name}@{}", rest.strip_prefix('@').filter(|range| range.contains(|c: char| c.is_ascii_digit()))?);
        spec.parse::<super::Spec>().ok().map(|_| spec)
    }

    fn install_lock(_project: &Project, lock: &InputFile) -> Result<Install> {
        let install = lock.install().beside(&["package.json"]).programs_in("node_modules/.bin");
        if Npm::claims_project(&lock.name()) {
            return Ok(install.with("npm", "rm -f package-lock.json\nnpm install"));
        }
        Ok(match Client::of(lock, &lock.read()?) {
            Client::Deno => lock.install().with("deno", with_lock_named("deno.lock", "deno install --frozen")),
            Client::Npm => install.with("npm", with_lock_named("package-lock.json", "npm ci")),
            Client::Pnpm => install.with("pnpm", with_lock_named("pnpm-lock.yaml", "pnpm install --frozen-lockfile")),
            Client::Bun => install.with("bun", with_lock_named("bun.lock", "bun install --frozen-lockfile")),
            Client::Yarn => {
                let script =
                    format!("{IS_CLASSIC} || unfit \"it needs yarn 1, not $version\"\nyarn install --frozen-lockfile");
                install.needing_stand_in().with("yarn", with_lock_named("yarn.lock", &script))
            }
            Client::Berry => {
                let script =
                    format!("{IS_CLASSIC} && unfit \"it needs yarn berry, not $version\"\nyarn install --immutable");
                install.with("yarn", with_lock_named("yarn.lock", &script))
            }
        })
    }

    /// Each spec alone, as it was solved.
    fn install_section(project: &Project) -> Result<Vec<Install>> {
        let Section { packages, .. } = project.manifest.get(Npm::NAME)?.unwrap_or_default();
        let specs = shell::words(&packages);
        let script = format!(
            "for spec in {specs}; do cd \"$(mktemp -d)\"; echo '{{}}' >package.json; npm install -- \"$spec\"; done"
        );
        Ok((!specs.is_empty()).then(|| Install::of_section("[npm] packages").with("npm", script)).into_iter().collect())
    }
}
