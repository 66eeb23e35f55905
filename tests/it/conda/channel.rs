//! Upstream channels of small packages, under `up/`.

use std::fs;
use std::io::{Cursor, Write};

use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::support::{Run, World, sha256};

/// 2024-01-01, in milliseconds.
const BUILT: u64 = 1_704_067_200_000;

/// Makes `up/CHANNEL/SUBDIR/FILE`, which installs `share/NAME` with its version in it, and lists it.
///
/// The package itself needs something that does not exist, so it installs by name only with the index's record.
pub fn publish(world: &World, path: &str, listed: Value) -> Value {
    let (folder, file) = path.rsplit_once('/').unwrap();
    let subdir = folder.rsplit('/').next().unwrap();
    let stem = file.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
    let [name, version, build] = stem.split('-').collect::<Vec<_>>()[..] else { panic!("{file}") };
    let mut record = json!({
        "name": name, "version": version, "build": build, "build_number": 0, "subdir": subdir,
        "depends": ["uncorrected"], "license": "MIT", "timestamp": BUILT,
    });
    if subdir == "noarch" {
        record["noarch"] = "generic".into();
    }
    let text = format!("{name} is {version}\n");
    let paths = json!([{ "_path": format!("share/{name}"), "path_type": "hardlink", "sha256": sha256(&text), "size_in_bytes": text.len() }]);
    world.write(format!("make/{path}/info/index.json"), record.to_string());
    world.write(format!("make/{path}/info/paths.json"), json!({ "paths": paths, "paths_version": 1 }).to_string());
    world.write(format!("make/{path}/info/files"), format!("share/{name}\n"));
    world.write(format!("make/{path}/share/{name}"), text);
    world.write(format!("up/{path}"), pack(world, &format!("make/{path}"), file));
    let md5 = world.sh(format!("md5sum up/{path}")).ok().stdout[..32].to_owned();

    let bytes = fs::read(world.path(format!("up/{path}"))).unwrap();
    let sums = json!({ "depends": [], "md5": md5, "sha256": sha256(&bytes), "size": bytes.len() });
    for more in [sums, listed] {
        record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    }
    let section = if file.ends_with(".conda") { "packages.conda" } else { "packages" };
    edit_index(world, &format!("{folder}/../noarch"), |_| {});
    edit_index(world, folder, |index| index[section][file] = record.clone());
    record
}

/// As conda-build does. pixi cannot read the zip files that `micromamba package` writes.
fn pack(world: &World, folder: &str, file: &str) -> Vec<u8> {
    let tar = |members: &str, filter: &str| {
        world.sh(format!("cd {folder} && tar -c {members} | {filter} >packed")).ok();
        fs::read(world.path(folder).join("packed")).unwrap()
    };
    let Some(stem) = file.strip_suffix(".conda") else { return tar("info/* share/*", "bzip2") };
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [
        ("metadata.json".into(), br#"{"conda_pkg_format_version": 2}"#.into()),
        (format!("pkg-{stem}.tar.zst"), tar("share/*", "zstd")),
        (format!("info-{stem}.tar.zst"), tar("info/*", "zstd")),
    ] {
        zip.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn edit_index(world: &World, folder: &str, edit: impl FnOnce(&mut Value)) {
    let path = format!("up/{folder}/repodata.json");
    let mut index = fs::read(world.path(&path)).map_or(json!({}), |bytes| serde_json::from_slice(&bytes).unwrap());
    edit(&mut index);
    world.write(path, index.to_string());
}
