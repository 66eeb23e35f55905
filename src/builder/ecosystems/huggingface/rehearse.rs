//! The Hub's part in a rehearsal.

use serde::Deserialize;

use crate::builder::project::Project;
use crate::builder::rehearse::{Install, Miss, Remedy};
use crate::builder::setup::quote;
use crate::console::Result;

const SECTION: &str = "huggingface";

/// What a client is told of an entry.
#[derive(Deserialize)]
struct Entry {
    repo: String,
    kind: Option<String>,
    revision: Option<String>,
    upstream: Option<String>,
}

pub fn install_section(project: &Project) -> Result<Vec<Install>> {
    let entries: Vec<Entry> = project.manifest.get(SECTION)?.unwrap_or_default();
    let main_hub =
        entries.iter().find(|entry| entry.upstream.is_none()).or(entries.first()).map(|entry| &entry.upstream);
    let install = |Entry { repo, kind, revision, upstream }: &Entry| {
        let (kind, revision) = (kind.as_deref().unwrap_or("model"), revision.as_deref().unwrap_or("main"));
        let install = Install::of_section(format!("{kind} {repo}@{revision}"));
        let script = format!("hf download {} --repo-type {} --revision {}", quote(repo), quote(kind), quote(revision));
        // `setup.sh` points the client at one hub.
        if Some(upstream) == main_hub { install.with("hf", script) } else { install }
    };
    Ok(entries.iter().map(install).collect())
}

pub fn remedy(miss: &Miss) -> Option<Remedy> {
    let parts: Vec<_> = miss.path.as_ref()?.strip_prefix("hf/")?.split('/').collect();
    let (owner, name, is_dataset) = match parts[..] {
        ["api", "models", owner, name, ..] | [owner, name, "resolve", ..] if owner != "datasets" => {
            (owner, name, false)
        }
        ["api", "datasets", owner, name, ..] | ["datasets", owner, name, "resolve", ..] => (owner, name, true),
        _ => return None,
    };
    let fields =
        [("repo", format!("{owner}/{name}"))].into_iter().chain(is_dataset.then(|| ("kind", "dataset".into())));
    Some(Remedy::Entry { section: SECTION, fields: fields.collect() })
}
