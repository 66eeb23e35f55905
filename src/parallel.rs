//! Spreads work over threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Enough requests at once to keep a disk busy, and few enough for a spinning one.
const READERS: usize = 8;
/// How many small tasks a thread takes at a time.
const RUN: usize = 64;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Like `items.iter().map(work).collect()`, in the same order, with a thread to a core.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    map_on(cores(), items, work)
}

/// The same, for work that mostly waits for the disk when its files are not cached.
pub fn read<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    map_on(cores().max(READERS), items, work)
}

/// The same, for very many small tasks: `work` takes a run of items, and gives any number of results.
pub fn read_runs<T: Sync, R: Send>(items: &[T], work: impl Fn(&[T]) -> Vec<R> + Sync) -> Vec<R> {
    read(&Vec::from_iter(items.chunks(RUN)), |run| work(run)).into_iter().flatten().collect()
}

/// Does two things at once. `ours` stays on this thread.
#[cfg(feature = "builder")]
pub fn join<A, B: Send>(ours: impl FnOnce() -> A, theirs: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let other = scope.spawn(theirs);
        (ours(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

pub fn map_on<T: Sync, R: Send>(threads: usize, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return results };
            results.push((index, work(item)));
        }
    };
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(items.len())).map(|_| scope.spawn(worker)).collect();
        let mut results = worker();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
