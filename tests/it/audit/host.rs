//! `audit --sandbox`, on the depot of the four-namespace layout.

use std::fs;
use std::process::Command;

use super::layout::{CONNECTED, DIODE, Layout, PORT, SERVER};
use super::namespace::Namespace;
use super::probe::{self, Capture};
use super::{DEPOT, Report};
use crate::support::{Outcome, Run};

const ROLES: &str = "--sandbox sandbox0 --diode diode0";

/// A shell that runs `script` with the machine's own settings and devices hidden. The depot program is `$0`.
fn isolated(namespace: &Namespace, script: &str) -> Command {
    let mut shell = namespace.command("env");
    shell.args(["-i", "PATH=/usr/bin:/bin:/usr/sbin:/sbin", "unshare", "--mount", "sh", "-ec"]);
    shell.arg(format!("for folder in /sys/class /run /etc; do mount -n -t tmpfs none $folder; done\n{script}"));
    shell.arg(DEPOT);
    shell
}

fn audit_after(namespace: &Namespace, change: &str, args: &str) -> Outcome {
    isolated(namespace, &format!("{change}\nexec \"$0\" audit {args}")).run()
}

pub fn audit(layout: &Layout, change: &str) -> Outcome {
    audit_after(&layout.depot, change, &format!("{ROLES} --json"))
}

/// Each change is made to a fresh depot, and must give exactly these violations, with this in the evidence.
fn assert_each(cases: &[(&str, &[&str], &str)]) {
    for &(change, violations, evidence) in cases {
        let ran = audit(&Layout::build(), change);
        assert_eq!(ran.violations(), violations, "{change}: {ran:?}");
        assert!(ran.stdout.contains(evidence), "{change}: {ran:?}");
    }
}

#[test]
fn a_sound_depot_passes_with_its_direction_unproven() {
    let layout = Layout::build();
    let _receive = probe::udp(&layout.depot, DIODE, PORT);
    let _serve = probe::listen(&layout.depot, SERVER, 80);
    let _client = probe::connect(&layout.sandbox, SERVER, 80);
    probe::send(&layout.connected, DIODE, PORT, 1);
    let ran = audit(&layout, "");
    assert_eq!(ran.violations(), [""; 0]);
    assert_eq!(ran.findings("unproven"), ["1 far-end", "6 direction"]);
    assert_eq!(audit_after(&layout.sandbox, "", "--sandbox eth0 --json").violations(), [""; 0]);
}

#[test]
fn a_finding_has_the_rule_the_evidence_and_the_fix() {
    let ran = audit_after(&Namespace::create(), "echo 1 >/proc/sys/net/ipv4/ip_forward", "--sandbox lo");
    let expected = "\
violation: rule 3, no frame from the sandbox is forwarded to a port outside it [forwarding]
  evidence: net.ipv4.conf.all.forwarding is on
  fix: set net.ipv4.conf.all.forwarding to 0 with sysctl, and in /etc/sysctl.d

failed: 1 violation, 0 unproven
";
    assert_eq!((ran.code, ran.stdout.as_str()), (3, expected));
}

#[test]
fn a_second_network_fails_even_while_it_is_down() {
    let layout = Layout::build();
    layout.depot.cable("uplink", &layout.connected, "office");
    assert_eq!(audit(&layout, "").violations(), ["1 second-network"]);
    let ran = audit(&layout, "ip address add 203.0.113.2/24 dev uplink; ip link set uplink up");
    assert_eq!(ran.violations(), ["1 second-network"]);
    assert!(ran.stdout.contains("uplink (veth, up, 203.0.113.2/24"), "{ran:?}");

    layout.connected.sh("ip address add 203.0.113.1/24 dev office; ip link set office up");
    let _server = probe::listen(&layout.connected, "203.0.113.1", 80);
    let _client = probe::connect(&layout.depot, "203.0.113.1", 80);
    assert_eq!(audit(&layout, "").violations(), ["1 second-network", "1 connection"]);
}

#[test]
fn routes_that_lead_away_fail() {
    assert_each(&[
        ("ip route add default via 198.51.100.2", &["1 default-route"], "0.0.0.0/0 via 198.51.100.2 on sandbox0"),
        ("ip -6 route add default via fe80::9 dev sandbox0", &["1 default-route"], "::/0 via fe80::9"),
        ("ip route add default dev diode0 table 1000", &["1 default-route"], "on diode0 in table 1000"),
        ("ip route add 0.0.0.0/1 dev sandbox0", &["1 foreign-route"], "0.0.0.0/1"),
        ("ip route add 203.0.113.0/24 via inet6 fe80::9 dev sandbox0", &["2 gateway"], "via fe80::9"),
        (
            "ip route add 203.0.113.0/24 nexthop via 198.51.100.8 nexthop via 198.51.100.9",
            &["2 gateway"],
            "via 198.51.100.8, 198.51.100.9",
        ),
        ("ip route add unreachable default; ip route add 198.51.100.9 dev sandbox0", &[], ""),
    ]);
}

#[test]
fn forwarding_fails_however_it_is_turned_on() {
    assert_each(&[
        ("echo 1 >/proc/sys/net/ipv4/ip_forward", &["3 forwarding"], "net.ipv4.conf.all.forwarding"),
        ("echo 1 >/proc/sys/net/ipv4/conf/sandbox0/forwarding", &["3 forwarding"], "ipv4.conf.sandbox0.forwarding"),
        ("echo 1 >/proc/sys/net/ipv6/conf/all/forwarding", &["3 forwarding"], "net.ipv6.conf.all.forwarding"),
        (
            "nft 'table netdev t { chain c { type filter hook ingress device sandbox0 priority 0; dup to diode0; }; }'",
            &["3 redirect"],
            "chain c of nftables table t has a dup rule",
        ),
        (
            "tc qdisc add dev sandbox0 ingress
            tc filter add dev sandbox0 ingress u32 match u32 0 0 action mirred egress redirect dev diode0",
            &["3 redirect"],
            "tc filter on sandbox0",
        ),
    ]);
}

#[test]
fn bridges_tunnels_and_shared_ports_fail() {
    let bridge = "ip link add br0 type bridge; ip link set sandbox0 master br0; ip link set diode0 master br0";
    assert_each(&[
        (bridge, &["1 second-network", "3 bridge"], "br0 joins the sandbox to diode0"),
        ("ip link add overlay type vxlan id 7 dstport 4789", &["1 tunnel"], "overlay (vxlan, down)"),
    ]);

    let host = Namespace::create();
    host.sh("ip link add name a type veth peer name b; ip link add br0 type bridge
        ip link set dev a master br0; ip link set dev b master br0");
    let all = "--sandbox a b --sandbox br0 --json";
    assert_eq!(audit_after(&host, "", all).violations(), [""; 0]);
    assert_eq!(audit_after(&host, "ip address add 192.0.2.1/24 dev br0", all).violations(), ["2 bridge-address"]);
    let stack = "ip link delete br0; ip link add link a name second type macvlan";
    assert_eq!(audit_after(&host, stack, "--sandbox a b --diode second --json").violations(), ["1 shared-port"]);
}

#[test]
fn resolvers_proxies_and_radios_fail() {
    let stub = "echo nameserver 127.0.0.53 >/etc/resolv.conf; mkdir -p /run/systemd/resolve
        echo nameserver 2001:db8:1::53 >/run/systemd/resolve/resolv.conf";
    let apt = r#"mkdir -p /etc/apt/apt.conf.d
        echo 'Acquire::http::Proxy "http://cache.example.test";' >/etc/apt/apt.conf.d/01proxy"#;
    assert_each(&[
        (r"printf '# x\r\nnameserver\t192.0.2.1\r\n' >/etc/resolv.conf", &["1 resolver"], "/etc/resolv.conf line 2"),
        (stub, &["1 resolver"], "2001:db8:1::53, which is not in the sandbox"),
        ("echo nameserver 198.51.100.2 >/etc/resolv.conf", &[], "could pass queries on"),
        ("export HTTPS_PROXY=http://me:secret@cache.example.test", &["6 proxy"], "the proxy cache.example.test"),
        (apt, &["6 proxy"], "01proxy line 1"),
        ("export no_proxy=depot http_proxy= GOPROXY=http://depot/agents/go", &[], ""),
        ("mkdir -p /sys/class/bluetooth/hci0", &["5 radio"], "Bluetooth device hci0"),
        // Interfaces that sysfs shows may be another namespace's.
        ("mkdir -p /sys/class/net/uplink", &[], ""),
    ]);
}

#[test]
fn management_in_band_and_tcp_on_the_diode_fail() {
    let layout = Layout::build();
    let _on_loopback = ["127.0.0.1", "::1"].map(|address| probe::listen(&layout.depot, address, 22));
    assert_eq!(audit(&layout, "").violations(), [""; 0]);
    let _telnet = probe::listen(&layout.depot, "::", 23);
    assert_eq!(audit(&layout, "").violations(), ["4 management-port"]);
    let _snmp = probe::udp(&layout.depot, SERVER, 161);
    let _on_diode = probe::listen(&layout.depot, DIODE, 80);
    assert_eq!(audit(&layout, "").violations(), ["4 management-port", "4 management-port", "6 diode-listener"]);
}

#[test]
fn a_diode_that_has_carried_an_answer_fails() {
    let layout = Layout::build();
    layout.forwarder.sh("nft flush ruleset; ip link add br0 up type bridge
        ip link set low0 master br0; ip link set high0 master br0");
    let _server = probe::listen(&layout.connected, CONNECTED, 80);
    let _client = probe::connect(&layout.depot, CONNECTED, 80);
    assert_eq!(audit(&layout, "").violations(), ["6 two-way-diode"; 2]);
}

#[test]
fn without_privilege_the_unread_rules_are_unproven() {
    let script = format!("exec setpriv --bounding-set=-all \"$0\" audit {ROLES} --json");
    let layout = Layout::build();
    let ran = isolated(&layout.depot, &script).run();
    assert_eq!(ran.violations(), [""; 0]);
    assert!(ran.findings("unproven").contains(&"3 unread".to_owned()), "{ran:?}");
}

#[test]
fn it_sends_no_packet_and_opens_only_netlink_sockets() {
    let host = Namespace::create();
    let far = host.sibling();
    host.cable("sandbox0", &far, "eth0");
    far.sh("ip link set eth0 up");
    // Without IPv6 the kernel sends nothing of its own. The rest gives the audit things to be curious about.
    host.sh("echo 1 >/proc/sys/net/ipv6/conf/sandbox0/disable_ipv6; ip link set sandbox0 up
        ip address add 198.51.100.1/24 dev sandbox0; ip route add default via 198.51.100.2");
    let folder = tempfile::tempdir().unwrap();
    let script = "echo nameserver 198.51.100.2 >/etc/resolv.conf; export http_proxy=http://cache.example.test
        exec strace -f -e trace=socket -o \"$1\" \"$0\" audit --sandbox sandbox0 --json";
    let captures = [Capture::start(&far, "eth0"), Capture::start(&host, "lo")];
    let ran = isolated(&host, script).arg(folder.path().join("trace")).run();
    assert_eq!(ran.violations(), ["1 default-route", "6 proxy"]);
    assert_eq!(captures.map(Capture::finish).concat(), [""; 0]);

    let trace = fs::read_to_string(folder.path().join("trace")).unwrap();
    let sockets: Vec<_> = trace.lines().filter(|line| line.contains("socket(")).collect();
    assert!(!sockets.is_empty() && sockets.iter().all(|line| line.contains("AF_NETLINK")), "{trace}");
}

#[test]
fn interfaces_are_found_by_any_name_and_wrong_usage_is_explained() {
    let layout = Layout::build();
    let alias = "ip link property add dev sandbox0 altname enp1s0";
    assert_eq!(audit_after(&layout.depot, alias, "--sandbox enp1s0 --diode diode0 --json").violations(), [""; 0]);
    for (args, words) in [
        ("--sandbox eth9", "no interface named \"eth9\""),
        ("--sandbox diode0 --diode diode0", "diode0 cannot be the diode"),
        ("", "--sandbox"),
        ("--diode diode0", "--sandbox"),
        ("--sandbox lo --topology x", "cannot be used with"),
        ("--sandbox lo --dot", "cannot be used with"),
    ] {
        audit_after(&layout.depot, "", args).assert_bad_input(words);
    }
}
