//! The odd corners of each lock format, and files that are not what they should be.

use crate::support::{Run, World};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Each has a scoped package, an alias of `Real` (whose capital counts), something local, a tarball URL and a git entry.
const LOCKS: [(&str, &str); 6] = [
    (
        "package-lock.json",
        r#"{"lockfileVersion": 1, "dependencies": {
  "@s/a": {"version": "1.0.0", "resolved": false, "dependencies": {
    "alias": {"version": "npm:Real@2.0.0", "resolved": "https://npm.example.test/Real/-/Real-2.0.0.tgz"},
    "inner": {"version": "9.0.0", "bundled": true}}},
  "local": {"version": "file:../local"},
  "far": {"version": "https://user:s3cret@files.example.test/far.tgz"},
  "repo": {"version": "git+https://git.example.test/repo.git#COMMIT"}}}"#,
    ),
    (
        "pnpm-lock.yaml",
        "lockfileVersion: '6.0'
packages:
  /@s/a@1.0.0(Real@2.0.0):
    resolution: {integrity: sha1-2jmj7l5rSw0yVb/vlWAYkK/YBwk=}
  /Real@2.0.0:
    resolution: {tarball: 'https://npm.example.test/download/Real/2.0.0'}
  file:local:
    resolution: {directory: local, type: directory}
  '@files.example.test/far.tgz':
    resolution: {tarball: 'https://files.example.test/far.tgz'}
    name: far
  git.example.test/repo/COMMIT:
    resolution: {commit: 'COMMIT', repo: 'https://git.example.test/repo.git', type: git}
    name: repo
",
    ),
    (
        "pnpm-lock.yaml",
        "---
lockfileVersion: '9.0'
packages:
  Real@2.0.0:
    resolution: {integrity: sha1-2jmj7l5rSw0yVb/vlWAYkK/YBwk=}
---
lockfileVersion: '9.0'
packages:
  '@s/a@1.0.0':
    resolution: {integrity: sha1-2jmj7l5rSw0yVb/vlWAYkK/YBwk=}
  local@file:local.tgz:
    resolution: {tarball: 'file:local.tgz'}
  far@https://files.example.test/far.tgz:
    resolution: {tarball: 'https://files.example.test/far.tgz'}
  repo@git+https://git.example.test/repo.git#COMMIT:
    resolution: {commit: 'COMMIT', repo: 'https://git.example.test/repo.git', type: git}
",
    ),
    (
        "yarn.lock",
        r#"# yarn lockfile v1

"@s/a@^1", "@s/a@1.x":
  version "1.0.0"
  resolved "https://yarn.example.test/@s/a/-/a-1.0.0.tgz#da39a3ee5e6b4b0d3255bfef95601890afd80709"
  dependencies:
    version "^7"

"alias@npm:Real@^2":
    version "2.0.0"

"local@file:../local":
  version "0.0.0"

"far@https://files.example.test/far.tgz":
  version ""
  resolved "https://files.example.test/far.tgz"

repo@owner/repo:
  version ""
  resolved "git+https://git.example.test/repo.git#COMMIT"
"#,
    ),
    (
        "yarn.lock",
        r#"__metadata:
  version: 8
"@s/a@patch:@s/a@npm%3A1#./a.patch":
  resolution: "@s/a@patch:@s/a@npm%3A1.0.0#./a.patch::version=1.0.0&hash=abc"
"alias@npm:Real@2":
  resolution: "Real@npm:2.0.0::__archiveUrl=https%3A%2F%2Fnpm.example.test%2FReal.tgz"
"local@workspace:.":
  resolution: "local@workspace:."
"far@https://files.example.test/far.tgz":
  resolution: "far@https://files.example.test/far.tgz"
"repo@https://git.example.test/repo.git":
  resolution: "repo@https://git.example.test/repo.git#commit=COMMIT"
"#,
    ),
    (
        "bun.lock",
        r#"{
  "lockfileVersion": 1, // a comment, with a "quote
  "packages": {
    "@s/a": ["@s/a@1.0.0", "", { "bin": "a\",}", }, "sha1-2jmj7l5rSw0yVb/vlWAYkK/YBwk="],
    "@s/a/inner": ["inner@9.0.0", "", { "bundled": true }, ""],
    "alias": ["Real@2.0.0", "https://npm.example.test/Real/-/Real-2.0.0.tgz", {}, ""],
    "local": ["local@workspace:packages/local"],
    "far": ["far@https://files.example.test/far.tgz", {}],
    "repo": ["repo@git+https://git.example.test/repo.git#COMMIT", {}, "COMMIT"],
  }
}"#,
    ),
];

#[test]
fn every_format_gives_the_same_pins_however_it_was_saved_or_named() {
    let world = World::empty();
    let expected = [
        "pkg:npm/@s/a@1.0.0".to_owned(),
        "pkg:npm/Real@2.0.0".into(),
        "pkg:npm/far?download_url=https://files.example.test/far.tgz".into(),
        format!("pkg:npm/repo?vcs_url=git+https://git.example.test/repo.git@{COMMIT}"),
    ];
    for (name, text) in LOCKS {
        let text = text.replace("COMMIT", COMMIT);
        let windows = format!("\u{feff}{}", text.replace('\n', " \r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (name, bytes) in
            [(name.to_uppercase(), utf16), (name.into(), windows.into()), ("saved".into(), text.into_bytes())]
        {
            world.write(&name, bytes);
            let pins = world.sealift(format!("pins {name}")).ok().stdout;
            let pins = percent_encoding::percent_decode_str(&pins).decode_utf8_lossy();
            assert_eq!(Vec::from_iter(pins.lines()), expected, "{name}");
        }
    }
}

#[test]
fn a_bad_lock_gets_a_message_that_names_the_cause() {
    let world = World::empty();
    let entry =
        |fields: &str| format!("{{\"lockfileVersion\": 3, \"packages\": {{\n\"node_modules/a\": {{{fields}}}}}}}");
    for (name, text, message) in [
        ("bun.lockb", "#!/usr/bin/env bun\n\0", "--save-text-lockfile"),
        ("bun.lock", r#"{"lockfileVersion": 7, "packages": []}"#, "it has version 7"),
        ("package-lock.json", r#"{"lockfileVersion": 4, "packages": []}"#, "it has version 4"),
        ("pnpm-lock.yaml", "lockfileVersion: '12.0'\npackages: [new]", "it has version 12.0"),
        ("pnpm-lock.yaml", "lockfileVersion: 5.4", "have pnpm 8 convert it"),
        ("yarn.lock", "__metadata:\n  version: 99\nnew: [shape]", "it has version 99"),
        ("yarn.lock", "# yarn lockfile v1\n<<<<<<< HEAD\n", "yarn.lock:2: it has merge-conflict markers"),
        ("yarn.lock", "# yarn lockfile v1\na@1:\n  resolved \"x\"", "yarn.lock:2: a has no `version`"),
        ("yarn.lock", "<html>", "yarn.lock:1: expected a line like"),
        ("yarn.lock", "", "it is empty"),
        ("package-lock.json", "{}", "it has no `lockfileVersion`"),
        ("package-lock.json", "{\n\"packages\": {", "package-lock.json:2: EOF"),
        ("package-lock.json", &entry(r#""version": "../1""#), "package-lock.json:2: `a@../1` is not a package's"),
        ("package-lock.json", &entry(r#""version": "1.0.0", "integrity": "md5-AA==""#), ":2: the integrity of a"),
    ] {
        world.write(name, text);
        world.sealift(format!("pins {name}")).run().exits(2).says(message).says("hint: ");
    }
}

#[test]
fn endless_nesting_takes_neither_the_stack_nor_hours() {
    let (world, depth) = (World::empty(), 50_000);
    let level = r#""dependencies":{"a":{"version":"1.0.0","#;
    world.write("package-lock.json", format!(r#"{{{}"dev":true{}}}"#, level.repeat(depth), "}}".repeat(depth)));
    world.sealift("pins package-lock.json").run().exits(2).says("over 64 deep");

    let patches = "a@patch:".repeat(depth);
    world.write("yarn.lock", format!("__metadata:\n  version: 8\na:\n  resolution: {patches}a@npm:1.0.0\n"));
    world.manifest("locks = [\"yarn.lock\"]");
    world.write(".npmrc", format!("//npm.example.test/:_authToken={}", "${UNSET?}".repeat(4 * depth)));
    world.sealift("lock --offline").run().exits(1).says("as `patch:`");
}
