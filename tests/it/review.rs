//! `diff`, `sbom`, what `verify` foresees, and the summary of `build`.

use serde_json::{Value, json};

use crate::support::{Bundle, Outcome, Run, World, blob_ref, route, sha256, tools_dir};

impl World {
    /// Makes these crates (name, version, licence), and a manifest that carries them and `data/` with no upstream.
    pub fn want_crates(&self, crates: &[[&str; 3]]) {
        let mut lock = String::from("version = 4\n");
        for [name, version, license] in crates {
            let folder = format!("{name}-{version}");
            if !self.path(format!("up/{folder}.crate")).exists() {
                let fields = format!("name = \"{name}\"\nversion = \"{version}\"\nlicense = {}", json!(license));
                self.write(format!("up/{folder}/Cargo.toml"), format!("[package]\n{fields}\n"));
                self.sh(format!("cd up && tar czf {folder}.crate {folder}")).ok();
            }
            let (source, checksum) = (tame_index::CRATES_IO_INDEX, sha256(self.bytes(&format!("up/{folder}.crate"))));
            lock += &format!(
                "[[package]]\nname = \"{name}\"\nversion = \"{version}\"\nsource = \"registry+{source}\"\nchecksum = \"{checksum}\"\n"
            );
        }
        self.write("Cargo.lock", lock);
        self.manifest("locks = [\"Cargo.lock\"]\nfrom = [\"up\"]\n[[file]]\npath = \"data\"");
    }
}

const AWKWARD: &str = "MIT | `x` <b>\u{1b}[2J\nline";

/// Release 1 is active, and release 2 is a delta in `out/`. Also gives what its build said.
fn update() -> (World, Outcome) {
    let world = World::of_files();
    world.want_crates(&[["gone", "1.0.0", "MIT"], ["moving", "1.0.0", "MIT"], ["steady", "2.0.0+x", "MIT"]]);
    world.deliver("--offline");
    world.want_crates(&[
        ["fresh", "0.1.0", AWKWARD],
        ["moving", "1.1.0", "GPL-3.0-only"],
        ["steady", "2.0.0+x", "MIT"],
    ]);
    let built = world.release("two", "--offline --since 1");
    (world, built)
}

fn purls(packages: &Value) -> Vec<&str> {
    packages.as_array().unwrap().iter().map(|one| one.get("to").unwrap_or(one)["purl"].as_str().unwrap()).collect()
}

#[test]
fn diff_names_what_was_added_removed_and_changed_in_three_forms() {
    let (world, built) = update();
    let size = |file: &str| world.bytes(&format!("up/{file}.crate")).len();
    let summary =
        format!("1 package added ({} B), 1 removed ({} B), 2 changed", size("fresh-0.1.0"), size("gone-1.0.0"));
    let total = size("fresh-0.1.0") + size("moving-1.1.0") + size("steady-2.0.0+x");
    let built = built.says(&format!("since agents.1: {summary}")).says("`sealift diff agents.1 agents.2`");
    assert!(
        built.stderr.split_whitespace().collect::<Vec<_>>().join(" ").contains(&format!("cargo 3 packages {total} B"))
    );
    assert!(built.stderr.lines().last().unwrap().starts_with("next: "));

    let diff = world.sealift("diff agents.1 agents --json").ok().json();
    assert_eq!(
        diff["added"],
        json!([{ "purl": "pkg:cargo/fresh@0.1.0", "files": 1, "bytes": size("fresh-0.1.0"), "licenses": [AWKWARD] }])
    );
    assert_eq!(purls(&diff["removed"]), ["pkg:cargo/gone@1.0.0"]);
    assert_eq!(purls(&diff["changed"]), ["pkg:cargo/moving@1.1.0", "pkg:generic/local/data/version"]);
    assert_eq!(diff["changed"][0]["from"]["purl"], "pkg:cargo/moving@1.0.0");
    assert_eq!(world.sealift("diff agents agents.1 --json").ok().json()["removed"], diff["added"]);

    let text = world.sealift("diff agents.1 agents.2").ok().says(&summary).never_says("steady").never_says("\x1b");
    text.says("1.0.0 -> 1.1.0").says("MIT -> GPL-3.0-only").says("1 B -> 3 B");
    let markdown = world.sealift("diff agents.1 agents.2 --markdown").ok().says(&summary);
    let markdown = markdown.says(r"| `MIT \u{7c} \u{60}x\u{60} <b>\u{1b}[2J\nline` |");
    let rows: Vec<_> = markdown.stdout.lines().filter(|line| line.starts_with('|')).collect();
    assert_eq!(rows.iter().map(|row| row.matches('|').count()).collect::<Vec<_>>(), [7; 6]);

    world.sealift("diff agents agents").ok().says("0 packages added, 0 removed, 0 changed; 0 other paths changed");
    world.sealift("diff agents.9 agents").run().exits(2).says("agents.9 is not a release").says("agents.2, agents.1");
    world.build("--offline").ok().says("unchanged since release 2").says("3 packages").never_says("sealift diff");
}

#[test]
fn verify_foresees_the_same_changes_and_writes_nothing() {
    let (world, _) = update();
    let before = world.listing("depot");
    let diff = world.sealift("diff agents.1 agents.2 --json").ok().json();
    let changes = &world.depot("verify out --json").ok().json()["changes"];
    assert_eq!(changes.as_array().unwrap().len(), 1);
    assert_eq!([&changes[0]["release"], &changes[0]["against"]], ["agents.2", "agents.1"]);
    for field in ["added", "removed", "changed", "other_paths", "unread_pages"] {
        assert_eq!(changes[0]["packages"][field], diff[field]);
    }
    world.depot("verify out").ok().says("agents.2 against agents.1: 1 package added").says("1.0.0 -> 1.1.0");
    assert_eq!(world.listing("depot"), before);

    world.depot("init --trust keys/trust --store new").ok();
    world.depot("verify out/agents.1.sealift --store new").ok().says("against an empty channel: 4 packages added");
}

/// A release of pages of (path, body, purl), in a bundle that carries only some of those pages.
fn forged(world: &World, sequence: u64, pages: &[&[[&str; 3]]], carried: &[usize]) -> Vec<u8> {
    let line = |[path, body, purl]: &[&str; 3]| route(path, "text/plain", body, &format!("}},\"package\":\"{purl}\""));
    let texts: Vec<String> = pages.iter().map(|page| page.iter().map(line).collect()).collect();
    let listed = pages.iter().zip(&texts).map(|(page, text)| {
        format!(r#"{{"first":"{}","routes":{},"blob":{}}}"#, page[0][0], page.len(), blob_ref(text))
    });
    let listed = listed.collect::<Vec<_>>().join(",");
    let mut bundle =
        Bundle::of_snapshot(world, sequence, &format!("{{\"type\":\"snapshot\",\"format\":1,\"pages\":[{listed}]}}\n"));
    bundle
        .members
        .extend(carried.iter().map(|at| (format!("pages/{}", sha256(&texts[*at])), texts[*at].clone().into())));
    let bodies = carried
        .iter()
        .flat_map(|at| pages[*at])
        .map(|[_, body, _]| (format!("blobs/{}", sha256(body)), (*body).into()));
    bundle.members.extend(bodies.collect::<std::collections::BTreeMap<_, _>>());
    bundle.bytes()
}

const SPREAD: [&[[&str; 3]]; 3] = [
    &[["a", "jar", "pkg:maven/org/wide@1"]],
    &[["m", "other", "pkg:npm/%40scope/other@1"], ["n", "pom", "pkg:maven/org/wide@1"]],
    &[["y", "pom", "pkg:maven/org/wide@1"], ["z", "last", "pkg:npm/last@1"]],
];

#[test]
fn a_package_is_judged_by_all_its_pages_and_an_absent_page_removes_nothing() {
    let world = World::new();
    world.import_bytes(forged(&world, 1, &SPREAD, &[0, 1, 2])).exits(0);
    let preview = |bundle: Vec<u8>| {
        world.write("next.sealift", bundle);
        world.depot("verify next.sealift --json").ok().json()["changes"][0]["packages"].clone()
    };
    let lost_a_file = preview(forged(&world, 2, &SPREAD[1..], &[]));
    assert_eq!(lost_a_file["removed"], json!([]));
    assert_eq!([&lost_a_file["changed"][0]["from"]["files"], &lost_a_file["changed"][0]["to"]["files"]], [2, 1]);

    let pages = [SPREAD[0], &[["m", "newer", "pkg:npm/%40scope/other@2"]], &[["y", "new", "pkg:npm/unseen@1"]]];
    let partial = preview(forged(&world, 2, &pages, &[1]));
    assert_eq!((&partial["removed"], &partial["unread_pages"]), (&json!([]), &json!(1)));
    assert!(purls(&partial["changed"]).contains(&"pkg:npm/%40scope/other@2"));
    world.depot("verify next.sealift").ok().says("leaves out 1 page");
}

pub fn validate(world: &World, sbom: &str) -> Outcome {
    world.write("sbom.json", sbom);
    let check = "from cyclonedx.schema import SchemaVersion as V; from cyclonedx.validation.json import JsonStrictValidator as S\n\
                 error = S(V.V1_6).validate_str(open('sbom.json').read()); exit(str(error) if error else 0)";
    world.command(tools_dir().join("review/bin/python")).args(["-c", check]).run()
}

#[test]
fn the_sbom_is_valid_cyclonedx_and_the_same_on_both_sides() {
    let (world, _) = update();
    world.depot("import out").ok();
    let sbom = world.sealift("sbom agents").ok().never_says("\x1b");
    assert_eq!(sbom.stdout, world.depot("sbom agents.2").ok().stdout);
    validate(&world, &sbom.stdout).exits(0);
    validate(&world, &sbom.stdout.replace("SHA-256", "SHA-257")).exits(1).says("SHA-257");

    let sbom = sbom.json();
    assert_ne!(sbom["serialNumber"], world.depot("sbom agents.1").ok().json()["serialNumber"]);
    assert_eq!(purls(&sbom["components"]).len(), 4);
    let fresh = &sbom["components"][0];
    assert_eq!([&fresh["purl"], &fresh["name"], &fresh["version"]], ["pkg:cargo/fresh@0.1.0", "fresh", "0.1.0"]);
    assert_eq!(fresh["hashes"][0]["content"], sha256(world.bytes("up/fresh-0.1.0.crate")));
    assert_eq!(fresh["licenses"][0]["license"]["name"], AWKWARD);
    assert_eq!(sbom["components"][2]["version"], "2.0.0+x");
}

#[test]
fn the_sbom_lists_a_package_once_with_each_of_its_files() {
    let world = World::new();
    world.import_bytes(forged(&world, 1, &SPREAD, &[0, 1, 2])).exits(0);
    let sbom = world.depot("sbom agents").ok();
    validate(&world, &sbom.stdout).exits(0);
    let components = &sbom.json()["components"];
    assert_eq!(purls(components), ["pkg:npm/%40scope/other@1", "pkg:maven/org/wide@1", "pkg:npm/last@1"]);
    assert_eq!([&components[0]["group"], &components[0]["name"]], ["@scope", "other"]);
    let files = components[1]["components"].as_array().unwrap();
    let mut hashes: Vec<_> = files.iter().map(|file| file["hashes"][0]["content"].as_str().unwrap()).collect();
    hashes.sort_by_key(|hash| *hash != sha256("jar"));
    assert_eq!(hashes, [sha256("jar"), sha256("pom")]);
}
