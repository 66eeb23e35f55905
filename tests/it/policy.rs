//! `[policy]`: what a snapshot must not hold.

use serde_json::json;

use crate::cargo::{DEFAULT, entry, publish, registry};
use crate::golden::golden_locks;
use crate::support::{Run, World};

/// Publishes a crate on a day of 2025, or with no date, and gives its checksum.
fn publish_on(world: &World, name: &str, version: &str, day: Option<&str>, needs: Option<&str>) -> String {
    let tables = needs.map(|other| format!("[dependencies]\n{other} = \"1\"")).unwrap_or_default();
    let cksum = publish(world, name, version, &tables, &[]);
    let dependency =
        |name| json!({"name": name, "req": "^1", "features": [], "optional": false, "default_features": true});
    let deps: Vec<_> = needs.into_iter().map(dependency).collect();
    let mut line = json!({"name": name, "vers": version, "deps": deps, "cksum": cksum, "features": {}});
    day.into_iter().for_each(|day| line["pubtime"] = format!("2025-{day}T00:00:00Z").into());
    let earlier = std::fs::read_to_string(world.path(format!("up/1/{name}"))).unwrap_or_default();
    world.write(format!("up/1/{name}"), format!("{earlier}{line}\n"));
    cksum
}

/// What sealift.lock pins, as `NAME@VERSION`.
fn pinned(world: &World) -> Vec<String> {
    let purl = |line: &str| {
        let purl = serde_json::from_str::<serde_json::Value>(line).unwrap()["purl"].as_str()?.to_owned();
        Some(purl.split('?').next()?.split_once('/')?.1.to_owned())
    };
    let mut pinned: Vec<_> = world.read("sealift.lock").lines().filter_map(purl).collect();
    pinned.dedup();
    pinned
}

#[test]
fn it_steers_cargos_loose_specs_even_once_they_are_pinned() {
    let world = World::empty();
    let upstream = registry(&world, None);
    publish_on(&world, "a", "1.0.0", Some("01-01"), Some("c"));
    publish_on(&world, "a", "1.1.0", Some("03-01"), Some("b"));
    publish_on(&world, "b", "1.0.0", Some("02-01"), None);
    publish_on(&world, "b", "1.1.0", Some("06-01"), None);
    publish_on(&world, "c", "1.0.0", Some("01-01"), None);
    let lock = |policy: &str| {
        world.manifest(format!("[cargo]\nupstream = \"{}\"\npackages = [\"a\"]\n[policy]\n{policy}", upstream.url));
        world.sealift("lock").run()
    };
    for (policy, expected) in [
        ("", ["a@1.1.0", "b@1.1.0"]),
        ("released-before = 2025-06-01", ["a@1.1.0", "b@1.0.0"]),
        ("deny = [\"pkg:cargo/B\"]", ["a@1.0.0", "c@1.0.0"]),
        ("deny = [\"pkg:cargo/a@1.0.0\", \"pkg:cargo/b@1.1.0\"]", ["a@1.1.0", "b@1.0.0"]),
        ("deny = [\"pkg:cargo/*@>=1.1\"]", ["a@1.0.0", "c@1.0.0"]),
    ] {
        lock(policy).exits(0);
        assert_eq!(pinned(&world), expected, "{policy}");
    }
    lock("released-before = 2024-01-01").exits(3).says("no solution keeps to the policy");
}

#[test]
fn a_locked_package_that_breaks_it_is_refused_unfetched_and_an_unknown_date_is_reported() {
    let world = World::new();
    let (upstream, source) = (registry(&world, None), format!("registry+{DEFAULT}"));
    let lock = entry("a", "1.1.0", &source, &publish_on(&world, "a", "1.1.0", Some("06-01"), None))
        + &entry("b", "1.0.0", &source, &publish_on(&world, "b", "1.0.0", None, None));
    world.write("Cargo.lock", lock);
    let build = |policy: &str| {
        world.manifest(format!(
            "locks = [\"Cargo.lock\"]\n[cargo]\nupstream = \"{}\"\n[policy]\n{policy}",
            upstream.url
        ));
        world.build("").run()
    };
    build("deny = [\"pkg:cargo/a@1.1.0\"]").exits(3).says("the policy denies pkg:cargo/a@1.1.0").says("Cargo.lock");
    build("released-before = 2025-06-01").exits(3).says("released at 2025-06-01T00:00:00Z");
    assert!(upstream.seen().iter().all(|seen| !seen.target.ends_with(".crate")));
    assert!(world.list("out").is_empty() && !world.path("sealift.lock").exists());

    build("released-before = 2025-06-01T00:00:01Z\ndeny = [\"pkg:cargo/a@1.0.0\", \"pkg:npm/a\"]")
        .exits(0)
        .says("pkg:cargo/b@1.0.0 has no known release date")
        .never_says("a@1.1.0 has no known");
    build("deny = [\"a\"]").exits(2).says("sealift.toml:6").says("not a package URL");
    build("released-before = \"June\"").exits(2).says("not a date");
}

#[test]
fn a_rule_that_denies_no_pin_leaves_the_lock_alone() {
    let world = World::empty();
    let upstream = registry(&world, None);
    publish_on(&world, "a", "1.0.0", None, None);
    publish_on(&world, "a", "1.1.0", None, None);
    let lock = |deny: &str, arguments: &str| {
        world.manifest(format!("[cargo]\nupstream = '{}'\npackages = ['a']\n[policy]\ndeny = [{deny}]", upstream.url));
        world.sealift(format!("lock {arguments}")).run()
    };
    lock("'pkg:cargo/gone'", "").exits(0);
    let (before, asked) = (world.read("sealift.lock"), upstream.seen().len());
    for deny in ["", "'pkg:npm/a'", "'pkg:cargo/b*', 'pkg:cargo/a@<1.1'"] {
        lock(deny, "--locked").exits(0);
        lock(deny, "").exits(0).says("is up to date");
    }
    assert_eq!((world.read("sealift.lock"), upstream.seen().len()), (before, asked));
    lock("'pkg:cargo/a@1.1'", "--locked").exits(3).says("the policy denies pkg:cargo/a@1.1");
    lock("'pkg:cargo/a@1.1'", "").exits(0);
    assert_eq!(pinned(&world), ["a@1.0.0"]);
}

#[test]
fn every_ecosystem_holds_its_pins_against_wildcards_and_ranges() {
    let world = golden_locks();
    let manifest = world.read("defaults.toml");
    let lock = |rule: &str| {
        world.write("defaults.toml", format!("{manifest}\n[policy]\ndeny = ['pkg:{rule}']"));
        world.sealift("lock defaults.toml --locked --offline").run()
    };
    for (denying, package, allowing) in [
        ("pypi/L*@1", "pypi/lib@1.0", "pypi/L*@<1"),
        ("npm/@team/*@<1.0.1", "npm/%40team/lib@1.0.0", "npm/@team/*@>1"),
        ("cargo/l*@1.*", "cargo/lib@1.0.0", "cargo/l*@1.1.*"),
        ("conda/l*@1.0.0", "conda/lib@1", "conda/l*@<1.0a1"),
        ("deb/l*@>1~", "deb/example/lib@1", "deb/l*@<1~"),
        ("golang/example.test/*@<=1.0.0", "golang/example.test/Lib@v1.0.0", "golang/example.test/*@<1.0.0"),
        ("huggingface/acme/*", "huggingface/acme/tiny@", "huggingface/acme/*@abcdef0"),
        ("git/*/part@269d8bd5", "git/git.example.test/part@", "git/*/part@c30ea220"),
    ] {
        lock(denying).exits(3).says(&format!("the policy denies pkg:{denying}")).says(&format!("  pkg:{package}"));
        lock(allowing).exits(0).says("is up to date");
    }
    lock("pypi/lib?file_name=other.whl").exits(3).says("does not narrow it");
}

#[test]
fn files_and_maven_artifacts_are_denied_too() {
    let world = golden_locks();
    world.write("tool-1.2.zip", "");
    let lock = |rule: &str| {
        let files = "[[file]]\npath = 'tool-1.2.zip'\n[maven]\nfolders = ['m2']";
        world.manifest(format!("{files}\n[policy]\ndeny = ['pkg:{rule}']"));
        world.sealift("lock --offline").run()
    };
    lock("generic/local/tool-1.*").exits(3).says("pkg:generic/local/tool-1.2.zip");
    lock("generic/*.zip@1.2").exits(3).says("no version that can be compared");
    lock("maven/test.example/*@>=1.0.Final").exits(3).says("pkg:maven/test.example/own@1");
    lock("maven/test.example/*@<1-rc1").exits(0);
}

#[test]
fn a_rule_that_cannot_be_understood_is_an_error_with_its_line() {
    let world = World::empty();
    for (rule, problem, hint) in [
        ("pypy/a", "has the type `pypy`", "did you mean `pypi`?"),
        ("pypi/a==1.0", "no pypi package can be named `a==1.0`", "versions after an `@`"),
        ("pypi/ev?l", "`?` is no wildcard", "write `*`"),
        ("npm/a@^1.2", "`^` is not one of", "bounds (`>=2,<2.32`)"),
        ("oci/app@<2", "is not a sha256 digest", "leave out the `@` part"),
        ("git/example.test/a@v1.*", "is not a commit's id", "leave out the `@` part"),
        ("generic/a.zip@<2", "files have no order", "use `*` in the name"),
    ] {
        world.manifest(format!("[policy]\ndeny = [\n'pkg:pypi/fine',\n'pkg:{rule}']"));
        world.sealift("lock").run().exits(2).says("sealift.toml:5").says(problem).says(hint);
    }
}
