//! Logs errors that clients run into, at a bounded rate however often they happen.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::connection::Holder;
use super::counters;
use crate::console::{self, Error, Throttle, units};

const REFUSALS_EVERY: Duration = Duration::from_secs(10);

/// At most one a second.
pub fn log(error: &Error) {
    static FAULTS: Throttle = Throttle::new(Duration::from_secs(1));

    counters::FAULTS.add(1);
    if FAULTS.allows() {
        console::report(error);
    }
}

/// The limit that a connection was turned away by.
#[derive(Clone, Copy)]
pub enum Limit {
    InAll(u64),
    ForOneClient(u64),
}

/// Connections that were turned away. The first is logged at once, and the rest are counted and logged now and then.
#[derive(Default)]
pub struct Refusals(Mutex<Unlogged>);

#[derive(Default)]
struct Unlogged {
    count: u64,
    latest: Option<(Holder, Limit)>,
    has_logger: bool,
}

impl Refusals {
    pub fn add(self: &Arc<Self>, client: Holder, limit: Limit) {
        let mut unlogged = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        counters::OVER_LIMIT.add(1);
        unlogged.count += 1;
        unlogged.latest = Some((client, limit));
        if !unlogged.has_logger {
            unlogged.has_logger = true;
            let refusals = self.clone();
            tokio::spawn(async move {
                while refusals.log() {
                    tokio::time::sleep(REFUSALS_EVERY).await;
                }
            });
        }
    }

    /// Returns whether there was anything to log.
    fn log(&self) -> bool {
        let mut unlogged = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Unlogged { count, latest, .. } = std::mem::take(&mut *unlogged);
        let Some((client, limit)) = latest else { return false };
        unlogged.has_logger = true;
        drop(unlogged);
        let why = match limit {
            Limit::InAll(most) => format!("{most} are open in all; raise `--max-connections`, and `ulimit -Hn`"),
            Limit::ForOneClient(most) => format!(
                "it has {most} open; if many sandboxes share it, raise `--max-client-connections`, \
                 which below 1024 is also held to half of `--max-connections`"
            ),
        };
        console::warn(format_args!(
            "turned away {} with 503, the last from {client}: {why}",
            units::count(count, "connection")
        ));
        true
    }
}
