//! What the server has done since it started. Only the admin listener shows it, since agents could signal through it.

use std::sync::atomic::{AtomicU64, Ordering};

use hyper::body::Body as _;

use super::respond::Response;
use crate::console::Metrics;

/// These are there from the start, so that a rate shows the first of each.
const USUAL_CODES: [usize; 7] = [200, 206, 304, 403, 404, 500, 503];

pub static CONNECTIONS: Counter = Counter::new();
pub static FAULTS: Counter = Counter::new();
pub static BLOCKED: Counter = Counter::new();
pub static WITHOUT_TICKET: Counter = Counter::new();
pub static OVER_LIMIT: Counter = Counter::new();
static BYTES: Counter = Counter::new();
static BY_CODE: [Counter; 600] = [const { Counter::new() }; 600];

pub struct Counter(AtomicU64);

impl Counter {
    const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

pub fn count(response: &Response) {
    BY_CODE.get(usize::from(response.status().as_u16())).inspect(|counter| counter.add(1));
    BYTES.add(response.body().size_hint().lower());
}

pub fn measure(metrics: &mut Metrics) {
    let codes =
        BY_CODE.iter().map(Counter::get).enumerate().filter(|(code, all)| *all > 0 || USUAL_CODES.contains(code));
    metrics.by("code", "serve_requests_total", "Requests, by the status of their responses.", codes);
    metrics.one("serve_response_bytes_total", "The length of the bodies that the server began to send.", BYTES.get());
    metrics.one("serve_errors_total", "Failures to read the store, or to accept a connection.", FAULTS.get());
    let refusals = [("blocked", &BLOCKED), ("ticket", &WITHOUT_TICKET), ("limit", &OVER_LIMIT)];
    let refusals = refusals.map(|(reason, counter)| (reason, counter.get()));
    metrics.by("reason", "serve_refusals_total", "Requests and connections that were turned away.", refusals);
    metrics.one("serve_connections_total", "Connections that came.", CONNECTIONS.get());
}
