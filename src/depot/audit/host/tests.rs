//! Cases that a test cannot stage on every kernel. The rest run for real in tests/it/audit.

use super::facts::{Facts, Interface, Parent, Unread};
use super::roles::Roles;
use super::{files, judge, netlink};
use crate::depot::audit::report::Finding;

fn interface(index: u32, name: &str, kind: &str) -> Interface {
    Interface { index, name: name.into(), kind: kind.into(), hardware: 1, ..Interface::default() }
}

/// The names of the checks that are violated, and of those left unproven.
fn checks(facts: &Facts, sandbox: &str, diode: Option<&str>) -> [Vec<&'static str>; 2] {
    let sandbox: Vec<_> = sandbox.split(' ').map(str::to_owned).collect();
    let report = judge::judge(facts, &Roles::assign(&facts.interfaces, &sandbox, diode).unwrap());
    let names = |findings: Vec<Finding>| findings.iter().map(|finding| finding.check).collect();
    [report.violations, report.unproven].map(names)
}

fn violations(interfaces: Vec<Interface>, sandbox: &str, diode: Option<&str>) -> Vec<&'static str> {
    let [violations, _] = checks(&Facts { interfaces, ..Facts::default() }, sandbox, diode);
    violations
}

#[test]
fn naming_a_tunnel_or_a_radio_does_not_excuse_it() {
    for (kind, hardware, check) in [
        ("wireguard", 0xfffe, "tunnel"),
        ("tun", 1, "tunnel"),
        ("gretap", 1, "tunnel"),
        ("", 512, "tunnel"),
        ("wwan", 1, "radio"),
        ("", 803, "radio"),
    ] {
        assert_eq!(violations(vec![Interface { hardware, ..interface(2, "x", kind) }], "x", None), [check], "{kind}");
    }
}

#[test]
fn a_placeholder_tunnel_counts_only_once_it_is_used() {
    let host = |name, up| vec![interface(2, "eth0", ""), Interface { up, ..interface(3, name, "sit") }];
    assert_eq!(violations(host("sit0", false), "eth0", None), [""; 0]);
    assert_eq!(violations(host("sit0", true), "eth0", None), ["tunnel"]);
    assert_eq!(violations(host("sit1", false), "eth0", None), ["tunnel"]);
}

#[test]
fn a_bond_speaks_for_its_members_and_a_bridge_does_not() {
    let host = |kind| vec![interface(2, "top", kind), Interface { master: Some(2), ..interface(3, "eth0", "") }];
    assert_eq!(violations(host("bond"), "top", None), [""; 0]);
    assert_eq!(violations(host("bridge"), "top", None), ["bridge", "second-network"]);
}

#[test]
fn vlans_on_one_port_do_not_separate_the_sandbox_from_the_diode() {
    let vlan = Interface { parent: Some(Parent::Here(2)), ..interface(3, "eth0.7", "vlan") };
    assert_eq!(violations(vec![interface(2, "eth0", ""), vlan], "eth0", Some("eth0.7")), ["shared-port"]);
}

#[test]
fn what_cannot_be_seen_is_unproven() {
    let facts = Facts {
        interfaces: vec![Interface {
            has_program: true,
            parent: Some(Parent::InAnotherNamespace),
            ..interface(2, "a", "")
        }],
        has_vsock: true,
        has_management_controller: true,
        unread: vec![Unread::Devices],
        ..Facts::default()
    };
    let unproven = vec!["far-end", "hidden-parent", "packet-program", "vsock", "management-controller", "unread"];
    assert_eq!(checks(&facts, "a", None), [vec![], unproven]);
}

#[test]
fn proxies_are_read_from_each_syntax() {
    for line in [
        "http_proxy=p.example.test:1",
        "export no_proxy=a HTTPS_PROXY='p.example.test:1'",
        "\tproxy = http://user:se@cret@p.example.test:1",
        r#"Acquire::http::Proxy::deb.example.test "p.example.test:1";"#,
        r#"Acquire::http { Proxy "p.example.test:1"; };"#,
    ] {
        assert_eq!(files::proxy(line).as_deref(), Some("p.example.test:1"), "{line}");
    }
    for line in [
        "# proxy=a",
        r#"// Acquire::http::Proxy "a";"#,
        r#"Acquire::http::Proxy "DIRECT";"#,
        "http_proxy=\"\"",
        "NO_PROXY=a",
        "GOPROXY=http://depot/agents/go",
        "unset http_proxy ftp_proxy",
    ] {
        assert_eq!(files::proxy(line), None, "{line}");
    }
}

#[test]
fn a_netlink_record_with_a_bad_length_ends_the_list() {
    for length in [0u16, 3, 9] {
        let bytes = [4u16, 1, length, 1, 0, 0].map(u16::to_ne_bytes).concat();
        assert_eq!(netlink::records(&bytes).count(), 1);
    }
}
