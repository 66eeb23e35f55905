//! `npm audit` and osv-scanner, inside.

use std::collections::BTreeSet;

use serde_json::json;

use super::{SECTION, findings, publish, rated, record, with_wheel};
use crate::docs::commands;
use crate::npm::{Registry, package};
use crate::pypi::pure;
use crate::stand_in::STAND_IN;
use crate::support::{Random, Run, World};

#[test]
fn npm_audit_reports_a_projects_own_findings_and_never_a_false_all_clear() {
    let (world, registry) = (World::new(), Registry::start());
    for (name, version) in [("@team/lib", "4.17.20"), ("@team/lib", "4.17.21"), ("unused", "1.0.0")] {
        registry.publish(package(name, version));
    }
    let section =
        format!("{}\npackages = ['@team/lib@4.17.20', '@team/lib@4.17.21', 'unused']", registry.as_upstream());
    world.manifest(&section);
    world.deliver("");
    let audit = |serve: &str, version: &str| {
        let script =
            format!(r#"cd "$HOME"; echo {{}} >package.json; npm install @team/lib@{version} >&2; npm audit --json"#);
        world.sandbox_serving(serve, script).run()
    };
    audit("", "4.17.20").exits(1).says("405");

    publish(&world, rated("HIGH", record("GHSA-1", "npm", "@team/lib", ["0", "4.17.21"])));
    publish(&world, rated("LOW", record("GHSA-2", "npm", "unused", ["0", "2.0.0"])));
    world.manifest(format!("{section}\n{SECTION}"));
    world.deliver("");
    for serve in ["", STAND_IN] {
        let report = audit(serve, "4.17.20").exits(1).says("GHSA-1").never_says("GHSA-2").json();
        let found = &report["vulnerabilities"]["@team/lib"];
        assert_eq!([&found["severity"], &found["fixAvailable"]], [&json!("high"), &json!(true)]);
    }
    assert_eq!(audit("", "4.17.21").exits(0).json()["metadata"]["vulnerabilities"]["total"], 0);

    let path = "npm/-/npm/v1/security/advisories/bulk";
    let large =
        format!(r#"head -c 3000000 /dev/zero | curl -fsS -H Expect: --data-binary @- "${{SEALIFT_URL}}{path}""#);
    world.sandbox(large).ok().says("GHSA-2");
    let server = world.serve("");
    assert_eq!(
        [("PUT", path), ("POST", "setup.sh")]
            .map(|(method, path)| server.ask(method, &format!("/agents/{path}"), &[]).status),
        [405; 2]
    );
    world.manifest(format!("package-list = false\n{section}\n{SECTION}"));
    world.deliver("");
    assert_eq!(world.serve("").ask("POST", &format!("/agents/{path}"), &[]).status, 405);
}

#[test]
fn osv_scanner_finds_the_same_with_the_carried_records() {
    const VERSIONS: [&str; 10] =
        ["0.9", "1.0.dev1", "1.0a1", "1.0rc2", "1.0", "1.0.post1", "1.0.1", "1.2", "1.10", "1!0.1"];

    let (world, mut random) = (with_wheel(""), Random(7));
    let mut requirements = String::new();
    for (number, version) in VERSIONS.iter().enumerate() {
        pure(&world, &format!("p{number}-{version}"), &[]);
        requirements += &format!("p{number}=={version}\n");
    }
    for number in 0..120 {
        let (low, name) = (random.below(VERSIONS.len() - 1), format!("p{}", random.below(VERSIONS.len())));
        let high = low + 1 + random.below(VERSIONS.len() - low - 1);
        let one = record(&format!("A-{number}"), "PyPI", &name, [VERSIONS[low], VERSIONS[high]]).to_string();
        publish(&world, if number % 2 == 0 { one } else { one.replace("fixed", "last_affected") }.parse().unwrap());
    }
    world.deliver("--offline");
    world.write("requirements.txt", requirements);
    let script = commands("docs/advisories.md").replace("--offline", "--offline --format json --output found.json");
    world.sandbox(script).run().exits(1);
    let pairs = r#"jq -r '.results[].packages[] | "\(.package.name) \(.vulnerabilities[].id)"' found.json"#;
    let theirs = BTreeSet::from_iter(world.sh(pairs).ok().stdout.lines().map(String::from));
    let without_version = |one: String| format!("{} {}", &one[9..11], one.rsplit(' ').next().unwrap());
    assert_eq!(BTreeSet::from_iter(findings(&world).into_iter().map(without_version)), theirs);
    assert!((20..100).contains(&theirs.len()), "{}", theirs.len());
}
