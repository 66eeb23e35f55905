//! The words that users see, as snapshots, so that a change of wording shows in review.
//!
//! After a change that is meant, run `INSTA_UPDATE=always tests/run cli::messages` and read the diff.

use super::{PROGRAMS, commands};
use crate::support::{Bundle, Reply, Run, Upstream, World};

/// Runs each line in a shell, and compares its exit status and both streams with the snapshot.
fn assert_session(name: &str, world: &World, lines: &[&str]) {
    let mut session = String::new();
    for line in lines {
        let store = if line.starts_with("sealift-depot") { "depot" } else { "builder" };
        let outcome = world.sh(line).env("SEALIFT_STORE", store).run();
        session += &format!("$ {line}\n");
        for (mark, stream) in [("out", &outcome.stdout), ("err", &outcome.stderr)] {
            session.extend(stream.lines().map(|text| format!("{mark}| {text}").trim_end().to_owned() + "\n"));
        }
        session += &format!("exit {}\n\n", outcome.code);
    }
    let varying = vec![
        (r"SHA256:[A-Za-z0-9+/]{43}", "[KEY]"),
        (r"\b[0-9a-f]{64}\b|\b[0-9a-f]{12}\b", "[DIGEST]"),
        (r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "[TIME]"),
        (r"\b\d+(\.\d+)? (B|[KMGT]iB)\b", "[SIZE]"),
        (r"\b\d+(\.\d+)? ?(ms|s|seconds?)\b", "[DURATION]"),
        (r"127\.0\.0\.1:\d+", "[UPSTREAM]"),
        (r"/[^ ]*/sealift-test-\w+", "[FOLDER]"),
        (r"confined \([^)]*\)", "confined ([LAYERS])"),
        // Columns are as wide as what was masked in them.
        (r"(\S)  +", "$1  "),
    ];
    insta::with_settings!({ filters => varying, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, session);
    });
}

#[test]
fn help() {
    let world = World::empty();
    for program in PROGRAMS {
        let mut text = world.sh(format!("{program} --help")).ok().stdout;
        for (typed, help) in commands(&world, program) {
            text += &format!("\n==== {typed} ====\n{help}");
        }
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(format!("help-{program}"), text);
        });
    }
}

#[test]
fn a_delivery_and_an_update() {
    let world = World::empty();
    world.manifest("[[file]]\npath = 'data'");
    world.write("data/a", "one");
    let lines = [
        "sealift plan",
        "sealift keygen --keys keys",
        "sealift build --keys keys --out first --with-trust",
        "echo two >data/b",
        "sealift build --keys keys --out second --locked",
        "sealift build --keys keys --out second --since 1",
        "sealift diff agents.1 agents.2",
        "sealift-depot import first",
        "sealift-depot init --trust first/trust",
        "sealift-depot import second",
        "sealift-depot verify first",
        "sealift-depot import first",
        "sealift-depot activate agents.1",
        "sealift-depot activate agents.9",
    ];
    assert_session("delivery", &world, &lines);
}

#[test]
fn mistakes_in_a_project() {
    let (world, upstream) = (World::empty(), Upstream::start(|_| Reply::status(404)));
    for (name, rest) in [
        ("key", "lokcs = []".into()),
        ("absent", "locks = ['Cargo.lock']".into()),
        ("merge", "locks = ['go.sum']".into()),
        ("encoding", "locks = ['requirements.txt']".into()),
        ("denied", "[[file]]\npath = 'go.sum'\n[policy]\ndeny = ['pkg:generic/local/go.*']".into()),
        ("gone", format!("[[file]]\nurl = '{}/tool.zip'", upstream.url)),
    ] {
        let rest: String = rest;
        world.write(format!("{name}.toml"), format!("channel = 'agents'\n{rest}\n"));
    }
    world.write("go.sum", "<<<<<<< ours\n");
    world.write("requirements.txt", b"six\n# caf\xe9\n");
    let lines = [
        "sealift lock",
        "sealift lock key.toml",
        "sealift lock absent.toml",
        "sealift lock merge.toml",
        "sealift lock encoding.toml",
        "sealift lock denied.toml",
        "sealift lock gone.toml",
        "sealift lock gone.toml --offline",
    ];
    assert_session("mistakes", &world, &lines);
}

#[test]
fn refused_bundles() {
    let world = World::of_files();
    world.build("").ok();
    world.public_key("stranger");
    let sound = Bundle::read(&world, "out/agents.1.sealift");
    let mut changed = sound.clone();
    changed.members[sound.position("release.json")].1.push(b' ');
    world.write("changed.sealift", changed.bytes());
    world.write("stranger.sealift", sound.signed_by(&world, &["stranger"]).bytes());
    world.write("short.sealift", &world.bytes("out/agents.1.sealift")[..4096]);
    world.write("text.sealift", "hello");
    let lines = [
        "sealift-depot import changed.sealift",
        "sealift-depot import stranger.sealift",
        "sealift-depot import short.sealift",
        "sealift-depot import text.sealift",
    ];
    assert_session("refusals", &world, &lines);
}
