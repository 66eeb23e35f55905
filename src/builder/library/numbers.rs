//! Tables that give each distinct key a number, so that the graph can hold four bytes in its place.

use crate::console::{Error, Result};

pub type Numbered<Key, Value = ()> = indexmap::IndexMap<Key, Value, foldhash::fast::RandomState>;

pub fn next_id(count: usize) -> Result<u32> {
    u32::try_from(count).ok().filter(|id| *id < 1 << 30).ok_or_else(|| Error::failed("the library has too many parts"))
}

/// Adds the text if it is new.
pub fn number_of<Value: Default>(table: &mut Numbered<Box<str>, Value>, text: &str) -> Result<u32> {
    next_id(table.get_index_of(text).unwrap_or_else(|| table.insert_full(text.into(), Value::default()).0))
}

#[inline]
pub fn numbered<Key, Value>(table: &Numbered<Key, Value>, number: u32) -> (&Key, &Value) {
    table.get_index(number as usize).expect("the table gave the number, and never loses a key")
}
