//! Each lock reader by itself: a file in, its pins out. No client is on PATH.
//!
//! A folder of `tests/locks` has one lock file, and in `pins` what a reader must find in it.

use std::fs;
use std::path::Path;

use crate::support::{Outcome, Run, World};

pub struct Case {
    /// Starts with its ecosystem's name.
    pub folder: String,
    name: String,
    text: String,
    pins: String,
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/locks")).unwrap() {
        let folder = entry.unwrap().path();
        let mut names = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
        let name = names.find(|name| name != "pins").unwrap();
        cases.push(Case {
            folder: folder.file_name().unwrap().to_str().unwrap().into(),
            text: fs::read_to_string(folder.join(&name)).unwrap(),
            pins: fs::read_to_string(folder.join("pins")).unwrap(),
            name,
        });
    }
    assert!(!cases.is_empty());
    cases
}

fn pins(world: &World, name: &str, bytes: impl AsRef<[u8]>) -> Outcome {
    world.write(name, bytes);
    world.sealift("pins").arg(name).env("PATH", "").run()
}

#[test]
fn each_file_gives_its_pins_however_it_was_saved() {
    let world = World::empty();
    for case in cases() {
        let from_windows = format!("\u{feff}{}", case.text.replace('\n', "\r\n"));
        let utf16 = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [case.text.clone().into(), case.text.trim_end().into(), from_windows.into_bytes(), utf16] {
            let bytes: Vec<u8> = bytes;
            assert_eq!(pins(&world, &case.name, bytes).exits(0).stdout, case.pins, "{}", case.folder);
        }
    }
}

#[test]
fn a_file_of_another_name_is_known_by_its_text() {
    let world = World::empty();
    // Any list of words could be one of apt's.
    for case in cases().iter().filter(|case| case.folder != "apt") {
        assert_eq!(pins(&world, "renamed", &case.text).exits(0).stdout, case.pins, "{}", case.folder);
    }
}

#[test]
fn a_file_that_is_no_lock_is_refused_by_name() {
    let world = World::empty();
    for case in cases() {
        pins(&world, &case.name, "<html>\n{ Sign in, please! }\n").exits(2).says(&case.name);
        let conflict = format!("<<<<<<< ours\n{0}=======\n{0}>>>>>>> theirs\n", case.text);
        pins(&world, &case.name, conflict).exits(2).says(&format!("{}:1: it has merge-conflict markers", case.name));
        pins(&world, &case.name, [case.text.as_bytes(), b"# caf\xe9\n"].concat()).exits(2).says("not text in UTF-8");
    }
}
