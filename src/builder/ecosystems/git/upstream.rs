//! A copy of an upstream repository, in which revisions are looked up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::address::Address;
use super::contents::Contents;
use super::scratch::Scratch;
use super::{Pin, Repository, Want};
use crate::builder::fetch::Fetcher;
use crate::builder::model::{Artifact, Place};
use crate::console::{self, Error, Result};
use crate::format::Time;

const FETCH: [&str; 5] = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--update-head-ok"];
pub const BRANCHES: &str = "refs/heads/";
pub const TAGS: &str = "refs/tags/";

pub struct Upstream {
    pub scratch: Scratch,
    /// A full ref name.
    pub default_branch: String,
    /// The real address, which may hold secrets.
    address: Address,
    timeout: Duration,
}

fn is_id(text: &str) -> bool {
    (4..=40).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_hexdigit())
}

impl Upstream {
    /// Starts from the earlier packs if the store has them, so that a pin outlives a forced push.
    pub fn fetch(address: &Address, earlier: Option<&(Artifact, Repository)>, fetcher: &Fetcher<'_>) -> Result<Self> {
        if fetcher.options.offline {
            return Err(Error::failed("it has no pack yet, and `--offline` forbids asking the upstream")
                .hint("run `sealift lock` without `--offline` first"));
        }
        let scratch = Scratch::new()?;
        if let Some((top, repository)) = earlier {
            let layers = repository.layers.iter().map(|layer| layer.pack.sha256);
            let packs: BTreeSet<_> = layers.chain(top.checksum.sha256()).collect();
            // A part of them would be commits without their history.
            let packs: Option<Vec<_>> = packs.into_iter().map(|pack| fetcher.blobs().find(pack)).collect();
            for pack in packs.into_iter().flatten() {
                scratch.add_pack(fetcher.blobs().open(pack)?)?;
            }
        }
        Self::fetch_into(scratch, address, fetcher)
    }

    pub fn fetch_into(scratch: Scratch, address: &Address, fetcher: &Fetcher<'_>) -> Result<Self> {
        // While a server prepares a pack it sends less than the byte a second that git can be told to expect.
        let timeout = fetcher.options.max_wait.max(fetcher.options.timeout);
        console::note(format_args!("fetching {}", address.url()));
        let real = &address.revealed(fetcher.secrets())?;
        let head = scratch.ask(&["ls-remote", "--symref"], real, &["HEAD"], fetcher.options.timeout)?;
        let branch = head.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"));
        let default_branch = branch.filter(|name| name.starts_with(BRANCHES)).unwrap_or("refs/heads/main").to_owned();
        scratch.ask(&FETCH, real, &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"], timeout)?;
        if branch.is_none() && head.lines().any(|line| line.ends_with("\tHEAD")) {
            scratch.ask(&FETCH, real, &[&format!("+HEAD:{default_branch}")], timeout)?;
        }
        scratch.read(&["symbolic-ref", "HEAD", &default_branch])?;
        Ok(Self { scratch, default_branch, address: real.clone(), timeout })
    }

    /// Runs `git COMMAND… -- URL NAMES…`.
    pub fn ask(&self, command: &[&str], names: &[&str]) -> Result<String> {
        self.scratch.ask(command, &self.address, names, self.timeout)
    }

    /// A commit by its id, which may be on no branch.
    pub fn find(&self, id: &str) -> Result<String> {
        let absent = || {
            Error::failed(format!("the repository has no branch, tag or single commit `{id}`"))
                .hint("check the revision; if history was rewritten, pin a commit that is still there")
        };
        if !is_id(id) {
            return Err(absent());
        }
        // A branch or tag may be named like the start of an id, but only the object counts.
        let lookup = || {
            let objects = self.scratch.read(&["rev-parse", &format!("--disambiguate={id}")]).ok()?;
            let commits: Vec<_> = objects.lines().filter_map(|object| self.scratch.commit(object)).collect();
            <[String; 1]>::try_from(commits).ok().map(|[commit]| commit)
        };
        let fetched = || self.ask(&FETCH, &[id]).ok().and_then(|_| lookup());
        lookup().or_else(|| (id.len() == 40).then(fetched)?).ok_or_else(absent)
    }

    fn is_ref_name(&self, name: &str) -> bool {
        self.scratch.read(&["check-ref-format", name]).is_ok()
    }

    /// The full name of the ref that a revision means, and its commit.
    pub fn lookup(&self, rev: Option<&str>) -> Option<(String, String)> {
        let names = match rev {
            None => vec![self.default_branch.clone()],
            Some(rev) if rev.starts_with("refs/") => vec![rev.into()],
            Some(rev) => vec![format!("{TAGS}{rev}"), format!("{BRANCHES}{rev}")],
        };
        names.into_iter().filter(|name| self.is_ref_name(name)).find_map(|name| {
            if !name.starts_with(BRANCHES) && !name.starts_with(TAGS) {
                self.ask(&FETCH, &[&format!("+{name}:{name}")]).ok()?;
            }
            self.scratch.commit(&name).map(|commit| (name, commit))
        })
    }

    /// A branch that nothing locks is taken as it was before `cut_off`.
    pub fn pin(&self, want: &Want, cut_off: Option<Time>, place: &Place) -> Result<Pin> {
        let (name, commit) = match (self.lookup(want.rev.as_deref()), &want.locked, &want.rev) {
            (Some((name, _)), Some(id), _) => (Some(name), self.find(id)?),
            (Some((name, tip)), None, _) => {
                let earlier = cut_off.filter(|_| name.starts_with(BRANCHES)).map(|time| self.before(&tip, time));
                (Some(name), earlier.transpose()?.flatten().unwrap_or(tip))
            }
            // The branch is gone, but the lock's client may still ask for it.
            (None, Some(id), rev) => {
                let full =
                    |rev: &String| if rev.starts_with("refs/") { rev.clone() } else { format!("{BRANCHES}{rev}") };
                let name = rev.as_ref().filter(|rev| !is_id(rev)).map(full);
                (name.filter(|name| self.is_ref_name(name)), self.find(id)?)
            }
            (None, None, Some(rev)) => (None, self.find(rev)?),
            (None, None, None) => {
                return Err(Error::failed("the repository has no default branch").hint("name a branch, tag or commit"));
            }
        };
        let contents = Contents::of(&self.scratch, &Address::parse(&want.url)?, &commit, place)?;
        Ok(Pin { want: want.clone(), name, time: self.time_of(&commit)?, commit, contents })
    }

    pub fn time_of(&self, commit: &str) -> Result<Time> {
        Ok(Time::from_unix(self.scratch.read(&["log", "-1", "--format=%ct", commit])?.parse().unwrap_or(0)))
    }

    /// Those of some ids that are commits here.
    pub fn commits_among<'a>(&self, ids: impl Iterator<Item = &'a str>) -> Result<BTreeSet<String>> {
        let described =
            self.scratch.feed(&["cat-file", "--batch-check=%(objectname) %(objecttype)"], BTreeSet::from_iter(ids))?;
        Ok(described.lines().filter_map(|line| line.strip_suffix(" commit")).map(Into::into).collect())
    }

    /// Moves each branch back to before a time, and drops the refs that did not exist then.
    pub fn hide_from(&self, cut_off: Time) -> Result<()> {
        let listing = self.scratch.read(&["for-each-ref", "--format=%(creatordate:unix) %(refname)"])?;
        let mut changes = Vec::new();
        for (seconds, name) in listing.lines().filter_map(|line| line.split_once(' ')) {
            if seconds.parse().is_ok_and(|seconds: u64| seconds >= cut_off.unix()) {
                let earlier = if name.starts_with(BRANCHES) { self.before(name, cut_off)? } else { None };
                changes
                    .push(earlier.map_or_else(|| format!("delete {name}"), |commit| format!("update {name} {commit}")));
            }
        }
        self.scratch.feed(&["update-ref", "--stdin"], changes).map(drop)
    }

    fn before(&self, tip: &str, cut_off: Time) -> Result<Option<String>> {
        let limit = format!("--min-age={}", cut_off.unix().saturating_sub(1));
        let commit = self.scratch.read(&["rev-list", "-1", "--first-parent", &limit, tip])?;
        Ok(Some(commit).filter(|commit| !commit.is_empty()))
    }

    /// The object of each tag in a commit's history. Builds work out their version from these.
    pub fn tags_in(&self, commit: &str) -> Result<BTreeMap<String, String>> {
        let merged = format!("--merged={commit}");
        let listing = self.scratch.read(&["for-each-ref", "--format=%(refname) %(objectname)", &merged, TAGS])?;
        Ok(listing.lines().filter_map(|line| line.split_once(' ')).map(|(name, id)| (name.into(), id.into())).collect())
    }
}
