//! What is refused for its advisories, its licence or its age.

use serde_json::json;

use super::{SECTION, findings, publish, rated, record, wheels, with_wheel};
use crate::npm::{Registry, pack, package};
use crate::pypi::{pure, wheel};
use crate::support::{Run, World};

fn exception(package: &str, excuses: &str, expires: &str) -> String {
    format!("[[policy.exceptions]]\npackage = '{package}'\n{excuses}\nreason = 'Never called'\nexpires = {expires}\n")
}

#[test]
fn malware_fails_lock_and_build_even_from_a_lock_that_was_clean() {
    let world = with_wheel("");
    publish(&world, record("A-1", "PyPI", "other", ["0", "2"]));
    world.deliver("--offline");
    let lock = world.read("sealift.lock");
    publish(
        &world,
        json!({ "id": "MAL-2026-1", "affected": [{ "package": { "ecosystem": "PyPI", "name": "my_tool" }, "versions": ["1.0.0"] }] }),
    );
    for mut command in [world.sealift("lock --offline"), world.build("--offline")] {
        command.run().exits(3).says("pkg:pypi/my-tool@1.0").says("known malware (MAL-2026-1)");
    }
    assert_eq!((world.read("sealift.lock"), world.list("out").len()), (lock, 1));
    wheels(&world, &exception("pkg:pypi/my-tool", "advisory = 'MAL-2026-1'", "2999-01-01"));
    world.deliver("--offline").says("1 malware");
    wheels(&world, "");
    world.build("--offline --locked").run().exits(3);
}

#[test]
fn a_local_version_is_matched_as_itself_and_the_worst_entry_counts() {
    let world = with_wheel("[policy]\ndeny-severity = 'high'");
    pure(&world, "tool-1.0+own", &[]);
    let entry = |versions: &str, severity: &str| {
        let package = json!({ "ecosystem": "PyPI", "name": "tool" });
        json!({ "package": package, "versions": [versions], "ecosystem_specific": { "severity": severity } })
    };
    publish(&world, json!({ "id": "A-1", "affected": [entry("1.0", "low"), entry("1.0+other", "critical")] }));
    world.sealift("lock --offline").ok();
    publish(&world, json!({ "id": "A-1", "affected": [entry("1.0", "low"), entry("1.0+own", "critical")] }));
    world.sealift("lock --offline").run().exits(3).says("critical severity");
}

#[test]
fn a_denied_licence_counts_beside_another_and_beside_one_that_cannot_be_told() {
    let classifier = |name| format!("Classifier: License :: OSI Approved :: {name}\n");
    let [gpl, mit, bsd] = ["GNU General Public License v3 (GPLv3)", "MIT License", "BSD License"].map(classifier);
    let world = World::new();
    world.manifest("[policy]\ndeny-licenses = ['GPL-3.0']\nunknown-licenses = 'allow'\n[pypi]\nfolders = ['up']");
    for (fields, code) in [
        (format!("{gpl}{mit}"), 3),
        (format!("{gpl}{bsd}"), 3),
        ("License: GPL-3.0-only WITH our-exception".into(), 3),
        ("License: MIT, GPL-3.0".into(), 3),
        (format!("{mit}{bsd}"), 0),
    ] {
        wheel(&world, "up/tool-1-py3-none-any.whl", &fields);
        assert_eq!(world.build("--offline").run().code, code, "{fields}");
    }
}

#[test]
fn a_library_leaves_malware_out_whatever_keep_says_and_reports_what_needed_it() {
    let (world, registry) = (World::new(), Registry::start());
    for tarball in [package("lib", "1.0.0"), package("lib", "2.0.0"), package("other", "1.0.0")] {
        registry.publish(tarball);
    }
    registry.publish(pack(&json!({ "name": "app", "version": "1.0.0", "dependencies": { "lib": "2" } }), &[]));
    let library = "[npm.library]\nnames = ['app', 'lib', 'other']\nversions = 1";
    world.manifest(format!("keep = '90d'\n{}\n{library}\n{SECTION}", registry.as_upstream()));
    publish(&world, record("A-1", "npm", "lib", ["0", "3.0.0"]));
    world.deliver("");
    assert_eq!(findings(&world), ["pkg:npm/lib@2.0.0 A-1"]);

    publish(&world, record("MAL-1", "npm", "lib", ["2.0.0", "3.0.0"]));
    world.deliver("").says("1 with an advisory");
    assert_eq!(findings(&world), ["pkg:npm/lib@1.0.0 A-1"]);
    world.sealift("plan").ok().says("lib 2.0.0: it is known malware").says("app 1.0.0: nothing that is allowed");
    let server = world.serve("");
    assert_eq!(
        ["lib/-/lib-2.0.0.tgz", "other"].map(|path| server.get(&format!("/agents/npm/{path}")).status),
        [404, 200]
    );
}

#[test]
fn severity_refuses_unless_an_exception_holds_and_fails_closed() {
    let world = with_wheel("");
    let mut high = rated("HIGH", record("GHSA-1", "PyPI", "my-tool", ["0", "2"]));
    high["aliases"] = json!(["CVE-1"]);
    publish(&world, high);
    let lock = |policy: &str| {
        wheels(&world, &format!("[policy]\n{policy}"));
        world.sealift("lock --offline").run()
    };
    let rule = "deny-severity = 'high'\n";
    let excused =
        |package, id, expires| lock(&format!("{rule}{}", exception(package, &format!("advisory = '{id}'"), expires)));
    lock("deny-severity = 'critical'").exits(0);
    lock(rule).exits(3).says("high severity (GHSA-1").says("fixed in 2");
    excused("pkg:pypi/my-tool@<2", "CVE-1", "2999-01-01").exits(0);
    excused("pkg:pypi/my-tool@0.9", "CVE-1", "2999-01-01").exits(3);
    excused("pkg:pypi/my-tool", "CVE-2", "2999-01-01").exits(3);
    excused("pkg:pypi/my-tool", "CVE-1", "2020-01-01").exits(3).says("expired at 2020-01-01");

    publish(&world, record("GHSA-1", "PyPI", "my-tool", ["0", "2"]));
    lock(rule).exits(3).says("unknown severity");
    let lenient = format!("{rule}unknown-severity = 'allow'\n");
    lock(&lenient).exits(0);
    lock(&format!("{lenient}[[file]]\npath = 'osv'")).exits(3).says("1 package of generic");
    lock(&format!("{lenient}not-covered = 'allow'\n[[file]]\npath = 'osv'")).exits(0);

    for (policy, words) in [
        ("deny-severity = 'severe'".into(), "severe"),
        ("deny-licenses = ['Apache-2']".into(), "Apache-2.0"),
        ("released-before = 14".into(), "an age like"),
        (exception("pkg:pypi/a", "", "2999-01-01"), "either `advisory` or `license`"),
        (exception("pkg:pypi/a", "advisory = 'A'", "2999-01-01").replace("Never called", " "), "needs a `reason`"),
        (exception("pkg:pypi/a", "advisory = 'A'", "0").replace("expires = 0", ""), "expires"),
    ] as [(String, &str); 6]
    {
        lock(&policy).exits(2).says(words);
    }
    world.manifest(format!("[policy]\n{rule}"));
    world.sealift("lock").run().exits(2).says("without advisories");
}

#[test]
fn licences_are_refused_by_spdx_expression() {
    let world = World::of_files();
    world.want_crates(&[
        ["either", "1.0.0", "GPL-3.0+ OR MIT"],
        ["both", "1.0.0", "MIT AND GPL-3.0-or-later"],
        ["vague", "1.0.0", "BSD"],
    ]);
    let sections = world.read("sealift.toml");
    let refused = |policy: &str| {
        world.write("sealift.toml", format!("{sections}[policy]\n{policy}"));
        let built = world.build("--offline").run();
        let names = Vec::from_iter(
            ["either", "both", "vague", "version"]
                .into_iter()
                .filter(|name| built.stderr.contains(&format!("/{name}"))),
        );
        assert_eq!(built.code, if names.is_empty() { 0 } else { 3 }, "{}", built.text());
        names.join(" ")
    };
    assert_eq!(refused(""), "");
    assert_eq!(refused("deny-licenses = ['GPL-3.0']"), "both vague version");
    assert_eq!(refused("deny-licenses = ['GPL-*', 'mit']\nunknown-licenses = 'allow'"), "either both");
    assert_eq!(refused("allow-licenses = ['MIT']\nunknown-licenses = 'allow'"), "both");
    let exceptions = exception("pkg:cargo/both", "license = 'GPL-3.0-or-later'", "2999-01-01")
        + &exception("pkg:generic/*", "license = 'unknown'", "2999-01-01");
    assert_eq!(refused(&format!("allow-licenses = ['MIT']\n{exceptions}")), "vague");
    assert_eq!(world.list("out").len(), 1);
}

#[test]
fn a_rolling_age_keeps_young_versions_out_and_does_not_make_the_lock_stale() {
    let (world, registry) = (World::new(), Registry::start());
    for (version, days) in [("1.0.0", 15), ("1.1.0", 13)] {
        let released = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days);
        registry.publish(pack(&json!({ "name": "lib", "version": version, "released": released.to_string() }), &[]));
    }
    let lock = |age: &str, more: &str| {
        world.manifest(format!("[policy]\nreleased-before = '{age}'\n{}\npackages = ['lib']", registry.as_upstream()));
        world.sealift(format!("lock {more}")).run()
    };
    lock("14d", "").exits(0);
    assert!(world.read("sealift.lock").contains("lib@1.0.0") && !world.read("sealift.lock").contains("lib@1.1.0"));
    world.sh("sleep 1").ok();
    lock("2w", "--locked").exits(0);
    lock("12d", "--locked").exits(1).says("stale");
    lock("12d", "--upgrade").exits(0);
    assert!(world.read("sealift.lock").contains("lib@1.1.0"));
}
