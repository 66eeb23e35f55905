//! What it takes to build an input's sdists and folders.

use std::collections::HashSet;

use super::attempt::{Attempt, Attempts};
use super::solve::{Problem, Scope};
use super::variants::is_grave;
use crate::builder::ecosystems::pypi::pep::Requirement;
use crate::builder::ecosystems::pypi::pyproject::BuildSystem;
use crate::builder::ecosystems::pypi::settings::Environment;
use crate::builder::ecosystems::pypi::target::LAST_PATCH;
use crate::builder::ecosystems::pypi::wants::{Input, Loose};
use crate::builder::model::Place;
use crate::console::{Error, Result};

impl Attempts<'_> {
    pub(super) fn add_builds(&mut self, attempt: &mut Attempt, input: &Input) {
        for build in &input.builds {
            self.build(attempt, input, &build.system, "the project", &build.place, true);
        }
        for Environment { purpose, requires, place } in &input.settings.environments {
            if let Err(reason) = self.environment(attempt, input, requires, purpose, place) {
                attempt.fail(format!("what is needed to {purpose}"), place, reason);
            }
        }
        self.build_sdists(attempt, input);
    }

    fn build_sdists(&mut self, attempt: &mut Attempt, input: &Input) {
        let mut seen = HashSet::new();
        while !attempt.unbuilt.is_empty() {
            let mut round = Vec::new();
            for sdist in std::mem::take(&mut attempt.unbuilt) {
                let is_new = seen.insert(sdist.0.file.name.clone());
                if is_new {
                    round.push(sdist);
                }
            }
            let all_needs = self.catalog.contents.needs(&round.iter().map(|(one, ..)| one).collect::<Vec<_>>());
            for ((one, place, is_vital), needs) in round.iter().zip(all_needs) {
                let (needs, name) = match needs {
                    Ok(needs) => (needs, &one.file.name),
                    Err(reason) => {
                        attempt.fail(&one.file.name, place, reason);
                        continue;
                    }
                };
                if needs.is_build_guessed || (needs.are_guessed && input.is_open && *is_vital) {
                    attempt.warnings.push(format!(
                        "{name} is carried, but all that it needs cannot be read without running it; \
                         `sealift rehearse` shows whether it installs"
                    ));
                }
                attempt.crates.extend(needs.rust.needed().map(|crates| (name.clone(), crates.clone())));
                attempt.warnings.extend(needs.rust.doubt().map(|doubt| {
                    format!("{name} is built with cargo, and {doubt}; build a wheel of it, and carry that with `[pypi] folders`")
                }));
                if let Some(mut system) = needs.build.clone() {
                    system
                        .requires
                        .extend(input.settings.build_extras.get(&one.project).into_iter().flatten().cloned());
                    self.build(attempt, input, &system, name, place, *is_vital);
                }
            }
        }
    }

    /// Carries what a build environment holds. What a backend is only likely to ask for may be absent.
    fn build(
        &mut self,
        attempt: &mut Attempt,
        input: &Input,
        system: &BuildSystem,
        built: &str,
        place: &Place,
        is_vital: bool,
    ) {
        let purpose = format!("build {built}");
        let mut outcome =
            self.environment(attempt, input, &[&system.requires[..], &system.likely].concat(), &purpose, place);
        if outcome.as_ref().is_err_and(|reason| !reason.is_passing()) {
            outcome = self.environment(attempt, input, &system.requires, &purpose, place);
            if outcome.is_ok() {
                let likely = system.likely.join(" and ");
                attempt.warnings.push(format!("building {built} may also take {likely}, which could not be had"));
            }
        }
        match outcome {
            Ok(()) => {}
            Err(reason) if is_vital || is_grave(&reason) => {
                attempt.fail(format!("the build requirements of {built}"), place, reason)
            }
            Err(reason) => attempt.warnings.push(format!(
                "some machines would build {built}, but its build requirements are not carried: {reason}"
            )),
        }
    }

    fn environment(
        &mut self,
        attempt: &mut Attempt,
        input: &Input,
        lines: &[String],
        purpose: &str,
        place: &Place,
    ) -> Result<()> {
        let (target, settings) = (attempt.target, &input.settings);
        let read = |line: &String| Ok(Loose::new(Requirement::read(line)?, &[target].into(), place));
        let mut loose = lines.iter().map(read).collect::<Result<Vec<_>>>()?;
        loose.retain(|one| !one.needed.is_empty());
        if let Some(one) = loose.iter().find(|one| one.requirement.url.is_some()) {
            return Err(Error::failed(format!("it takes {} from a URL", one.requirement.name))
                .hint("build a wheel of it, and carry that with `[pypi] folders`"));
        }
        if loose.is_empty() {
            return Ok(());
        }
        let constraints = settings.build_constraints.iter().filter(|one| one.needed.contains(&target));
        let constraints: Vec<_> = constraints.map(|one| &one.requirement).collect();
        let words = loose.iter().map(|one| one.requirement.to_string());
        let words: Vec<_> = words.chain(constraints.iter().map(|one| format!("({one})"))).collect();
        let problem = Problem {
            sources: if settings.build_sources.is_empty() { &input.sources } else { &settings.build_sources },
            target,
            scope: Scope::Patch(LAST_PATCH),
            loose,
            constraints,
            overrides: Vec::new(),
            pinned: &[],
            provided: &[],
            from_source: &settings.from_source,
            allows_prereleases: false,
            cut_offs: &settings.cut_offs,
        };
        for one in self.solve(attempt, format!("build: {}", words.join(" ")), &problem, place)? {
            attempt.carry(&one.files, place, Some(format!("needed to {purpose}")));
        }
        Ok(())
    }
}
