//! `audit --topology`, on the shipped examples and changes to them.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{DEPOT, Report};
use crate::support::{Outcome, Run};

const PROXY: &str = include_str!("../../../appliance/topologies/package-proxy.toml");
const IN_BAND: &str = include_str!("../../../appliance/topologies/in-band-switch.toml");
const SEALIFT: &str = include_str!("../../../appliance/topologies/sealift.toml");

/// Runs a program whose last argument is a file with these bytes.
fn run_on(bytes: impl AsRef<[u8]>, command: &mut Command) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("input"), bytes).unwrap();
    command.arg("input").current_dir(folder.path()).run()
}

fn audit(topology: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
    run_on(topology, Command::new(DEPOT).arg("audit").args(flags).arg("--topology"))
}

fn link(a: &str, b: &str) -> String {
    format!("[[link]]\nbetween = ['{a}', '{b}']\n")
}

fn paths(ran: &Outcome) -> Value {
    ran.json()["violations"].as_array().unwrap().iter().filter_map(|finding| finding.get("path").cloned()).collect()
}

/// The drawing as Graphviz itself lays it out.
fn rendered(topology: &str, code: i32) -> Value {
    let drawing = audit(topology, &["--dot"]);
    assert_eq!(drawing.code, code, "{drawing:?}");
    let dot = run_on(&drawing.stdout, Command::new("dot").arg("-Tjson"));
    assert_eq!(dot.code, 0, "{dot:?}");
    dot.json()
}

#[test]
fn the_proxy_example_fails_naming_the_proxy() {
    let expected = "\
violation: rule 1, no host is in both the sandbox and another network [second-network]
  evidence: package-proxy is in the sandbox and is linked to registry, in the zone internet
  path out: agents -> switch -> package-proxy -> registry
  fix: remove the link between package-proxy and registry, and bring data in one way
";
    let text = audit(PROXY, &[]);
    assert!(text.code == 3 && text.stdout.starts_with(expected), "{text:?}");
    assert_eq!(audit(PROXY, &["--json"]).violations(), ["1 second-network", "6 proxy"]);
}

#[test]
fn the_in_band_example_fails_until_management_leaves_the_sandbox() {
    let ran = audit(IN_BAND, &["--json"]);
    assert_eq!(ran.violations(), ["3 forwarder-takeover", "4 in-band-management"]);
    assert_eq!(paths(&ran), json!([["agents", "switch", "workstation"]]));
    assert_eq!(ran.json()["reached"], json!(["builder", "workstation"]));

    let mended = audit(IN_BAND.replace(r#"["agents", "workstation"]"#, r#"["workstation"]"#), &["--json"]);
    assert_eq!(mended.violations(), [""; 0]);
    assert!(mended.findings("unproven").contains(&"3 groups".to_owned()));
}

#[test]
fn the_sealift_example_passes_with_its_direction_unproven() {
    let ran = audit(SEALIFT, &["--json"]);
    assert_eq!(ran.violations(), [""; 0]);
    assert_eq!(ran.findings("unproven"), ["1 description", "6 direction"]);
    assert_eq!(ran.json()["reached"], json!([]));
}

#[test]
fn each_rule_can_be_broken() {
    let one_way = |from, to, by| format!("{SEALIFT}[[one-way]]\nfrom = '{from}'\nto = '{to}'\nenforced-by = '{by}'");
    for (topology, violations) in [
        (SEALIFT.to_owned() + &link("builder", "depot"), &["1 second-network"][..]),
        (SEALIFT.replace("address-on = []", "address-on = ['depot']"), &["2 forwarder-address"]),
        (SEALIFT.to_owned() + &link("switch", "builder"), &["3 forwarding"]),
        (SEALIFT.replace("managed-on = []", "managed-on = ['depot']"), &["4 in-band-management"]),
        (SEALIFT.replace("name = \"depot\"", "name = 'depot'\nradio = true"), &["5 radio"]),
        (SEALIFT.replace("name = \"builder\"", "name = 'builder'\nradio = true"), &[]),
        (SEALIFT.replace("\"device\"", "'software'"), &["6 unenforced-link"]),
        (one_way("builder", "agents", "nothing"), &["6 unenforced-link"]),
        (one_way("agents", "builder", "device"), &["6 outward-link"]),
        (one_way("builder", "agents", "device"), &["6 several-links"]),
        (one_way("builder", "depot", "write-once-media"), &[]),
    ] {
        assert_eq!(audit(&topology, &["--json"]).violations(), violations, "{topology}");
    }
}

#[test]
fn every_exit_of_a_mesh_gets_one_path() {
    let mut mesh = SEALIFT.to_owned();
    for i in 0..40 {
        mesh += &format!("[[forwarder]]\nname = 's{i}'\nzone = 'lab'\naddress-on = []\nmanaged-on = []\n");
        mesh.extend((0..i).map(|j| link(&format!("s{i}"), &format!("s{j}"))));
    }
    mesh += &[link("agents", "s0"), link("s20", "builder"), link("builder", "s39")].concat();
    let expected = json!([["agents", "s0", "s20", "builder"], ["agents", "s0", "s39", "builder"]]);
    assert_eq!(paths(&audit(mesh, &["--json"])), expected);
}

#[test]
fn files_from_other_editors_give_the_same_report() {
    let expected = audit(PROXY, &[]).stdout;
    for variant in [format!("\u{feff}{PROXY}"), PROXY.replace('\n', "\r\n"), PROXY.replace('\n', "\r")] {
        assert_eq!(audit(variant, &[]).stdout, expected);
    }
    let utf16: Vec<u8> = PROXY.encode_utf16().flat_map(u16::to_le_bytes).collect();
    audit(utf16, &[]).assert_bad_input("save the file with the encoding UTF-8");
}

#[test]
fn a_mistake_is_an_error_that_names_its_place() {
    for (old, new, words) in [
        ("upstream", "up-stream", "input line 24: unknown field `up-stream`"),
        ("[[link]]", "[[links]]", "unknown field `links`"),
        ("to = \"depot\"", "to = 'Depot'", "\"Depot\" is not the name of any host or forwarder"),
        ("to = \"depot\"", "to = 'Depot'", "one of [\"depot\""),
        ("zone = \"lab\"", "zone = 'labs'", "\"labs\" is not the name of any zone"),
        ("name = \"switch\"", "name = 'depot'", "\"depot\" is defined twice"),
        ("name = \"switch\"", "name = ' '", "cannot be blank"),
        ("to = \"depot\"", "to = 'builder'", "linked to itself"),
        ("\"switch\", \"agents\"", "'switch'", "this one has 1"),
        ("managed-on = []", "", "write [] for none"),
        ("managed-on = []", "managed-on = ['builder']", "\"builder\" has no link to \"switch\""),
        ("managed-on = []", "managed-on = []\ngroups = [['depot']]", "\"agents\", which is in none of its groups"),
        ("\"device\"", "'firewall'", "expected one of `device`"),
        ("sandbox = true", "sandbox = false", "no host is in the sandbox"),
        ("sandbox = false", "sandbox = true", "nothing is outside"),
        ("format = 1", "format = 2\nnew = 1", "has format 2, and this program reads format 1"),
        (SEALIFT, "", "no host is in the sandbox"),
    ] {
        audit(SEALIFT.replace(old, new), &[]).assert_bad_input(words);
    }
}

#[test]
fn graphviz_draws_each_example_with_its_path_out_in_red() {
    for (example, code, red_links) in [(PROXY, 3, 3), (IN_BAND, 3, 2), (SEALIFT, 0, 0)] {
        let graph = rendered(example, code);
        assert_eq!(graph["edges"].as_array().unwrap().iter().filter(|edge| edge["color"] == "red3").count(), red_links);
    }
}

#[test]
fn hostile_names_stay_text() {
    let names = [r#"x"]; extra [image="a"#, r"\N\l ends in \", "<b>&lt;</b> é", "two\nlines\u{1b}[2J"];
    let mut topology = PROXY.to_owned();
    for (old, new) in ["agents", "package-proxy", "lab", "switch"].into_iter().zip(names) {
        topology = topology.replace(&json!(old).to_string(), &json!(new).to_string());
    }
    let graph = rendered(&topology, 3);
    let objects = graph["objects"].as_array().unwrap();
    assert_eq!(objects.len(), 2 + 4, "two zones and four nodes");
    let drawn: Vec<_> = objects
        .iter()
        .flat_map(|object| object["_ldraw_"].as_array().unwrap())
        .filter_map(|op| op["text"].as_str())
        .collect();
    for name in [names[0], names[1], names[2], r"two\nlines\u{1b}[2J"] {
        assert!(drawn.contains(&name), "{name} in {drawn:?}");
    }
    assert!(!audit(&topology, &[]).stdout.contains('\u{1b}'));
}

#[test]
fn the_manual_shows_a_topology_that_passes() {
    let manual = include_str!("../../../docs/sandbox.md");
    let example = manual.split("```toml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert_eq!(audit(example, &["--json"]).violations(), [""; 0]);
}
