//! Releases of plain files, and what a depot makes of them.

use std::fs;

use super::{Outcome, Run, World};

/// Where the folder `data/` is served.
pub const DATA: &str = "/agents/files/local/data";

impl World {
    /// A world whose manifest carries `data/`, in which `version` says `1`.
    pub fn of_files() -> Self {
        Self::new().with_files()
    }

    pub fn with_files(self) -> Self {
        self.manifest("[[file]]\npath = \"data\"");
        self.write("data/version", "1");
        self
    }

    /// Builds the next release, in which `data/version` says this.
    #[track_caller]
    pub fn release(&self, version: impl ToString, arguments: &str) -> Outcome {
        self.write("data/version", version.to_string());
        self.build(arguments).ok()
    }

    /// The active release of `agents`.
    pub fn active(&self) -> Option<u64> {
        self.depot("status --json").ok().json()["channels"][0]["active"]["sequence"].as_u64()
    }

    /// What a new server gives for a file of `data/`.
    pub fn served(&self, name: &str) -> Option<Vec<u8>> {
        let response = self.serve("").get(&format!("{DATA}/{name}"));
        (response.status != 404).then(|| {
            assert_eq!(response.status, 200);
            response.body
        })
    }

    pub fn bytes(&self, relative: &str) -> Vec<u8> {
        fs::read(self.path(relative)).unwrap()
    }

    /// The events in a store's journal.
    pub fn journal(&self, store: &str) -> Vec<serde_json::Value> {
        self.read(format!("{store}/journal.jsonl")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Where a store keeps the blob with these bytes.
    pub fn blob_path(&self, store: &str, bytes: impl AsRef<[u8]>) -> std::path::PathBuf {
        let hex = super::sha256(bytes);
        self.path(format!("{store}/blobs/sha256/{}/{hex}", &hex[..2]))
    }

    /// Every file under a folder with its digest, to show that nothing changed.
    pub fn listing(&self, folder: &str) -> String {
        self.sh(format!("find {folder} -type f -exec sha256sum {{}} + | sort")).ok().stdout
    }
}
