//! From a tag or a digest down to the layers that the wanted platforms need. Layers are not fetched here.

use std::collections::{BTreeSet, VecDeque};

use super::document::{self, Body, Config, Descriptor, Document, Target};
use super::reference::{Name, parse_digest};
use super::{Image, Oci, Part, manifest_request};
use crate::builder::ecosystem::{Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Request, Wanted};
use crate::builder::model::{Artifact, Checksum, MultiHasher, Platform, Purl};
use crate::builder::toolkit::pin;
use crate::console::{Error, Result, Status, units};
use crate::format::Time;

/// Registries accept no larger manifest, and clients no larger config.
pub const DOCUMENT_BYTES: u64 = 4 << 20;
/// Indexes may nest, and must end somewhere.
const MOST_MANIFESTS: usize = 1024;
const MOST_PARTS: usize = 100_000;

/// All that one image consists of.
#[derive(Default)]
struct Contents {
    /// Each with its size, and its type if it is an index or a manifest.
    parts: Vec<(Checksum, u64, Option<String>)>,
    /// What it is built for, whether wanted or not.
    targets: BTreeSet<Target>,
    created: Option<Time>,
    license: Option<String>,
}

struct Registry<'a> {
    image: &'a Image,
    fetcher: &'a Fetcher<'a>,
}

/// An OCI layout names each file by this.
fn digits(digest: Checksum) -> String {
    digest.to_string().split_once(':').unwrap_or_default().1.into()
}

fn too_large(what: impl std::fmt::Display) -> Error {
    Error::failed(format!("{what} is over the limit of {} for a manifest or a config", units::bytes(DOCUMENT_BYTES)))
}

pub fn purl(name: &Name, digest: Checksum) -> Result<Purl> {
    let last_part = name.repository.rsplit('/').next().unwrap_or_default();
    Purl::new("oci", last_part, &digest.to_string(), &[("repository_url", &name.to_string())])
}

pub fn resolve(
    image: &Image,
    known: Option<Checksum>,
    resolver: &Resolver<'_>,
    pinned: &mut Pinned<Oci>,
) -> Result<()> {
    let (reference, name, platforms) = (&image.reference, &image.reference.name, &resolver.project.platforms);
    let registry = Registry { image, fetcher: resolver.fetcher };
    let top = known.map_or_else(|| registry.look_up_tag(), Ok)?;
    let Contents { parts, targets, created, license } = registry.walk(top, platforms)?;

    let lacking = platforms.iter().filter(|platform| !targets.iter().any(|target| target.runs_on(**platform)));
    let lacking: Vec<_> = lacking.map(ToString::to_string).collect();
    if !targets.is_empty() && !lacking.is_empty() {
        let targets: Vec<_> = targets.iter().map(ToString::to_string).collect();
        let problem = format!("is not built for {}, only for {}", lacking.join(", "), targets.join(", "));
        // Indexes alone are of no use.
        if parts.iter().all(|(_, _, manifest)| manifest.is_some()) {
            return Err(Error::failed(format!("it {problem}"))
                .hint("add one of its platforms to `platforms`, or name that platform's own manifest by its digest"));
        }
        pinned.warnings.push(format!("{reference} {problem}"));
    }

    let purl = purl(name, top)?;
    for (digest, size, manifest) in parts {
        let url = image.url(&format!("{}/{digest}", if manifest.is_some() { "manifests" } else { "blobs" }));
        let artifact = Artifact::new(purl.clone(), digits(digest), digest, &image.place);
        pinned.artifacts.push((
            Artifact { size: Some(size), url: Some(url), released: created, ..artifact },
            Part { image: name.clone(), manifest, license: license.clone() },
        ));
    }
    pinned.shared.tags.entry(name.clone()).or_default().extend(reference.tag.clone().map(|tag| (tag, top)));
    if name.registry().as_ref() != Ok(&image.registry) {
        pinned.shared.upstreams.entry(name.host.clone()).or_default().insert(image.registry.clone());
    }
    Ok(())
}

impl Registry<'_> {
    fn advise(&self, error: Error) -> Error {
        if self.fetcher.options.offline {
            return error.hint("an image that is named with its digest can come from an OCI layout in a `from` folder");
        }
        if error.status() == Status::Refused {
            return error;
        }
        error
            .hint("check the image's name; a private one needs `podman login`, `skopeo login` or `docker login`")
            .hint("if the registry uses plain http, or answers on another host than its images name, give its URL as `upstream`")
    }

    /// Leaves the tag's manifest in the store.
    fn look_up_tag(&self) -> Result<Checksum> {
        let url = self.image.url(&format!("manifests/{}", self.image.reference.tag.as_deref().unwrap_or_default()));
        let answer =
            self.fetcher.document(manifest_request(&url).up_to(DOCUMENT_BYTES)).map_err(|error| self.advise(error))?;
        let answer = answer.ok_or_else(|| self.advise(Error::failed(format!("there is nothing at {url}"))))?;
        Document::parse(&answer.body).map_err(|error| self.advise(error.context(&url)))?;
        let stated =
            answer.headers.get("docker-content-digest").and_then(|value| parse_digest(value.to_str().ok()?).ok());
        if let Some(stated) = stated {
            let mut hasher = MultiHasher::like(Some(&stated));
            hasher.update(&answer.body);
            if hasher.finish().like(&stated) != stated {
                return Err(Error::refused(format!("{url} does not match the digest that it is sent with, {stated}"))
                    .hint("something between here and the registry changes manifests; find out what"));
            }
        }
        Ok(Checksum::Sha256(self.fetcher.keep_bytes(&answer.body)?.sha256))
    }

    /// Reads a document from the store, a `from` folder or the registry, and checks it against its digest.
    fn read(&self, digest: Checksum, size: Option<u64>, request: &Request) -> Result<Vec<u8>> {
        let fits = |size: u64| if size <= DOCUMENT_BYTES { Ok(()) } else { Err(too_large(digest)) };
        if let Some(size) = size {
            fits(size)?;
        }
        // A stated size is also where a download is cut off.
        let limit = size.or(Some(DOCUMENT_BYTES));
        let wanted = Wanted { name: digits(digest), checksum: Some(digest), size: limit, ..Wanted::default() };
        let blob =
            pin::fetch_one(self.fetcher, wanted, request)?.map_err(|error| self.advise(error.context(digest)))?;
        fits(blob.size)?;
        if let Some(size) = size.filter(|size| *size != blob.size) {
            return Err(Error::refused(format!("{digest} has {} bytes, but is listed with {size}", blob.size))
                .hint("clients refuse such an image too; have it built and pushed again"));
        }
        self.fetcher.blobs().read(blob)
    }

    fn config(&self, config: &Descriptor) -> Result<Config> {
        if !config.is_image_config() {
            return Ok(Config::default());
        }
        let request = Request::from(&self.image.url(&format!("blobs/{}", config.digest)));
        Ok(Config::parse(&self.read(config.digest, Some(config.size), &request)?))
    }

    fn walk(&self, top: Checksum, platforms: &BTreeSet<Platform>) -> Result<Contents> {
        let mut contents = Contents::default();
        let (mut queue, mut seen) = (VecDeque::from([(top, None)]), BTreeSet::from([top]));
        while let Some((digest, size)) = queue.pop_front() {
            if seen.len() > MOST_MANIFESTS || contents.parts.len() > MOST_PARTS {
                return Err(Error::failed(format!(
                    "it has more than {MOST_MANIFESTS} manifests or {MOST_PARTS} layers"
                ))
                .hint("name the manifests that are needed, each by its digest"));
            }
            let bytes = self.read(digest, size, &manifest_request(&self.image.url(&format!("manifests/{digest}"))))?;
            let Document { media_type, license, body } =
                Document::parse(&bytes).map_err(|error| error.context(digest))?;
            contents.parts.push((digest, bytes.len() as u64, Some(media_type)));
            contents.license = contents.license.or(license);
            match body {
                Body::Index(children) => {
                    contents.targets.extend(children.iter().filter_map(Descriptor::target).cloned());
                    for child in document::wanted(&children, platforms) {
                        if seen.insert(child.digest) {
                            queue.push_back((child.digest, Some(child.size)));
                        }
                    }
                }
                Body::Manifest { config, layers } => {
                    let Config { target, created, license } = self.config(&config)?;
                    contents.targets.extend(target);
                    contents.created = contents.created.max(created);
                    contents.license = contents.license.or(license);
                    contents.parts.extend(layers.iter().chain([&config]).map(|blob| (blob.digest, blob.size, None)));
                }
            }
        }
        Ok(contents)
    }
}
