//! Debian's advisories and licences.

use super::{SECTION, findings, publish, rated, record};
use crate::apt::Archive;
use crate::support::{Run, World, tools_dir};

/// An upstream that says it is Debian 12, and advisories for 12 and 13.
fn debian(world: &World) -> Archive<'_> {
    let archive = Archive::new(world, "stable");
    let rebuilt = ("libz1_1:1.2-1+b1_amd64", "Source: zlib (1:1.2-1)\n");
    archive.publish("stable", &[rebuilt, ("zlib_9_all", "Source: unrelated\n"), ("app_1_all", "Depends: libz1\n")]);
    let relabel = "cd up/dists/stable; sed -i 's/Origin: Example/Origin: Debian\\nVersion: 12.7/' Release
        gpg --batch --digest-algo SHA512 --clearsign <Release >InRelease; gpgconf --kill gpg-agent";
    world.sh(relabel).ok();
    publish(world, rated("HIGH", record("DSA-1", "Debian:12", "zlib", ["0", "1:1.2-1+a"])));
    publish(world, record("DSA-2", "Debian:13", "zlib", ["0", "1:9"]));
    publish(world, record("DSA-3", "Debian:12", "zlib", ["0", "1.3-1"]));
    publish(world, record("DSA-4", "Debian:12", "libz1", ["0", "1:9"]));
    archive
}

#[test]
fn packages_match_by_their_source_and_its_version_in_their_own_release() {
    let world = World::new();
    let _archive = debian(&world);
    world.manifest(format!("[apt]\nsources = 'up.sources'\npackages = ['app', 'zlib']\n{SECTION}"));
    world.deliver("");
    assert_eq!(findings(&world), ["pkg:deb/debian/libz1@1:1.2-1%2Bb1 DSA-1"]);

    let folders = |table: &str| {
        world.manifest(format!("[{table}]\nfolders = ['up/pool']\n{SECTION}"));
        world.deliver("");
        world.depot("scan agents").ok()
    };
    folders("apt").says("3 packages of deb, since they are of no known release").never_says("DSA");
    folders("apt.distributions.'debian:trixie'").says("DSA-2").never_says("DSA-1");
    folders("apt.distributions.'ubuntu:24.04'").says("3 packages of ubuntu:24.04, since no advisories");
}

#[test]
fn a_library_leaves_out_what_the_policy_refuses_by_its_source() {
    let world = World::new();
    let _archive = debian(&world);
    world.manifest(format!(
        "[policy]\ndeny-severity = 'high'\n[apt]\nsources = 'up.sources'\n[apt.library]\nnames = ['*']\n{SECTION}"
    ));
    world.sealift("plan").ok().says("it has a vulnerability of high severity (DSA-1").says("app 1");
    world.deliver("").says("no finding in 1 covered package");
}

#[test]
fn real_packages_licences_come_from_their_copyright_files() {
    let world = World::new();
    world.sh(r#"mkdir debs; cp "$0"/jq_* "$0"/libonig* debs"#).arg(tools_dir().join("debs")).ok();
    world.manifest("[apt]\nfolders = ['debs']");
    world.build("").ok();
    let sbom = world.sealift("sbom agents").ok();
    crate::review::validate(&world, &sbom.stdout).exits(0);
    let licence = |at: usize| sbom.json()["components"][at]["licenses"][0]["expression"].to_string();
    assert!(licence(0).contains("MIT") && licence(1).contains("BSD-2-Clause"), "{}", sbom.stdout);
    world.manifest("[policy]\ndeny-licenses = ['BSD-2-Clause']\nunknown-licenses = 'allow'\n[apt]\nfolders = ['debs']");
    world.build("").run().exits(3).says("libonig5");
}

#[test]
fn a_package_is_unpacked_for_its_licence_unless_its_list_of_files_lacks_that() {
    let world = World::new();
    let make = r#"mkdir -p debs; for name in listed omitted unlisted; do
        mkdir -p $name/DEBIAN $name/usr/share/doc/$name; chmod 755 $name/DEBIAN
        printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n' $name >$name/DEBIAN/control
        printf 'Format: x\n\nFiles: *\nLicense: Expat\n' >$name/usr/share/doc/$name/copyright
    done
    (cd listed && md5sum usr/share/doc/listed/copyright >DEBIAN/md5sums)
    : >omitted/DEBIAN/md5sums
    for name in listed omitted unlisted; do dpkg-deb --root-owner-group --build $name debs; done"#;
    world.sh(make).ok();
    world.manifest("[apt]\nfolders = ['debs']");
    world.build("").ok();
    let sbom = world.sealift("sbom agents").ok().json();
    let licences = [0, 1, 2].map(|at| sbom["components"][at]["licenses"][0]["expression"].as_str());
    assert_eq!(licences, [Some("MIT"), None, Some("MIT")], "{sbom}");
}
