//! `report --package`: the runs that downloaded a package or a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;

use super::line::{self, Line, Outcome};
use crate::console::{self, Result, Status, Table};
use crate::depot::recall::Target;
use crate::format::{Channel, Time};
use crate::review::identity;

#[derive(Serialize)]
struct Download {
    run: String,
    channel: Option<Channel>,
    package: String,
    first: Time,
}

pub fn run(files: &[PathBuf], target: &Target, json: bool) -> Result<Status> {
    let (mut firsts, mut doubts) = (BTreeMap::new(), BTreeSet::new());
    let mut near = BTreeSet::new();
    for path in files {
        let mut only_misses = None;
        let damaged = line::read(path, "an access log", "--access-log", |line| {
            let Line { time, client, run, outcome, sha256, holds, wanted, .. } = line;
            let (run, package) = (run.unwrap_or(client), identity(wanted.package.as_deref().unwrap_or_default()));
            *only_misses.get_or_insert(true) &= outcome == Outcome::Miss;
            let has_it = || {
                target.matches([package].into_iter(), sha256.into_iter())
                    || holds.iter().any(|held| target.may_be(held))
            };
            match outcome {
                Outcome::Cut if run.is_empty() => _ = doubts.insert("the log was full for a time".into()),
                Outcome::Cut => _ = doubts.insert(format!("{run} had used its share of the log")),
                Outcome::Download if has_it() => {
                    let first = firsts.entry((run, wanted.channel, package.to_owned())).or_insert(time);
                    *first = time.min(*first);
                }
                Outcome::Download if target.resembles(package) => _ = near.insert(package.to_owned()),
                _ => {}
            }
        })?;
        doubts.extend((damaged > 0).then(|| format!("{} has damaged lines", path.display())));
        doubts.extend(
            (only_misses == Some(true)).then(|| format!("{} has only misses, as a miss log does", path.display())),
        );
    }
    let runs = firsts.into_iter().map(|((run, channel, package), first)| Download { run, channel, package, first });
    let runs = Vec::from_iter(runs);
    doubts
        .extend(near.first().filter(|_| runs.is_empty()).map(|purl| format!("{purl} was downloaded; was that meant?")));
    if json {
        console::print_json(&serde_json::json!({ "runs": runs, "complete": doubts.is_empty() }))?;
    } else if runs.is_empty() {
        console::note(format_args!("the log has no download of {target}"));
    } else {
        let mut table = Table::new(["RUN", "CHANNEL", "PACKAGE", "FIRST"]);
        for Download { run, channel, package, first } in runs {
            table.row([run, channel.map_or("-".into(), |channel| channel.to_string()), package, first.to_string()]);
        }
        table.print()?;
    }
    doubts.iter().for_each(|why| console::warn(format_args!("this may not be all: {why}")));
    Ok(if doubts.is_empty() { Status::Done } else { Status::Incomplete })
}
