//! A registry, as a library's source.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use nodejs_semver::Version;
use reqwest::header::{ACCEPT, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{NpmLibrary, OPTIONAL, Published};
use crate::builder::ecosystems::npm::entry::{is_name, is_tag, is_usual, is_version, split_name, strongest};
use crate::builder::ecosystems::npm::tarball::Contents;
use crate::builder::ecosystems::npm::upstream::{Fields, fields, packument_url, text};
use crate::builder::fetch::{Answer, Fetcher, Request};
use crate::builder::library::{Build, Catalog, File, Kind, Need, Offer, Pages, Source, Standing, Targets};
use crate::builder::model::{Checksum, time};
use crate::builder::toolkit::{parsing, pin};
use crate::console::{Error, Result};
use crate::format::Time;

pub struct Registry<'a> {
    pub library: &'a NpmLibrary,
    pub fetcher: &'a Fetcher<'a>,
}

#[derive(Deserialize)]
struct Packument<'a> {
    #[serde(default, borrow)]
    versions: BTreeMap<String, &'a RawValue>,
    #[serde(default, deserialize_with = "fields")]
    time: Fields,
    #[serde(default, rename = "dist-tags", deserialize_with = "fields")]
    tags: Fields,
}

/// What a registry adds to a version's package.json.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Added {
    #[serde(deserialize_with = "fields")]
    dist: Fields,
    deprecated: Value,
    #[serde(rename = "hasInstallScript")]
    has_install_script: Value,
    #[serde(rename = "_hasShrinkwrap")]
    has_shrinkwrap: Value,
}

fn needs(object: &Value) -> Vec<Need> {
    let table = |key: &str| object[key].as_object().into_iter().flatten();
    let is_bundled =
        |name: &str| object["bundleDependencies"].as_array().is_some_and(|names| names.iter().any(|own| own == name));
    let required = table("dependencies").filter(|(name, _)| object["optionalDependencies"].get(name).is_none());
    let peers = table("peerDependencies").filter(|(name, _)| object["peerDependenciesMeta"].get(name).is_none());
    let optional = table("optionalDependencies").map(|pair| (pair, Kind::Wanted));
    let all = required
        .chain(peers)
        .map(|pair| (pair, Kind::Required))
        .chain(optional)
        .filter(|((name, _), _)| !is_bundled(name));
    let need = |((name, range), kind): ((&String, &Value), Kind)| {
        let range = range.as_str().unwrap_or_default().trim();
        let alias = range.strip_prefix("npm:").map(|alias| split_name(alias).unwrap_or((alias, "")));
        let (name, range) = alias.unwrap_or((name, range));
        // An address may have a token in it.
        let range = if range.contains([':', '/']) { "from outside the registry (git/URL)" } else { range };
        Need::new(kind, name, if kind == Kind::Wanted { format!("{OPTIONAL}{range}") } else { range.into() })
    };
    all.map(need).collect()
}

impl Registry<'_> {
    fn offers(&self, name: &str, answer: &Answer) -> Result<Vec<Offer>> {
        let parsed = parsing::VERSIONS.parse(&answer.body, || serde_json::from_slice::<Packument<'_>>(&answer.body))?;
        let Packument { versions, time, tags } =
            parsed.map_err(|cause| Error::failed(format!("it is not a package's document: {cause}")))?;
        let tagged: Vec<_> =
            tags.keys().filter(|tag| is_tag(tag)).filter_map(|tag| Some((tag, text(&tags, tag)?))).collect();
        let latest = text(&tags, "latest")
            .filter(|version| versions.contains_key(version))
            .and_then(|version| Version::parse(version).ok());
        let parsed = versions
            .iter()
            .filter(|(text, _)| is_version(text))
            .filter_map(|(text, raw)| Some((Version::parse(text).ok()?, text, raw)));
        let mut versions: Vec<_> = parsed
            .map(|(version, text, raw)| {
                (latest.as_ref().is_some_and(|latest| version > *latest), Reverse(version), text, raw)
            })
            .collect();
        // Clients take `latest` if it will do.
        versions.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        let offer = |(is_ahead, Reverse(parsed), version, raw): (bool, Reverse<Version>, &String, &&RawValue)| {
            let tags: Vec<_> = tagged.iter().filter(|(_, own)| own == version).map(|(tag, _)| tag.as_str()).collect();
            let is_usual = Some(&parsed) == latest.as_ref() || !(is_ahead || parsed.is_prerelease());
            let build = Build {
                version: version.clone(),
                labels: tags.join(" "),
                slot: version.clone(),
                targets: Targets::MAX,
                released: text(&time, version).as_deref().and_then(time::from_rfc3339).map(Time::unix),
                standing: if is_usual { Standing::Usual } else { Standing::Unusual },
                ..Build::default()
            };
            self.offer(name, build.clone(), raw, answer).unwrap_or_else(|fault| Offer::flawed(build, fault))
        };
        Ok(versions.into_iter().map(offer).collect())
    }

    fn offer(&self, name: &str, build: Build, raw: &RawValue, answer: &Answer) -> Result<Offer> {
        let (contents, added) = (Contents::of_manifest(raw.get().as_bytes())?, serde_json::from_str(raw.get()));
        let Added { dist, deprecated, has_install_script, has_shrinkwrap } = added.map_err(Error::failed)?;
        let mut object = contents.version_object(name, &build.version);
        for (key, value) in
            [("deprecated", deprecated), ("hasInstallScript", has_install_script), ("_hasShrinkwrap", has_shrinkwrap)]
        {
            if value == true || value.as_str().is_some_and(|text| !text.is_empty()) {
                object[key] = value;
            }
        }
        let sha1 = text(&dist, "shasum").and_then(|digits| Checksum::from_hex("sha1", &digits));
        let checksum = text(&dist, "integrity").as_deref().and_then(strongest).or(sha1);
        let checksum = checksum.ok_or_else(|| Error::failed("its registry gives no checksum for it"))?;
        let (limits, platforms) = (contents.declared().limits, self.library.platforms.iter().enumerate());
        let targets =
            platforms.filter(|(_, platform)| limits.allow(**platform)).fold(0, |all, (number, _)| all | 1 << number);
        let mut published = Published {
            object,
            checksums: Vec::from_iter(sha1.filter(|sha1| *sha1 != checksum)),
            tags: build.labels.split_whitespace().map(Into::into).collect(),
        };
        if targets == 0 {
            // Some clients ask about such a package before they pass it over.
            published.checksums.insert(0, checksum);
            return Offer::new(Build { standing: Standing::Aside, ..build }, &[], Vec::new(), published);
        }
        let registry = self.library.upstreams.registry(&self.library.package(name, ""))?;
        let unusual = |address: String| {
            let url = self
                .fetcher
                .secrets()
                .in_answers_of([&registry])
                .admit(answer.url.join(&address).ok()?.as_str())
                .ok()?;
            (!is_usual(&url, name, &build.version)).then_some(url)
        };
        let file_name = format!("{}-{}.tgz", name.trim_start_matches('@').replace('/', "-"), build.version);
        let (file, build) = (
            File { name: file_name, checksum, size: None, url: text(&dist, "tarball").and_then(unusual) },
            Build { targets, ..build },
        );
        if published.object["_hasShrinkwrap"] == true {
            return Offer::undescribed(build, None, &(file, published));
        }
        Offer::new(build, &needs(&published.object), vec![file], published)
    }
}

impl Source for Registry<'_> {
    fn targets(&self) -> Vec<String> {
        self.library.platforms.iter().map(ToString::to_string).collect()
    }

    fn load(&mut self, names: &[&str], catalog: &mut Catalog) -> Result<()> {
        let request = |name: &str| {
            let registry = self.library.upstreams.registry(&self.library.package(name, ""))?;
            // The short form has no dates and no licences.
            Ok(Request::from(packument_url(&registry, name))
                .header(ACCEPT, HeaderValue::from_static("application/json")))
        };
        let names: Vec<_> = names.iter().copied().filter(|name| is_name(name)).collect();
        Pages::default()
            .load(&names, catalog, self.fetcher, request, |name, answer, _| Ok((self.offers(name, &answer)?, None)))
    }

    /// npm obeys a package's own npm-shrinkwrap.json, which only the tarball has.
    fn describe(&mut self, builds: &[(&str, Vec<usize>)], catalog: &mut Catalog) -> Result<()> {
        let mut questions = Vec::new();
        for (package, (name, positions)) in builds.iter().enumerate() {
            let offers = catalog.offers(name)?;
            for at in positions {
                let (file, published): (File, Published) =
                    serde_json::from_str(&offers[*at].body).map_err(Error::failed)?;
                questions.push(((package, *at), offers[*at].build.clone(), file, published));
            }
        }
        let locate = |((package, _), build, file, _): &((usize, _), Build, File, _)| {
            self.library.ways(&self.library.package(builds[*package].0, &build.version), file)
        };
        let mut answers = Vec::new();
        for ((positions, build, file, published), blob) in
            pin::fetch(self.fetcher, questions, |(_, _, file, _)| file.into(), locate)?
        {
            let offer = match blob.and_then(|blob| Contents::read(self.fetcher.blobs().open(blob)?)) {
                Ok(Contents { shrinkwrapped, .. }) => {
                    let pinned = shrinkwrapped
                        .into_iter()
                        .map(|(name, version, _)| Need::new(Kind::Wanted, name, format!("{OPTIONAL}{version}")));
                    Offer::new(
                        build,
                        &Vec::from_iter(needs(&published.object).into_iter().chain(pinned)),
                        vec![file],
                        published,
                    )
                }
                Err(error) if error.is_passing() || self.fetcher.options.offline => Err(error),
                Err(fault) => Ok(Offer::flawed(build, fault)),
            };
            answers.push((positions, offer));
        }
        catalog.amend_all(builds, answers)
    }
}
