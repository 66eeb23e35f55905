//! Where records come from, and how they are pinned.

use super::{findings, publish, record, with_wheel};
use crate::support::{Run, Upstream, World};

fn from(world: &World, sources: &str) {
    world.manifest(format!("[pypi]\nfolders = ['up']\n[advisories]\nfrom = [{sources}]"));
}

#[test]
fn a_url_is_pinned_until_it_is_upgraded_and_a_bundle_brings_it_back() {
    let world = with_wheel("");
    let upstream = Upstream::of_folder(world.path("web"));
    let add = |id| {
        publish(&world, record(id, "PyPI", "my-tool", ["0", "2"]));
        world.sh("mkdir -p web; zip -qj web/all.zip osv/*").ok();
    };
    add("A-1");
    from(&world, &format!("'{}/all.zip'", upstream.url));
    world.sealift("lock").ok();
    add("A-2");
    world.sealift("gc").ok();
    let first = world.deliver_json("--locked");
    assert_eq!((findings(&world).len(), upstream.seen().len()), (1, 1));

    world.build("--locked --store other").run().says("--upgrade-advisories").exits(3);
    world.sealift("restore out --keys keys --store other").ok();
    assert_eq!(
        world.sealift("build --keys keys --locked --offline --store other --out again --json").ok().json()["snapshot"],
        first["snapshot"]
    );

    world.deliver("--upgrade-advisories").says("1 finding added");
    world.sealift("lock --upgrade-advisories").ok().says("is up to date");
}

#[test]
fn a_folder_gives_one_snapshot_anywhere_and_the_newer_of_two_records_counts() {
    let world = with_wheel("");
    let mut mended = record("A-1", "PyPI", "my-tool", ["0", "0.5"]);
    mended["modified"] = "2026-03-01T00:00:00.5Z".into();
    publish(&world, mended);
    world
        .sh("mkdir -p bucket/PyPI __MACOSX; echo junk >__MACOSX/._A-1.json; zip -qr bucket/PyPI/all.zip osv __MACOSX")
        .ok();
    publish(&world, record("A-1", "PyPI", "my-tool", ["0", "2"]));
    world.write(
        "osv/deep/A-2.JSON",
        format!("\u{feff}{:#}", record("A-2", "PyPI", "my-tool", ["0", "2"])).replace('\n', "\r\n"),
    );
    world.write("osv/.git/config.json", "junk");
    world.write("osv/README.md", "words");
    from(&world, "'bucket', 'osv'");
    let first = world.deliver_json("--offline");
    assert_eq!(findings(&world), ["pkg:pypi/my-tool@1.0 A-2"]);
    let again = world.sealift("build --keys keys --locked --offline --store other --out again --json").ok().json();
    assert_eq!(again["snapshot"], first["snapshot"]);
    world.write("all.zip", world.serve("").get("/agents/advisories/osv-scanner/PyPI/all.zip").body);
    world.sh("unzip -p all.zip").ok().says("2026-03-01").says("A-2");
}

#[test]
fn a_source_that_cannot_be_read_whole_is_an_error() {
    let world = with_wheel("");
    world.write("yaml/a.yaml", "id: A-1");
    world.write("page.zip", "<html>");
    world.write("cut/a.json", r#"{"id": "A-1", "affected": ["#);
    world.write("path/a.json", r#"{"id": "../a"}"#);
    world.write(
        "event/a.json",
        r#"{"id": "A", "affected": [{"ranges": [{"type": "SEMVER", "events": [{"since": "1"}]}]}]}"#,
    );
    world.sh("zip -qr yaml.zip yaml").ok();
    for (sources, words) in [
        ("", "`from` is empty"),
        ("'absent'", "names no file"),
        ("'yaml'", "YAML is not read"),
        ("'yaml.zip'", "YAML is not read"),
        ("'page.zip'", "page.zip: it is not a zip"),
        ("'cut'", "a.json is not an OSV record"),
        ("'path'", "its `id`"),
        ("'event'", "since"),
    ] {
        from(&world, sources);
        world.sealift("lock --offline").run().exits(2).says(words);
    }
    assert!(!world.path("sealift.lock").exists());
}
