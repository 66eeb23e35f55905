//! How fast each host is asked. What a host says to one request holds for all of them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reqwest::StatusCode;
use tokio::sync::Notify;
use url::{Origin, Url};

use super::Options;
use super::status::{Failure, Throttle};
use crate::console::{self, Error, Result, Upstream, units};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A host's first pause is announced, and so is any that would look like a hang.
const LONG_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Hosts {
    by_origin: Mutex<HashMap<Origin, Arc<Host>>>,
    options: Options,
}

struct Host {
    name: String,
    options: Options,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// Why its requests fail without being sent.
    given_up: Option<Error>,
    paused_until: Option<Instant>,
    pauses: u32,
    /// Pauses with no other answer between them.
    strikes: u32,
    last_heard: Option<Instant>,
    unanswered: u32,
    /// How many requests may be unanswered at once. There is no limit until the host has asked for a pause.
    window: Option<u32>,
    answers_in_window: u32,
}

/// Leave to send one request. It ends when the answer begins.
pub(super) struct Turn {
    host: Arc<Host>,
    pauses: u32,
}

impl Host {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Hosts {
    pub fn new(options: Options) -> Self {
        Self { by_origin: Mutex::default(), options }
    }

    fn of(&self, url: &Url) -> Arc<Host> {
        let new = || Host {
            name: url.origin().ascii_serialization(),
            options: self.options,
            state: Mutex::default(),
            changed: Notify::new(),
        };
        let mut hosts = self.by_origin.lock().unwrap_or_else(PoisonError::into_inner);
        hosts.entry(url.origin()).or_insert_with(|| new().into()).clone()
    }

    pub async fn turn(&self, url: &Url) -> Result<Turn> {
        let host = self.of(url);
        loop {
            let changed = host.changed.notified();
            let pause = {
                let mut state = host.state();
                if let Some(error) = &state.given_up {
                    return Err(error.clone());
                }
                let pause = state.paused_until.filter(|end| *end > Instant::now());
                if pause.is_none() && state.window.is_none_or(|window| state.unanswered < window) {
                    state.unanswered += 1;
                    return Ok(Turn { host: host.clone(), pauses: state.pauses });
                }
                pause
            };
            match pause {
                Some(end) => drop(tokio::time::timeout_at(end.into(), changed).await),
                None => changed.await,
            }
        }
    }

    pub fn check(&self, url: &Url) -> Result<()> {
        self.of(url).state().given_up.clone().map_or(Ok(()), Err)
    }

    pub fn give_up(&self, url: &Url, error: &Error) {
        let host = self.of(url);
        host.state().given_up.get_or_insert_with(|| error.clone().because(Upstream::Unanswered));
        host.changed.notify_waiters();
    }

    pub fn give_up_if_silent(&self, url: &Url, since: Instant, error: &Error) {
        let last_heard = self.of(url).state().last_heard;
        if last_heard.is_none_or(|time| time < since) {
            self.give_up(url, error);
        }
    }
}

impl Turn {
    pub fn answered(self) {
        let mut state = self.host.state();
        state.last_heard = Some(Instant::now());
        // An answer to a request from before a pause says nothing of the time after it.
        if let Some(window) = state.window.filter(|_| self.pauses == state.pauses) {
            state.strikes = 0;
            state.answers_in_window += 1;
            if state.answers_in_window >= window {
                (state.window, state.answers_in_window) = (Some(window + 1), 0);
            }
        }
    }

    pub fn throttled(self, status: StatusCode, Throttle { asked }: Throttle) -> Failure {
        let Host { name, options, .. } = &*self.host;
        let mut state = self.host.state();
        let error = Error::failed(format!("{name} limits requests, and answered {status}"))
            .because(Upstream::Unanswered)
            .hint("run the same command again later: what has arrived is kept");
        // The requests that were under way together are told of the same pause.
        let is_new = self.pauses == state.pauses;
        if is_new {
            (state.pauses, state.strikes) = (state.pauses + 1, state.strikes + 1);
            (state.window, state.answers_in_window) = (Some(1), 0);
        }
        let unasked = (SHORTEST_PAUSE * 2u32.saturating_pow(state.strikes)).min(LONG_PAUSE).min(options.max_wait);
        let pause = asked.unwrap_or(unasked);
        let end = Instant::now().checked_add(pause.max(SHORTEST_PAUSE)).filter(|_| pause <= options.max_wait);
        if end.is_none() {
            let error = error.clone().detail(format_args!("it asks to be left alone for {}", units::duration(pause)));
            state.given_up.get_or_insert(error.hint("`--max-wait` allows longer pauses"));
        } else if state.strikes > options.retries.into() {
            state.given_up.get_or_insert(error.clone().hint("more `--retries` allow more pauses"));
        }
        if let Some(error) = &state.given_up {
            return error.clone().into();
        }
        state.paused_until = state.paused_until.max(end);
        if is_new && (state.pauses == 1 || pause >= LONG_PAUSE) {
            let pause = units::duration(pause.max(SHORTEST_PAUSE));
            console::note(format_args!("{name} limits requests: waiting {pause}, and then asking more slowly"));
        }
        Failure::Throttled(error)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.host.state().unanswered -= 1;
        self.host.changed.notify_waiters();
    }
}
