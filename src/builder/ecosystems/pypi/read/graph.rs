//! Which packages of a lock a target needs, where only the edges between them have markers.

use crate::builder::ecosystems::pypi::pep::Marker;
use crate::builder::ecosystems::pypi::target::{Targets, narrow};

/// Leads to the node at a position.
pub type Edge = (usize, Marker);

/// For each node, the targets on which it can be reached from a root.
pub fn reach(edges: &[Vec<Edge>], roots: &[Edge], targets: &Targets) -> Vec<Targets> {
    let mut reached = vec![Targets::new(); edges.len()];
    let mut pending: Vec<_> = roots.iter().map(|edge| (*edge, targets.clone())).collect();
    while let Some(((node, marker), from)) = pending.pop() {
        let new = narrow(&(&from - &reached[node]), marker.with_any_extras());
        if !new.is_empty() {
            reached[node].extend(&new);
            pending.extend(edges[node].iter().map(|edge| (*edge, new.clone())));
        }
    }
    reached
}
