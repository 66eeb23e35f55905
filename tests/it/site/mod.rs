//! The depot as a site's service.

mod files;
mod health;
mod proxies;
mod recall;
mod runbooks;
mod teams;

use serde_json::Value;

use crate::support::World;

/// The journal's events of one kind.
fn events(world: &World, kind: &str) -> Vec<Value> {
    world.journal("depot").into_iter().filter(|event| event["event"] == kind).collect()
}
