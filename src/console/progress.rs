//! Progress: a bar on a terminal, and a plain line now and then elsewhere.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::{escape, note, units};

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(2);
const BAR: &str = "{msg} [{wide_bar}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";
const COUNTING_BAR: &str = "{msg} [{wide_bar}] {pos}/{len}";

/// The bar that is on the screen. It is hidden while a log line is written.
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn shown() -> MutexGuard<'static, Option<ProgressBar>> {
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn suspend(write: impl FnOnce()) {
    let bar = shown().clone();
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Progress through one job. It may be shared between threads, and clears itself when dropped.
pub struct Progress {
    bar: ProgressBar,
    /// When the last plain line was written; `None` on a terminal.
    last_line: Option<Mutex<Instant>>,
    /// What it counts, if not bytes.
    noun: Option<&'static str>,
}

impl Progress {
    pub fn new(job: &str, total_bytes: u64) -> Self {
        Self::start(job, total_bytes, None)
    }

    /// Progress in things, such as packages.
    #[cfg(feature = "builder")]
    pub fn counting(job: &str, noun: &'static str) -> Self {
        Self::start(job, 0, Some(noun))
    }

    fn start(job: &str, total: u64, noun: Option<&'static str>) -> Self {
        let on_terminal = io::stderr().is_terminal();
        let bar = if on_terminal { ProgressBar::new(total) } else { ProgressBar::hidden() };
        if let Ok(style) = ProgressStyle::with_template(if noun.is_some() { COUNTING_BAR } else { BAR }) {
            bar.set_style(style.progress_chars("=> "));
        }
        bar.set_length(total);
        let progress = Self { bar, last_line: (!on_terminal).then(|| Mutex::new(Instant::now())), noun };
        progress.describe(job);
        if on_terminal {
            *shown() = Some(progress.bar.clone());
        }
        progress
    }

    pub fn describe(&self, job: &str) {
        self.bar.set_message(escape(job).into_owned());
    }

    /// Raises the total, for work whose size is learnt on the way.
    #[cfg(feature = "builder")]
    pub fn grow(&self, bytes: u64) {
        self.bar.inc_length(bytes);
    }

    #[cfg(feature = "builder")]
    pub fn done(&self) -> u64 {
        self.bar.position()
    }

    pub fn advance(&self, bytes: u64) {
        self.bar.inc(bytes);
        let Some(Ok(mut last_line)) = self.last_line.as_ref().map(Mutex::try_lock) else {
            return;
        };
        if last_line.elapsed() >= PLAIN_LINE_EVERY {
            *last_line = Instant::now();
            let done = self.bar.position();
            if let Some(noun) = self.noun {
                return match self.bar.length().filter(|total| *total >= done) {
                    Some(total) => {
                        note(format_args!("{}: {done} of {}", self.bar.message(), units::count(total, noun)))
                    }
                    None => note(format_args!("{}: {}", self.bar.message(), units::count(done, noun))),
                };
            }
            note(format_args!(
                "{}: {} of {}, {}/s, {} left",
                self.bar.message(),
                units::bytes(done),
                units::bytes(self.bar.length().unwrap_or(0).max(done)),
                units::bytes(self.bar.per_sec() as u64),
                units::duration(self.bar.eta()),
            ));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        *shown() = None;
    }
}
