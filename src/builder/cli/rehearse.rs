//! `sealift rehearse`: proves with real clients and no network that the snapshot is enough.

use serde_json::json;

use super::shared::{ProjectArgs, make_snapshot};
use crate::builder::fetch::Base;
use crate::builder::rehearse::{self, Crossing, Outcome, Rehearsal, Verdict};
use crate::console::{self, Result, Status, units};
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// Add what was missing to the manifest, for you to review. Nothing is fetched for it yet
    #[arg(long)]
    fix: bool,

    /// Report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    options: rehearse::Options,

    #[command(flatten)]
    project: ProjectArgs,
}

fn show(verdict: &Verdict) -> Result<()> {
    let outcome = match verdict.outcome {
        Outcome::Passed => "passed",
        Outcome::PassedWithMisses => "with misses",
        Outcome::Failed => "failed",
        Outcome::NotRehearsed => "not rehearsed",
    };
    let reason = verdict.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    console::print(format_args!("{outcome:13}  {}{reason}", verdict.check))?;
    for line in &verdict.output {
        console::note(format_args!("    | {line}"));
    }
    verdict.misses.iter().try_for_each(|miss| console::print(format_args!("{:13}    missing {}", "", miss.wanted())))
}

pub fn run(args: Args, store: &Store) -> Result<Status> {
    let writer = store.lock()?;
    let project = args.project.open(store)?;
    let checks = rehearse::plan(&project)?;
    let snapshot =
        make_snapshot(&writer, &project, args.project.fetching, args.project.pinning(), None, &Base::default())?;
    let crossing = Crossing::make(store, &project.channel, snapshot)?;
    project.hash_cache.save();
    drop(writer);

    let rehearsal = Rehearsal::new(args.options, crossing, &project, store, &checks)?;
    let crossed = Verdict::new(&format!("pack and import of snapshot {}", snapshot.sha256), Outcome::Passed, None);
    let mut verdicts = Vec::new();
    for verdict in std::iter::once(Ok(crossed)).chain(checks.iter().map(|check| rehearsal.run(check))) {
        let verdict = verdicts.push_mut(verdict?);
        if !args.json {
            show(verdict)?;
        }
    }

    let mut found = rehearse::Remedies::default();
    checks.iter().zip(&verdicts[1..]).for_each(|(check, verdict)| found.add(check, verdict));
    let (lines, remedies, manifest) = (found.lines(), found.ready, project.manifest.file.path.display());
    if args.json {
        console::print_json(&json!({ "snapshot": snapshot.sha256, "checks": verdicts, "manifest": lines }))?;
    } else if !lines.is_empty() {
        console::print("")?;
        console::print(format_args!("# These lines in {manifest} would carry what was missing:"))?;
        lines.lines().try_for_each(console::print)?;
    }
    if !remedies.is_empty() {
        console::note("package code chose these names, so review them before anything is fetched");
        if !args.fix {
            console::note("`sealift rehearse --fix` adds them");
        } else if let added @ 1.. = rehearse::fix(&project.manifest, &remedies)? {
            console::note(format_args!("added {} to {manifest}; now rehearse again", units::count(added, "item")));
        } else {
            console::note(format_args!("{manifest} has them already; check its `[policy]` and versions"));
        }
    }
    let status = |verdict: &Verdict| match verdict.outcome {
        Outcome::Passed => Status::Done,
        Outcome::Failed => Status::Failed,
        Outcome::PassedWithMisses | Outcome::NotRehearsed => Status::Incomplete,
    };
    Ok(verdicts.iter().map(status).fold(Status::Done, Status::worst))
}
