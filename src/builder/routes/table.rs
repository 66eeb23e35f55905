//! Gathers what the ecosystems render, and makes one snapshot of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::setup::{Setting, Setup};
use super::{BINARY, JSON, TEXT, Template};
use crate::builder::fetch::Blobs;
use crate::builder::model::{Fetched, Profile, PublicUrl};
use crate::console::{Error, Result, Status};
use crate::format::{
    About, BlobRef, Content, Datum, Document, FormatError, Headers, Insertion, MissRule, NameRule, Origin, Route,
    RoutePath, Snapshot, encode_line, page, reserved,
};
use crate::store::{Batch, Writer};

const PORTS: &str = ".sealift/ports";

/// A snapshot in the making.
///
/// Each ecosystem adds its routes here: a path for every index document and package file that its clients will ask for.
/// It also says which upstream URLs those paths stand for, and adds its piece of `setup.sh`. The depot later serves
/// exactly this table, and knows nothing else about the ecosystem.
pub struct RouteTable<'a> {
    /// Reads the artifacts. Documents are not there until the table is finished.
    pub blobs: Blobs<'a>,
    /// Whether a document may list all packages. An index that a client cannot do without always may.
    pub lists_packages: bool,
    batch: Batch<'a>,
    routes: Vec<Route>,
    misses: BTreeMap<RoutePath, MissRule>,
    origins: BTreeMap<String, RoutePath>,
    /// The URLs of plain files.
    plain: BTreeSet<PublicUrl>,
    setup: Setup,
    warnings: Vec<String>,
}

/// A rule of the format that an input breaks is the input's fault.
fn unusable(cause: FormatError) -> Error {
    Error::from(cause).with_status(Status::BadInput)
}

impl<'a> RouteTable<'a> {
    pub fn new(writer: &'a Writer, lists_packages: bool) -> Self {
        Self {
            lists_packages,
            blobs: Blobs::of(writer),
            batch: writer.batch(),
            routes: Vec::new(),
            misses: BTreeMap::new(),
            origins: BTreeMap::new(),
            plain: BTreeSet::new(),
            setup: Setup::default(),
            warnings: Vec::new(),
        }
    }

    /// Stores a document. It is served once it is a route's content or one of its variants.
    pub fn content(&mut self, media_type: &str, document: impl Into<Template>) -> Result<Content> {
        let Template { bytes, insertions } = document.into();
        let blob = BlobRef::of(&bytes);
        self.batch.add_bytes(blob, &bytes)?;
        let insert = insertions.into_iter().map(|(at, prefix)| Ok(Insertion { at, prefix: prefix.parse()? }));
        Ok(Content {
            media_type: media_type.parse()?,
            blob,
            insert: insert.collect::<Result<_, _>>().map_err(unusable)?,
        })
    }

    /// Serves content at a decoded path. The same content may be given for one path again.
    pub fn route(&mut self, path: &str, content: Content) -> Result<&mut Route> {
        let path = path.parse().map_err(unusable)?;
        Ok(self.routes.push_mut(Route {
            path,
            content,
            variants: Vec::new(),
            headers: Headers::default(),
            package: None,
            about: About::new(),
        }))
    }

    pub fn document(&mut self, path: &str, media_type: &str, document: impl Into<Template>) -> Result<&mut Route> {
        let content = self.content(media_type, document)?;
        self.route(path, content)
    }

    /// Serves a package's own file, with the licence that the package declares.
    pub fn artifact<Facts>(
        &mut self,
        path: &str,
        media_type: &str,
        file: &Fetched<'_, Facts>,
        license: Option<&str>,
    ) -> Result<&mut Route> {
        let route =
            self.route(path, Content { media_type: media_type.parse()?, blob: file.blob, insert: Vec::new() })?;
        route.package = Some(file.artifact.purl.to_string());
        if let Some(time) = file.artifact.released {
            route.about.insert("released".into(), Datum::Text(time.to_string()));
        }
        if let Some(license) = license {
            route.about.insert("license".into(), Datum::Text(license.into()));
        }
        Ok(route)
    }

    /// Serves a file that has a plain URL under `files/<host>/<path>`, where stand-in mode finds it too.
    pub fn file_at<Facts>(
        &mut self,
        url: &PublicUrl,
        file: &Fetched<'_, Facts>,
        license: Option<&str>,
    ) -> Result<&mut Route> {
        self.plain_origin(url);
        self.artifact(&plain_path(url), BINARY, file, license)
    }

    /// Serves a document in the place of one that has a plain URL.
    pub fn page_at(&mut self, url: &PublicUrl, media_type: &str, document: impl Into<Template>) -> Result<()> {
        self.origin(url, &plain_path(url))?;
        self.document(&plain_path(url), media_type, document).map(drop)
    }

    /// Says that a URL is a plain file's.
    pub fn plain_origin(&mut self, url: &PublicUrl) {
        self.plain.insert(url.clone());
    }

    /// One origin stands for all plain files of a host, since a snapshot has room for only so many. Where some ecosystem
    /// has the host's root, each folder gets one, or failing that the file.
    fn claim_plain_origins(&mut self) -> Result<()> {
        for url in std::mem::take(&mut self.plain) {
            let folder = url.with_path(url.as_url().path().rsplit_once('/').unwrap_or_default().0).below("");
            let is_free = |start: &PublicUrl| {
                self.origins.get(&start.to_string()).is_none_or(|prefix| prefix.as_str() == plain_path(start))
            };
            let start = [url.root(), folder].into_iter().find(is_free).unwrap_or(url);
            self.origin(&start, &plain_path(&start))?;
        }
        Ok(())
    }

    /// Says that what was under an upstream URL is under a path prefix here. The first claim to a URL holds.
    pub fn origin(&mut self, url: &PublicUrl, prefix: &str) -> Result<()> {
        self.origins.entry(url.to_string()).or_insert(prefix.parse().map_err(unusable)?);
        Ok(())
    }

    /// Sets the headers of a miss under a prefix, and the endings of paths that clients try as a matter of routine.
    pub fn misses(&mut self, prefix: &str, headers: Headers, probes: &[&str]) -> Result<()> {
        let prefix: RoutePath = prefix.parse().map_err(unusable)?;
        let mut probes: Vec<_> = probes.iter().map(ToString::to_string).collect();
        probes.sort();
        probes.dedup();
        self.misses.insert(prefix.clone(), MissRule { prefix, headers, probes });
        Ok(())
    }

    /// Adds to `setup.sh` and `system.sh`. `setup/functions.sh` says what a piece may use.
    pub fn setup(&mut self, piece: impl Into<String>) {
        self.setup.for_both.push(piece.into());
    }

    /// Adds to `system.sh` alone.
    pub fn system_setup(&mut self, piece: impl Into<String>) {
        self.setup.for_system.push(piece.into());
    }

    /// Variables for a container's definition. What a piece exports does not outlast `system.sh`.
    pub fn variables(&mut self, variables: &[(&'static str, Setting)]) {
        self.setup.variables.extend(variables);
    }

    /// Adds to both a piece that defines one shell function. It is called with `arguments`, which are quoted and each
    /// start with a space, and is then removed from the user's shell.
    pub fn setup_by_calling(&mut self, piece: &str, function: &str, arguments: &str) {
        self.setup(format!("{piece}\n{function}{arguments}\nunset -f {function}\n"));
    }

    pub fn warn(&mut self, warning: impl Display) {
        self.warnings.push(warning.to_string());
    }

    /// For the relay: the depot's own URL, and each unusual place at which an original host is asked.
    fn ports(&self) -> Template {
        let urls = self.origins.keys().filter_map(|url| url.parse::<url::Url>().ok());
        let ports: BTreeSet<_> =
            urls.filter_map(|url| port_line(url.host_str()?, url.port_or_known_default()?)).collect();
        let mut lines = Template::default();
        lines.url_of("").push("\n").push(String::from_iter(ports));
        lines
    }

    /// Stores the snapshot, and gives it with the warnings. `describe` sees all the routes so far, and may add more.
    pub fn finish(
        mut self,
        profiles: &[&Profile],
        name_rules: &[NameRule],
        describe: impl FnOnce(&[Route], &mut Self) -> Result<()>,
    ) -> Result<(BlobRef, Vec<String>)> {
        let mut routes = std::mem::take(&mut self.routes);
        describe(&routes, &mut self)?;
        self.claim_plain_origins()?;
        for (path, document) in self.setup.documents(profiles).into_iter().chain([(PORTS, self.ports())]) {
            self.document(path, TEXT, document)?;
        }
        self.document(reserved::NAMES, JSON, encode_line(&also_on_plain_hosts(name_rules)))?;
        let Self { mut batch, routes: own, misses, origins, warnings, .. } = self;
        routes.extend(own);
        routes.sort_by(|a, b| a.path.cmp(&b.path));
        refuse_clashes(&routes)?;
        routes.dedup_by(|a, b| a.path == b.path);
        let mut snapshot = Snapshot {
            pages: Vec::new(),
            misses: misses.into_values().collect(),
            origins: origins.into_iter().map(|(url, prefix)| Origin { url, prefix }).collect(),
        };
        page::paginate(routes, |page, bytes| {
            batch.add_bytes(page.blob, bytes)?;
            snapshot.pages.push(page);
            Ok::<_, Error>(())
        })?;
        let bytes = snapshot.encode().map_err(unusable)?;
        let blob = BlobRef::of(&bytes);
        batch.add_bytes(blob, &bytes)?;
        batch.commit()?;
        Ok((blob, warnings))
    }
}

fn plain_path(url: &PublicUrl) -> String {
    format!("files/{}/{}", url.host(), url.path())
}

/// What has the relay listen for a host's port: `//:PORT/` for a name, and `//ADDRESS:PORT/` for loopback.
pub fn port_line(host: &str, port: u16) -> Option<String> {
    match host.replace("localhost", "127.0.0.1").parse::<std::net::Ipv4Addr>() {
        Ok(address) => address.is_loopback().then(|| format!("//{address}:{port}/\n")),
        Err(_) => (![80, 443].contains(&port) && !host.starts_with('[')).then(|| format!("//:{port}/\n")),
    }
}

/// Every URL of a host that has plain files maps to a path. A rule for URLs that map to none must hold there too.
fn also_on_plain_hosts(rules: &[NameRule]) -> Vec<NameRule> {
    let twin = |rule: &NameRule| {
        rule.path.is_none().then(|| NameRule { path: Some("files/{mapped*}".into()), ..rule.clone() })
    };
    rules.iter().flat_map(|rule| [Some(rule.clone()), twin(rule)]).flatten().collect()
}

fn refuse_clashes(sorted: &[Route]) -> Result<()> {
    let describe = |route: &Route| {
        format!("{} (sha256 {})", route.package.as_deref().unwrap_or("an index"), route.content.blob.sha256.short())
    };
    let clashes = sorted.array_windows().filter(|[a, b]| a.path == b.path && !a.contents().eq(b.contents()));
    let lines: Vec<_> = clashes.map(|[a, b]| format!("/{}: {} and {}", a.path, describe(a), describe(b))).collect();
    if lines.is_empty() {
        return Ok(());
    }
    Err(lines
        .iter()
        .fold(Error::failed("different files would be served at one path"), Error::detail)
        .hint("make the inputs agree on one of them, or give each a channel of its own"))
}
