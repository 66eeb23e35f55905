//! yarn.lock of yarn 1: unindented selectors, each followed by indented `key value` lines.

use std::collections::HashMap;

use super::{Text, malformed};
use crate::builder::ecosystems::npm::entry::{Entry, Source, split_name};
use crate::builder::model::{Checksum, Place};
use crate::console::{Error, Result};

struct Block<'a> {
    selectors: &'a str,
    line: usize,
    /// The indentation of its own fields. The lines of `dependencies` are deeper.
    indent: Option<usize>,
    fields: HashMap<&'a str, &'a str>,
}

fn unquote(text: &str) -> &str {
    text.trim().trim_matches('"')
}

pub fn read(text: &Text<'_>) -> Result<Vec<Entry>> {
    let mut blocks: Vec<Block> = Vec::new();
    for (number, line) in (1..).zip(text.text.lines()) {
        let content = line.trim();
        if let Some(version) = content.strip_prefix("# yarn lockfile v").filter(|version| *version != "1") {
            return Err(text.too_new(version, "version 1 of this form"));
        }
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        match (line.len() - line.trim_start().len(), content.strip_suffix(':'), blocks.last_mut()) {
            (0, Some(selectors), _) => {
                blocks.push(Block { selectors, line: number, indent: None, fields: HashMap::new() });
            }
            (indent @ 1.., _, Some(block)) => {
                let own_indent = *block.indent.get_or_insert(indent);
                if indent <= own_indent {
                    let (key, value) = content.split_once(char::is_whitespace).unwrap_or((content, ""));
                    block.fields.insert(unquote(key.trim_end_matches(':')), unquote(value));
                }
            }
            _ => return Err(malformed(text.file, Some(number), "expected a line like `name@range:`")),
        }
    }
    let placed = |block: &Block| {
        let place = text.file.place(Some(block.line));
        block.entry(text, &place).map_err(|error| error.context(place))
    };
    blocks.iter().map(placed).collect()
}

impl Block<'_> {
    fn entry(&self, text: &Text<'_>, place: &Place) -> Result<Entry> {
        let selector = unquote(self.selectors.split(',').next().unwrap_or_default());
        let (name, range) = split_name(selector).unwrap_or((selector, ""));
        let (name, range) =
            range.strip_prefix("npm:").map_or((name, range), |real| split_name(real).unwrap_or((real, "")));
        let version = self.fields.get("version").ok_or_else(|| Error::bad_input(format!("{name} has no `version`")))?;
        let resolved = self.fields.get("resolved").filter(|address| !address.is_empty());
        // `owner/project` means a repository, and no range has a slash.
        let source = match (resolved, range.contains([':', '/'])) {
            (Some(address), true) => Source::at(address, text.secrets, place)?,
            (Some(address), false) => Source::at(address, text.secrets, place)?.in_registry(),
            (None, true) => Source::at(range, text.secrets, place)?,
            (None, false) => Source::Registry(None),
        };
        let mut entry = Entry::new(name, version, source, place.clone())?;
        if !matches!(entry.source, Source::Git(_)) {
            entry.checksum = resolved.and_then(|address| Checksum::from_hex("sha1", address.split_once('#')?.1));
        }
        entry.with_integrity(self.fields.get("integrity").copied())
    }
}
