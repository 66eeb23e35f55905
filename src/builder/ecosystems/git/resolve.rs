//! From what is asked for, through submodules, to the packs of each repository.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::address::Address;
use super::upstream::Upstream;
use super::{Asked, Facts, Git, Lfs, Pin, Repository, Role, Want, lfs, pack};
use crate::builder::ecosystem::{Pinned, Resolver};
use crate::builder::fetch::Fetcher;
use crate::builder::model::fingerprint::Json;
use crate::builder::model::{Artifact, Checksum, Missing, Place, Rule};
use crate::console::{Error, Result};
use crate::format::{BlobRef, Digest};

/// One repository while it is resolved.
struct Work {
    address: Address,
    earlier: Option<(Artifact, Repository)>,
    /// Fetched only if the earlier pack will not do.
    upstream: Option<Result<Upstream>>,
    pins: BTreeMap<Want, Pin>,
    lfs: BTreeMap<String, lfs::Files>,
    places: BTreeSet<Place>,
    /// The repositories that have it as a submodule. `None` stands for an input that names it.
    parents: BTreeSet<Option<String>>,
}

impl Work {
    fn new(address: Address, earlier: Option<(Artifact, Repository)>) -> Self {
        Self {
            address,
            earlier,
            upstream: None,
            pins: BTreeMap::new(),
            lfs: BTreeMap::new(),
            places: BTreeSet::new(),
            parents: BTreeSet::new(),
        }
    }

    fn upstream(&mut self, fetcher: &Fetcher<'_>) -> Result<&Upstream> {
        let fetch = || Upstream::fetch(&self.address, self.earlier.as_ref(), fetcher);
        self.upstream.get_or_insert_with(fetch).as_ref().map_err(Error::clone)
    }

    fn pin(&mut self, Asked { want, place, .. }: &Asked, resolver: &Resolver<'_>) -> Result<Pin> {
        let policy = &resolver.project.policy;
        let name = self.address.revealed(&resolver.project.secrets).as_ref().unwrap_or(&self.address).name();
        refuse(policy.rule_against_all("git", &name))?;
        let is_allowed = |pin: &&Pin| want.locked.is_some() || policy.released_before.is_none_or(|end| pin.time < end);
        let earlier = self.earlier.iter().flat_map(|(_, repository)| &repository.pins).filter(is_allowed);
        let pin = match self.pins.values().chain(earlier).find(|pin| pin.want == *want) {
            Some(kept) => kept.clone(),
            None => self.upstream(resolver.fetcher)?.pin(want, policy.released_before, place)?,
        };
        refuse(policy.rule_against("git", &name, &pin.commit))?;
        self.pins.insert(want.clone(), pin.clone());
        Ok(pin)
    }

    fn add_lfs_files(&mut self, commit: &str, fetcher: &Fetcher<'_>) -> Result<()> {
        let earlier = self.earlier.as_ref().and_then(|(_, repository)| repository.lfs.get(commit));
        let files = match self.lfs.get(commit).or(earlier) {
            Some(known) => known.clone(),
            None => lfs::fetch(commit, self.upstream(fetcher)?, fetcher)?,
        };
        self.lfs.insert(commit.into(), files);
        Ok(())
    }

    fn finish(&mut self, fetcher: &Fetcher<'_>) -> Result<(Artifact, Repository)> {
        let pins: Vec<_> = self.pins.values().cloned().collect();
        let (checksum, size, mut repository) = match &self.earlier {
            Some((pack, repository)) if repository.pins == pins => (pack.checksum, pack.size, repository.clone()),
            _ => {
                let layers = self.earlier.as_ref().map(|(_, repository)| repository.layers.clone()).unwrap_or_default();
                let upstream = self.upstream(fetcher)?;
                let mut repository = pack::arrange(pins, upstream)?;
                let blob = pack::store(&mut repository, &layers, upstream, fetcher)?;
                (Checksum::Sha256(blob.sha256), Some(blob.size), repository)
            }
        };
        repository.lfs = std::mem::take(&mut self.lfs);
        let artifact = Artifact {
            purl: self.address.purl(repository.head_commit())?,
            name: format!("{}.pack", self.address.name().rsplit('/').next().unwrap_or_default()),
            checksum,
            size,
            url: None,
            released: repository.pins.iter().map(|pin| pin.time).max(),
            by: self.places.iter().map(|place| place.file.to_string()).collect(),
            dropped: None,
            why: self.parents.first().cloned().flatten().map(|parent| format!("a submodule of {parent}")),
        };
        Ok((artifact, repository))
    }
}

/// The other files of a repository, as files of the same package as its top pack.
pub fn parts(name: &str, top: &Artifact, repository: &Repository) -> Vec<(Artifact, Facts)> {
    let stem = top.name.trim_end_matches(".pack");
    let layers = repository.layers.iter().map(|layer| (format!("{stem}-{}.pack", layer.commit), layer.pack));
    let layers = layers.filter(|(_, pack)| Some(pack.sha256) != top.checksum.sha256());
    let lfs = repository.lfs.values().flat_map(|lfs| &lfs.files).map(|file| (file.sha256.to_string(), *file));
    let part = |(file_name, BlobRef { sha256, size })| {
        let artifact =
            Artifact { name: file_name, checksum: Checksum::Sha256(sha256), size: Some(size), ..top.clone() };
        (artifact, Facts::Part { of: name.into() })
    };
    layers.chain(lfs).map(part).collect()
}

fn refuse(rule: Option<&Rule>) -> Result<()> {
    match rule {
        Some(rule) => {
            Err(Error::refused(format!("the policy denies {rule}")).hint("do without it, or change `[policy]`"))
        }
        None => Ok(()),
    }
}

fn warnings(name: &str, asked: &Asked, pin: &Pin) -> Vec<String> {
    let mut warnings = if asked.role == Role::Package { pin.contents.build_warnings(name) } else { Vec::new() };
    let unfetched = pin.contents.submodules.iter().filter(|module| asked.submodules && module.url.is_none());
    warnings.extend(unfetched.map(|module| {
        format!("the submodule `{}` of {name} is left out, since .gitmodules does not say to fetch it", module.path)
    }));
    warnings
}

fn submodules(name: &str, asked: &Asked, pin: Pin) -> impl Iterator<Item = Asked> {
    pin.contents.submodules.into_iter().filter(|_| asked.submodules).filter_map(|module| {
        let want = Want { url: module.url?, rev: None, locked: Some(module.commit) };
        Some(Asked { want, role: Role::SubmoduleOf(name.into()), submodules: true, ..asked.clone() })
    })
}

fn missing(asked: &Asked, reason: Error) -> Missing {
    let Role::SubmoduleOf(parent) = &asked.role else { return Missing::new(&asked.want, [&asked.place], reason) };
    let reason = reason.hint("`submodules = false` in a `[[git]]` leaves its submodules out");
    Missing::new(format_args!("{} (a submodule of {parent})", asked.want), [&asked.place], reason)
}

/// Under this the store remembers the packs that a recording made.
fn recorded_key(wants: &BTreeSet<&Want>) -> String {
    format!("git recorded {}", Json::list(wants).as_str())
}

/// Packs what a task needs while its repository is at hand, so that a build need not fetch it again. Gives the packs.
pub(super) fn pack_recorded(
    address: &Address,
    upstream: Upstream,
    wants: &BTreeSet<Want>,
    place: &Place,
    fetcher: &Fetcher<'_>,
) -> Result<Vec<Digest>> {
    let key = recorded_key(&wants.iter().collect());
    let mut work = Work::new(address.clone(), recall(&key, fetcher));
    work.pins = wants.iter().map(|want| Ok((want.clone(), upstream.pin(want, None, place)?))).collect::<Result<_>>()?;
    work.upstream = Some(Ok(upstream));
    let packed = work.finish(fetcher)?;
    fetcher.remember(&key, &packed)?;
    Ok(packs(&packed).collect())
}

fn packs((top, repository): &(Artifact, Repository)) -> impl Iterator<Item = Digest> {
    repository.layers.iter().map(|layer| layer.pack.sha256).chain(top.checksum.sha256())
}

fn recall(key: &str, fetcher: &Fetcher<'_>) -> Option<(Artifact, Repository)> {
    fetcher.recall(key).filter(|packed| packs(packed).all(|pack| fetcher.blobs().find(pack).is_some()))
}

/// What to start a repository from: the earlier lock's packs, unless they lack something and a recording has made all.
fn start_of(
    name: &str,
    wanted: &[Asked],
    earlier: Option<(Artifact, Repository)>,
    fetcher: &Fetcher<'_>,
) -> Option<(Artifact, Repository)> {
    let is_own = |want: &&Want| Address::parse(&want.url).is_ok_and(|address| address.name() == name);
    let wants: BTreeSet<_> = wanted.iter().map(|asked| &asked.want).filter(is_own).collect();
    if earlier
        .as_ref()
        .is_some_and(|(_, repository)| repository.pins.iter().map(|pin| &pin.want).eq(wants.iter().copied()))
    {
        return earlier;
    }
    recall(&recorded_key(&wants), fetcher).or(earlier)
}

pub fn resolve(wanted: &[Asked], resolver: &mut Resolver<'_>, previous: Pinned<Git>) -> Result<Pinned<Git>> {
    let mut earlier = BTreeMap::new();
    for (artifact, facts) in previous.artifacts {
        if let Facts::Repository(repository) = facts {
            earlier.insert(repository.address()?.name(), (artifact, repository));
        }
    }
    let mut pinned = Pinned::<Git>::default();
    let mut works = BTreeMap::new();
    let mut seen = BTreeSet::new();
    let mut queue = VecDeque::from(wanted.to_vec());
    while let Some(asked) = queue.pop_front() {
        if !seen.insert((asked.want.clone(), asked.role.clone(), asked.submodules, asked.lfs, asked.place.file.clone()))
        {
            continue;
        }
        let address = match Address::parse(&asked.want.url) {
            Ok(address) => address,
            Err(reason) => {
                resolver.missing.push(missing(&asked, reason));
                continue;
            }
        };
        let name = address.name();
        let work = match works.entry(name.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Work::new(address, start_of(&name, wanted, earlier.remove(&name), resolver.fetcher)))
            }
        };
        work.places.insert(asked.place.clone());
        work.parents.insert(if let Role::SubmoduleOf(parent) = &asked.role { Some(parent.clone()) } else { None });
        match work.pin(&asked, resolver) {
            Ok(pin) => {
                pinned.warnings.extend(warnings(&name, &asked, &pin));
                let needs_lfs = pin.contents.lfs && asked.lfs != Lfs::No;
                match if needs_lfs { work.add_lfs_files(&pin.commit, resolver.fetcher) } else { Ok(()) } {
                    Ok(()) => {}
                    Err(reason) if asked.lfs == Lfs::IfPossible => {
                        pinned.warnings.push(format!("only the Git LFS pointers of {name} are carried: {reason}"));
                    }
                    Err(reason) => {
                        let reason = reason.hint("`lfs = false` in a `[[git]]` carries only the Git LFS pointers");
                        resolver.missing.push(missing(&asked, reason));
                    }
                }
                queue.extend(submodules(&name, &asked, pin));
            }
            Err(reason) => resolver.missing.push(missing(&asked, reason)),
        }
    }
    let recorded = super::record::recorded(resolver.project)?;
    for (name, mut work) in works.into_iter().filter(|(_, work)| !work.pins.is_empty()) {
        match work.finish(resolver.fetcher) {
            Ok((artifact, repository)) => {
                pinned.warnings.extend(pack::displaced(&repository, &recorded).map(|(branch, pin)| {
                    let remedy = match pin.want.locked {
                        None => "`sealift lock --upgrade` makes them agree",
                        Some(_) => {
                            "its task sees other history, unless it gets its own channel: `sealift init --per-task`"
                        }
                    };
                    format!(
                        "{branch} of {name} is pinned twice, so {} is only on the branch sealift-{}; {remedy}",
                        pin.want, pin.commit
                    )
                }));
                pinned.artifacts.extend(parts(&name, &artifact, &repository));
                pinned.artifacts.push((artifact, Facts::Repository(repository)));
            }
            Err(reason) => resolver.missing.push(Missing::new(work.address.url(), &work.places, reason)),
        }
    }
    Ok(pinned)
}
