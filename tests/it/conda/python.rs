//! The PyPI rows of conda's lock files, which the Python ecosystem carries.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::support::{Run, World, sha256};

#[test]
fn a_pypi_row_of_a_wanted_platform_is_served_at_its_own_address() {
    let world = World::new();
    let mut wheel = ZipWriter::new(Cursor::new(Vec::new()));
    wheel.start_file("tool-1.0.dist-info/METADATA", SimpleFileOptions::default()).unwrap();
    wheel.write_all(b"Metadata-Version: 2.1\nName: tool\nVersion: 1.0\n").unwrap();
    let wheel = wheel.finish().unwrap().into_inner();
    world.write("wheels/tool-1.0-py3-none-any.whl", &wheel);
    let url = |tag: &str| format!("https://files.example.test/packages/ab/cd/tool-1.0-py3-none-{tag}.whl");
    let row = |platform: &str, tag: &str, digest: &str| {
        let fields = format!("platform: {platform}, url: '{}', hash: {{sha256: '{digest}'}}", url(tag));
        format!("- {{name: tool, version: '1.0', manager: pip, {fields}}}\n")
    };
    let rows = row("linux-64", "any", &sha256(&wheel)) + &row("win-64", "win_amd64", &sha256("nowhere"));
    world.write("conda-lock.yml", format!("version: 1\nmetadata: {{}}\npackage:\n{rows}"));
    world.manifest("locks = ['conda-lock.yml']\nfrom = ['wheels']");
    world.deliver("--offline");
    let script = format!("curl -fsS {} | sha256sum", url("any"));
    world.sandbox_serving("--stand-in --only agents", script).ok().says(&sha256(&wheel));
}
