//! apt in a private folder, where it reads none of this machine's settings and changes nothing of it.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use deb822_fast::Deb822;
use percent_encoding::percent_decode_str;
use tempfile::TempDir;
use url::Url;

use super::index::{Index, SUITE};
use super::os;
use super::package::{Package, Pin, blob_of, is_word, vendor};
use super::wants::{Base, Wants};
use crate::builder::ecosystem::Resolver;
use crate::builder::model::{Checksum, Place, PublicUrl};
use crate::builder::project::netrc_path;
use crate::builder::toolkit::tool;
use crate::console::{Error, IoContext, Result};

/// apt runs the program that a source's scheme names, even one with `../` in it, so only these are to be found.
const SETTINGS: &str = r#"
Dir::Bin::Methods "/proc/absent";
Dir::Bin::Methods::copy "/usr/lib/apt/methods/copy";
Dir::Bin::Methods::file "/usr/lib/apt/methods/file";
Dir::Bin::Methods::gpgv "/usr/lib/apt/methods/gpgv";
Dir::Bin::Methods::http "/usr/lib/apt/methods/http";
Dir::Bin::Methods::https "/usr/lib/apt/methods/https";
Dir::Bin::Methods::mirror+file "/usr/lib/apt/methods/mirror+file";
Dir::Bin::Methods::sqv "/usr/lib/apt/methods/sqv";
Dir::Bin::Methods::store "/usr/lib/apt/methods/store";
APT::Sandbox::User "root";
APT::Cmd::Pattern-Only "true";
APT::Update::Error-Mode "any";
APT::Get::Always-Include-Phased-Updates "true";
Acquire::Languages "none";
Acquire::GzipIndexes "false";
Acquire::ForceHash "SHA256";
Debug::NoLocking "true";
Dir::Etc::Trusted "/etc/apt/trusted.gpg";
Dir::Etc::TrustedParts "/etc/apt/trusted.gpg.d";
"#;

const HALTED: &str = "\nPhased-Update-Percentage: 0\n";

/// The origins of two repositories of our own making, which hold only indexes.
const FOLDERS: &str = "sealift-folders";
const KEPT: &str = "sealift-kept";

pub struct Solver<'a> {
    dir: TempDir,
    resolver: &'a Resolver<'a>,
    foreign: BTreeSet<&'a str>,
    /// What those two repositories list.
    known: HashMap<Checksum, &'a Pin>,
    /// Each upstream's address, with its `Origin`, and the release that one of its suites is of.
    vendors: Vec<(String, String, Option<String>)>,
    /// Preferences that keep apt from what the policy denies.
    denials: String,
}

/// One machine's question to apt.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub architecture: &'a str,
    pub base: Option<&'a Base>,
    /// Whether the earlier pins come before newer versions.
    pub keeps: bool,
    pub recommends: bool,
}

/// A `Packages` or a `Sources` on this machine.
pub struct List {
    pub path: PathBuf,
    /// `None` for a `Sources`.
    pub architecture: Option<String>,
    /// What its files' paths are below.
    pub top: PublicUrl,
    pub origin: String,
    pub release: Option<String>,
    /// Whether apt takes its suite's packages without being told to, as it does not take backports.
    pub is_automatic: bool,
}

/// apt names a list and its suite's `InRelease` or `Release` alike, up to the suite.
fn is_automatic(list: &Path) -> Result<bool> {
    let name = list.file_name().unwrap_or_default().to_string_lossy();
    let stems = name.rmatch_indices('_').map(|(at, _)| &name[..=at]);
    let mut releases =
        stems.flat_map(|stem| ["InRelease", "Release"].map(|end| list.with_file_name(format!("{stem}{end}"))));
    let Some(path) = releases.find(|path| path.exists()) else { return Ok(true) };
    let text = fs::read(&path).cannot("read", &path)?;
    Ok(!text.split(|byte| *byte == b'\n').any(|line| line.trim_ascii().eq_ignore_ascii_case(b"NotAutomatic: yes")))
}

/// A line of `--print-uris`.
struct Download {
    url: Url,
    /// `NAME:ARCHITECTURE=VERSION`.
    id: String,
    checksum: Checksum,
}

impl Download {
    fn parse(line: &str) -> Option<Self> {
        let (url, rest) = line.strip_prefix('\'')?.rsplit_once("' ")?;
        let [file, _size, sum] = rest.split(' ').collect::<Vec<_>>()[..] else { return None };
        let parts = file.rsplit_once('.')?.0.split('_').map(|part| percent_decode_str(part).decode_utf8_lossy());
        let [name, version, architecture] = &parts.collect::<Vec<_>>()[..] else { return None };
        let checksum = Checksum::from_hex("sha256", sum.strip_prefix("SHA256:")?)?;
        is_word(name).then_some(Self {
            url: url.parse().ok()?,
            id: format!("{name}:{architecture}={version}"),
            checksum,
        })
    }
}

impl<'a> Solver<'a> {
    /// Has apt fetch and verify the upstreams' indexes, unless the build is offline.
    pub fn new(wants: &'a Wants, local: &'a [Pin], kept: &'a [Pin], resolver: &'a Resolver<'a>) -> Result<Self> {
        let named = wants.lists.iter().flatten().filter_map(|spec| spec.architecture());
        let foreign = named.chain(wants.bases.iter().flat_map(|base| &base.foreign).map(String::as_str)).collect();
        let known = kept.iter().chain(local).map(|pin| (pin.0.checksum, pin)).collect();
        let mut solver =
            Self { dir: tool::scratch()?, resolver, foreign, known, vendors: Vec::new(), denials: String::new() };
        let all: BTreeSet<_> = wants.architectures.iter().map(String::as_str).chain(solver.foreign.clone()).collect();
        let all: Vec<String> = all.into_iter().map(Into::into).collect();

        let top = solver.dir.path().display().to_string();
        let netrc = netrc_path().and_then(|path| fs::read(path).ok()).unwrap_or_default();
        solver.write("etc/apt/auth.conf", netrc)?;
        solver.write("apt.conf", format!("Dir \"{top}/\";{SETTINGS}"))?;
        solver.write("status", "")?;
        for folder in [
            "etc/apt/apt.conf.d",
            "etc/apt/preferences.d",
            "var/lib/apt/lists/partial",
            "var/cache/apt/archives/partial",
        ] {
            let folder = solver.dir.path().join(folder);
            fs::create_dir_all(&folder).cannot("create", &folder)?;
        }
        for (origin, pins) in [(FOLDERS, local), (KEPT, kept)] {
            let index = Index::new(origin, &all, pins.iter().map(|(artifact, package)| (artifact, package)));
            solver.write(&format!("{origin}/dists/{SUITE}/Release"), index.release)?;
            for (folder, list) in index.lists {
                solver.write(&format!("{origin}/dists/{SUITE}/{folder}/Packages"), list)?;
            }
            let line = format!("deb [trusted=yes by-hash=no] \"copy:{top}/{origin}\" {SUITE} main\n");
            solver.write(&format!("etc/apt/sources.list.d/{origin}.list"), line)?;
        }
        let upstream = wants.sources.as_ref().filter(|_| !resolver.fetcher.options.offline);
        if let Some(sources) = upstream {
            solver.write(&format!("etc/apt/sources.list.d/copy.{}", sources.extension()), &sources.text)?;
        }
        tool::run(solver.apt("apt-get", &all).args(["-qq", "update"]), "fetch and verify the package indexes").map_err(
            |error| match upstream {
                Some(sources) if error.details().iter().any(|line| lacks_architecture(line)) => {
                    error.context(sources.file.place(None)).hint(
                        "the archive lacks an architecture that `platforms` needs; Ubuntu up to 24.04 keeps arm64 in its \
                         ports archive, so add that as a source, and give each source its `Architectures:`",
                    )
                }
                Some(sources) => error.context(sources.file.place(None)).hint(
                    "check its addresses and suites, and that each `Signed-By` names a keyring on this machine that has the archive's key",
                ),
                None => error,
            },
        )?;
        let mut targets = solver.apt("apt-get", &all);
        let targets = tool::run(
            targets.args(["indextargets", "--format", "$(REPO_URI)\t$(VERSION)\t$(ORIGIN)"]),
            "list its sources",
        )?;
        let targets = String::from_utf8_lossy(&targets);
        for line in targets.lines() {
            if let [url, version, origin] = Vec::from_iter(line.splitn(3, '\t'))[..] {
                solver.vendors.push((
                    without_credentials(url),
                    origin.into(),
                    os::release(&vendor(Some(origin)), version),
                ));
            }
        }
        solver.denials = solver.denials(&all)?;
        Ok(solver)
    }

    /// `None` if an upstream's suites are of several releases, since a file's address does not say which has it.
    fn release_at(&self, top: &str) -> Option<String> {
        let mut releases =
            self.vendors.iter().filter(|(own, ..)| own == top).filter_map(|(.., release)| release.as_ref());
        releases.next().filter(|first| releases.all(|other| other == *first)).cloned()
    }

    /// The upstreams' indexes, which apt has verified.
    pub fn lists(&self, architectures: &[String]) -> Result<Vec<List>> {
        let mut targets = self.apt("apt-get", architectures);
        targets.args(["indextargets", "--format", "$(CREATED_BY) $(ARCHITECTURE) $(FILENAME) $(REPO_URI) $(ORIGIN)"]);
        let said = tool::run(&mut targets, "list its indexes")?;
        let (top, mut lists) = (self.dir.path().display().to_string(), Vec::new());
        for line in String::from_utf8_lossy(&said).replace(&top, "").lines() {
            let [kind @ ("Packages" | "Sources"), architecture, path, url, origin] =
                line.splitn(5, ' ').collect::<Vec<_>>()[..]
            else {
                continue;
            };
            if url.starts_with("copy:") {
                continue;
            }
            let hint = "give an http or https address in `sources`; a mirror on disk goes in `folders`";
            let top_url = self.resolver.project.secrets.admit(url).map_err(|error| error.hint(hint))?;
            let (path, architecture) =
                (PathBuf::from(format!("{top}{path}")), (kind == "Packages").then(|| architecture.to_owned()));
            lists.push(List {
                is_automatic: is_automatic(&path)?,
                path,
                architecture,
                top: top_url,
                origin: origin.into(),
                release: self.release_at(&without_credentials(url)),
            });
        }
        Ok(lists)
    }

    /// apt's preferences have no ranges, so each listed version that the policy denies gets a pin of its own. So does
    /// an update that its archive has halted, which is then taken only if nothing else will do.
    fn denials(&self, architectures: &[String]) -> Result<String> {
        let policy = &self.resolver.project.policy;
        let has_rules = policy.rules_for("deb").next().is_some();
        let mut targets = self.apt("apt-get", architectures);
        targets.args(["indextargets", "--format", "$(FILENAME)", "Created-By: Packages"]);
        let lists = tool::run(&mut targets, "list its indexes")?;
        let mut pins = BTreeSet::new();
        for path in String::from_utf8_lossy(&lists).lines().map(Path::new) {
            let list = fs::read(path).cannot("read", path)?;
            if !has_rules && memchr::memmem::find(&list, HALTED.as_bytes()).is_none() {
                continue;
            }
            // If apt picks a denied package whose paragraph cannot be read here, the plan still refuses it.
            for paragraph in Deb822::iter_paragraphs_from_reader(&list[..]).flatten() {
                let word = |field| paragraph.get(field).map(str::trim).filter(|text| is_word(text));
                let Some((name, version)) = word("Package").zip(word("Version")) else { continue };
                let priority = if policy.rule_against("deb", name, version).is_some() {
                    -1
                } else if word("Phased-Update-Percentage") == Some("0") {
                    1
                } else {
                    continue;
                };
                pins.insert(format!("Package: {name}:any\nPin: version {version}\nPin-Priority: {priority}\n\n"));
            }
        }
        Ok(pins.into_iter().collect())
    }

    fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let path = self.dir.path().join(relative);
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).cannot("write", &path)?;
        }
        fs::write(&path, bytes).cannot("write", &path)
    }

    /// The first architecture is the machine's own.
    fn apt(&self, program: &str, architectures: &[String]) -> Command {
        let native = architectures.first().map_or("", String::as_str);
        let mut apt = Command::new(program);
        apt.current_dir(&self.dir).env("APT_CONFIG", self.dir.path().join("apt.conf")).env("LC_ALL", "C");
        for option in [
            format!("APT::Architecture={native}"),
            format!("APT::Architectures={}", architectures.join(",")),
            format!("Dir::State::status={}", self.dir.path().join("status").display()),
            format!("Dir::Cache::srcpkgcache={native}.bin"),
        ] {
            apt.args(["-o", &option]);
        }
        apt
    }

    /// What apt would download to install these packages or patterns.
    pub fn solve(&self, query: Query<'_>, arguments: &[&str], place: &Place) -> Result<Vec<Pin>> {
        let foreign = self.foreign.iter().copied().filter(|other| *other != query.architecture);
        let architectures: Vec<String> = std::iter::once(query.architecture).chain(foreign).map(Into::into).collect();
        let priorities = [(FOLDERS, 1002), (KEPT, if query.keeps { 1001 } else { -1 })]
            .map(|(origin, priority)| format!("Package: *\nPin: release o={origin}\nPin-Priority: {priority}\n\n"));
        self.write("etc/apt/preferences", self.denials.clone() + &priorities.concat())?;
        self.write("status", query.base.map_or("", |base| &base.status))?;
        // apt would take a status of the same size and second for the same one.
        drop(fs::remove_file(self.dir.path().join("var/cache/apt/pkgcache.bin")));

        let mut install = self.apt("apt-get", &architectures);
        install.args(["-o", &format!("APT::Install-Recommends={}", query.recommends)]);
        // It explains a conflict on standard output, and only says that there is one on standard error.
        install.args(["-q", "--yes", "--allow-downgrades", "--print-uris", "install", "--"]).args(arguments);
        let said = tool::run(&mut install, &format!("solve it for {}", query.architecture)).map_err(|error| {
            let explanation = install.output().map(|output| output.stdout).unwrap_or_default();
            let explanation = String::from_utf8_lossy(&explanation);
            explanation.lines().filter(|line| line.starts_with(' ')).map(str::trim).fold(error, Error::detail)
        })?;
        let said = String::from_utf8_lossy(&said);
        let downloads = said.lines().filter(|line| line.starts_with('\'')).map(|line| {
            let file = line.rsplit("' ").next().unwrap_or_default();
            Download::parse(line).ok_or_else(|| {
                Error::failed(format!("its repository gives no SHA-256 for {file}"))
                    .hint("download that file, and name its folder in `folders` of `[apt]`")
            })
        });
        let mut pins = self.describe(&downloads.collect::<Result<Vec<_>>>()?, &architectures, place)?;
        for (artifact, package) in &mut pins {
            artifact.by = [place.file.to_string()].into();
            package.list_for(query.architecture);
        }
        Ok(pins)
    }

    fn describe(&self, downloads: &[Download], architectures: &[String], place: &Place) -> Result<Vec<Pin>> {
        let new: Vec<_> = downloads.iter().filter(|download| !self.known.contains_key(&download.checksum)).collect();
        let mut shown = Deb822::from_reader(&b""[..]);
        if !new.is_empty() {
            let mut show = self.apt("apt-cache", architectures);
            let text = tool::run(show.arg("show").args(new.iter().map(|download| &download.id)), "describe packages")?;
            shown = String::from_utf8_lossy(&text).parse();
        }
        let shown = shown.map_err(|cause| Error::failed(format!("cannot read what `apt-cache` says: {cause}")))?;
        let paragraphs = shown.iter().filter_map(|paragraph| blob_of(paragraph).map(|blob| (blob, paragraph)));
        let paragraphs: HashMap<_, _> = paragraphs.map(|found| (Checksum::Sha256(found.0.sha256), found)).collect();
        let describe = |Download { url, id, checksum }: &Download| {
            if let Some(pin) = self.known.get(checksum) {
                return Ok((*pin).clone());
            }
            let (blob, paragraph) = paragraphs.get(checksum).ok_or_else(|| {
                Error::failed(format!("the sources hold different files for {id}")).hint("leave one of them out")
            })?;
            let package = Package::of(paragraph).map_err(|error| error.context(id))?;
            let url = self.resolver.project.secrets.admit(url.as_str()).map_err(|error| {
                error.context(id).hint("give an http or https address in `sources`; a mirror on disk goes in `folders`")
            })?;
            let origin = self.vendors.iter().find(|(top, ..)| url.as_url().as_str().starts_with(top));
            let package = Package { release: origin.and_then(|(top, ..)| self.release_at(top)), ..package };
            let mut artifact =
                package.artifact(origin.map(|(_, it, _)| it.as_str()), &url.file_name(), *blob, place)?;
            artifact.url = Some(url);
            Ok((artifact, package))
        };
        downloads.iter().map(describe).collect()
    }
}

fn without_credentials(url: &str) -> String {
    url.parse::<PublicUrl>().map_or_else(|_| url.into(), |public| public.to_string())
}

fn lacks_architecture(said: &str) -> bool {
    said.contains("/binary-") && said.contains("/Packages") && said.contains(" 404 ")
}
