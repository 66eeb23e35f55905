//! `keep` for repositories. A repository is one pack, so a commit that is dropped is asked for again beside the others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Asked, Facts, Git, Lfs, Pin, Repository, Role, Want, resolve};
use crate::builder::ecosystem::{Kept, Pinned, Resolver};
use crate::builder::model::{Artifact, Place};
use crate::console::Result;
use crate::format::Time;

#[derive(Clone, Serialize, Deserialize)]
pub struct Commit {
    #[serde(flatten)]
    want: Want,
    by: String,
    lfs: bool,
    pub dropped: Time,
}

fn repositories(pinned: &Pinned<Git>) -> Result<BTreeMap<String, (&Artifact, &Repository)>> {
    let mut all = BTreeMap::new();
    for (artifact, facts) in &pinned.artifacts {
        if let Facts::Repository(repository) = facts {
            all.insert(repository.address()?.name(), (artifact, repository));
        }
    }
    Ok(all)
}

pub fn keep(
    wanted: &[Asked],
    resolver: &mut Resolver<'_>,
    Kept { earlier, now, .. }: Kept<Git>,
    pinned: &mut Pinned<Git>,
) -> Result<()> {
    let (before, current, mut commits) = (repositories(&earlier)?, repositories(pinned)?, Vec::new());
    for (name, (artifact, repository)) in &before {
        let is_pinned =
            |pin: &Pin| current.get(name).is_some_and(|(_, now)| now.pins.iter().any(|own| own.commit == pin.commit));
        for pin in repository.pins.iter().filter(|pin| !is_pinned(pin)) {
            // A tag stays, and a branch moves on.
            let is_tag = pin.name.as_ref().is_some_and(|name| name.starts_with("refs/tags/"));
            let rev = if is_tag { pin.want.rev.clone() } else { Some(pin.commit.clone()) };
            let want = Want { url: pin.want.url.clone(), rev, locked: Some(pin.commit.clone()) };
            let dropped =
                earlier.shared.iter().flatten().find(|commit| commit.want == want).map_or(now, |commit| commit.dropped);
            if now.since(dropped) < resolver.project.keep
                && resolver.project.policy.rule_against("git", name, &pin.commit).is_none()
            {
                let by = artifact.by.first().cloned().unwrap_or_default();
                commits.push(Commit { want, by, lfs: repository.lfs.contains_key(&pin.commit), dropped });
            }
        }
    }
    pinned.shared = None;
    if commits.is_empty() {
        return Ok(());
    }
    // An earlier pack that has all that is pinned now is used again.
    let (mut start, current) = (before, repositories(pinned)?);
    for (name, (artifact, now)) in current {
        if start.get(&name).is_none_or(|(_, earlier)| now.pins.iter().any(|pin| !earlier.pins.contains(pin))) {
            start.insert(name, (artifact, now));
        }
    }
    let artifacts =
        start.into_values().map(|(artifact, repository)| (artifact.clone(), Facts::Repository(repository.clone())));
    let previous = Pinned { artifacts: artifacts.collect(), ..Pinned::default() };
    let asked = |Commit { want, by, lfs, .. }: &Commit| {
        let (lfs, place) =
            (if *lfs { Lfs::IfPossible } else { Lfs::No }, Place { file: by.as_str().into(), line: None });
        Asked { want: want.clone(), role: Role::Source, submodules: false, lfs, place }
    };
    let (all, mut missing) = (Vec::from_iter(wanted.iter().cloned().chain(commits.iter().map(asked))), Vec::new());
    let with_kept = resolve::resolve(&all, &mut Resolver { missing: &mut missing, ..*resolver }, previous)?;
    if missing.is_empty() {
        *pinned = Pinned { shared: Some(commits), ..with_kept };
    }
    pinned.warnings.extend(
        missing
            .iter()
            .map(|item| format!("`keep` holds on to no git commit, because of {}: {}", item.what, item.reason)),
    );
    Ok(())
}
