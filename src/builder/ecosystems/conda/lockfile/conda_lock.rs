//! conda-lock's unified file, which has a row for each package and platform.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;
use serde_saphyr::Spanned;

use super::{Entries, Reader, known};
use crate::console::Result;

#[derive(Deserialize)]
struct Lock {
    package: Vec<Spanned<Package>>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    manager: Manager,
    platform: String,
    #[serde(default)]
    dependencies: BTreeMap<String, Option<String>>,
    url: String,
    #[serde(default)]
    hash: Hash,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Manager {
    Conda,
    Pip,
}

#[derive(Default, Deserialize)]
struct Hash {
    md5: Option<String>,
    sha256: Option<String>,
}

pub fn read(text: &str, reader: &mut Reader<'_>) -> Result<Entries> {
    reader.check_version(text, 1..=1)?;
    let mut entries = Entries::new();
    for Spanned { value: package, referenced, .. } in reader.yaml::<Lock>(text)?.package {
        let Package { name, version, manager, platform, dependencies, url, hash } = package;
        let place = reader.file.place(Some(referenced.line() as usize));
        let [md5, sha256] = [hash.md5, hash.sha256].map(|digits| digits.filter(|digits| !digits.is_empty()));
        let entry = match manager {
            Manager::Conda => {
                let spec = |(name, range): (String, Option<String>)| format!("{name} {}", range.unwrap_or_default());
                let depends: Vec<_> = dependencies.into_iter().map(|pair| spec(pair).trim_end().to_owned()).collect();
                Some(reader.conda(&url, known(json!({ "depends": depends, "md5": md5, "sha256": sha256 })), place)?)
            }
            Manager::Pip => reader.pypi(&name, &version, &url, sha256.as_deref(), place)?,
        };
        entries.extend(entry.map(|entry| (vec![platform], entry)));
    }
    Ok(entries)
}
