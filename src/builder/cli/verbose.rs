//! `--verbose`: shows the builder's `tracing` events on standard error.
//!
//! They go through `console`, which escapes them and takes known secrets out. Libraries' events are never shown, since
//! those can hold whole requests.

use std::fmt::Debug;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::console::{self, Error, Result};

pub fn start() -> Result<()> {
    tracing::subscriber::set_global_default(OwnEvents).map_err(Error::failed)
}

struct OwnEvents;

impl Subscriber for OwnEvents {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target().starts_with(concat!(env!("CARGO_CRATE_NAME"), "::"))
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, message: &dyn Debug| console::note(format_args!("verbose: {message:?}")));
    }

    // No span is enabled, so these are not called.

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
