//! One step of a batch, on a thread of its own.

use std::thread::{self, JoinHandle};

use crate::console::{Error, Result};

/// Dropping it waits for the step, so that nothing writes to the store once its lock is gone.
pub(super) struct Background<T>(Option<JoinHandle<Result<T>>>);

impl<T: Send + 'static> Background<T> {
    pub const NONE: Self = Self(None);

    pub fn start(step: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        let started = thread::Builder::new().spawn(step);
        started
            .map(|thread| Self(Some(thread)))
            .map_err(|cause| Error::failed(format!("cannot start a thread: {cause}")))
    }

    pub fn is_busy(&self) -> bool {
        self.0.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    /// Waits for the step, if one was started since the last call.
    pub fn finish(&mut self) -> Result<Option<T>> {
        let join = |thread: JoinHandle<_>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.0.take().map(join).transpose()
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        // An error is already on its way to the user.
        drop(self.0.take().map(JoinHandle::join));
    }
}
