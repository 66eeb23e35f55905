//! From a miss to the manifest lines that would carry it.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, Value};

use crate::builder::model::{Miss, Remedy};
use crate::builder::pipeline::AnyEcosystem;
use crate::builder::project::Manifest;
use crate::builder::sandbox::real_path;
use crate::console::{IoContext, Result};
use crate::os::durable;

pub fn remedy_for(miss: &Miss) -> Option<Remedy> {
    // The log marks a text that it cut short with a space.
    if miss.method.is_some() || miss.wanted().contains(' ') {
        return None;
    }
    AnyEcosystem::all().iter().find_map(|ecosystem| (ecosystem.remedy)(miss))
}

/// A manifest with these remedies alone.
pub fn manifest_lines(remedies: &BTreeSet<Remedy>) -> String {
    let mut document = DocumentMut::new();
    for remedy in remedies {
        add(remedy, &mut document);
    }
    document.to_string()
}

/// Gives whether the remedy was new, or nothing if its section has another shape.
fn add(remedy: &Remedy, document: &mut DocumentMut) -> Option<bool> {
    match remedy {
        Remedy::Package { section, spec } => {
            let section = document.entry(section).or_insert(Table::new().into()).as_table_like_mut()?;
            let packages = section.entry("packages").or_insert(Array::new().into()).as_array_mut()?;
            let is_new = packages.iter().all(|listed| listed.as_str() != Some(spec));
            if is_new {
                push_like_the_rest(packages, spec.into());
            }
            Some(is_new)
        }
        Remedy::Entry { section, fields } => {
            let entries = document.entry(section).or_insert(ArrayOfTables::new().into());
            let mut listed = (0..).map_while(|index| entries.get(index));
            let is_new = !listed
                .any(|entry| fields.iter().all(|(key, value)| entry.get(key).and_then(Item::as_str) == Some(value)));
            let entry = InlineTable::from_iter(fields.iter().cloned());
            match entries {
                _ if !is_new => {}
                Item::ArrayOfTables(tables) => tables.push(entry.into_table()),
                inline => push_like_the_rest(inline.as_array_mut()?, entry.into()),
            }
            Some(is_new)
        }
    }
}

/// On a line of its own, if that is how the last item is written.
fn push_like_the_rest(array: &mut Array, item: Value) {
    let before_last = array.iter().last().and_then(|last| last.decor().prefix()?.as_str());
    let Some(indent) = before_last.and_then(|text| Some(text[text.rfind('\n')?..].to_owned())) else {
        return array.push(item);
    };
    // A comment after the last item stays on its line.
    let trailing = array.trailing().as_str().unwrap_or_default().trim_end().to_owned();
    array.push_formatted(item.decorated(trailing + &indent, ""));
    array.set_trailing("\n");
    array.set_trailing_comma(true);
}

/// Adds to the manifest, and leaves the rest of its text as it is. Gives how many were new.
pub fn fix(manifest: &Manifest, remedies: &BTreeSet<Remedy>) -> Result<usize> {
    let file = &manifest.file;
    let mut document: DocumentMut =
        file.read()?.parse().map_err(|cause: toml_edit::TomlError| file.error(None, cause.message()))?;
    let mut added = 0;
    for remedy in remedies {
        match add(remedy, &mut document) {
            Some(is_new) => added += usize::from(is_new),
            None => return Err(file.error(None, "it has changed its shape").hint("add the lines above by hand")),
        }
    }
    if added > 0 {
        let path = real_path(&file.path)?;
        let mode = fs::metadata(&path).cannot("read", &path)?.permissions().mode();
        let had_crlf = fs::read(&path).cannot("read", &path)?.windows(2).any(|pair| pair == b"\r\n");
        let text = document.to_string().replace('\n', if had_crlf { "\r\n" } else { "\n" });
        durable::write(&path, text.as_bytes(), mode & 0o777)?;
    }
    Ok(added)
}
