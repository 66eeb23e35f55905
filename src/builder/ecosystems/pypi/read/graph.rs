//! Which packages of a lock a target needs, where only the edges between them have markers.

use crate::builder::ecosystems::pypi::pep::Marker;
use crate::builder::ecosystems::pypi::target::{Target, Targets};

/// Leads to the node at a position.
pub type Edge = (usize, Marker);

/// For each node, the targets on which it can be reached from a root.
pub fn reach(
    edges: &[Vec<Edge>],
    roots: &[Edge],
    targets: &Targets,
    holds: impl Fn(Target, Marker) -> bool,
) -> Vec<Targets> {
    let mut reached = vec![Targets::new(); edges.len()];
    let mut pending: Vec<_> = roots.iter().map(|edge| (*edge, targets.clone())).collect();
    while let Some(((node, marker), from)) = pending.pop() {
        let new: Targets = from.difference(&reached[node]).copied().filter(|target| holds(*target, marker)).collect();
        if !new.is_empty() {
            reached[node].extend(&new);
            pending.extend(edges[node].iter().map(|edge| (*edge, new.clone())));
        }
    }
    reached
}

/// Where each is needed with all extras, and where else with some unusual kernel.
pub fn needed(edges: &[Vec<Edge>], roots: &[Edge], targets: &Targets) -> Vec<(Targets, Targets)> {
    let usually = reach(edges, roots, targets, |target, marker| target.meets(marker.with_any_extras(), &[]));
    let at_all = reach(edges, roots, targets, |target, marker| target.may_meet(marker.with_any_extras(), &[]));
    usually.into_iter().zip(at_all).map(|(needed, at_all)| (needed.clone(), &at_all - &needed)).collect()
}
