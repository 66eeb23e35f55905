//! The runbooks' own commands.

use super::files::static_depot;
use crate::docs::commands;
use crate::support::{Outcome, Run, World};

/// Runs a page between two scripts, on a machine of its own whose depot has `agents.1` and whose medium is empty.
fn follow(world: &World, before: &str, page: &str, after: &str) -> Outcome {
    world.build("--offline").ok();
    let script = format!(
        r#"ip link set lo up; export PATH=/usr/local/sbin:$PATH
        for folder in /media /var/lib /var/log /usr/local/sbin; do mount -t tmpfs none $folder; done
        mkdir /media/usb /media/backup /var/log/sealift; cp "$(command -v sealift-depot)" /usr/local/sbin; hash -r
        sealift-depot init --trust keys/trust; sealift-depot import out
        serve() {{ sealift-depot serve --listen :80 "$@" & curl -fsSo /dev/null --retry 30 --retry-all-errors --retry-delay 1 127.0.0.1; }}
        {before}
        set -x
        {}
        {after}"#,
        commands(page)
    );
    world.command("unshare").args(["-Urnmpf", "--kill-child", "--mount-proc", "sh", "-euc", &script]).ok()
}

#[test]
fn the_depot_upgrades_itself_from_a_signed_bundle() {
    let world = World::of_files();
    std::fs::copy(static_depot(), world.path("sealift-depot")).unwrap();
    let after = "cmp sealift-depot /usr/local/sbin/sealift-depot; ! cmp -s sealift-depot /usr/local/sbin/sealift-depot.previous || exit 1
        serve; curl -fsS 127.0.0.1/agents/files/local/data/version";
    assert!(follow(&world, "", "docs/upgrading.md", after).stdout.ends_with("\n1"));
}

#[test]
fn a_backup_restores_releases_and_blocks() {
    let before = "sealift-depot block pkg:generic/local/data/version --reason before-the-backup";
    let after = "serve; curl -sS 127.0.0.1/agents/files/local/data/version";
    let restored = follow(&World::of_files(), before, "docs/backup.md", after);
    assert!(restored.stdout.ends_with("before-the-backup\nA retry will not help.\n"));
}

#[test]
fn a_recall_stops_a_package_and_names_the_run_that_had_it() {
    let world = World::new();
    world.write("tarballs/example.tgz", crate::npm::package("example", "1.2.3"));
    world.manifest("[npm]\nfolders = ['tarballs']");
    let download = "curl -sS --interface 127.0.0.9 127.0.0.1/agents/npm/example/-/example-1.2.3.tgz";
    let before = format!(
        "serve --access-log /var/log/sealift/access.jsonl; {download} >got; until grep -q download /var/log/sealift/*; do sleep 0.05; done"
    );
    let recalled =
        follow(&world, &before, "docs/recall.md", &format!("until {download} | grep -a blocked; do sleep 0.05; done"));
    recalled.says("127.0.0.9  agents").says("operator has blocked pkg:npm/example@1.2.3");
}
