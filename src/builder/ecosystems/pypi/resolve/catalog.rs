//! Finds the files of one version of a package that a target would install.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::contents::Contents;
use crate::builder::ecosystem::Pinned;
use crate::builder::ecosystems::pypi::pep::{self, FileName, Name, Version};
use crate::builder::ecosystems::pypi::target::{Picker, Target};
use crate::builder::ecosystems::pypi::wants::{Entry, File, Files, Source};
use crate::builder::ecosystems::pypi::wheelhouse::{self, Wheelhouse};
use crate::builder::ecosystems::pypi::{Listing, Pypi, index_page};
use crate::builder::fetch::Fetcher;
use crate::builder::model::{Artifact, Place, PublicUrl, Purl, UNDATED};
use crate::builder::project::Project;
use crate::builder::project::folders::files_under;
use crate::console::{Error, Result, Upstream};

/// A file to carry.
#[derive(Clone)]
pub struct Picked {
    pub project: Name,
    pub version: Option<Version>,
    pub listing: Listing,
    pub file: File,
}

impl Picked {
    pub fn artifact(&self, place: &Place) -> Result<Artifact> {
        let File { name, url, checksum, size, released, .. } = self.file.clone();
        let version = self.version.as_ref().map(Version::to_string).unwrap_or_default();
        let purl = Purl::new("pypi", self.project.as_str(), &version, &[("file_name", &name)])?;
        let checksum = checksum.ok_or_else(|| Error::failed(format!("{name} has no checksum")))?;
        Ok(Artifact { url, size, released, ..Artifact::new(purl, name, checksum, place) })
    }
}

/// One place to look.
pub enum Location {
    Wheelhouse(Wheelhouse),
    Index(Listing),
    Links(PublicUrl),
}

pub struct Catalog<'a> {
    pub wants: &'a Pypi,
    pub project: &'a Project,
    pub fetcher: &'a Fetcher<'a>,
    pub contents: Contents<'a>,
    /// The policy's rules at the time that uv found no solution within them.
    pub limiting_rules: BTreeSet<Purl>,
    from: Wheelhouse,
    earlier: HashMap<&'a Name, Vec<(&'a Listing, &'a Artifact)>>,
    index_pages: HashMap<PublicUrl, Result<Rc<[File]>>>,
    picker: Picker,
}

impl<'a> Catalog<'a> {
    pub fn new(
        wants: &'a Pypi,
        project: &'a Project,
        fetcher: &'a Fetcher<'a>,
        previous: &'a Pinned<Pypi>,
    ) -> Result<Self> {
        let mut earlier = HashMap::<_, Vec<_>>::new();
        for (artifact, facts) in &previous.artifacts {
            earlier.entry(&facts.project).or_default().push((&facts.listing, artifact));
        }
        let paths = project.from.iter().map(|folder| files_under(folder)).collect::<Result<Vec<_>>>()?.concat();
        let (from, contents) = (Wheelhouse::of(&paths, None)?, Contents::new(&wants.upstreams, fetcher));
        Ok(Self {
            wants,
            project,
            fetcher,
            contents,
            limiting_rules: BTreeSet::new(),
            from,
            earlier,
            index_pages: HashMap::new(),
            picker: Picker::default(),
        })
    }

    /// A `from` folder is matched by digest. Only where there is no upstream to ask is it trusted by name.
    pub fn locations(&self, sources: &[Source], has_hashes: bool) -> Vec<Location> {
        let wants_dates = self.project.policy.released_before.is_some();
        let uses_from = self.fetcher.options.offline || (has_hashes && !wants_dates);
        let mut locations =
            vec![Location::Wheelhouse(if uses_from { self.from.clone() } else { Wheelhouse::default() })];
        for source in sources {
            match source {
                Source::Default => locations
                    .extend([Location::Wheelhouse(self.wants.folders.clone()), Location::Index(Listing::Default)]),
                Source::Index(url) => {
                    let (upstreams, folders) = (&self.wants.upstreams, &self.wants.folders);
                    if !folders.is_empty() && [upstreams.stated.as_ref(), upstreams.public()].contains(&Some(url)) {
                        locations.push(Location::Wheelhouse(folders.clone()));
                    }
                    locations.push(Location::Index(Listing::Index(url.clone())));
                }
                Source::Links(url) => locations.push(Location::Links(url.clone())),
                Source::Folder(wheelhouse) => locations.push(Location::Wheelhouse(wheelhouse.clone())),
            }
        }
        locations.retain(|location| !matches!(location, Location::Wheelhouse(wheelhouse) if wheelhouse.is_empty()));
        locations
    }

    fn index_page_of(&self, location: &Location, name: &Name) -> Result<Option<PublicUrl>> {
        Ok(match location {
            Location::Wheelhouse(_) => None,
            Location::Index(listing) => Some(self.wants.upstreams.address(listing)?.below(name.as_str()).below("")),
            Location::Links(url) => Some(url.clone()),
        })
    }

    fn fetch(&mut self, urls: BTreeSet<PublicUrl>) {
        let urls: Vec<_> = urls.into_iter().filter(|url| !self.index_pages.contains_key(url)).collect();
        let read =
            |at: usize, answer: Result<_>| Ok(index_page::parse(&urls[at], answer?, &self.project.secrets)?.into());
        let listed = self.fetcher.documents(urls.iter().map(index_page::request), read);
        self.index_pages.extend(urls.into_iter().zip(listed));
    }

    /// Asks side by side for the first index page that each entry will need.
    pub fn prefetch<'e>(&mut self, entries: impl Iterator<Item = (&'e Entry, &'e [Source])>) {
        let mut urls = BTreeSet::new();
        for (entry, sources) in entries.filter(|(entry, _)| !entry.needed.is_empty() || !entry.possible.is_empty()) {
            let is_located = matches!(entry.files, Files::Located(_) | Files::Direct(_) | Files::Chosen(_));
            let locations = self.locations(entry.sources(sources), entry.has_hashes());
            let first =
                locations.iter().find(|location| !matches!(location, Location::Wheelhouse(wheelhouse) if wheelhouse.project(&entry.name).is_empty()));
            let lacks_dates = self.project.policy.released_before.is_some()
                && matches!(&entry.files, Files::Located(files) if files.iter().any(|file| file.released.is_none()));
            let first = first.filter(|_| !is_located || lacks_dates);
            urls.extend(first.and_then(|location| self.index_page_of(location, &entry.name).ok()?));
        }
        self.fetch(urls);
    }

    /// Every file that a location has of a project, and perhaps others.
    pub fn listed(&mut self, location: &Location, name: &Name) -> Result<Rc<[File]>> {
        match location {
            Location::Wheelhouse(wheelhouse) => Ok(wheelhouse.project(name).into()),
            // What was pinned before is still known.
            Location::Index(listing) if self.fetcher.options.offline => {
                Ok(self.earlier(name, listing).map(File::of).collect())
            }
            _ => {
                let url = self.index_page_of(location, name)?;
                self.fetch(url.iter().cloned().collect());
                match (url.and_then(|url| self.index_pages.get(&url).cloned()), location) {
                    (Some(Err(error)), Location::Index(listing))
                        if error.upstream() == Some(Upstream::Declined(403))
                            && self.forbids_absent(listing, &[name]) =>
                    {
                        Ok(Rc::default())
                    }
                    (page, _) => page.unwrap_or_else(|| Ok(Rc::default())),
                }
            }
        }
    }

    /// Whether an index's 403 only means that it lacks a project, as that of a public bucket does. A private index's
    /// must not let another index stand in for it. `names` are projects that it may have.
    pub fn forbids_absent(&mut self, listing: &Listing, names: &[&Name]) -> bool {
        let (Ok(index), secrets) = (self.wants.upstreams.address(listing), &self.project.secrets) else { return false };
        if secrets
            .reveal(index.as_url())
            .map_or(true, |url| url != *index.as_url() || secrets.authorization(&url).is_some())
        {
            return false;
        }
        let page_of = |name: &&Name| index.below(name.as_str()).below("");
        self.fetch(names.iter().map(page_of).chain([index.clone()]).collect());
        let read = |url: &PublicUrl| self.index_pages.get(url)?.as_ref().ok().filter(|links| !links.is_empty());
        match read(index) {
            Some(projects) => {
                let is_listed = |name: &Name| projects.iter().any(|link| link.name.parse().as_ref() == Ok(name));
                names.iter().all(|name| read(&page_of(name)).is_some() || !is_listed(name))
            }
            None if self.index_pages.get(index).is_some_and(|page| page.as_ref().is_err_and(Error::is_passing)) => {
                false
            }
            None => {
                let is_sibling = |url: &&PublicUrl| url.as_url().join("..").as_ref() == Ok(index.as_url());
                self.index_pages.keys().filter(is_sibling).any(|url| read(url).is_some())
            }
        }
    }

    /// The addresses on a page of links, if it has been read.
    pub fn links_on(&self, page: &PublicUrl) -> impl Iterator<Item = &PublicUrl> {
        self.index_pages
            .get(page)
            .into_iter()
            .flatten()
            .flat_map(|files| files.iter())
            .filter_map(|file| file.url.as_ref())
    }

    fn earlier(&self, name: &Name, listing: &Listing) -> impl Iterator<Item = &'a Artifact> {
        let pins = self.earlier.get(name).into_iter().flatten();
        pins.filter(move |(own, _)| *own == listing).map(|(_, artifact)| *artifact)
    }

    /// The files of an entry for a target, the likeliest first. With `from_source`, its sdist is among them.
    pub fn pick(
        &mut self,
        entry: &Entry,
        sources: &[Source],
        target: Target,
        from_source: bool,
    ) -> Result<Vec<Picked>> {
        let sources = entry.sources(sources);
        let home = match sources.last() {
            Some(Source::Index(url)) => Listing::Index(url.clone()),
            _ => Listing::Default,
        };
        let (listing, files) = match &entry.files {
            Files::Direct(file) => (Listing::Unlisted, std::slice::from_ref(file)),
            Files::Chosen(file) => (Listing::Default, std::slice::from_ref(file)),
            Files::Located(files) => (home, &files[..]),
            Files::Named(_) | Files::Hashed(_) => return self.search(entry, sources, &home, target, from_source),
        };
        let mut files = match &entry.files {
            Files::Chosen(_) => files.to_vec(),
            Files::Direct(file) if !pep::is_wheel(&file.name) => files.to_vec(),
            _ => self.best(entry, files, target, from_source),
        };
        if files.is_empty() {
            return Err(no_file("its lock lists no wheel that fits there, and no sdist"));
        }
        for file in &mut files {
            if self.project.policy.released_before.is_some() && file.released.is_none() && listing != Listing::Unlisted
            {
                // A date that the index does not give is reported with the plan.
                let listed = match self.listed(&Location::Index(listing.clone()), &entry.name) {
                    Err(error) if error.is_passing() => return Err(error.context(UNDATED)),
                    listed => listed.unwrap_or_default(),
                };
                file.released = listed.iter().find(|one| one.name == file.name).and_then(|one| one.released);
            }
        }
        let picked = files.into_iter().map(|mut file| {
            file.checksum = file
                .checksum
                .or(self.earlier(&entry.name, &listing).find(|pin| pin.url == file.url).map(|pin| pin.checksum));
            let version = file.version(&entry.name).or(entry.version.clone());
            self.contents.pin(Picked { project: entry.name.clone(), version, listing: listing.clone(), file })
        });
        picked.collect()
    }

    /// Takes the first index that has the version. A folder is passed over if all that it has is an sdist.
    fn search(
        &mut self,
        entry: &Entry,
        sources: &[Source],
        home: &Listing,
        target: Target,
        from_source: bool,
    ) -> Result<Vec<Picked>> {
        let (mut in_reserve, mut has_version, mut has_allowed, mut looked) = (None, false, false, BTreeSet::new());
        for location in self.locations(sources, entry.has_hashes()) {
            let listed = match self.listed(&location, &entry.name) {
                Ok(listed) => listed,
                Err(reason) => return in_reserve.filter(|_| !reason.is_passing()).ok_or(reason),
            };
            let listing = match &location {
                Location::Index(listing) => listing.clone(),
                _ => home.clone(),
            };
            let is_wanted = |file: &&File| {
                file.version(&entry.name)
                    .zip(entry.version.as_ref())
                    .is_some_and(|(own, wanted)| pep::is_version(&own, wanted))
            };
            let mut files = Vec::new();
            for file in listed.iter().filter(is_wanted) {
                has_version = true;
                let mut file = wheelhouse::scanned(file.clone(), &self.project.hash_cache)?;
                // A file that the upstream has replaced must fail against its old pin.
                let earlier = self.earlier(&entry.name, &listing).find(|pin| pin.name == file.name);
                if let Some(pin) = earlier.filter(|_| file.path.is_none() && !entry.has_hashes()) {
                    (file.checksum, file.size) = (Some(pin.checksum), pin.size.or(file.size));
                }
                files.extend(entry.files.admit(file));
            }
            has_allowed |= !files.is_empty();
            let picked = self.pick_pinned(entry, files, &listing, target, from_source)?;
            let is_local = matches!(location, Location::Wheelhouse(_));
            match picked.first() {
                Some(first) if !is_local || (pep::is_wheel(&first.file.name) && !from_source) => return Ok(picked),
                Some(_) => in_reserve = in_reserve.or(Some(picked)),
                None if !is_local && !self.fetcher.options.offline => {
                    looked.extend(self.index_page_of(&location, &entry.name)?)
                }
                None => {}
            }
        }
        let looked: Vec<_> = looked.iter().map(ToString::to_string).collect();
        let looked = if looked.is_empty() { "this machine".into() } else { looked.join(" or ") };
        in_reserve.ok_or_else(|| match (has_version, has_allowed) {
            (true, true) => no_file(format!("no wheel or sdist on {looked} can be installed there")),
            (true, false) => Error::refused(format!("no file on {looked} matches a hash that is pinned for it")).hint(
                "the upstream's files have changed, or were tampered with; find out why before you pin them anew",
            ),
            _ if self.fetcher.options.offline => {
                Error::failed("it is not on this machine, and `--offline` forbids asking the upstream")
                    .hint("run this without `--offline`, or fill a `from` folder with `pip download`")
            }
            _ => Error::failed(format!("that version is not on {looked}"))
                .hint("check the name, the version and the index"),
        })
    }

    /// Picks among one location's files. Where an index page gives no hash, only a download shows whether a file is a pinned one.
    fn pick_pinned(
        &mut self,
        entry: &Entry,
        mut files: Vec<File>,
        listing: &Listing,
        target: Target,
        from_source: bool,
    ) -> Result<Vec<Picked>> {
        let mut picked = Vec::new();
        for file in self.best(entry, &files, target, from_source) {
            let one = Picked {
                project: entry.name.clone(),
                version: file.version(&entry.name),
                listing: listing.clone(),
                file,
            };
            let one = self.contents.pin(one)?;
            if let Files::Hashed(hashes) = &entry.files
                && !self.contents.has_one_of(&one, hashes)?
            {
                files.retain(|file| file.name != one.file.name);
                if files.is_empty() {
                    return Err(Error::refused(format!("{} matches no hash that is pinned for it", one.file.name)));
                }
                return self.pick_pinned(entry, files, listing, target, from_source);
            }
            picked.push(one);
        }
        Ok(picked)
    }

    fn best(&mut self, entry: &Entry, files: &[File], target: Target, from_source: bool) -> Vec<File> {
        let usable =
            files.iter().filter(|file| file.requires_python.as_ref().is_none_or(|range| target.python.is_in(range)));
        let mut usable: Vec<_> =
            usable.filter_map(|file| Some((file, FileName::read(&file.name, Some(&entry.name))?))).collect();
        // A wheel may be added long after its release.
        let cut_off = self.project.policy.released_before.into_iter().chain(entry.before).min();
        let is_late = |file: &File| file.released.zip(cut_off).is_some_and(|(time, cut_off)| time >= cut_off);
        if !matches!(entry.files, Files::Located(_)) && !usable.iter().all(|(file, _)| is_late(file)) {
            usable.retain(|(file, _)| !is_late(file));
        }
        // A rule may deny `1.0+cpu` and leave `1.0`.
        let is_denied = |read: &FileName| {
            self.project.policy.rule_against("pypi", entry.name.as_str(), &read.version.to_string()).is_some()
        };
        if !matches!(entry.files, Files::Located(_)) && !usable.iter().all(|(_, read)| is_denied(read)) {
            usable.retain(|(_, read)| !is_denied(read));
        }
        // `==1.0` takes `1.0+cpu` before `1.0`.
        let versions: BTreeSet<_> = usable.iter().map(|(_, read)| read.version.clone()).collect();
        for version in versions.into_iter().rev() {
            let (files, names): (Vec<&File>, Vec<_>) =
                usable.extract_if(.., |(_, read)| read.version == version).unzip();
            let mut picked = self.picker.pick(target, &names);
            let sdist = files.iter().position(|file| !pep::is_wheel(&file.name));
            picked.extend(sdist.filter(|at| from_source && !picked.contains(at)));
            if !picked.is_empty() {
                return picked.into_iter().map(|at| files[at].clone()).collect();
            }
        }
        Vec::new()
    }
}

fn no_file(why: impl std::fmt::Display) -> Error {
    Error::failed(why)
        .hint("pin a version that has a file for that target, or take the target out of `platforms` or `[pypi] python`")
}
