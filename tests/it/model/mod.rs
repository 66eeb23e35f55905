//! Random histories, with lost and forged bundles, revocations, full disks, umasks, and damaged blobs and ledgers.
//! After every step, each channel serves exactly one complete signed snapshot that no stored root disowns.

mod check;

use std::collections::{BTreeMap, BTreeSet};

use crate::support::{Disk, Outcome, Random, Run, Server, World, noise, rot, with_own_mounts};

const CHANNELS: [&str; 2] = ["agents", "tools"];
const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
/// Few, so that releases and channels share blobs, and old ones come back.
const CONTENTS: usize = 9;
const MOST_KEYS: usize = 5;

type Files = BTreeMap<&'static str, Vec<u8>>;

struct Built {
    snapshot: String,
    files: Files,
    key: usize,
}

#[derive(Default)]
struct Channel {
    files: Files,
    /// Each release that was signed, from 1.
    built: Vec<Built>,
    /// What the depot showed when the channel was last sound. No release is 0.
    active: usize,
    kept: BTreeSet<usize>,
    ever_active: BTreeSet<usize>,
    is_damaged: bool,
}

/// What a step may have done to the active releases.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    MayAdvance,
    Chose { channel: usize, sequence: usize },
}

struct History {
    server: Server,
    disk: Disk,
    world: World,
    random: Random,
    channels: [Channel; 2],
    /// Files on their way, and files that have arrived once.
    in_transit: Vec<String>,
    arrived: Vec<String>,
    /// Key N is the release key of root N + 1.
    key: usize,
    revoked: BTreeSet<usize>,
    /// The blobs that have been damaged. No other may ever be missing from a kept release.
    rotted: BTreeSet<Vec<u8>>,
    steps: Vec<String>,
    /// The faults that have had an effect.
    met: BTreeSet<&'static str>,
}

/// One in nine is large enough to be served by its checksums.
fn content(seed: usize) -> Vec<u8> {
    noise(seed as u64, if seed == 0 { 270_000 } else { 9000 })
}

impl History {
    fn new(seed: u64) -> Self {
        let world = World::in_memory();
        for name in CHANNELS {
            world.write(format!("{name}/sealift.toml"), format!("channel = \"{name}\"\n[[file]]\npath = \"data\""));
        }
        world.sh("cd keys/private; mv release 0; mv release.pub 0.pub").ok();
        Self {
            disk: Disk::under(&world, "depot", 8),
            server: world.serve(""),
            world,
            random: Random(seed),
            channels: Default::default(),
            in_transit: Vec::new(),
            arrived: Vec::new(),
            key: 0,
            revoked: BTreeSet::new(),
            rotted: BTreeSet::new(),
            steps: Vec::new(),
            met: BTreeSet::new(),
        }
    }

    fn build(&mut self, index: usize, whole: bool) -> Vec<String> {
        let (name, channel) = (CHANNELS[index], &mut self.channels[index]);
        for _ in 0..self.random.below(3) + usize::from(channel.files.is_empty()) {
            let (file, bytes) = (NAMES[self.random.below(NAMES.len())], content(self.random.below(CONTENTS)));
            self.world.write(format!("{name}/data/{file}"), &bytes);
            channel.files.insert(file, bytes);
        }
        let base = channel.built.len().saturating_sub(self.random.below(2));
        let since =
            if base > 0 && !whole && self.random.below(3) > 0 { format!("--since {base}") } else { String::new() };
        let part_size = if channel.files.values().any(|bytes| bytes.len() > 9000) { "310KiB" } else { "48KiB" };
        let parts = if self.random.below(3) == 0 { format!("--part-size {part_size}") } else { String::new() };
        let report = self.world.build(format!("{name} --json {since} {parts}")).ok().json();
        let snapshot = report["snapshot"].as_str().unwrap().into();
        channel.built.push(Built { snapshot, files: channel.files.clone(), key: self.key });
        report["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().into()).collect()
    }

    /// Runs the depot under some umask, and now and then on a full disk, which it then also tells.
    fn depot(&mut self, arguments: &str) -> (Outcome, bool) {
        let (umask, is_full) = (["022", "027", "077"][self.random.below(3)], self.random.below(5) == 0);
        self.steps.push(format!("{arguments} under umask {umask}{}", if is_full { " on a full disk" } else { "" }));
        if is_full {
            self.disk.fill();
        }
        let outcome = self.world.sh(format!("umask {umask}; exec sealift-depot {arguments} --store depot")).run();
        self.disk.free();
        (outcome, is_full)
    }

    #[track_caller]
    fn expect(&self, outcome: &Outcome, codes: &[i32]) {
        assert!(codes.contains(&outcome.code), "{outcome:?} after {:#?}", self.steps);
    }

    /// A file that did not fit comes again.
    fn import(&mut self, path: String) -> Effect {
        let late = if self.random.below(4) == 0 { "--keep-late" } else { "" };
        let (outcome, was_full) = self.depot(&format!("import {late} {path}"));
        if was_full && outcome.code == 1 && path.starts_with("out/") {
            self.met.insert("full disk");
            self.in_transit.push(path);
        } else {
            self.expect(&outcome, &[0, 3, 4]);
            self.arrived.push(path);
        }
        self.note_mending(&outcome);
        Effect::MayAdvance
    }

    fn note_mending(&mut self, outcome: &Outcome) {
        for (name, channel) in CHANNELS.iter().zip(&mut self.channels) {
            if outcome.stderr.contains(&format!("mended the channel {name}")) {
                channel.is_damaged = false;
                self.met.insert("mended ledger");
            }
        }
    }

    fn activate(&mut self, index: usize) -> Effect {
        let sequence = 1 + self.random.below(self.channels[index].built.len().max(1));
        let (outcome, _) = self.depot(&format!("activate {}.{sequence}", CHANNELS[index]));
        self.expect(&outcome, if outcome.stderr.contains("has lost some of its files") { &[1] } else { &[0, 2] });
        self.note_mending(&outcome);
        if outcome.code == 0 { Effect::Chose { channel: index, sequence } } else { Effect::None }
    }

    /// A removal waits for the next release to bring it. A revocation crosses at once.
    fn replace_key(&mut self) -> Effect {
        let (old, how) = (self.key, ["remove", "revoke"][self.random.below(2)]);
        self.key += 1;
        let new = self.key;
        let changes = format!("'add release --generate {new}' '{how} keys/private/{old}' sign 'pack --out root-{new}'");
        self.world.sh(format!("for change in {changes}; do sealift trust $change --keys keys; done")).ok();
        if how == "remove" {
            return Effect::None;
        }
        self.revoked.insert(old);
        self.import(format!("root-{new}"))
    }

    fn damage_ledger(&mut self, index: usize) {
        let file = self.world.channel_path("depot", CHANNELS[index]);
        if self.channels[index].is_damaged || !file.exists() {
            return;
        }
        self.channels[index].is_damaged = true;
        match self.random.below(3) {
            0 => rot(&file, self.random.below(130) as u64),
            1 => rot(&self.world.ledger_path("depot", CHANNELS[index]), self.random.below(50) as u64),
            _ => std::fs::remove_file(file).unwrap(),
        }
    }

    fn damage_blob_and_fsck(&mut self) {
        let bytes = content(self.random.below(CONTENTS));
        let path = self.world.blob_path("depot", &bytes);
        if path.exists() {
            self.rotted.insert(bytes);
            rot(&path, self.random.below(9000) as u64);
        }
        let (outcome, _) = self.depot("fsck");
        self.expect(&outcome, &[0, 1]);
        if outcome.stdout.contains("corrupt blob") {
            self.met.insert("blob removed");
        }
        assert!(!path.exists(), "{:#?}", self.steps);
    }

    fn step(&mut self) -> Effect {
        let (index, choice) = (self.random.below(2), self.random.below(25));
        let some = |random: &mut Random, files: &[String]| (!files.is_empty()).then(|| random.below(files.len()));
        self.steps.push(format!("{choice} on {}, with {:?} in transit", CHANNELS[index], self.in_transit));
        match (choice, some(&mut self.random, &self.in_transit), some(&mut self.random, &self.arrived)) {
            (0..=8, Some(any), _) => {
                let path = self.in_transit.remove(any);
                return self.import(path);
            }
            (9, Some(lost), _) => drop(self.in_transit.remove(lost)),
            (10, _, Some(repeated)) => return self.import(self.arrived[repeated].clone()),
            (11, Some(any), _) => {
                let mut bytes = self.world.bytes(&self.in_transit[any]);
                let at = self.random.below(bytes.len());
                bytes[at] ^= 0x41;
                self.world.import_bytes(bytes).exits(3);
            }
            (12, ..) => return self.activate(index),
            (13 | 14, ..) => {
                let keep = self.random.below(3);
                let (outcome, _) = self.depot(&format!("gc --keep {keep}"));
                self.expect(&outcome, &[0]);
            }
            (15, ..) if self.key + 1 < MOST_KEYS => return self.replace_key(),
            (16, ..) => self.damage_ledger(index),
            (17, ..) => self.damage_blob_and_fsck(),
            _ => {
                let files = self.build(index, false);
                self.in_transit.extend(files);
            }
        }
        Effect::None
    }

    /// Whatever went before, one whole bundle brings a channel up to date.
    fn recover(&mut self) {
        for index in 0..CHANNELS.len() {
            let files = self.build(index, true);
            let outcome = self.world.depot("import").args(files).ok();
            self.note_mending(&outcome);
            self.check(Effect::MayAdvance);
            assert_eq!(self.channels[index].active, self.channels[index].built.len(), "{:#?}", self.steps);
        }
    }
}

#[test]
fn random_histories_always_serve_one_complete_signed_snapshot() {
    with_own_mounts(|| {
        let seeds = std::env::var("SEALIFT_MODEL_SEEDS").map_or(4, |count| count.parse().unwrap());
        let mut met = BTreeSet::new();
        for seed in 0..seeds {
            let mut history = History::new(seed);
            history.steps.push(format!("seed {seed}"));
            for _ in 0..80 {
                let effect = history.step();
                history.check(effect);
            }
            history.recover();
            met.append(&mut history.met);
        }
        assert_eq!(met, ["blob removed", "full disk", "mended ledger", "served release revoked"].into());
    });
}
