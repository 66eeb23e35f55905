//! What must not be carried or run.

use super::Forge;
use crate::support::Run;

#[test]
fn a_pack_with_more_or_less_than_its_pins_history_is_refused() {
    let forge = Forge::new();
    let world = &forge.world;
    let first = forge.change("tool", "save first");
    let second = forge.change("tool", "save second");
    for (packed, claimed) in [(&second, &first), (&first, &second)] {
        forge.carry("tool", &format!("rev = \"{packed}\""));
        world.sealift("lock --upgrade").ok();
        let lock = world.read("sealift.lock");
        // With the refs changed to match, and with the pinned commit alone changed.
        for (from, to) in
            [(packed.clone(), claimed.clone()), (format!("\"commit\":\"{packed}"), format!("\"commit\":\"{claimed}"))]
        {
            world.write("sealift.lock", lock.replace(&from, &to));
            world.build("--locked").run().exits(3).says("not exactly the history of its pinned commits");
        }
    }
}

#[test]
fn urls_and_revisions_stay_text_and_no_hook_runs() {
    let forge = Forge::new();
    let world = &forge.world;
    let commit = forge.change("tool", "save first");
    let touch = format!("touch {}", world.path("ran").display());
    let local = world.path("up/tool.git").display().to_string();
    for (index, url) in [format!("ext::{touch}"), format!("file://{local}"), local].iter().enumerate() {
        world.manifest(format!("[[git]]\nurl = \"{url}\""));
        world.sealift("lock").run().exits(2).says("sealift.toml:3").says("not that of a git repository");
        let parent = format!("parent{index}");
        forge.link(&parent, "sub", url, &commit);
        forge.carry(&parent, "");
        world.sealift("lock").run().exits(1).says("a submodule of").says("not that of a git repository");
    }
    for rev in [format!("--upload-pack={touch}"), "trunk~0".into(), "refs/heads/*".into(), "absent".into()] {
        forge.carry("tool", &format!("rev = \"{rev}\""));
        world.sealift("lock").run().exits(1).says("has no branch, tag or single commit").says("sealift.toml:3");
    }
    world.write("hooks/reference-transaction", format!("#!/bin/sh\n{touch}\n"));
    world.sh("chmod +x hooks/*; git config --global core.hooksPath \"$PWD/hooks\"").ok();
    let with_password = forge.url("tool").replace("://", "://user:hunter2@");
    world.manifest(format!("[[git]]\nurl = \"{with_password}\""));
    world.sealift("lock").env("GIT_DIR", world.path("work/tool/.git")).ok().never_says("hunter2");
    assert!(!world.read("sealift.lock").contains("hunter2"));
    assert!(!world.path("ran").exists());
}

#[test]
fn every_repository_that_cannot_be_had_is_listed() {
    let forge = Forge::new();
    forge.carry("one", &format!("[[git]]\nurl = \"{}\"", forge.url("two")));
    forge.world.sealift("lock --offline").run().exits(1).says("`--offline` forbids");
    assert!(forge.server.seen().is_empty());
    forge.world.sealift("lock").run().exits(1).says("2 items cannot be carried").says("one.git").says("two.git");
}

#[test]
fn a_protocol_that_the_user_forbids_is_not_used() {
    let forge = Forge::new();
    forge.change("tool", "save first");
    forge.carry("tool", "");
    let lock = |allowed: &str| forge.world.sealift("lock").env("GIT_ALLOW_PROTOCOL", allowed).run();
    lock("https:file").exits(1).says("'http' not allowed");
    assert!(forge.server.seen().is_empty());
    lock("http").exits(0);
}

#[test]
fn a_few_objects_that_make_an_endless_tree_are_an_error() {
    let forge = Forge::new();
    let script = r#"tree=$(git mktree </dev/null)
        for level in $(seq 12); do tree=$(for n in $(seq 10); do printf '40000 tree %s\t%0200d\n' $tree $n; done | git mktree); done
        git update-ref HEAD "$(git commit-tree -m endless $tree)""#;
    forge.change("tool", script);
    forge.carry("tool", "");
    forge.world.sealift("lock").run().exits(1).says("tool.git").says("prints more than");
}
