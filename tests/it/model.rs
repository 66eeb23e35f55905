//! Random histories. After every step, each channel serves exactly one complete signed snapshot.

use std::collections::BTreeMap;

use crate::support::{Random, Run, Server, World, eventually, noise};

const CHANNELS: [&str; 2] = ["agents", "tools"];
const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

type Files = BTreeMap<&'static str, Vec<u8>>;

#[derive(Default)]
struct Channel {
    files: Files,
    /// Each release that was signed, from 1: its snapshot's id and its files.
    built: Vec<(String, Files)>,
    active: usize,
    guard: usize,
}

struct History {
    world: World,
    server: Server,
    random: Random,
    channels: [Channel; 2],
    /// Files on their way, and files that have arrived once.
    in_transit: Vec<String>,
    arrived: Vec<String>,
    key: usize,
    steps: Vec<String>,
}

impl History {
    fn new(seed: u64) -> Self {
        let world = World::in_memory();
        for name in CHANNELS {
            world.write(format!("{name}/sealift.toml"), format!("channel = \"{name}\"\n[[file]]\npath = \"data\""));
        }
        world.sh("cd keys/private; mv release 0; mv release.pub 0.pub").ok();
        let (channels, in_transit, arrived, steps) = Default::default();
        Self { server: world.serve(""), world, random: Random(seed), channels, in_transit, arrived, key: 0, steps }
    }

    fn build(&mut self, index: usize, whole: bool) -> Vec<String> {
        let (name, channel) = (CHANNELS[index], &mut self.channels[index]);
        for _ in 0..self.random.below(3) + usize::from(channel.files.is_empty()) {
            // Few seeds, so that releases and channels share blobs, and old ones come back.
            let (file, bytes) = (NAMES[self.random.below(NAMES.len())], noise(self.random.below(9) as u64, 9000));
            self.world.write(format!("{name}/data/{file}"), &bytes);
            channel.files.insert(file, bytes);
        }
        let base = channel.built.len().saturating_sub(self.random.below(2));
        let since =
            if base > 0 && !whole && self.random.below(3) > 0 { format!("--since {base}") } else { String::new() };
        let parts = if self.random.below(3) == 0 { "--part-size 48KiB" } else { "" };
        let report = self.world.build(format!("{name} --json {since} {parts}")).ok().json();
        channel.built.push((report["snapshot"].as_str().unwrap().into(), channel.files.clone()));
        report["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().into()).collect()
    }

    fn import(&mut self, path: &str) {
        let outcome = self.world.depot("import").arg(path).run();
        assert!([0, 3, 4].contains(&outcome.code), "{outcome:?} after {:#?}", self.steps);
    }

    /// Gives the release that the operator chose, if any, and whether anything may become active.
    fn step(&mut self) -> (Option<(usize, usize)>, bool) {
        let index = self.random.below(2);
        let choice = self.random.below(20);
        let some = |random: &mut Random, files: &[String]| (!files.is_empty()).then(|| random.below(files.len()));
        self.steps.push(format!("{choice} on {}, with {:?} in transit", CHANNELS[index], self.in_transit));
        match (choice, some(&mut self.random, &self.in_transit), some(&mut self.random, &self.arrived)) {
            (0..=6, Some(any), _) => {
                let path = self.in_transit.remove(any);
                self.import(&path);
                self.arrived.push(path);
                return (None, true);
            }
            (7, Some(lost), _) => drop(self.in_transit.remove(lost)),
            (8, _, Some(repeated)) => {
                self.import(&self.arrived[repeated].clone());
                return (None, true);
            }
            (9, Some(any), _) => {
                let mut bytes = self.world.bytes(&self.in_transit[any]);
                let at = self.random.below(bytes.len());
                bytes[at] ^= 0x41;
                self.world.import_bytes(bytes).exits(3);
            }
            (10, ..) => {
                let sequence = 1 + self.random.below(self.channels[index].built.len().max(1));
                let outcome = self.world.depot(format!("activate {}.{sequence}", CHANNELS[index])).run();
                assert!([0, 2].contains(&outcome.code), "{outcome:?}");
                return ((outcome.code == 0).then_some((index, sequence)), false);
            }
            (11 | 12, ..) => drop(self.world.depot(format!("gc --keep {}", self.random.below(3))).ok()),
            (13, ..) if self.key < 4 => {
                self.key += 1;
                let (old, new) = (self.key - 1, self.key);
                self.world.sh(format!("for change in 'add release --generate {new}' 'remove keys/private/{old}' sign; do sealift trust $change --keys keys; done")).ok();
            }
            _ => {
                let files = self.build(index, false);
                self.in_transit.extend(files);
            }
        }
        (None, false)
    }

    fn check(&mut self, chosen: Option<(usize, usize)>, may_advance: bool) {
        let status = self.world.depot("status --json").ok().json();
        for (index, (name, channel)) in CHANNELS.iter().zip(&mut self.channels).enumerate() {
            let reported = status["channels"]
                .as_array()
                .unwrap()
                .iter()
                .find(|report| report["name"] == *name)
                .cloned()
                .unwrap_or_default();
            let active = reported["active"]["sequence"].as_u64().unwrap_or(0) as usize;
            match chosen.filter(|(which, _)| *which == index) {
                Some((_, sequence)) => assert_eq!(active, sequence),
                None => assert!(
                    active == channel.active || (may_advance && active > channel.guard),
                    "{name} went to {active}: {:#?}",
                    self.steps
                ),
            }
            (channel.active, channel.guard) = (active, channel.guard.max(active));
            let kept =
                reported["kept"].as_array().into_iter().flatten().map(|sequence| sequence.as_u64().unwrap() as usize);
            let views =
                kept.map(|sequence| (format!("{name}.{sequence}"), sequence)).chain([(name.to_string(), active)]);
            for (reference, sequence) in views {
                let expected = sequence.checked_sub(1).map(|index| &channel.built[index]);
                let id = expected.map(|(id, _)| id.as_str());
                eventually(&format!("the server to show {reference}"), || {
                    self.server.get(&format!("/{reference}/setup.sh")).header("sealift-snapshot") == id
                });
                for file in NAMES {
                    let response = self.server.get(&format!("/{reference}/files/local/data/{file}"));
                    let found = (response.status != 404).then_some(&response.body);
                    assert!(
                        found == expected.and_then(|(_, files)| files.get(file)),
                        "{reference}/{file}: {:#?}",
                        self.steps
                    );
                }
            }
        }
        // The server's cache could hide a blob that is gone.
        self.world.depot("fsck").ok();
    }
}

#[test]
fn random_histories_always_serve_one_complete_signed_snapshot() {
    let seeds = std::env::var("SEALIFT_MODEL_SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut history = History::new(seed);
        for _ in 0..70 {
            let (chosen, may_advance) = history.step();
            history.check(chosen, may_advance);
        }
        // Whatever went before, one whole bundle brings a channel up to date.
        for index in 0..CHANNELS.len() {
            history.build(index, true).iter().for_each(|path| history.import(path));
            history.check(None, true);
            assert_eq!(history.channels[index].active, history.channels[index].built.len(), "seed {seed}");
        }
    }
}
