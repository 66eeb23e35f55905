//! The files of git's dumb HTTP protocol, and the settings that send git to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::address::Address;
use super::scratch::Scratch;
use super::{Pin, Repository};
use crate::builder::model::Fetched;
use crate::builder::routes::{BINARY, RouteTable, TEXT};
use crate::builder::toolkit::shell::quote;
use crate::console::{Error, IoContext, Result};
use crate::format::Headers;

/// A pack cannot be made again and compared, so its objects are held against the pins instead.
fn check(scratch: &Scratch, Repository { pins, refs, .. }: &Repository) -> Result<()> {
    let commits = || pins.iter().map(|pin| pin.commit.clone());
    let tips = || refs.values().cloned();
    let reached = scratch.feed(&["rev-list", "--objects", "--no-object-names", "--stdin"], commits().chain(tips()))?;
    let later = scratch.feed(&["rev-list", "--stdin"], tips().chain(commits().map(|commit| format!("^{commit}"))))?;
    let held = scratch.read(&["count-objects", "-v"])?;
    let held = held.lines().find_map(|line| line.strip_prefix("in-pack: ")?.parse().ok());
    if held != Some(reached.lines().count()) || !later.is_empty() {
        return Err(Error::failed("it has other objects too"));
    }
    Ok(())
}

/// `info/refs`, which also gives the commit behind each annotated tag.
fn list_refs(scratch: &Scratch, refs: &BTreeMap<String, String>) -> Result<String> {
    let peeled = refs.values().map(|id| format!("{id}^{{commit}}"));
    let commits = scratch.feed(&["cat-file", "--batch-check=%(objectname)"], peeled)?;
    let mut listing = String::new();
    for ((name, id), commit) in refs.iter().zip(commits.lines()) {
        if commit.contains(' ') {
            return Err(Error::failed(format!("{name} leads to no commit")));
        }
        listing += &format!("{id}\t{name}\n");
        if commit != id {
            listing += &format!("{commit}\t{name}^{{}}\n");
        }
    }
    Ok(listing)
}

fn serve(pack: &Fetched<'_, Repository>, table: &mut RouteTable<'_>) -> Result<()> {
    let (repository, scratch) = (pack.facts, Scratch::new()?);
    let examine = |file| {
        let (pack_name, index) = scratch.add_pack(file)?;
        check(&scratch, repository)?;
        Ok((pack_name, index, list_refs(&scratch, &repository.refs)?))
    };
    let (pack_name, index, refs) = examine(table.blobs.open(pack.blob)?).map_err(|cause: Error| {
        let error = Error::refused("its pack is not exactly the history of its pinned commits").detail(&cause);
        let error = cause.details().iter().fold(error, Error::detail);
        error.hint("find out who changed the lock; `sealift lock --upgrade` packs the repository anew")
    })?;
    let documents = [
        ("HEAD".into(), table.content(TEXT, format!("ref: {}\n", repository.head))?),
        ("info/refs".into(), table.content(TEXT, refs)?),
        ("objects/info/packs".into(), table.content(TEXT, format!("P {pack_name}.pack\n\n"))?),
        (format!("objects/pack/{pack_name}.idx"), table.content(BINARY, fs::read(&index).cannot("read", &index)?)?),
    ];
    // Servers answer with or without `.git`, and people rely on that.
    for suffix in ["", ".git"] {
        let prefix = format!("git/{}{suffix}/", repository.address()?.name());
        table.artifact(&format!("{prefix}objects/pack/{pack_name}.pack"), BINARY, pack, None)?;
        for (path, content) in &documents {
            table.route(&format!("{prefix}{path}"), content.clone())?;
        }
        // Git asks for loose objects and alternates before it turns to packs.
        table.misses(&format!("{prefix}objects/"), Headers::default(), &[""])?;
        for pin in &repository.pins {
            if let Some(url) = Address::parse(&pin.want.url)?.web_url(suffix) {
                table.origin(&url, &prefix)?;
            }
        }
    }
    Ok(())
}

/// The arguments of `sealift_git` that send a pin's clients here.
fn rewrites(pin: &Pin) -> Result<Vec<[String; 3]>> {
    let address = Address::parse(&pin.want.url)?;
    let (host, path) = (&address.host, address.bare_path());
    let usual = ["https://", "http://", "git://", "ssh://git@"].map(|scheme| format!("{scheme}{host}/"));
    let short = (!host.contains(':')).then(|| format!("git@{host}:"));
    let starts = usual.into_iter().chain(short).chain([address.start.clone()]);
    let mut rewrites: Vec<_> = starts.map(|start| [format!("{host}/"), start, String::new()]).collect();
    // Told to replace the registry's host in a lock's URLs, npm replaces a repository's too.
    if pin.contents.is_npm_package() && !path.contains(['"', '\\']) {
        rewrites.push([format!("{host}/{path}"), address.before_host(), format!("npm/{path}")]);
    }
    Ok(rewrites)
}

pub fn render(packs: &[Fetched<'_, Repository>], table: &mut RouteTable<'_>) -> Result<()> {
    let mut rules = BTreeSet::new();
    for pack in packs {
        serve(pack, table).map_err(|error| error.context(&pack.artifact.purl))?;
        for pin in &pack.facts.pins {
            rules.extend(rewrites(pin)?);
        }
    }
    let words: String =
        rules.iter().map(|rule| format!(" \\\n    {}", rule.each_ref().map(|word| quote(word)).join(" "))).collect();
    table.setup_by_calling(include_str!("setup.sh"), "sealift_git", &words);
    Ok(())
}
