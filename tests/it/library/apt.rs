//! `[apt.library]`.

use super::{Generated, Shape, carried, carried_text, left_out};
use crate::apt::Archive;
use crate::apt::archive::sandbox;
use crate::support::{Run, World};

fn manifest(world: &World, section: &str, library: &str) {
    world.manifest(format!("[apt]\nsources = 'up.sources'\n{section}\n[apt.library]\n{library}"));
}

#[test]
fn a_whole_archive_is_served_beside_pinned_packages_without_what_cannot_be_installed() {
    let world = World::new();
    let archive = Archive::new(&world, "stable backports");
    archive.publish(
        "stable",
        &[
            ("app_1:2_amd64", "Depends: absent | mailer, lib:any (>= 2~)\nRecommends: docs, unknown\n"),
            ("lib_2_all", "Multi-Arch: allowed\n"),
            ("vain_1_amd64", "Depends: docs:any\n"),
            ("docs_1_all", ""),
            ("post_1_amd64", "Provides: mailer\nConflicts: mailer\n"),
            ("send_1_amd64", "Provides: mailer\nConflicts: mailer\n"),
            ("both_1_amd64", "Depends: post, send\n"),
            ("picky_1_amd64", "Depends: lib (>> 2)\n"),
            ("foreign_1_arm64", ""),
        ],
    );
    archive.publish("backports", &[("lib_3_all", ""), ("fresh_1_all", "")]);
    let unasked = "cd up/dists/backports; sed -i '1i NotAutomatic: yes' Release; gpg --batch --clearsign <Release >InRelease; gpgconf --kill gpg-agent";
    world.sh(unasked).ok();
    manifest(&world, "packages = ['docs']", "names = ['*']");
    world.sealift("plan").ok().says("picky 1 amd64: nothing that is allowed and installs with it satisfies lib >> 2");
    world.deliver("");
    assert_eq!(carried_text(&world), "app 1:2, docs 1, fresh 1, lib 2, post 1, send 1");
    assert!(left_out(&world).starts_with("both 1: not installable") && !world.read("sealift.lock").contains("hunter2"));
    let script = r#"apt-get update >&2; apt-get -qq install app fresh >&2; cat "$root/share/app" "$root/share/lib""#;
    assert_eq!(sandbox(&world, script).ok().never_says("W:").stdout, "app is 1:2\nlib is 2\n");
    let release = world.serve("").get("/agents/apt/dists/sealift-library/InRelease");
    assert!(release.text().contains("/binary-amd64/Packages.gz\n"));

    manifest(&world, "recommends = true", "names = ['app']");
    world.sealift("lock").ok();
    assert_eq!(carried_text(&world), "app 1:2, docs 1, lib 2, post 1");
}

#[test]
fn an_archive_that_its_key_has_not_signed_and_an_edited_lock_are_refused() {
    let generated = Generated::new("apt", Shape::default());
    generated.manifest("", "names = ['*']");
    let world = &generated.world;
    world.sealift("lock").ok();
    world.write("sealift.lock", world.read("sealift.lock").replacen("Section: misc", "Section: evil", 1));
    world.build("").run().exits(3).says("do not match its signature");
    world.sh("sed -i s/Example/Other/ up/dists/stable/InRelease").ok();
    world.sealift("lock --upgrade").run().exits(1).says("fetch and verify the package indexes");
}

#[test]
fn an_update_changes_few_indexes_and_reaches_a_sandbox() {
    let shape = Shape { packages: 200, versions: 1, ..Shape::default() };
    let generated = Generated::new("apt", shape);
    generated.manifest("", "names = ['*']");
    let world = &generated.world;
    world.deliver("");
    generated.publish(Shape { updated: 1, ..shape });
    world.deliver("--upgrade --since 1");
    assert_eq!(carried(world).len(), 200);
    let release = |sequence| {
        world.serve("").get(&format!("/agents.{sequence}/apt/dists/sealift-library/InRelease")).text().to_owned()
    };
    let (before, after) = (release(1), release(2));
    assert_eq!(after.lines().filter(|line| line.ends_with("/Packages") && !before.contains(line)).count(), 1);
    let name = super::name(199);
    sandbox(world, &format!("apt-get -qq update; apt-get -qq install {name}=1.1.0; test -e \"$root/{name}\"")).ok();
}

#[test]
fn sources_with_deb_src_bring_the_source_packages() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    archive.publish("stable", &[("app_1+b1_amd64", "Source: project (1)\n")]);
    let script = r#"mkdir -p project-1/debian/source up/src up/dists/stable/main/source; cd project-1
        echo 'int main;' >main.c; echo '3.0 (native)' >debian/source/format; touch debian/rules
        printf 'Source: project\nMaintainer: A <a@example.test>\n\nPackage: app\nArchitecture: any\n' >debian/control
        printf 'project (1) stable; urgency=low\n\n  * A.\n\n -- A <a@example.test>  Mon, 01 Jan 2024 00:00:00 +0000\n' >debian/changelog
        cd ../up/src; dpkg-source -b ../../project-1; cd ..; dpkg-scansources src >dists/stable/main/source/Sources; cd dists/stable
        echo " $(sha256sum <main/source/Sources | cut -c-64) $(wc -c <main/source/Sources) main/source/Sources" >>Release
        gpg --batch --clearsign <Release >InRelease; gpgconf --kill gpg-agent
        sed -i 's/Types: deb/& deb-src/' ../../../up.sources"#;
    world.sh(script).ok();
    manifest(&world, "", "names = ['*']");
    world.deliver("");
    assert_eq!(carried_text(&world), "app 1+b1, src:project 1");
    let script = r#"apt-get -qq update; cd "$HOME"; apt-get -qq source app >&2; cat project-1/main.c"#;
    assert_eq!(sandbox(&world, script).ok().stdout, "int main;\n");
}

#[test]
fn the_key_is_in_the_keys_folder_and_one_in_a_store_is_still_found() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    archive.publish("stable", &[("a_1_all", ""), ("b_1_all", ""), ("c_1_all", ""), ("d_1_all", "")]);
    let lock = |packages: &str, command: &str| {
        world.manifest(format!("[apt]\nsources = 'up.sources'\npackages = {packages}"));
        world.sealift(command).ok()
    };
    lock("['a']", "lock").says("builder/apt-key");
    lock("['b']", "build --keys keys --out out").says("copied the key").never_says("new key").never_says("warning");
    assert_eq!(world.read("keys/private/apt-key"), world.read("builder/apt-key"));
    world.sh("rm -rf builder").ok();
    lock("['c']", "lock --keys keys").never_says("key");
    lock("['d']", "lock").never_says("key");
    assert!(!world.path("builder/apt-key").exists());
}
