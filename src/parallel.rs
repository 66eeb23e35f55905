//! Spreads work over threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Enough requests at once to keep a disk busy, and few enough for a spinning one.
const READERS: usize = 8;
/// So many small tasks are worth one turn.
const RUN: usize = 64;

fn cores() -> usize {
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

fn map_on<T: Sync, R: Send>(threads: usize, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        turns.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(items.len())).map(|_| scope.spawn(take_turns)).collect();
        let mut results = take_turns();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
