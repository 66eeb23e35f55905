//! Platforms, as node and its packages name them.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::builder::model::{Arch, Os, Platform};

/// A package's `os`, `cpu` and `libc`. An empty list allows all, and `!name` forbids one.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    #[serde(deserialize_with = "one_or_many")]
    pub(super) os: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub(super) cpu: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub(super) libc: Vec<String>,
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let values = match Value::deserialize(deserializer)? {
        Value::Array(values) => values,
        one => vec![one],
    };
    Ok(values.iter().filter_map(Value::as_str).map(Into::into).collect())
}

impl Limits {
    /// Yarn's `os=linux & (cpu=x64 | cpu=arm64) & !libc=musl`.
    pub fn of_conditions(text: &str) -> Self {
        let mut limits = Self::default();
        for (key, value) in text.split(['&', '|', '(', ')', ' ']).filter_map(|word| word.split_once('=')) {
            let value = if key.starts_with('!') { format!("!{value}") } else { value.into() };
            match key.trim_start_matches('!') {
                "os" => limits.os.push(value),
                "cpu" => limits.cpu.push(value),
                "libc" => limits.libc.push(value),
                _ => {}
            }
        }
        limits
    }

    pub fn allow(&self, platform: Platform) -> bool {
        let allows = |list: &[String], ours: &str| {
            !list.iter().any(|item| item.strip_prefix('!') == Some(ours))
                && (list.iter().all(|item| item.starts_with('!'))
                    || list.iter().any(|item| item == ours || item == "any"))
        };
        let libc = if platform.os == Os::LinuxMusl { "musl" } else { "glibc" };
        allows(&self.os, systems(platform)[0]) && allows(&self.cpu, processors(platform)[0]) && allows(&self.libc, libc)
    }
}

/// Node's own word comes first.
fn systems(platform: Platform) -> &'static [&'static str] {
    match platform.os {
        Os::Linux => &["linux"],
        Os::LinuxMusl => &["linux", "linuxmusl"],
        Os::Macos => &["darwin", "macos"],
        Os::Windows => &["win32", "windows"],
    }
}

fn processors(platform: Platform) -> &'static [&'static str] {
    match platform.arch {
        Arch::X86_64 => &["x64", "64", "amd64", "universal"],
        Arch::Aarch64 => &["arm64", "aarch64", "universal"],
    }
}

/// Whether a package is for a platform, going by its name: all that is known of one that a lock has dropped.
pub fn is_named_for(name: &str, platform: Platform) -> bool {
    let has = |words: &[&str]| name.split(['/', '-', '.', '_']).any(|word| words.contains(&word));
    let other_libc: &[&str] = if platform.os == Os::LinuxMusl { &["gnu", "glibc"] } else { &["musl", "android"] };
    has(systems(platform)) && has(processors(platform)) && !has(other_libc)
}
