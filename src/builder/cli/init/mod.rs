//! `sealift init`: finds records and lock files, and writes a manifest.

mod survey;
mod uncarried;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use self::survey::{Found, LeftOut};
use super::shared::shown;
use crate::builder::model::Platform;
use crate::builder::pipeline::AnyEcosystem;
use crate::builder::project::manifest;
use crate::builder::project::record::{self, Record};
use crate::console::{self, Error, IoContext, Result, Status, units};
use crate::format::{Channel, Digest};

/// How many files a warning names. The manifest names them all.
const FILES_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to search, and to write sealift.toml in
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// The channel's name, which agents will see in URLs
    #[arg(long, default_value = "agents")]
    channel: Channel,

    /// Give each recorded task a manifest and a channel of its own, over this one as their base
    #[arg(long)]
    per_task: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

const KEEP: &str = "# What an update would drop stays installable this long.\nkeep = \"90d\"\n";

/// A channel for each task, named after its folder. Where two would be alike, each gets a part of its path's digest.
fn channels(records: &[Record], base: &Channel) -> Vec<String> {
    let plain = |record: &Record| {
        let name = record.dir().file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        Vec::from_iter(name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())).join("-")
    };
    let names: Vec<_> = records.iter().map(plain).collect();
    let named = records.iter().zip(&names).map(|(record, name)| {
        if name.parse::<Channel>().is_ok_and(|own| own != *base)
            && names.iter().filter(|other| *other == name).count() == 1
        {
            return name.clone();
        }
        let (start, digest) = (&name[..name.len().min(50)], Digest::of(record.file.place(None).file.as_bytes()));
        format!("{}-{}", start.trim_end_matches('-'), &digest.short()[..8]).trim_start_matches('-').into()
    });
    named.collect()
}

/// Gives whether the file is new.
fn create(path: &Path, text: &str) -> Result<bool> {
    match File::create_new(path) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file.and_then(|mut file| file.write_all(text.as_bytes())).cannot("write", path).map(|()| true),
    }
}

/// Writes a manifest beside each record that has none, and gives them all.
fn write_tasks(records: &[Record], base: &Channel) -> Result<Vec<PathBuf>> {
    let mut manifests = Vec::new();
    for (record, channel) in records.iter().zip(channels(records, base)) {
        let up = "../".repeat(record.file.place(None).file.matches('/').count());
        let text = format!(
            "channel = \"{channel}\"\ninclude = [\"{up}{}\"]\nlocks = [\"{}\"]\n\
             # The list of packages could give the solution away.\npackage-list = false\n",
            manifest::DEFAULT_NAME,
            record::NAME
        );
        create(manifests.push_mut(record.dir().join(manifest::DEFAULT_NAME)), &text)?;
    }
    Ok(manifests)
}

/// `locks` are each with the name of their ecosystem, if they have one.
fn manifest_text(locks: &[(String, &str)], channel: &str, records: &[Record], left_out: &[LeftOut]) -> String {
    let quoted = |file: &str| toml::Value::from(file);
    let mut lines: String = locks.iter().map(|(lock, _)| format!("    {},\n", quoted(lock))).collect();
    let mut notes = String::new();
    for LeftOut { file, why, is_input } in left_out {
        if *is_input {
            lines += &format!("    # {}\n", console::escape(&format!("{},  # {why}", quoted(file))));
        } else {
            notes += &format!("# Not carried: {}\n", console::escape(&format!("{file}: {why}")));
        }
    }
    let platforms: BTreeSet<_> = records.iter().map(|record| record.task.platform.to_string()).collect();
    let platforms = if platforms.is_empty() { vec![Platform::DEFAULT.to_string()] } else { Vec::from_iter(platforms) };
    // A recorded task must find what its record says, and no version of an earlier recording.
    let keep = if records.is_empty() { KEEP } else { "" };
    let mut text = format!(
        "channel = \"{channel}\"\nplatforms = {}\n{keep}locks = [\n{lines}]\n{notes}",
        toml::Value::from(platforms)
    );
    for ecosystem in AnyEcosystem::all() {
        let section = (ecosystem.new_section)(locks.iter().any(|(_, owner)| *owner == ecosystem.name));
        if !section.is_empty() {
            text.extend(["\n", section]);
        }
    }
    text
}

/// One warning for each cause.
fn warn_of(left_out: &[LeftOut]) {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for LeftOut { file, why, .. } in left_out {
        by_cause.entry(why).or_default().push(file.as_str());
    }
    for (why, files) in by_cause {
        let (named, rest) = files.split_at(files.len().min(FILES_SHOWN));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        if why.starts_with(files[0]) && files.len() == 1 {
            console::warn(format_args!("not listed: {why}"));
        } else {
            console::warn(format_args!("not listed: {}{more}: {why}", named.join(", ")));
        }
    }
}

pub fn run(Args { dir, channel, per_task, json }: Args) -> Result<Status> {
    dir.read_dir().cannot_use("list", &dir)?;
    let path = dir.join(manifest::DEFAULT_NAME);
    let Found { mut locks, left_out, records, unrecorded } = survey::find(&dir)?;
    warn_of(&left_out);
    for task in &unrecorded {
        console::warn(format_args!("{0} has no record; `sealift record {0}` writes one", shown(task)));
    }
    if per_task && (records.is_empty() || dir.join(record::NAME).exists()) {
        return Err(Error::bad_input(format!("no folder below {} has a record", dir.display()))
            .hint("name the folder that the tasks are in, once `sealift record` has run on it"));
    }
    locks.extend(records.iter().filter(|_| !per_task).map(|record| (record.file.place(None).to_string(), "")));
    let text = manifest_text(&locks, channel.as_str(), &records, &left_out);
    let locks: Vec<_> = locks.into_iter().map(|(lock, _)| lock).collect();
    // Tasks may be added to a base that is there already.
    let is_new = create(&path, &text)?;
    if !is_new && !per_task {
        let error = Error::bad_input(format!("{} already exists, and is left as it is", path.display()));
        return Err(locks
            .iter()
            .fold(error, |error, lock| error.detail(format_args!("found {lock}")))
            .hint("add what it lacks to its `locks`"));
    }
    let tasks = if per_task { write_tasks(&records, &channel)? } else { Vec::new() };
    let texts = |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|path| path.to_string_lossy().into_owned()));
    if json {
        console::print_json(&serde_json::json!({
            "manifest": path.to_string_lossy(), "channel": channel, "locks": locks,
            "tasks": texts(&tasks), "unrecorded": texts(&unrecorded),
            "left_out": Vec::from_iter(left_out.iter().map(|one| serde_json::json!({ "file": one.file, "why": one.why }))),
        }))?;
    } else {
        locks.iter().chain(&texts(&tasks)).try_for_each(console::print)?;
    }
    if is_new {
        console::note(format_args!("wrote {} with {}", path.display(), units::count(locks.len(), "lock file")));
    }
    if records.len() > 1 && !per_task {
        console::warn("in one channel each task sees the others' versions and commits; `--per-task` keeps them apart");
    }
    if locks.is_empty() && !per_task {
        console::note(
            "next: list inputs in `locks`, or packages in a section such as `[pypi]`; there is nothing to build yet",
        );
        return Ok(Status::Done);
    }
    let named = if per_task { " MANIFEST..." } else { "" };
    console::note(format_args!(
        "next: `sealift keygen --keys keys` once, then `sealift build{named} --keys keys --out out`"
    ));
    Ok(Status::Done)
}
