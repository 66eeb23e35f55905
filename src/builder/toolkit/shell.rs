//! Text in shell scripts.

use std::fmt::Display;

/// One shell word that stands for exactly this text.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A word for each item, parted by spaces.
pub fn words(items: impl IntoIterator<Item: Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| quote(&item.to_string()))).join(" ")
}

/// For an [`Install`](crate::builder::model::Install) whose client finds its lock file only under one name.
pub fn with_lock_named(name: &str, script: &str) -> String {
    format!("[ \"$lock\" = {name} ] || cp -- \"$lock\" {name}\n{script}")
}
