//! The channels, and the settings that point clients at them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::address::{FileName, NOARCH};
use super::channels::Channel;
use super::package::{Fields, Package, Record};
use super::{Shared, archive, repodata};
use crate::builder::fetch::Blobs;
use crate::builder::model::Fetched;
use crate::builder::routes::{BINARY, JSON, RouteTable, TEXT, Template};
use crate::builder::toolkit::shell::quote;
use crate::console::{Error, Result};
use crate::format::Headers;
use crate::parallel;

const NO_DEFAULTS: &str = "nodefaults";
/// Other forms of an index, and extras, that clients try before the plain one.
pub const PROBES: [&str; 6] = [
    "/repodata.json.zst",
    "/repodata.json.bz2",
    "/repodata.jlap",
    "/repodata_shards.msgpack.zst",
    "/current_repodata.json",
    "/notices.json",
];

pub fn record(file: &Fetched<'_, Package>, blobs: Blobs<'_>) -> Result<Fields> {
    let mut fields = match &file.facts.record {
        Record::Whole(_) => Fields::new(),
        Record::Patch(_) => {
            let name = &file.artifact.name;
            blobs.noted(name, file.blob, || archive::index(blobs.open(file.blob)?, &FileName::parse(name)?))?
        }
    };
    fields.extend(file.facts.record.fields().clone());
    // A client would follow these away from the depot.
    fields.retain(|key, value| !value.is_null() && !["url", "channel", "fn"].contains(&key.as_str()));
    fields.insert("sha256".into(), file.blob.sha256.to_string().into());
    fields.insert("size".into(), file.blob.size.into());
    fields.insert("subdir".into(), file.facts.subdir.clone().into());
    Ok(fields)
}

pub fn render(shared: &Shared, packages: &[Fetched<'_, Package>], table: &mut RouteTable<'_>) -> Result<()> {
    let blobs = table.blobs;
    let records = parallel::map(packages, |file| record(file, blobs).map_err(|it| it.context(&file.artifact.purl)));
    let mut indexes: BTreeMap<(&str, &str), Vec<(&str, Fields)>> = BTreeMap::new();
    for Channel { name, source } in &shared.channels {
        let subdirs = shared.subdirs.iter().map(String::as_str).chain([NOARCH]);
        indexes.extend(subdirs.map(|subdir| ((name.as_str(), subdir), Vec::new())));
        if let Some(url) = source.url() {
            table.origin(url, &format!("conda/{name}/"))?;
        }
    }
    // The public host has an empty channel of this name, which conda asks for when an environment file lists it.
    indexes.extend(
        shared.subdirs.iter().map(String::as_str).chain([NOARCH]).map(|subdir| ((NO_DEFAULTS, subdir), Vec::new())),
    );
    for url in
        shared.channels.iter().filter_map(|one| one.source.url()).filter(|url| url.path().matches('/').count() == 1)
    {
        table.origin(&url.root().below(NO_DEFAULTS).below(""), &format!("conda/{NO_DEFAULTS}/"))?;
    }
    let mut has_pip = shared.library_has_pip;
    for (file, record) in packages.iter().zip(records) {
        let (Package { channel, subdir, .. }, record) = (file.facts, record?);
        let channel = shared.channels.iter().find(|known| known.source == *channel).ok_or_else(|| {
            Error::bad_input(format!("the lock does not list the channel of {}", file.artifact.purl))
                .hint("restore it from version control, or run `sealift lock --upgrade`")
        })?;
        let text = |key| record.get(key).and_then(|value| value.as_str());
        table.artifact(
            &format!("conda/{}/{subdir}/{}", channel.name, file.artifact.name),
            BINARY,
            file,
            text("license"),
        )?;
        has_pip |= text("name") == Some("pip");
        indexes.entry((&channel.name, subdir)).or_default().push((&file.artifact.name, record));
    }
    for ((name, subdir), records) in indexes {
        let (path, index) = (format!("conda/{name}/{subdir}/repodata.json"), repodata::write(subdir, records));
        // micromamba knows that conda-forge has this form, and so asks that channel for no other.
        table.document(&format!("{path}.zst"), BINARY, repodata::pack(index.as_ref())?)?;
        table.document(&path, JSON, index)?;
    }
    table.document("conda/urls.sed", TEXT, rewriter(&shared.channels))?;
    table.misses("conda/", Headers::default(), &PROBES)?;
    table.setup_by_calling(include_str!("setup.sh"), "sealift_conda", &setup_arguments(&shared.channels, has_pip));
    trust(table);
    Ok(())
}

pub fn trust(table: &mut RouteTable<'_>) {
    table.system_setup(include_str!("trust.sh"));
}

/// A sed script that turns the upstreams' URLs into the depot's, for files that no setting redirects.
fn rewriter(channels: &[Channel]) -> Template {
    let literal = |text: &str| -> String {
        text.chars().flat_map(|c| r".*[]^$\".contains(c).then_some('\\').into_iter().chain([c])).collect()
    };
    let mut remote: Vec<_> = channels.iter().filter_map(|it| Some((it.source.url()?, &it.name))).collect();
    // A label's channel is inside its owner's.
    remote.sort_by_key(|(url, _)| Reverse(url.as_url().as_str().len()));
    let mut script = Template::default();
    for (url, name) in remote {
        let (scheme, host, path) = (url.as_url().scheme(), literal(url.host()), literal(url.as_url().path()));
        let path_with_token = path.replace('/', r"\(/t/[^/]*\)\{0,1\}/");
        script.push(format!(r"s#{scheme}://\([^/@]*@\)\{{0,1\}}{host}{path_with_token}#"));
        script.url_of("conda/").push(format!("{name}/#g\nt\n"));
    }
    script
}

fn setup_arguments(channels: &[Channel], has_pip: bool) -> String {
    let pair = |Channel { name, source }: &Channel| {
        // JSON's spelling of a string is also YAML's and TOML's.
        let url = source.url().map(|url| serde_json::Value::from(url.to_string().trim_end_matches('/')).to_string());
        format!(" {} {}", quote(name), quote(&url.unwrap_or_default()))
    };
    let pairs: String = channels.iter().map(pair).collect();
    format!(" {has_pip}{pairs}")
}
