//! The depot's promises, under the faults that a site meets.

mod blobs;
mod channels;
mod fsck;
mod full_disk;
mod order;
mod revocation;
mod told;

use crate::support::{DATA, Run, Server, World, eventually};

/// Replaces the release key `old` with `new`, and writes the root alone into `root/`. `how` is `remove` or `revoke`.
fn replace_key(world: &World, how: &str, old: &str, new: &str) {
    let changes = format!("'add release --generate {new}' '{how} keys/private/{old}' sign 'pack --out root'");
    world
        .sh(format!("rm -rf root; for change in {changes}; do sealift trust $change --keys keys --store builder; done"))
        .ok();
}

/// Releases 1 to `count`, each in a whole bundle, and none imported.
fn built(count: u64) -> World {
    let world = World::in_memory().with_files();
    (1..=count).for_each(|number| drop(world.release(number, "")));
    world
}

fn channel(world: &World) -> serde_json::Value {
    world.depot("status --json").ok().json()["channels"][0].take()
}

#[track_caller]
fn comes_to_serve(server: &Server, version: &str) {
    eventually(&format!("release {version}"), || server.get(&format!("{DATA}/version")).text() == version);
}

#[track_caller]
fn comes_to_answer(server: &Server, path: &str, status: u16) {
    eventually(&format!("{status} for {path}"), || server.get(path).status == status);
}
