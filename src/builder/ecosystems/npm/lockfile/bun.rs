//! bun.lock: JSON with trailing commas, and a tuple for each package.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Text;
use crate::builder::ecosystems::npm::entry::{Entry, Source, is_version, split_name};
use crate::builder::ecosystems::npm::platform::Limits;
use crate::builder::model::Place;
use crate::builder::project::Lines;
use crate::console::{Error, Result};

const NEWEST_VERSION: u64 = 2;

#[derive(Deserialize)]
struct Wire<'a> {
    #[serde(rename = "lockfileVersion")]
    version: u64,
    #[serde(borrow)]
    packages: Option<&'a RawValue>,
}

pub fn read(text: &Text<'_>) -> Result<Vec<Entry>> {
    let plain = plain_json(&text.text);
    let text = Text { lines: Lines::of(&plain), text: plain, ..*text };
    let Wire { version, packages } = text.json()?;
    if version > NEWEST_VERSION {
        return Err(text.too_new(version, &format!("versions up to {NEWEST_VERSION}")));
    }
    let packages = packages.map(|raw| text.part::<BTreeMap<String, &RawValue>>(raw)).transpose()?;
    let placed = |raw| {
        let (tuple, place) = text.part::<Vec<Value>>(raw)?;
        entry(&tuple, &text, &place).map_err(|error| error.context(place))
    };
    packages.into_iter().flat_map(|(packages, _)| packages.into_values()).map(placed).collect()
}

/// `[name@version, tarball or "", details, integrity]`, or `[name@address, details, …]`.
fn entry(tuple: &[Value], text: &Text<'_>, place: &Place) -> Result<Entry> {
    let word = |index: usize| tuple.get(index).and_then(Value::as_str).filter(|word| !word.is_empty());
    let id = word(0).and_then(|id| split_name(id).or(id.strip_prefix('@').map(|address| ("", address))));
    let (name, resolution) = id.ok_or_else(|| Error::bad_input("an entry does not start with `name@version`"))?;
    if !is_version(resolution) {
        let source = Source::at(resolution, text.secrets, place)?;
        let integrity = word(2).filter(|_| matches!(source, Source::Tarball(_)));
        return Entry::new(name, "", source, place.clone())?.with_integrity(integrity);
    }
    let source = if tuple.get(2).is_some_and(|details| details["bundled"] == true) {
        Source::Included
    } else {
        Source::Registry(word(1).map(|address| text.secrets.admit(address)).transpose()?)
    };
    let only_for = tuple.get(2).and_then(|details| Limits::deserialize(details).ok());
    Entry { only_for, ..Entry::new(name, resolution, source, place.clone())? }.with_integrity(word(3))
}

/// Leaves out line comments and trailing commas, and keeps the lines where they are.
fn plain_json(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let (mut rest, mut in_string, mut last_comma) = (text.chars().peekable(), false, None);
    while let Some(c) = rest.next() {
        if !in_string && c == '/' && rest.peek() == Some(&'/') {
            while rest.next_if(|c| *c != '\n').is_some() {}
            continue;
        }
        if let (Some(at), '}' | ']') = (last_comma, c) {
            plain.replace_range(at..=at, " ");
        }
        if !c.is_whitespace() {
            last_comma = (c == ',' && !in_string).then_some(plain.len());
        }
        plain.push(c);
        match c {
            '"' => in_string = !in_string,
            '\\' if in_string => plain.extend(rest.next()),
            _ => {}
        }
    }
    plain
}
