//! Bounds the memory that parsing takes. A parser builds hundreds of bytes for each bracket or comma, so a text's
//! length says little, and a package's text may come out of an archive a thousand times smaller.

use std::sync::{Mutex, PoisonError};

use crate::console::{Error, Result};

/// Texts with more items than this are parsed one at a time, however many cores there are.
const FEW_ITEMS: usize = 10_000;

/// The signs that can begin an item of some kind of text, and how many it may have.
#[derive(Clone, Copy)]
pub struct Limit {
    signs: &'static [u8],
    items: usize,
}

/// A package's own Cargo.toml or pyproject.toml.
pub const TOML: Limit = Limit { signs: b"{[,=.", items: 250_000 };
/// What is parsed without a schema.
pub const JSON: Limit = Limit { signs: b"{[,", items: 250_000 };
/// A list of files.
pub const INDEX: Limit = Limit { signs: b"{[<,", items: 2_000_000 };
/// A list of versions, of which little is kept.
pub const VERSIONS: Limit = Limit { signs: b"{[,", items: 8_000_000 };

impl Limit {
    /// Runs `parse`, which should give back only what is needed, and must not call this.
    pub fn parse<T>(self, text: &[u8], parse: impl FnOnce() -> T) -> Result<T> {
        static LARGE: Mutex<()> = Mutex::new(());
        let items = text.iter().filter(|byte| self.signs.contains(byte)).count();
        if items > self.items {
            return Err(Error::failed(format!("it is over the limit of {} items", self.items)));
        }
        let _alone = (items > FEW_ITEMS).then(|| LARGE.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(parse())
    }
}
