//! Git, with the real client.

mod dependencies;
mod guards;
mod shallow;

use std::process::Command;

use crate::stand_in::STAND_IN;
use crate::support::{Reply, Run, Upstream, World, eventually};

/// Repositories under `up/`, served on loopback.
struct Forge {
    world: World,
    server: Upstream,
}

impl Forge {
    fn new() -> Self {
        let world = World::new();
        world.write(
            "home/.gitconfig",
            "[user]\nname = test\nemail = test@example.test\n[init]\ndefaultBranch = trunk\n",
        );
        Self { server: Upstream::of_folder(world.path("up")), world }
    }

    fn url(&self, name: &str) -> String {
        format!("{}/{name}.git", self.server.url)
    }

    /// Runs a script in `work/NAME`, where `save TEXT` commits, then publishes every ref. Gives the commit at `HEAD`.
    fn change(&self, name: &str, script: &str) -> String {
        let script = format!(
            r#"up=$PWD/up/{name}.git; git init -q --bare "$up"; git init -q work/{name}; cd work/{name}
            save() {{ echo "$1" >note; git add --ignore-removal .; git commit -qm "$1"; }}
            {script}
            git push -q --mirror "$up"; git -C "$up" update-server-info; git rev-parse HEAD"#
        );
        self.world.sh(script).ok().stdout.lines().last().unwrap().into()
    }

    /// Commits a submodule at `path`.
    fn link(&self, name: &str, path: &str, url: &str, commit: &str) -> String {
        self.change(
            name,
            &format!(
                "git config -f .gitmodules submodule.{path}.path {path}
                git config -f .gitmodules submodule.{path}.url '{url}'
                git update-index --add --cacheinfo 160000,{commit},{path}; save {path}"
            ),
        )
    }

    fn carry(&self, name: &str, keys: &str) {
        self.world.manifest(format!("[[git]]\nurl = \"{}\"\n{keys}", self.url(name)));
    }

    /// Lets a program reach the repositories by ssh URLs too, with git's smart protocol.
    fn with_ssh(&self, mut command: Command) -> Command {
        // Its last argument is `git-upload-pack 'PATH'`.
        let script = r#"for last; do :; done; eval "set -- $last"; exec git upload-pack "${0%/*}/up/$2""#;
        self.world.write("ssh", script);
        command.env("GIT_SSH_COMMAND", format!("sh '{}'", self.world.path("ssh").display()));
        command.env("GIT_SSH_VARIANT", "simple");
        command
    }

    fn snapshot(&self, store: &str, arguments: &str) -> serde_json::Value {
        let report = self.world.build(format!("--json {arguments}")).env("SEALIFT_STORE", store).ok().json();
        assert!(!report["snapshot"].is_null(), "{report}");
        report["snapshot"].clone()
    }
}

#[test]
fn a_clone_at_the_original_url_has_the_pinned_history_and_nothing_later() {
    let forge = Forge::new();
    let pinned = forge.change("tool", "save first; git tag -am one v1; save broken");
    let fixed = forge.change("tool", "save fixed; git tag -am two v2; git branch other");
    forge.carry("tool", &format!("rev = \"{}\"", &pinned[..9]));
    forge.world.deliver("");
    let url = forge.url("tool");
    forge.world.sealift("rehearse").ok().says(&format!("passed         {url} with git\n"));
    let script = format!(
        r#"git config --global user.name kept
        for _ in 1 2; do eval "$(curl -fsS "${{SEALIFT_URL}}setup.sh")"; done
        git clone -q {url} a; git clone -q {} b; cd a; git fsck --strict
        if git cat-file -e {fixed} || git fetch -q origin {fixed}; then exit 9; fi 2>/dev/null
        echo $(git config user.name) $(git branch --show-current) $(git log --all --format=%s) \
            $(git describe --abbrev=0) $(git tag)
        git cat-file --batch-all-objects --batch-check | wc -l"#,
        url.trim_end_matches(".git")
    );
    assert_eq!(forge.world.sandbox(script).ok().stdout, "kept trunk broken first v1 v1\n7\n");
}

#[test]
fn branches_tags_and_other_refs_of_one_repository_share_a_pack_in_any_spelling() {
    let forge = Forge::new();
    forge.change(
        "team/tool",
        "save first; git tag -am one v1; git checkout -qb dev; save dev
        git checkout -q --detach; save review; git update-ref refs/pull/7/head HEAD
        git checkout -q trunk; save second",
    );
    let entry = |rev| format!("[[git]]\nurl = \"git@git.example.test:team/tool.git\"\n{rev}\n");
    forge.world.manifest(["rev = \"dev\"", "rev = \"v1\"", "", "rev = \"refs/pull/7/head\""].map(entry).concat());
    forge.with_ssh(forge.world.sealift("lock")).ok().says("pinned 1 file");
    forge.world.deliver("--offline");
    let script =
        "git clone -q git@git.example.test:team/tool.git a; git clone -qb dev https://git.example.test/team/tool b
        git clone -qb v1 ssh://git@git.example.test/team/tool.git/ c 2>/dev/null
        git -C a fetch -q origin refs/pull/7/head; echo $(cat a/note b/note c/note; git -C a show FETCH_HEAD:note)";
    assert_eq!(forge.world.sandbox(script).ok().stdout, "second dev first review\n");
    let unconfigured = "rm ~/.gitconfig; git clone -q https://git.example.test/team/tool.git d; cat d/note";
    assert_eq!(forge.world.sandbox_serving(STAND_IN, unconfigured).ok().stdout, "second\n");
}

#[test]
fn any_pinned_commit_can_be_recalled_in_every_layer_and_spelling() {
    let forge = Forge::new();
    let first = forge.change("tool", "head -c 99999 /dev/urandom >large; save first; git tag v0");
    forge.change("tool", "for n in $(seq 10); do save $n; git tag v$n; done");
    let (world, url) = (&forge.world, forge.url("tool"));
    world.manifest(String::from_iter((0..=10).map(|n| format!("[[git]]\nurl = '{url}'\nrev = 'v{n}'\n"))));
    world.deliver("");
    let head = world.depot("sbom agents").ok().json()["components"][0]["purl"].take();
    let purl = format!("{}@{first}", head.as_str().unwrap().split('@').next().unwrap());
    let found = world.depot(format!("which {purl} --json")).ok().json()["releases"][0]["files"].take();
    let packs = Vec::from_iter(found.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()));
    let server = world.serve("--access-log access");
    let listed = server.get(&format!("/agents/{}/info/packs", packs[0].split("/pack/").next().unwrap()));
    assert!(packs.len() > 2 && packs.len() == 2 * listed.text().matches(".pack").count(), "{packs:?}");

    let status = |pack: &&str| server.get(&format!("/agents/{pack}")).status;
    assert_eq!(status(&packs[0]), 200);
    eventually("it is logged", || {
        world.depot(format!("report access --package {purl}")).run().stdout.contains("agents")
    });
    world.depot(format!("block {purl} --reason bad")).ok();
    eventually("each is refused", || packs.iter().all(|pack| status(pack) == 403));
}

#[test]
fn submodules_are_carried_at_their_commits_unless_turned_off() {
    let forge = Forge::new();
    let inner = forge.change("inner", "save inner");
    let middle = forge.link("libs/middle", "inner", &forge.url("inner"), &inner);
    forge.change("inner", "save later");
    forge.change("tool", "save first");
    forge.link("tool", "middle", "../libs/middle.git", &middle);
    forge.carry("tool", "");
    forge.world.deliver("").says("pinned 3 files");
    let script = format!(
        "git clone -q --recurse-submodules {} a; git -C a/middle/inner log --all --format=%s",
        forge.url("tool")
    );
    assert_eq!(forge.world.sandbox(script).ok().stdout, "inner\n");
    forge.carry("tool", "submodules = false");
    forge.world.sealift("lock --offline").ok().says("pinned 1 file");
}

#[test]
fn a_pin_and_its_pack_are_kept_until_an_upgrade_and_reach_a_co_signer() {
    let forge = Forge::new();
    let world = &forge.world;
    let first = forge.change("tool", "save first");
    forge.carry("tool", "");
    let snapshot = forge.snapshot("builder", "");
    world.build("--locked").env("SEALIFT_STORE", "second").run().exits(1).says("sealift restore");
    world.sealift("restore out --keys keys").env("SEALIFT_STORE", "second").ok();
    assert_eq!(forge.snapshot("second", "--locked --offline"), snapshot);
    world.sh("rm -r out").ok();

    // The pin outlives a forced push and a new entry for the same repository.
    let rewritten = forge.change("tool", "git commit -q --amend -m rewritten; git tag v2");
    world.sh("cd up/tool.git && git gc -q --prune=now && git update-server-info").ok();
    forge.carry("tool", &format!("[[git]]\nurl = \"{}\"\nrev = \"v2\"", forge.url("tool")));
    let heads = || {
        world.deliver("");
        world.sandbox(format!("git ls-remote {} HEAD v2 | cut -f1", forge.url("tool"))).ok().stdout
    };
    assert_eq!(heads(), format!("{first}\n{rewritten}\n"));
    world.sealift("lock --upgrade").ok();
    assert_eq!(heads(), format!("{rewritten}\n{rewritten}\n"));
}

#[test]
fn the_policy_takes_a_branch_as_it_was_and_denies_without_asking() {
    let forge = Forge::new();
    let old = forge.change("tool", "export GIT_COMMITTER_DATE=2020-01-01T00:00:00Z; save old");
    forge.change("tool", "export GIT_COMMITTER_DATE=2022-01-01T00:00:00Z; save new; git tag v2");
    let name = format!("{}/tool", forge.server.url.trim_start_matches("http://"));
    forge.carry("tool", &format!("[policy]\ndeny = [\"pkg:git/{name}\"]"));
    forge.world.sealift("lock").run().exits(3).says("the policy denies");
    assert!(forge.server.seen().is_empty());
    forge.carry("tool", "rev = \"v2\"\n[policy]\nreleased-before = 2021-01-01");
    forge.world.sealift("lock").run().exits(3).says("released at 2022-01-01");
    forge.carry("tool", "[policy]\nreleased-before = 2021-01-01");
    forge.world.sealift("lock").ok();
    assert!(forge.world.read("sealift.lock").contains(&format!("/tool@{old}\"")));
}

#[test]
fn gc_keeps_a_pack_that_only_a_lock_names_until_that_lock_is_replaced() {
    let forge = Forge::new();
    let world = &forge.world;
    let blobs = || world.sh("find builder/blobs -type f").ok().stdout;
    forge.change("tool", "save first");
    forge.carry("tool", "");
    world.sealift("lock").ok();
    let first = blobs();
    forge.change("tool", "save second");
    world.sealift("lock --upgrade").ok();
    world.sealift("gc").ok();
    let second = blobs();
    assert!(!second.is_empty() && second.lines().all(|blob| !first.contains(blob)));

    // A project that has moved is not a project that is gone.
    world.sh("mkdir moved; mv sealift.toml sealift.lock moved; rm -r up").ok();
    world.sealift("gc --keep 0").ok();
    world.build("moved --locked --offline").ok();
    world.sealift("gc").ok();
    assert_eq!(world.list("builder/locks").len(), 1);
}

#[test]
fn a_new_rule_is_held_against_every_pinned_commit() {
    let forge = Forge::new();
    let old = forge.change("tool", "save old; git tag v1");
    forge.change("tool", "save new");
    let second = format!("[[git]]\nurl = '{}'\nrev = 'v1'", forge.url("tool"));
    forge.carry("tool", &second);
    forge.world.sealift("lock").ok();
    assert!(!forge.world.read("sealift.lock").contains(&format!("/tool@{old}")), "the pack is named after the other");
    forge.carry("tool", &format!("{second}\n[policy]\ndeny = ['pkg:git/*/tool.git@{}']", &old[..8]));
    for command in ["lock --locked", "lock"] {
        forge.world.sealift(command).run().exits(3).says("the policy denies");
    }
}

#[test]
fn a_server_may_be_quiet_for_longer_than_the_timeout_while_it_prepares_a_pack() {
    let forge = Forge::new();
    forge.change("lib", "save one");
    let folder = forge.world.path("up");
    let slow = Upstream::start(move |seen| {
        let mut git = Command::new("git");
        git.args(["upload-pack", "--stateless-rpc"]).arg(folder.join("lib.git"));
        if seen.method == "GET" {
            let refs =
                [b"001e# service=git-upload-pack\n0000", &git.arg("--advertise-refs").output().unwrap().stdout[..]]
                    .concat();
            return Reply::ok(refs).header("Content-Type", "application/x-git-upload-pack-advertisement");
        }
        std::thread::sleep(std::time::Duration::from_secs(8));
        std::fs::write(folder.join("asked"), &seen.body).unwrap();
        let pack = git.stdin(std::fs::File::open(folder.join("asked")).unwrap()).output().unwrap().stdout;
        Reply::ok(pack).header("Content-Type", "application/x-git-upload-pack-result")
    });
    forge.world.manifest(format!("[[git]]\nurl = '{}/lib.git'", slow.url));
    forge.world.sealift("lock --timeout 1s --max-wait 1s").run().exits(1).says("too slow");
    forge.world.sealift("lock --timeout 1s").ok();
}
