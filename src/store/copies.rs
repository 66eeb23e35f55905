//! Damaged channels, and what they are mended from: `copies/<SHA-256 of the name>` has a channel's file and its ledger.
//!
//! Nothing is ever served from a copy. It gives a damaged channel's name, tells `gc` which blobs that channel needs,
//! and preserves its rollback guard. Without the guard, any old bundle could pass for the newest.

use std::fs;
use std::path::PathBuf;

use super::channels::{POINTER_BYTES, parse_pointer, pointer};
use super::{COPIES, Event, LEDGERS, Marker, Store, Writer, list};
use crate::console::{self, Error, IoContext, Result};
use crate::format::{Channel, Digest, Document};
use crate::os::durable;
use crate::os::file::{read_capped, remove};
use crate::trust::Ledger;

/// A channel whose file or ledger cannot be read.
pub struct DamagedChannel {
    pub key: Digest,
    /// `None` if nothing that is left has it.
    pub name: Option<Channel>,
    pub copy: Option<Ledger>,
    /// It names the channel, and says how to mend it.
    pub error: Error,
}

impl DamagedChannel {
    /// The ledger that would mend it. An empty one has no rollback guard, so the operator must have asked for that.
    pub fn replacement(&self, channel: &Channel, may_start_anew: bool) -> Result<Ledger> {
        match &self.copy {
            Some(copy) => Ok(copy.clone()),
            None if may_start_anew => Ok(Ledger::new(channel.clone())),
            None => Err(self.error.clone()),
        }
    }
}

impl Store {
    pub(super) fn copy_path(&self, key: Digest) -> PathBuf {
        self.dir.join(format!("{COPIES}/{key}"))
    }

    /// The ledger in a channel's copy, unless that is damaged, or older than the channel's file.
    fn copy_bytes(&self, key: Digest) -> Option<Vec<u8>> {
        let bytes = read_capped(&self.copy_path(key), Ledger::MAX_BYTES + POINTER_BYTES as u64).ok()??;
        let (pointer, ledger) = bytes.split_at_checked(POINTER_BYTES)?;
        let digest = parse_pointer(pointer).filter(|digest| *digest == Digest::of(ledger))?;
        let current = self.ledger_digest(key).unwrap_or(None);
        current.is_none_or(|current| current == digest).then(|| ledger.to_vec())
    }

    /// Looks for a channel's name in what is left of any ledger. The key is the name's digest, so a match is certain.
    fn find_name(&self, key: Digest) -> Option<Channel> {
        let ledgers = list(&self.dir.join(LEDGERS)).unwrap_or_default();
        let ledgers = ledgers.iter().map(|name| self.dir.join(LEDGERS).join(name));
        [self.copy_path(key)].into_iter().chain(ledgers).find_map(|path| {
            let bytes = read_capped(&path, Ledger::MAX_BYTES).ok()??;
            let name = bytes.split(|byte| *byte == b'"').find(|text| Digest::of(text) == key)?;
            str::from_utf8(name).ok()?.parse().ok()
        })
    }

    /// Finds out what can be known of a channel that gave this error.
    pub fn damaged_channel(&self, key: Digest, cause: Error) -> DamagedChannel {
        let copy = self.copy_bytes(key).and_then(|bytes| Ledger::decode(&bytes).ok());
        let copy = copy.filter(|copy| Ledger::key(copy.channel()) == key);
        let name = copy.as_ref().map(|copy| copy.channel().clone()).or_else(|| self.find_name(key));
        let remedy = match (self.marker, &copy) {
            (Marker::Builder, _) => "to mend it, run `sealift restore` on its bundles",
            (Marker::Depot { .. }, Some(_)) => "to mend it, import a bundle of its newest release",
            (Marker::Depot { .. }, None) => {
                "its rollback guard is lost too, so check that a bundle is of its newest release, and import that \
                 with `--revive`; or give the channel up with `retire`"
            }
        };
        let shown = name.as_ref().map_or_else(|| format!("whose name has the SHA-256 {key}"), Channel::to_string);
        let error = cause.context(format_args!("the channel {shown} is damaged")).hint(remedy);
        DamagedChannel { key, name, copy, error }
    }
}

impl Writer {
    /// Gives a damaged channel its [`DamagedChannel::replacement`].
    #[cfg(feature = "builder")]
    pub fn mend(&self, damaged: &DamagedChannel, channel: &Channel, may_start_anew: bool) -> Result<()> {
        self.save_replacement(damaged, &damaged.replacement(channel, may_start_anew)?)
    }

    /// Saves a [`DamagedChannel::replacement`], and journals and logs that the channel was mended.
    pub fn save_replacement(&self, damaged: &DamagedChannel, ledger: &Ledger) -> Result<()> {
        let (channel, from_copy) = (ledger.channel(), damaged.copy.is_some());
        self.save_shrinking_ledger(ledger)?;
        self.journal(&Event::Mend { channel: channel.clone(), from_copy });
        if from_copy {
            console::note(format_args!("mended the channel {channel} from the copy of its ledger"));
        } else {
            console::warn(format_args!(
                "the channel {channel} starts anew, without its releases and its rollback guard"
            ));
        }
        Ok(())
    }

    pub(super) fn remove_copy(&self, key: Digest) -> Result<()> {
        let path = self.copy_path(key);
        if !fs::exists(&path).cannot("remove", &path)? {
            return Ok(());
        }
        remove(&path)?;
        durable::sync_parent(&path)
    }

    /// A failure is only a warning, since the ledger itself is in force.
    pub(super) fn save_copy(&self, key: Digest, ledger: &[u8]) {
        let (folder, path) = (self.dir.join(COPIES), self.copy_path(key));
        let bytes = [pointer(Digest::of(ledger)).as_bytes(), ledger].concat();
        let write = || {
            self.create_folder(&folder).cannot("create", &folder)?;
            self.write_file(&path, &bytes)
        };
        // If the write fails, the disk may be full. An old copy is of no use, so remove it to make room and try again.
        let mut written = write();
        if written.is_err() {
            written = remove(&path).and_then(|()| write());
        }
        if let Err(error) = written {
            console::warn(format_args!("{error}; a channel's ledger has no copy until a later command makes one"));
        }
    }

    /// Replaces the copies that are absent, damaged or out of date.
    pub(super) fn keep_copies(&self) {
        for key in self.channel_keys().unwrap_or_default() {
            if self.copy_bytes(key).is_none()
                && let Ok(Some(digest)) = self.ledger_digest(key)
                && let Ok(Some(ledger)) = self.ledger_bytes(digest)
            {
                self.save_copy(key, &ledger);
            }
        }
    }
}
