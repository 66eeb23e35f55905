//! apt, with the real client.

pub mod archive;
mod distributions;
mod services;

use std::os::unix::fs::PermissionsExt;

pub use self::archive::Archive;
use self::archive::{deb, sandbox};
use crate::support::{Run, World, tools_dir};

fn manifest(world: &World, top: &str, section: &str) {
    world.manifest(format!("{top}\n[apt]\nsources = \"up.sources\"\n{section}"));
}

/// `NAME_VERSION_ARCHITECTURE` of each package in the lock.
fn locked(world: &World) -> Vec<String> {
    let lock = world.read("sealift.lock");
    let lines = lock.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["facts"].take());
    let id = |facts: serde_json::Value| {
        ["name", "version", "architecture"].map(|key| facts[key].as_str().unwrap().to_owned())
    };
    lines.filter(|facts| facts.is_object()).map(|facts| id(facts).join("_")).collect()
}

#[test]
fn real_packages_install_and_bootstrap_a_system() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    let link = r#"mkdir -p up/pool/stable; for deb in "$DEBS"/*; do ln -s "$deb" "up/pool/stable/$(basename "$deb" | tr -d %)"; done"#;
    world.sh(link).env("DEBS", tools_dir().join("debs")).ok();
    archive.index("stable");
    let platforms = format!("platforms = [\"linux-{}\"]", std::env::consts::ARCH);
    manifest(&world, &platforms, "packages = [\"jq\"]\nbootstrap = true");
    world.sealift("plan").ok().says("pkg:deb/example/libjq1@").says("needed to bootstrap a system");
    world.deliver("");
    // With one mapped user, nothing can be given to another, so the system is unpacked but not configured.
    let script = r#"
        set -- -o APT::Architecture="$(dpkg --print-architecture)"
        apt-get "$@" -qq update && apt-get "$@" -qq --download-only install jq && ls "$root"/var/cache/apt/archives/libjq1_*
        unset APT_CONFIG
        curl -fsS "${SEALIFT_URL}apt/key.asc" >"$HOME/key.asc"
        TAR_OPTIONS=--no-same-owner mmdebstrap --mode=root --skip=check/canmount,chroot/mount --aptopt='APT::Sandbox::User "root"' \
            --variant=extract --include='?essential' --include=apt,jq sealift "$HOME/system" \
            "deb [signed-by=$HOME/key.asc] ${SEALIFT_URL}apt sealift main"
        chroot "$HOME/system" /bin/bash -c 'jq -n "6000 + 869" && dpkg --version'"#;
    sandbox(&world, script).ok().says("6869").says("package management program");
}

#[test]
fn an_update_and_a_rollback_reach_a_sandbox_that_was_set_up_once() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    manifest(&world, "", "packages = [\"app\"]");
    archive.publish("stable", &[("app_1:1.0+x~rc1-1_amd64", "Depends: lib (= 1)\nLicense: MIT\n"), ("lib_1_all", "")]);
    world.deliver("").says("made a new key");
    archive.publish("stable", &[("app_1:2_amd64", "Depends: lib (= 2)\n"), ("lib_2_all", "")]);
    world.sealift("lock --upgrade").ok().never_says("new key");
    let second = world.build("").ok().stdout;
    let script = format!(
        r#"install() {{
            until curl -fs "${{SEALIFT_URL}}apt/dists/sealift/main/binary-amd64/Packages" | grep -q "lib_$1"; do sleep 0.05; done
            apt-get -qq update && apt-get -qq install app >&2 && cat "$root/share/app" "$root/share/lib"
        }}
        install 1
        sealift-depot import --store depot {} >&2 && install 2
        sealift-depot activate --store depot agents.1 >&2 && install 1
        ! grep -ri trusted "$root/etc/apt""#,
        second.trim()
    );
    let (first, next) = ("app is 1:1.0+x~rc1-1\nlib is 1\n", "app is 1:2\nlib is 2\n");
    assert_eq!(sandbox(&world, &script).ok().never_says("W:").stdout, [first, next, first].concat());
    assert_eq!(world.path("keys/private/apt-key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!world.read("sealift.lock").contains("hunter2"));
    assert!(
        archive
            .server
            .seen()
            .iter()
            .any(|seen| seen.target.ends_with(".deb") && seen.header("authorization").is_some())
    );
}

#[test]
fn a_lock_rebuilds_without_the_key_but_not_once_it_is_edited() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    archive.publish("stable", &[("app_1_amd64", "Depends: lib\n"), ("lib_1_all", ""), ("other_1_all", "")]);
    manifest(&world, "", "packages = [\"app\"]");
    let first = world.build("--json").ok().json();
    let again = world.sealift("build --keys keys --out second --json --locked --store empty").ok().json();
    assert!(first["snapshot"].is_string());
    assert_eq!(first["snapshot"], again["snapshot"]);
    assert!(!world.path("empty/apt-key").exists());

    let lock = world.read("sealift.lock");
    world.write("sealift.lock", lock.replace("Depends: lib", "Depends: other"));
    world.build("--locked").run().exits(3).says("do not match its signature");
    world.write("sealift.lock", lock);
    manifest(&world, "", "packages = [\"app\", \"other\"]");
    world.sealift("lock --store empty").ok().never_says("must run setup.sh again");
    manifest(&world, "", "packages = [\"other\"]");
    world.sealift("lock --store without-keys").ok().says("must run setup.sh again");
}

#[test]
fn suites_architectures_and_a_base_image_are_all_served() {
    let world = World::new();
    let archive = Archive::new(&world, "stable security");
    let sibling = ("sibling_2_amd64", "Depends: lib (= 2)\n");
    let (native, foreign) = (("dev_2_amd64", "Depends: lib (= 2)\n"), ("dev_2_arm64", "Recommends: unused\n"));
    archive.publish("stable", &[native, foreign, ("old_1_i386", ""), ("lib_1_amd64", ""), ("unused_1_all", "")]);
    archive.publish("security", &[("lib_2_amd64", ""), sibling]);
    let installed = |name: &str, more: &str| {
        format!(
            "Package: {name}\nStatus: install ok installed\nVersion: 1\nArchitecture: amd64\nMaintainer: -\nDescription: -\n{more}\n"
        )
    };
    world.write("image.status", installed("lib", "") + &installed("sibling", "Depends: lib (= 1)\n"));
    let platforms = "platforms = [\"linux-x86_64\", \"linux-aarch64\"]";
    manifest(&world, platforms, "packages = [\"dev\", \"old:i386\"]\nbase = \"image.status\"");
    world.deliver("");
    assert_eq!(locked(&world), ["dev_2_amd64", "dev_2_arm64", "lib_2_amd64", "old_1_i386", "sibling_2_amd64"]);
    world.sealift("plan").ok().says("needed on top of image.status");
    let script = r#"cp image.status "$root/var/lib/dpkg/status"
        apt-get -qq update && apt-get -qq install dev && cat "$root/share/sibling"
        set -- -o APT::Architecture=arm64 -o APT::Architectures=arm64,i386 -o Dir::State::status=/dev/null
        apt-get "$@" -qq update && apt-get "$@" -qq download dev old:i386 && ls *.deb"#;
    sandbox(&world, script).ok().says("sibling is 2").says("dev_2_arm64.deb").says("old_1_i386.deb");

    manifest(&world, platforms, "packages = [\"dev\"]\nrecommends = true");
    world.sealift("lock").ok();
    assert!(locked(&world).contains(&"unused_1_all".into()));
}

#[test]
fn pins_stay_until_they_no_longer_fit_and_the_policy_steers() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    archive.publish("stable", &[("lib_1_amd64", "")]);
    let lock = |packages: &str, arguments: &str| {
        manifest(&world, "", &format!("packages = [{packages}]"));
        world.sealift(format!("lock {arguments}")).run()
    };
    lock("'lib'", "").exits(0);
    let apps = [("easy_1_all", "Depends: lib\n"), ("hard_1_all", "Depends: lib (>= 2)\n")];
    archive.publish("stable", &[apps[0], apps[1], ("lib_2_amd64", ""), ("lib_3_amd64", "")]);
    lock("'lib', 'easy'", "").exits(0);
    assert_eq!(locked(&world), ["easy_1_all", "lib_1_amd64"]);
    lock("'easy'", "--offline").exits(0);
    lock("'easy', 'hard'", "--offline").exits(1).says("without it");
    lock("'easy', 'hard'", "").exits(0).says("solved anew");
    assert_eq!(locked(&world), ["easy_1_all", "hard_1_all", "lib_3_amd64"]);
    manifest(&world, "", "packages = ['hard']\n[policy]\ndeny = ['pkg:deb/lib@3']");
    world.sealift("lock").ok();
    assert_eq!(locked(&world), ["hard_1_all", "lib_2_amd64"]);
    let libs = ["lib_2-1_amd64", "lib_10~rc1-1_amd64", "lib_10-1_amd64", "lib_1:1-1_amd64"].map(|id| (id, ""));
    archive.publish("stable", &[&libs[..], &apps].concat());
    manifest(&world, "", "packages = ['hard']\n[policy]\ndeny = ['pkg:deb/l*@>=10']");
    world.sealift("lock --upgrade").ok();
    assert_eq!(locked(&world), ["hard_1_all", "lib_10~rc1-1_amd64"]);
    archive.publish("stable", &[("lib_3_amd64", "")]);
    manifest(&world, "", "packages = ['lib=3']\n[policy]\ndeny = ['pkg:deb/lib@3']");
    world.sealift("lock").run().exits(3).says("the policy denies");
}

#[test]
fn folders_are_carried_whole_and_their_needs_come_from_upstream() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    archive.publish("stable", &[("lib_1_amd64", ""), ("spare_1_all", "")]);
    deb(&world, "debs", "own_1_all", "Depends: lib\n");
    manifest(&world, "", "folders = [\"debs\"]\npackages = [\"own\"]");
    world.sealift("lock").ok();
    assert_eq!(locked(&world), ["lib_1_amd64", "own_1_all"]);

    // A mirror's tree has indexes, so it needs neither apt nor dpkg.
    world.manifest("[apt]\nfolders = [\"up\"]");
    world.sealift("lock --offline").env("PATH", "").ok();
    world.manifest("[apt]\nfolders = [\"up\", \"debs\"]");
    world.deliver("--offline");
    let script = r#"apt-get -qq update && apt-get -qq install own spare && cat "$root"/share/*"#;
    sandbox(&world, script).ok().says("lib is 1\nown is 1\nspare is 1");
    world.write("debs/cut.deb", "!<arch>\n");
    world.sealift("lock").run().exits(1).says("debs/cut.deb");
}

#[test]
fn lists_are_found_and_every_fault_is_named() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    archive.publish("stable", &[("a_1_all", "Conflicts: b\n"), ("b_1_all", ""), ("needy_1_all", "Depends: gone\n")]);
    world.write("task/apt.txt", "# tools\r\na=1 b\r\n");
    world.sealift("init").ok().says("task/apt.txt");
    assert_eq!(world.sealift("pins task/apt.txt").ok().stdout, "pkg:deb/a@1\n");
    world.sealift("plan").ok().says("task/apt.txt are not carried until `sources` in `[apt]`");
    world.manifest("locks = ['task/apt.txt']");
    world.sealift("lock").run().exits(2).says("`sources` in `[apt]`");
    manifest(&world, "locks = ['task/apt.txt']", "");
    world.sealift("lock").ok().says("each is carried on its own");
    assert_eq!(locked(&world), ["a_1_all", "b_1_all"]);

    manifest(&world, "", "packages = ['a', 'typo',\n'needy']");
    let said = world.sealift("lock").run().exits(1).says("2 items").says("typo, asked for by sealift.toml:5");
    said.says("needy, asked for by sealift.toml:6").says("Depends: gone");
    for spec in ["-oDir=/", "a-", "a b", "a==1", "./a.deb"] {
        manifest(&world, "", &format!("packages = ['{spec}']"));
        world.sealift("lock").run().exits(2).says("sealift.toml:5: not a package like");
    }

    manifest(&world, "", "packages = ['b']");
    let signed = world.read("up/dists/stable/InRelease");
    world.write("up/dists/stable/InRelease", signed.replace("Example", "Another"));
    world.sealift("lock").run().exits(1).says("up.sources").says("BADSIG").never_says("hunter2");
    world.write("up/dists/stable/InRelease", signed);
    world.write("up.sources", format!("deb [signed-by=up.gpg] {} stable main\n", archive.server.url));
    world.write("up/pool/stable/b_1_all.deb", "other bytes");
    world.build("").run().exits(3).says("does not match its digest");
}

#[test]
fn a_rehearsal_downloads_the_packages_and_each_list() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    archive.publish("stable", &[("app_1_all", "Depends: lib\n"), ("lib_1_all", "")]);
    world.write("apt.txt", "lib # a comment\n");
    manifest(&world, "locks = ['apt.txt']", "packages = ['app/stable']");
    let status = if cfg!(target_arch = "x86_64") { 0 } else { 4 };
    world.sealift("rehearse").run().exits(status).says("apt.txt with apt-get\n").says("[apt] packages with apt-get\n");
}
