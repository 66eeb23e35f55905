//! A hub on loopback, with paged listings and a second host for large files.

use std::process::Command;

use serde_json::{Value, json};
use sha2::Digest;

use crate::support::{Reply, Seen, Upstream, noise, sha256};

pub const OLD: &str = "1111111111111111111111111111111111111111";
pub const NEW: &str = "2222222222222222222222222222222222222222";

pub fn files(commit: &str) -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("config.json", format!("{{\"from\": \"{commit}\"}}").into()),
        ("data/a b+é#1.csv", "x,y\n1,2\n".into()),
        ("data/deep/empty.txt", Vec::new()),
        ("model.safetensors", noise(1, 300_000)),
        ("onnx/model.onnx", noise(2, 1000)),
    ]
}

fn row((path, bytes): &(&str, Vec<u8>)) -> Value {
    let id = sha1::Sha1::new().chain_update(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize();
    let id: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let mut row = json!({"type": "file", "path": path, "size": bytes.len(), "oid": id});
    if path.contains("model.") {
        row["lfs"] = json!({"oid": sha256(bytes), "size": bytes.len(), "pointerSize": 131});
        row["xetHash"] = sha256(path).into();
    }
    row
}

/// The model `acme/tiny` and the data set `acme/rows`, whose `main` is [`NEW`]. Large files are at `cdn`.
fn answer(seen: &Seen, cdn: &str) -> Reply {
    let (target, query) = seen.target.split_once('?').unwrap_or((&seen.target, ""));
    let commit = |revision: &str| match revision {
        "main" | NEW => Some(NEW),
        "refs%2Fpr%2F1" | OLD => Some(OLD),
        _ => None,
    };
    let date = |commit| if commit == NEW { "2026-07-01T10:00:00.000Z" } else { "2026-01-01T10:00:00.000Z" };
    let parts: Vec<_> = target[1..].split('/').collect();
    let reply = match parts[..] {
        ["api", "models", "tiny", ..] => {
            Some(Reply::status(307).header("Location", seen.target.replace("/tiny", "/acme/tiny")))
        }
        ["tiny", ..] => Some(Reply::status(307).header("Location", format!("/acme{target}"))),
        ["api", "models", "acme", name @ "tiny", what, revision]
        | ["api", "datasets", "acme", name @ "rows", what, revision] => commit(revision).map(|commit| match what {
            "revision" => {
                let tags = ["license:apache-2.0"];
                let info =
                    json!({"id": format!("acme/{name}"), "sha": commit, "lastModified": date(commit), "tags": tags});
                Reply::ok(info.to_string())
            }
            "commits" => Reply::ok(json!([NEW, OLD].map(|id| json!({"id": id, "date": date(id)}))).to_string()),
            _ => {
                assert!(query.contains("recursive=true"));
                let folder = json!({"type": "directory", "path": "data", "oid": OLD, "size": 0});
                let rows: Vec<_> = [folder].into_iter().chain(files(commit).iter().map(row)).collect();
                let page: usize = query.split_once("cursor=").map_or(0, |(_, page)| page.parse().unwrap());
                let reply = Reply::ok(json!(rows.chunks(2).nth(page)).to_string());
                // The second link is as a mirror would pass it on.
                let host = if page == 0 { format!("http://{}", seen.header("host").unwrap()) } else { cdn.into() };
                let next = format!("<{host}{target}?recursive=true&cursor={}>; rel=\"next\"", page + 1);
                if page < 2 { reply.header("Link", next) } else { reply }
            }
        }),
        ["acme", "tiny", "resolve", revision, ..] | ["datasets", "acme", "rows", "resolve", revision, ..] => {
            let file =
                files(revision).into_iter().find(|(path, _)| seen.path().ends_with(&format!("{revision}/{path}")));
            file.map(|(path, bytes)| match path.contains("model.") {
                true => Reply::status(302).header("Location", format!("{cdn}/{}?signature=s", sha256(bytes))),
                false => Reply::ok(bytes),
            })
        }
        _ => None,
    };
    reply.unwrap_or(Reply::status(404))
}

pub struct Hub {
    pub api: Upstream,
    pub cdn: Upstream,
}

impl Hub {
    pub fn start() -> Self {
        Self::altered(|_, reply| reply)
    }

    pub fn altered(alter: impl Fn(&Seen, Reply) -> Reply + Send + Sync + 'static) -> Self {
        let cdn = Upstream::start_at("127.0.0.2", |seen| {
            let file =
                files(NEW).into_iter().find(|(_, bytes)| seen.target == format!("/{}?signature=s", sha256(bytes)));
            file.map_or(Reply::status(403), |(_, bytes)| Reply::ok(bytes))
        });
        let cdn_url = cdn.url.clone();
        Self { api: Upstream::start(move |seen| alter(seen, answer(seen, &cdn_url))), cdn }
    }

    /// Replaces some text in every answer.
    pub fn replacing(from: impl Into<String>, to: impl Into<String>) -> Self {
        let (from, to) = (from.into(), to.into());
        Self::altered(move |_, reply| Reply {
            body: String::from_utf8_lossy(&reply.body).replace(&from, &to).into(),
            ..reply
        })
    }

    pub fn used_by(&self, mut command: Command) -> Command {
        command.env("HF_ENDPOINT", &self.api.url);
        command
    }
}
