//! Archives that behave as Ubuntu's do, and the apt of Debian 13.

use super::archive::sandbox;
use super::{Archive, locked, manifest};
use crate::support::{Run, World, tools_dir};

#[test]
fn apt_3_solves_and_then_installs_with_sqv_checking_both_signatures() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    archive.publish("stable", &[("app_1_amd64", "Depends: lib\n"), ("lib_1_all", "")]);
    manifest(&world, "", "packages = ['app']");
    let as_debian_13 = format!(
        "mount --bind '{}' /usr; hash -r; ! command -v gpgv; apt-get --version",
        tools_dir().join("apt3").display()
    );
    let script = format!("{as_debian_13}; sealift build --store builder --keys keys --out out");
    world.command("unshare").args(["-rm", "sh", "-euc", &script]).ok().says("apt 3.");
    world.depot("import out").ok();
    let script = format!("{as_debian_13}; apt-get -qq update; apt-get -qq install app; cat \"$root/share/lib\"");
    sandbox(&world, &script).ok().says("apt 3.").says("lib is 1").never_says("W:");
}

#[test]
fn a_halted_update_is_passed_over_and_a_phased_one_is_served_to_every_machine() {
    let world = World::new();
    let archive = Archive::new(&world, "stable updates");
    archive.publish("stable", &[("halted_1_amd64", ""), ("phased_1_amd64", "")]);
    archive.publish(
        "updates",
        &[("halted_2_amd64", "Phased-Update-Percentage: 0\n"), ("phased_2_amd64", "Phased-Update-Percentage: 1\n")],
    );
    manifest(&world, "[policy]\nreleased-before = 2030-01-01", "packages = ['halted', 'phased']");
    let said = world.sealift("lock").ok().says("2 packages of apt, such as");
    assert_eq!(said.stderr.matches("warning").count(), 1, "{said:?}");
    assert_eq!(locked(&world), ["halted_1_amd64", "phased_2_amd64"]);
    assert!(!world.read("sealift.lock").contains("Phased"));
}

#[test]
fn an_architecture_that_is_kept_elsewhere_and_a_partial_tree_are_explained() {
    let world = World::new();
    let archive = Archive::new(&world, "stable");
    archive.publish("stable", &[("a_1_all", ""), ("b_1_all", ""), ("c_1_all", "")]);
    world.sh("rm -r up/dists/stable/main/binary-arm64 up/pool/stable/[bc]_*").ok();
    manifest(&world, "platforms = ['linux-aarch64']", "packages = ['a']");
    world.sealift("lock").run().exits(1).says("ports archive").never_says("Signed-By");
    world.manifest("[apt]\nfolders = ['up']");
    world.sealift("lock").ok().says("lacks 2 files that its index lists, such as b_1_all.deb");
}
