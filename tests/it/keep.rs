//! `keep` for pins, and what `diff` says without it.

use crate::pypi::{Speaks, index, prelude, pure};
use crate::support::{Run, World};

/// A lock as it would be long after its pins were dropped.
pub fn aged(lock: &str) -> String {
    let parts = lock
        .split(r#""dropped":"2"#)
        .enumerate()
        .map(|(at, part)| if at == 0 { part.into() } else { format!("020{}", &part[3..]) });
    Vec::<String>::from_iter(parts).join(r#""dropped":"2"#)
}

#[test]
fn last_months_lock_file_installs_until_its_time_is_up() {
    let world = World::new();
    let digests = [1, 2, 3].map(|version| pure(&world, &format!("lib-{version}"), &[]));
    let (_upstream, line) = index(&world, Speaks::Html);
    let release = |version: usize, top: &str| {
        world.write("requirements.txt", format!("lib=={version} --hash=sha256:{}\n", digests[version - 1]));
        world.manifest(format!("locks = ['requirements.txt']\n{top}\n[pypi]\n{line}"));
        world.deliver("")
    };
    let installs = |version| {
        world.sandbox(format!(r#"{}uv pip install --target "$HOME/env" lib=={version}"#, prelude())).run().code == 0
    };
    release(1, "");
    release(2, "")
        .says("0 removed, 1 changed")
        .says("1 no longer installable")
        .says("a lock file that names pkg:pypi/lib@1 now fails");
    assert_eq!(
        world.sealift("diff agents.1 agents.2 --json").ok().json()["uninstallable"],
        serde_json::json!(["pkg:pypi/lib@1"])
    );
    release(3, "keep = '90d'").never_says("no longer installable");
    world.deliver("--upgrade");
    assert_eq!([1, 2, 3].map(installs), [false, true, true]);

    // A lock says what is carried, whatever the day.
    world.write("sealift.lock", aged(&world.read("sealift.lock")));
    world.deliver("--locked").says("unchanged");
    world.deliver("").says("1 no longer installable");
    assert!(!installs(2));

    release(1, "keep = '90d'");
    assert!(installs(3));
    release(1, "keep = '90d'\n[policy]\ndeny = ['pkg:pypi/lib@3']");
    assert!(!installs(3));
}

#[test]
fn a_file_that_changes_in_its_place_is_replaced_and_one_that_goes_is_kept() {
    let world = World::of_files();
    world.manifest("keep = '1w'\n[[file]]\npath = 'data'");
    world.write("data/old", "old");
    world.deliver("");
    world.sh("rm data/old; printf 2 >data/version").ok();
    world.deliver("");
    assert_eq!([world.served("old"), world.served("version")], [Some(b"old".into()), Some(b"2".into())]);
}

#[test]
fn a_branch_moves_on_and_a_commit_that_it_has_left_can_still_be_had() {
    let world = World::new();
    let commit = |more: &str| {
        let script = format!(
            "git init -q -b main up; cd up; git -c user.name=a -c user.email=a@example.test commit -q --allow-empty {more}; git rev-parse HEAD"
        );
        world.sh(script).ok().stdout.trim().to_owned()
    };
    let upstream = crate::support::Upstream::of_folder(world.path("up/.git"));
    let release = || {
        world.sh("git -C up update-server-info").ok();
        world.deliver("--upgrade")
    };
    world.manifest(format!("keep = '90d'\n[[git]]\nurl = '{}/a.git'", upstream.url));
    world.sh("mkdir -p up/.git; ln -s . up/.git/a.git").ok();
    let first = commit("-m first");
    release();
    let second = commit("--amend -m rewritten");
    for _ in 0..2 {
        release().never_says("no longer installable").never_says("warning");
    }
    let script = format!(
        "git clone -q {}/a.git \"$HOME/a\"; cd \"$HOME/a\"; git rev-parse HEAD; git checkout -q {first}",
        upstream.url
    );
    assert_eq!(world.sandbox(script).ok().stdout.trim(), second);
    world.write("sealift.lock", aged(&world.read("sealift.lock")));
    world.deliver("").says("1 no longer installable");
}

#[test]
fn apt_installs_the_new_version_and_the_old_one_by_its_number() {
    let world = World::new();
    let archive = crate::apt::Archive::new(&world, "stable");
    world.manifest("keep = '90d'\n[apt]\nsources = 'up.sources'\npackages = ['app']");
    for id in ["app_1_all", "app_2_all"] {
        archive.publish("stable", &[(id, "")]);
        world.deliver("--upgrade");
    }
    let script =
        r#"apt-get -qq update; for spec in app app=1; do apt-get -qq install $spec >&2; cat "$root/share/app"; done"#;
    assert_eq!(crate::apt::archive::sandbox(&world, script).ok().stdout, "app is 2\napp is 1\n");
}
