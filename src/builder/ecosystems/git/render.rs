//! The files of git's dumb HTTP protocol, and the settings that send git to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::address::Address;
use super::scratch::Scratch;
use super::{Facts, Pin, Repository};
use crate::builder::model::Fetched;
use crate::builder::routes::{BINARY, RouteTable, TEXT};
use crate::builder::toolkit::shell::quote;
use crate::console::{Error, IoContext, Result};
use crate::format::{BlobRef, Content, Digest, Headers, encode_line};

type File<'a> = &'a Fetched<'a, Facts>;

/// A pack cannot be made again and compared, so its objects are held against the pins instead.
fn check(scratch: &Scratch, Repository { pins, refs, .. }: &Repository) -> Result<()> {
    let commits = || pins.iter().map(|pin| pin.commit.clone());
    let tips = || refs.values().cloned();
    let reached = scratch.feed(&["rev-list", "--objects", "--no-object-names", "--stdin"], commits().chain(tips()))?;
    let later = scratch.feed(&["rev-list", "--stdin"], tips().chain(commits().map(|commit| format!("^{commit}"))))?;
    // One line for each object, even if two layers hold it.
    let held = scratch.read(&["cat-file", "--batch-all-objects", "--batch-check=-"])?;
    if held.lines().count() != reached.lines().count() || !later.is_empty() {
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

/// The repository's file with these bytes.
fn part<'a>(files: &BTreeMap<BlobRef, File<'a>>, blob: BlobRef) -> Result<File<'a>> {
    files.get(&blob).copied().ok_or_else(|| {
        Error::refused(format!("the lock has no line for its file {}", blob.sha256))
            .hint("the lock was edited or merged; restore it from version control, or run `sealift lock --upgrade`")
    })
}

/// Each pack's name, and the documents beside the packs with their paths.
type Described = (Vec<String>, Vec<(String, Content)>);

fn describe(repository: &Repository, packs: &[File<'_>], table: &mut RouteTable<'_>) -> Result<Described> {
    let opened = packs.iter().map(|pack| table.blobs.open(pack.blob)).collect::<Result<Vec<_>>>()?;
    let scratch = Scratch::new()?;
    let examine = || {
        let indexed = opened.into_iter().map(|file| scratch.add_pack(file)).collect::<Result<Vec<_>>>()?;
        check(&scratch, repository)?;
        Ok((indexed, list_refs(&scratch, &repository.refs)?))
    };
    let (indexed, refs) = examine().map_err(|cause: Error| {
        let error = Error::refused("its pack is not exactly the history of its pinned commits").detail(&cause);
        let error = cause.details().iter().fold(error, Error::detail);
        error.hint("find out who changed the lock; `sealift lock --upgrade` packs the repository anew, first in any included manifest")
    })?;
    let listing: String = indexed.iter().map(|(pack_name, _)| format!("P {pack_name}.pack\n")).collect();
    let mut documents = vec![
        ("HEAD".into(), table.content(TEXT, format!("ref: {}\n", repository.head))?),
        ("info/refs".into(), table.content(TEXT, refs)?),
        ("objects/info/packs".into(), table.content(TEXT, listing + "\n")?),
    ];
    for (pack_name, index) in &indexed {
        let content = table.content(BINARY, fs::read(index).cannot("read", index)?)?;
        documents.push((format!("objects/pack/{pack_name}.idx"), content));
    }
    Ok((indexed.into_iter().map(|(pack_name, _)| pack_name).collect(), documents))
}

fn serve(top: File<'_>, repository: &Repository, parts: &[File<'_>], table: &mut RouteTable<'_>) -> Result<()> {
    let files: BTreeMap<_, _> = parts.iter().copied().chain([top]).map(|file| (file.blob, file)).collect();
    for blob in repository.lfs.values().flat_map(|lfs| &lfs.files) {
        table.artifact(&format!("git-lfs/{}", blob.sha256), BINARY, part(&files, *blob)?, None)?;
    }
    let packs: BTreeSet<_> = repository.layers.iter().map(|layer| layer.pack).chain([top.blob]).collect();
    let packs = packs.into_iter().map(|blob| part(&files, blob)).collect::<Result<Vec<_>>>()?;
    let (blobs, kind) = (table.blobs, Digest::of(&encode_line(repository)).to_string());
    let (names, documents) = blobs.noted(&kind, top.blob, || describe(repository, &packs, table))?;
    let address = repository.address()?;
    let commits = repository.pins.iter().map(|pin| Ok(address.purl(&pin.commit)?.to_string()));
    let commits = commits.collect::<Result<BTreeSet<_>>>()?;
    // Servers answer with or without `.git`, and people rely on that.
    for suffix in ["", ".git"] {
        let prefix = format!("git/{}{suffix}/", address.name());
        for (pack, pack_name) in packs.iter().zip(&names) {
            table.artifact(&format!("{prefix}objects/pack/{pack_name}.pack"), BINARY, pack, None)?;
            table.also_holds(&commits);
        }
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

pub fn render(files: &[Fetched<'_, Facts>], table: &mut RouteTable<'_>) -> Result<()> {
    let (mut rules, mut lfs_servers) = (BTreeSet::new(), BTreeSet::new());
    for top in files {
        let Facts::Repository(repository) = top.facts else { continue };
        let name = repository.address()?.name();
        let parts: Vec<_> =
            files.iter().filter(|file| matches!(file.facts, Facts::Part { of } if *of == name)).collect();
        serve(top, repository, &parts, table).map_err(|error| error.context(&top.artifact.purl))?;
        for pin in &repository.pins {
            rules.extend(rewrites(pin)?);
        }
        lfs_servers.extend(repository.lfs.values().filter_map(|lfs| lfs.server.as_ref().map(ToString::to_string)));
    }
    let lfs_servers = lfs_servers.iter().filter(|url| !url.contains(['"', '\\']));
    let sections: String =
        lfs_servers.map(|url| format!("[lfs \"{url}\"]\n\tstandalonetransferagent = sealift\n")).collect();
    let texts = [include_str!("transport.sh"), include_str!("lfs-agent.sh"), &sections];
    let mut words: String = texts.map(|text| format!(" {}", quote(text))).concat();
    words.extend(rules.iter().map(|rule| format!(" \\\n    {}", rule.each_ref().map(|word| quote(word)).join(" "))));
    table.setup_by_calling(include_str!("setup.sh"), "sealift_git", &words);
    Ok(())
}
