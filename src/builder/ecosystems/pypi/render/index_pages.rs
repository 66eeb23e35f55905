//! An index's documents: each index page as HTML and JSON, and the release documents that Poetry reads.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Package;
use crate::builder::ecosystems::pypi::archive::Metadata;
use crate::builder::ecosystems::pypi::pep::{self, Name};
use crate::builder::model::PublicUrl;
use crate::builder::routes::{JSON, RouteTable, Template};
use crate::console::Result;
use crate::format::Digest;

const HTML: &str = "text/html; charset=utf-8";
const SIMPLE_HTML: &str = "application/vnd.pypi.simple.v1+html";
const SIMPLE_JSON: &str = "application/vnd.pypi.simple.v1+json";
/// Any cut-off of a client would hide a file that has no date.
const UNKNOWN_DATE: &str = "2000-01-01T00:00:00Z";
const IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Listed<'a> {
    pub file: Package<'a>,
    pub tail: String,
    pub metadata: Metadata,
    /// If the metadata is served.
    pub metadata_sha256: Option<Digest>,
    /// The reason, which may be empty, if its upstream has yanked it.
    pub yanked: Option<&'a str>,
}

impl<'a> Listed<'a> {
    pub fn of_pin(file: Package<'a>, metadata: Option<Metadata>) -> Self {
        let served = metadata.as_ref().filter(|_| pep::is_wheel(&file.artifact.name));
        let metadata_sha256 = served.map(|Metadata(bytes)| Digest::of(bytes));
        let metadata = metadata.unwrap_or_default().without_description();
        Self { file, tail: super::layout::tail(file), metadata, metadata_sha256, yanked: None }
    }

    /// Relative to the index's prefix.
    fn link(&self) -> String {
        utf8_percent_encode(&self.tail, IN_PATHS).to_string()
    }

    fn uploaded(&self) -> String {
        self.file.artifact.released.map_or(UNKNOWN_DATE.into(), |time| time.to_string())
    }

    fn anchor(&self) -> String {
        let attributes = [
            ("data-requires-python", self.metadata.get("Requires-Python")),
            ("data-core-metadata", self.metadata_sha256.map(|digest| format!("sha256={digest}"))),
            ("data-upload-time", Some(self.uploaded())),
            ("data-yanked", self.yanked.map(Into::into)),
        ];
        let attributes: String = attributes
            .iter()
            .filter_map(|(name, value)| Some(format!(" {name}=\"{}\"", escape(value.as_ref()?))))
            .collect();
        let (sha256, name) = (self.file.blob.sha256, escape(&self.file.artifact.name));
        format!("<a href=\"../../packages/{}#sha256={sha256}\"{attributes}>{name}</a><br>\n", self.link())
    }

    fn json(&self) -> Value {
        let mut file = json!({
            "filename": self.file.artifact.name,
            "url": format!("../../packages/{}", self.link()),
            "hashes": { "sha256": self.file.blob.sha256 },
            "size": self.file.blob.size,
        });
        let optional = [
            ("requires-python", self.metadata.get("Requires-Python").map(Value::from)),
            ("core-metadata", self.metadata_sha256.map(|digest| json!({ "sha256": digest }))),
            ("upload-time", Some(self.uploaded().into())),
            ("yanked", self.yanked.map(|reason| if reason.is_empty() { true.into() } else { reason.into() })),
        ];
        optional.into_iter().filter_map(|(key, value)| Some((key, value?))).for_each(|(key, value)| file[key] = value);
        file
    }
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// HTML is the default, since old clients read nothing else.
fn index_page(paths: &[String], title: &str, anchors: &str, json: String, table: &mut RouteTable<'_>) -> Result<()> {
    let html = format!(
        "<!DOCTYPE html>\n<html><head><meta name=\"pypi:repository-version\" content=\"1.1\"><title>{title}</title></head>\n\
         <body>\n{anchors}</body></html>\n"
    );
    let html = table.content(HTML, html)?;
    let mut named_html = html.clone();
    named_html.media_type = SIMPLE_HTML.parse()?;
    let variants = vec![table.content(SIMPLE_JSON, json)?, named_html];
    for path in paths {
        table.route(path, html.clone())?.variants.clone_from(&variants);
    }
    Ok(())
}

pub fn root<'a>(
    prefix: &str,
    projects: impl Iterator<Item = &'a str> + Clone,
    table: &mut RouteTable<'_>,
) -> Result<()> {
    let anchors: String = projects.clone().map(|name| format!("<a href=\"{name}/\">{name}</a><br>\n")).collect();
    // A name needs no escaping, and a library's names are too many to make a value of each.
    let mut listed: String = projects.map(|name| format!(r#"{{"name":"{name}"}},"#)).collect();
    listed.pop();
    let json = format!(r#"{{"meta":{{"api-version":"1.1"}},"projects":[{listed}]}}"#);
    index_page(&[format!("{prefix}simple/")], "Python packages", &anchors, json, table)
}

/// A page of links that a project names with `--find-links`.
pub fn links<'a>(
    page: &PublicUrl,
    files: impl Iterator<Item = (&'a PublicUrl, Package<'a>)>,
    table: &mut RouteTable<'_>,
) -> Result<()> {
    let anchor = |(url, file): (&PublicUrl, Package<'_>)| {
        format!(
            "<a href=\"{}#sha256={}\">{}</a><br>\n",
            escape(&url.to_string()),
            file.blob.sha256,
            escape(&file.artifact.name)
        )
    };
    let anchors: BTreeSet<_> = files.map(anchor).collect();
    table.page_at(page, HTML, format!("<!DOCTYPE html>\n<html><body>\n{}</body></html>\n", String::from_iter(anchors)))
}

pub fn project(
    prefix: &str,
    folders: &[String],
    name: &Name,
    mut files: Vec<Listed<'_>>,
    with_releases: bool,
    table: &mut RouteTable<'_>,
) -> Result<()> {
    // Inputs may have one file at several URLs. The one with a date is listed.
    files.sort_by_key(|one| (&one.file.artifact.name, one.file.blob.sha256, one.file.artifact.released.is_none()));
    files.dedup_by_key(|one| (&one.file.artifact.name, one.file.blob.sha256));
    let mut releases = BTreeMap::<_, Vec<_>>::new();
    for one in &files {
        if let Some(text) = &one.file.facts.version {
            releases.entry((pep::version(text).ok(), text)).or_default().push(one);
        }
    }
    let json = json!({
        "meta": { "api-version": "1.1" },
        "name": name,
        "versions": releases.keys().map(|(_, text)| text).collect::<Vec<_>>(),
        "files": files.iter().map(Listed::json).collect::<Vec<_>>(),
    });
    // An index sends a client that asks for the project's own spelling to the normal one.
    let own = files.iter().filter_map(|one| one.metadata.get("Name")).filter(|own| own.parse().as_ref() == Ok(name));
    let spellings: BTreeSet<_> = own.filter(|own| own.len() == name.as_str().len()).chain([name.to_string()]).collect();
    let paths: Vec<_> =
        folders.iter().flat_map(|folder| spellings.iter().map(move |name| format!("{folder}{name}/"))).collect();
    index_page(&paths, name.as_str(), &files.iter().map(Listed::anchor).collect::<String>(), json.to_string(), table)?;
    for ((_, version), files) in releases.iter().filter(|_| with_releases) {
        table.document(&format!("{prefix}pypi/{name}/{version}/json"), JSON, release(prefix, name, version, files))?;
    }
    Ok(())
}

fn release(prefix: &str, name: &Name, version: &str, files: &[&Listed<'_>]) -> Template {
    let described = files.iter().max_by_key(|one| one.metadata_sha256.is_some()).map(|one| &one.metadata);
    let field = |field| described.and_then(|metadata| metadata.get(field));
    let info = json!({
        "name": name,
        "version": version,
        "summary": field("Summary").unwrap_or_default(),
        "requires_dist": described.map(|metadata| metadata.all("Requires-Dist")).filter(|lines| !lines.is_empty()),
        "requires_python": field("Requires-Python"),
        "yanked": files.iter().all(|one| one.yanked.is_some()),
    });
    let mut document = Template::from(format!("{{\"info\":{info},\"urls\":["));
    for (at, one) in files.iter().enumerate() {
        let rest = json!({
            "filename": one.file.artifact.name,
            "digests": { "sha256": one.file.blob.sha256 },
            "packagetype": if pep::is_wheel(&one.file.artifact.name) { "bdist_wheel" } else { "sdist" },
            "requires_python": one.metadata.get("Requires-Python"),
            "size": one.file.blob.size,
            "upload_time_iso_8601": one.file.artifact.released,
            "yanked": one.yanked.is_some(),
        });
        document.push(if at == 0 { "{\"url\":\"" } else { ",{\"url\":\"" }).url_of(&format!("{prefix}packages/"));
        document.push(one.link()).push("\",").push(&rest.to_string()[1..]);
    }
    document.push("]}\n");
    document
}
