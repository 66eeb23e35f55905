//! What must hold after every step of a history.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Built, CHANNELS, Effect, History, NAMES};
use crate::support::{Run, eventually};

fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or(0) as usize
}

impl History {
    pub fn check(&mut self, effect: Effect) {
        let status = self.world.depot("status --json").ok().json();
        let report =
            |list: &str, name| status[list].as_array().unwrap().iter().find(|one| one["name"] == name).cloned();
        for (index, name) in CHANNELS.into_iter().enumerate() {
            assert_eq!(report("damaged", name).is_some(), self.channels[index].is_damaged, "{:#?}", self.steps);
            if self.channels[index].is_damaged {
                eventually("a 503", || self.server.get(&format!("/{name}/setup.sh")).status == 503);
            } else {
                self.check_state(index, &report("channels", name).unwrap_or_default(), number(&status["root"]), effect);
                self.check_serving(index);
            }
        }
        assert_eq!(self.world.sh("find depot -name filler -prune -o ! -perm -o=r -print").ok().stdout, "");
    }

    fn has_all_files(&self, release: &Built) -> bool {
        release.files.values().all(|bytes| self.world.blob_path("depot", bytes).exists())
    }

    /// Holds what `status` says to what was built, revoked and stored.
    fn check_state(&mut self, index: usize, reported: &Value, root: usize, effect: Effect) {
        let (channel, steps) = (&self.channels[index], &self.steps);
        let active = number(&reported["active"]["sequence"]);
        let kept: BTreeSet<_> = reported["kept"].as_array().into_iter().flatten().map(number).collect();
        // Root N + 2 is the one that takes key N away.
        let is_revoked = |sequence: usize| {
            let key = channel.built[sequence - 1].key;
            self.revoked.contains(&key) && root >= key + 2
        };
        assert!(!kept.iter().any(|sequence| is_revoked(*sequence)), "a revoked release is kept: {steps:#?}");
        for new in kept.difference(&channel.kept) {
            assert!(self.has_all_files(&channel.built[new - 1]), "release {new} is kept but incomplete: {steps:#?}");
        }

        let guard = channel.ever_active.iter().copied().filter(|sequence| !is_revoked(*sequence)).max().unwrap_or(0);
        let fell_back = channel.active > 0 && is_revoked(channel.active);
        let is_right = match effect {
            Effect::Chose { channel, sequence } if channel == index => active == sequence,
            _ => active == channel.active || fell_back || (effect == Effect::MayAdvance && active > guard),
        };
        assert!(
            is_right && (active == 0 || kept.contains(&active)),
            "{} went to {active}: {steps:#?}",
            CHANNELS[index]
        );

        if fell_back {
            self.met.insert("served release revoked");
        }
        let channel = &mut self.channels[index];
        (channel.active, channel.kept) = (active, kept);
        channel.ever_active.extend(Some(active).filter(|active| *active > 0));
    }

    /// The server shows the kept releases and no other, each with its own files.
    fn check_serving(&self, index: usize) {
        let (name, channel) = (CHANNELS[index], &self.channels[index]);
        let release = |sequence: usize| channel.kept.contains(&sequence).then(|| &channel.built[sequence - 1]);
        let numbered = (1..=channel.built.len()).map(|sequence| (format!("{name}.{sequence}"), release(sequence)));
        for (reference, expected) in numbered.chain([(name.to_owned(), release(channel.active))]) {
            let wanted = expected.map_or((404, None), |release| (200, Some(release.snapshot.as_str())));
            eventually(&format!("the server to show {reference}"), || {
                let response = self.server.get(&format!("/{reference}/setup.sh"));
                (response.status, response.header("sealift-snapshot")) == wanted
            });
            let Some(release) = expected else { continue };
            for file in NAMES {
                let response = self.server.get(&format!("/{reference}/files/local/data/{file}"));
                // The server's cache could hide a blob that is gone, so the disk is asked too.
                let is_right = match release.files.get(file) {
                    None => response.status == 404,
                    Some(bytes) if self.world.blob_path("depot", bytes).exists() => response.body == *bytes,
                    Some(bytes) => self.rotted.contains(bytes) && (response.status == 500 || response.body == *bytes),
                };
                assert!(is_right, "{reference}/{file} answered {}: {:#?}", response.status, self.steps);
            }
        }
    }
}
