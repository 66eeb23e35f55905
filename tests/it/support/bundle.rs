//! Bundles taken apart and put together without the program's help, for tampering and forging.

use std::io::Read;

use serde_json::Value;

use super::{Run, World, sha256};

/// Its members by name, decompressed.
#[derive(Clone)]
pub struct Bundle {
    pub members: Vec<(String, Vec<u8>)>,
}

/// A blob as documents refer to it.
pub fn blob_ref(bytes: impl AsRef<[u8]>) -> String {
    format!(r#"{{"sha256":"{}","size":{}}}"#, sha256(&bytes), bytes.as_ref().len())
}

/// A line of a page. `rest` follows the blob: `}` closes the content, and more fields may come before or after it.
pub fn route(path: &str, media_type: &str, body: impl AsRef<[u8]>, rest: &str) -> String {
    format!("{{\"path\":\"{path}\",\"content\":{{\"type\":\"{media_type}\",\"blob\":{}{rest}}}\n", blob_ref(body))
}

pub fn tar_header(name: &str, size: u64, kind: tar::EntryType) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().to_vec()
}

impl World {
    /// Signs with `ssh-keygen` and a key in `keys/private/`.
    pub fn signature(&self, key: &str, namespace: &str, document: &[u8]) -> Vec<u8> {
        self.write("document", document);
        self.sh(format!("ssh-keygen -q -Y sign -n {namespace} -f keys/private/{key} <document")).ok().stdout.into()
    }

    /// The public half of a key in `keys/private/`, which is made if need be.
    pub fn public_key(&self, key: &str) -> String {
        let path = format!("keys/private/{key}");
        self.sh(format!("[ -e {path} ] || ssh-keygen -q -t ed25519 -N '' -f {path}; cut -d' ' -f1,2 {path}.pub"))
            .ok()
            .stdout
            .trim()
            .into()
    }

    /// Imports some bytes as a bundle.
    pub fn import_bytes(&self, bytes: impl AsRef<[u8]>) -> super::Outcome {
        self.write("given.sealift", bytes);
        self.depot("import given.sealift").run()
    }
}

impl Bundle {
    pub fn read(world: &World, path: &str) -> Self {
        let mut archive = tar::Archive::new(std::fs::File::open(world.path(path)).unwrap());
        let members = archive.entries().unwrap().map(Result::unwrap).map(|mut entry| {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes).unwrap();
            let name = entry.path().unwrap().to_str().unwrap().to_owned();
            name.strip_suffix(".zst")
                .map_or((name.clone(), bytes.clone()), |name| (name.into(), zstd::decode_all(&bytes[..]).unwrap()))
        });
        Self { members: members.collect() }
    }

    /// A signed release of `agents` with one page. `snapshot_fields` follow its `pages`.
    pub fn forge(world: &World, sequence: u64, page: &str, snapshot_fields: &str, blobs: &[&[u8]]) -> Self {
        let first: Value = serde_json::from_str(page.lines().next().unwrap()).unwrap();
        let listed =
            format!(r#"{{"first":{},"routes":{},"blob":{}}}"#, first["path"], page.lines().count(), blob_ref(page));
        let mut bundle = Self::of_snapshot(
            world,
            sequence,
            &format!("{{\"type\":\"snapshot\",\"format\":1,\"pages\":[{listed}]{snapshot_fields}}}\n"),
        );
        bundle.members.push((format!("pages/{}", sha256(page)), page.into()));
        bundle.members.extend(blobs.iter().map(|blob| (format!("blobs/{}", sha256(blob)), blob.to_vec())));
        bundle
    }

    /// A signed release of `agents` under root 1, with this snapshot and nothing below it.
    pub fn of_snapshot(world: &World, sequence: u64, snapshot: &str) -> Self {
        let root = world.read("keys/trust/1/root.json");
        let release = format!(
            "{{\"type\":\"release\",\"format\":1,\"site\":\"{}\",\"channel\":\"agents\",\"sequence\":{sequence},\"created\":\"2020-01-01T00:00:00Z\",\"snapshot\":{}}}\n",
            sha256(&root),
            blob_ref(snapshot)
        );
        let members = [
            ("label".into(), Vec::new()),
            ("roots/1/root.json".into(), root.into()),
            ("release.json".into(), release.into()),
            ("roots/1/1.sig".into(), world.read("keys/trust/1/1.sig").into()),
            (format!("snapshot/{}", sha256(snapshot)), snapshot.into()),
        ];
        Self { members: members.into() }.signed_by(world, &["release"])
    }

    /// The index of the first member whose name starts so.
    #[track_caller]
    pub fn position(&self, start: &str) -> usize {
        self.members.iter().position(|(name, _)| name.starts_with(start)).unwrap_or_else(|| panic!("no member {start}"))
    }

    pub fn get(&self, start: &str) -> &[u8] {
        &self.members[self.position(start)].1
    }

    #[track_caller]
    pub fn edited(mut self, start: &str, from: &str, to: &str) -> Self {
        let text = String::from_utf8(self.get(start).into()).unwrap();
        assert!(text.contains(from), "no `{from}` in {text}");
        let position = self.position(start);
        self.members[position].1 = text.replacen(from, to, 1).into();
        self
    }

    /// With these in place of the release's signatures.
    pub fn with_signatures(mut self, signatures: Vec<Vec<u8>>) -> Self {
        self.members.retain(|(name, _)| !(name.starts_with("release.") && name.ends_with(".sig")));
        let after = self.members.iter().rposition(|(name, _)| name.ends_with(".sig")).unwrap() + 1;
        self.members
            .splice(after..after, (1..).zip(signatures).map(|(number, text)| (format!("release.{number}.sig"), text)));
        self
    }

    pub fn signed_by(self, world: &World, keys: &[&str]) -> Self {
        let signatures =
            keys.iter().map(|key| world.signature(key, "sealift-release", self.get("release.json"))).collect();
        self.with_signatures(signatures)
    }

    /// With one more root, which has this text and these signers.
    pub fn with_root(mut self, world: &World, text: &str, signers: &[&str]) -> Self {
        let version = self.roots() + 1;
        let after =
            self.members.iter().rposition(|(name, _)| name.starts_with("roots/") && name.ends_with(".sig")).unwrap()
                + 1;
        let signatures = (1..).zip(signers).map(|(number, key)| {
            (format!("roots/{version}/{number}.sig"), world.signature(key, "sealift-root", text.as_bytes()))
        });
        self.members.splice(after..after, signatures);
        self.members.insert(version, (format!("roots/{version}/root.json"), text.into()));
        self
    }

    fn roots(&self) -> usize {
        self.members.iter().filter(|(name, _)| name.ends_with("/root.json")).count()
    }

    /// With a label that fits the members, as anybody can write one.
    pub fn relabelled(mut self) -> Self {
        let release: Value = serde_json::from_slice(self.get("release.json")).unwrap_or_default();
        let name = format!(
            "{}.{}",
            release["channel"].as_str().unwrap_or("agents"),
            release["sequence"].as_u64().unwrap_or(1)
        );
        let line = format!(
            "{{\"type\":\"label\",\"format\":1,\"roots\":{},\"release\":\"{name}\",\"part\":{{\"pack\":\"{}\",\"number\":1,\"of\":1}},\"members\":{},\"bytes\":0}}\n",
            self.roots(),
            sha256("pack"),
            self.members.len() - 1
        );
        self.members[0].1 = format!("{line}{}\n", sha256(&line)).into();
        self
    }

    /// Relabelled.
    pub fn bytes(&self) -> Vec<u8> {
        self.clone().relabelled().exact_bytes()
    }

    pub fn exact_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (name, data) in &self.members {
            bytes.extend(tar_header(name, data.len() as u64, tar::EntryType::Regular));
            bytes.extend(data);
            bytes.resize(bytes.len().next_multiple_of(512), 0);
        }
        bytes.resize(bytes.len() + 1024, 0);
        bytes
    }
}
