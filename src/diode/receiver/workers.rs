//! Threads for the slow steps, so that storing datagrams never waits for one.
//!
//! The queues are bounded by what feeds them: one rebuild for each open block, and one
//! job of each other kind for each transfer.

use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;

use super::Event;
use super::partial::Partial;
use crate::console::{Error, Result};
use crate::diode::coding::Decoder;
use crate::diode::wire::FileId;
use crate::format::Hasher;

pub(super) enum Step {
    Rebuilt(usize),
    Hashed(Hasher),
    Saved,
    Published,
}

pub(super) struct Done {
    pub id: FileId,
    /// Tells this attempt at the file from a later one.
    pub partial: Weak<Partial>,
    pub outcome: Result<Step>,
}

type Job<State> = Box<dyn FnOnce(&mut State) -> Option<Event> + Send>;

/// A queue of jobs. Each of its threads keeps one `State` from job to job.
pub(super) struct WorkerPool<State = ()>(mpsc::Sender<Job<State>>);

impl<State: Default + 'static> WorkerPool<State> {
    fn start(name: &str, threads: usize, events: &mpsc::Sender<Event>) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job<State>>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..threads {
            let (queue, events) = (Arc::clone(&queue), events.clone());
            spawn(name, move || {
                // This work can be delayed, and reading the socket cannot, so it gets a lower priority.
                let _ = rustix::process::nice(10);
                let mut state = State::default();
                let next = || queue.lock().ok()?.recv().ok();
                while let Some(job) = next() {
                    if let Some(event) = job(&mut state) {
                        // This fails only when the receiver is ending.
                        drop(events.send(event));
                    }
                }
            })?;
        }
        Ok(Self(jobs))
    }

    pub fn run(&self, job: impl FnOnce(&mut State) -> Option<Event> + Send + 'static) {
        drop(self.0.send(Box::new(job)));
    }

    /// Runs a step of a transfer, unless the transfer is gone by then.
    pub fn step(
        &self,
        partial: &Arc<Partial>,
        step: impl FnOnce(&Partial, &mut State) -> Result<Step> + Send + 'static,
    ) {
        let (id, partial) = (partial.id, Arc::downgrade(partial));
        self.run(move |state| {
            let outcome = step(&*partial.upgrade()?, state);
            Some(Event::Done(Box::new(Done { id, partial, outcome })))
        });
    }
}

pub(super) struct Workers {
    pub rebuild: WorkerPool<Decoder>,
    pub hash: WorkerPool,
    pub sync: WorkerPool,
    pub status: WorkerPool,
}

impl Workers {
    pub fn start(events: &mpsc::Sender<Event>) -> Result<Self> {
        Ok(Self {
            rebuild: WorkerPool::start("rebuild", 2, events)?,
            hash: WorkerPool::start("hash", 1, events)?,
            sync: WorkerPool::start("sync", 2, events)?,
            status: WorkerPool::start("status", 1, events)?,
        })
    }
}

pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = thread::Builder::new().name(name.into()).spawn(work);
    started.map(drop).map_err(|cause| Error::failed(format!("cannot start a thread: {cause}")))
}
