//! Gathers the inputs' entries into one list of files, in which each registry's packages stay apart.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::{Entry, Source, is_usual, registry_of, scope};
use super::settings::Settings;
use super::upstream::Upstreams;
use super::{Facts, Package};
use crate::builder::model::{Artifact, Checksum, Missing, Place, Platform, PublicUrl, Purl};
use crate::console::{Error, Result};
use crate::format::Time;

/// An artifact that may still lack its checksum.
pub struct Want {
    pub purl: Purl,
    pub facts: Facts,
    pub checksum: Option<Checksum>,
    pub size: Option<u64>,
    /// Set if it can come from nowhere else.
    pub url: Option<PublicUrl>,
    pub released: Option<Time>,
    pub places: BTreeSet<Place>,
    pub why: Option<String>,
    /// A forge's tarball, without which the client clones the repository.
    pub is_spare: bool,
}

impl Want {
    pub fn new(purl: Purl, facts: Facts, checksum: Option<Checksum>, place: &Place) -> Self {
        let places = BTreeSet::from([place.clone()]);
        Self { purl, facts, checksum, size: None, url: None, released: None, places, why: None, is_spare: false }
    }

    /// `None` without a checksum.
    pub fn pin(self) -> Option<(Artifact, Facts)> {
        let name = match &self.facts {
            // As `npm pack` names it.
            Facts::Registry(one) => {
                format!("{}-{}.tgz", one.name.trim_start_matches('@').replace('/', "-"), one.version)
            }
            Facts::Url { .. } | Facts::Module { .. } => self.url.as_ref()?.file_name(),
        };
        let Self { purl, facts, checksum, size, url, released, places, why, .. } = self;
        let by = places.iter().map(|place| place.file.to_string()).collect();
        Some((Artifact { purl, name, checksum: checksum?, size, url, released, by, why, dropped: None }, facts))
    }

    fn absorb(&mut self, other: Self) {
        self.places.extend(other.places);
        self.url = self.url.take().or(other.url);
        self.why = self.why.take().zip(other.why).map(|(ours, theirs)| ours.min(theirs));
        self.is_spare &= other.is_spare;
        if let (Facts::Registry(ours), Facts::Registry(theirs)) = (&mut self.facts, other.facts) {
            ours.registries.extend(theirs.registries);
            ours.urls.extend(theirs.urls);
            ours.scope_registry = ours.scope_registry.take().or(theirs.scope_registry);
            ours.path = ours.path.take().or(theirs.path);
            ours.reviewed &= theirs.reviewed;
        }
    }
}

/// How one input's entries are to be understood.
pub struct Input<'a> {
    settings: &'a Settings,
    /// The registries of its unscoped packages, which can only be the default one.
    defaults: BTreeSet<PublicUrl>,
    built_in: Option<&'a PublicUrl>,
}

impl<'a> Input<'a> {
    pub fn new(entries: &[Entry], settings: &'a Settings, built_in: Option<&'a PublicUrl>) -> Self {
        let unscoped = entries.iter().filter(|entry| scope(&entry.name).is_none());
        let defaults = unscoped.filter_map(|entry| match &entry.source {
            Source::Registry(url) => registry_of(url.as_ref()?, &entry.name),
            _ => None,
        });
        Self { settings, defaults: defaults.chain(settings.registry.clone()).collect(), built_in }
    }

    fn package(&self, entry: &Entry, url: Option<&PublicUrl>) -> Package {
        let Entry { name, version, declared, .. } = entry;
        let configured = scope(name).and_then(|scope| self.settings.scopes.get(scope));
        let named = url.and_then(|url| registry_of(url, name));
        let is_apart = |registry: &PublicUrl| !self.defaults.is_empty() && !self.defaults.contains(registry);
        let scope_registry = match &named {
            Some(registry) => Some(registry).filter(|registry| configured == Some(registry) || is_apart(registry)),
            None => configured,
        };
        let scope_registry = scope_registry.filter(|registry| configured.is_some() || Some(*registry) != self.built_in);
        let default = named.clone().or_else(|| self.settings.registry.clone().filter(|_| url.is_none()));
        Package {
            name: name.clone(),
            version: version.clone(),
            registries: default.filter(|_| scope_registry.is_none()).into_iter().collect(),
            scope_registry: scope_registry.cloned(),
            urls: url.filter(|url| !is_usual(url, name, version)).cloned().into_iter().collect(),
            path: None,
            reviewed: declared.is_some(),
        }
    }

    /// `None` if there is nothing to fetch for it.
    pub fn want(&self, entry: &Entry, platforms: &BTreeSet<Platform>) -> Result<Option<Want>> {
        let Some(purl) = entry.purl()? else { return Ok(None) };
        let file = Facts::Url { name: entry.name.clone(), version: entry.version.clone() };
        let want = |purl, facts, url| Want { url, ..Want::new(purl, facts, entry.checksum, &entry.place) };
        Ok(match &entry.source {
            Source::Registry(url) => {
                let package = self.package(entry, url.as_ref());
                let url = url.clone().filter(|_| package.registries.is_empty());
                Some(want(purl, Facts::Registry(package.into()), url))
            }
            Source::Tarball(url) => Some(want(purl, file, Some(url.clone()))),
            Source::Runtime(url, targets) => {
                let is_needed = targets.iter().any(|target| platforms.iter().any(|one| target.allow(*one)));
                is_needed.then(|| want(purl, file, Some(url.clone())))
            }
            Source::Git(repository) => {
                let Some(url) = &repository.archive else { return Ok(None) };
                let purl =
                    Purl::keeping_case("npm", &entry.name, &entry.version, &[("download_url", &url.to_string())])?;
                let why = Some("its client downloads this instead of cloning the repository".into());
                Some(Want { checksum: None, why, is_spare: true, ..want(purl, file, Some(url.clone())) })
            }
            Source::Included => None,
            Source::Unknown(protocol) => {
                return Err(Error::failed(format!("it is fetched or made by a plug-in, as `{protocol}:`"))
                    .hint("depend on a published version or a tarball instead"));
            }
        })
    }
}

/// One for each purl and checksum. A want without a checksum takes that of another for the same package.
pub fn merge(mut wants: Vec<Want>) -> Vec<Want> {
    wants.sort_by(|a, b| (&a.purl, a.checksum.is_none(), a.checksum).cmp(&(&b.purl, b.checksum.is_none(), b.checksum)));
    let mut merged: Vec<Want> = Vec::new();
    for want in wants {
        let is_same =
            |last: &&mut Want| last.purl == want.purl && want.checksum.is_none_or(|one| last.checksum == Some(one));
        match merged.last_mut().filter(is_same) {
            Some(last) => last.absorb(want),
            None => merged.push(want),
        }
    }
    merged
}

/// Names that inputs take from different registries. In one packument, either could pass for the other.
pub fn confusions(wants: &[Want], upstreams: &Upstreams) -> Vec<Missing> {
    let mut sources: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for (want, package) in wants.iter().filter_map(|want| Some((want, want.facts.package()?))) {
        sources.entry(&package.name).or_default().entry(upstreams.scope_registry(package)).or_default().push(want);
    }
    let mut confusions = Vec::new();
    for (name, registries) in sources.into_iter().filter(|(_, registries)| registries.len() > 1) {
        // Where the checksums agree, it does not matter who serves the files.
        let files = |wants: &Vec<&Want>| wants.iter().map(|want| want.checksum).collect::<Option<BTreeSet<_>>>();
        let files: BTreeSet<_> = registries.values().map(files).collect();
        if files.len() > 1 || files.contains(&None) {
            let shown = registries.keys().map(|url| url.map_or("the default registry".into(), ToString::to_string));
            let reason = Error::failed(format!("it would come from both {}", Vec::from_iter(shown).join(" and ")))
                .hint("give each project the same `@scope:registry` in its .npmrc, or a channel of its own");
            confusions.push(Missing::new(name, registries.values().flatten().flat_map(|want| &want.places), reason));
        }
    }
    confusions
}
