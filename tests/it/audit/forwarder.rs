//! The addressless forwarder passes one UDP port in, and nothing out.

use super::Report;
use super::layout::{
    CONNECTED, CONNECTED_MAC, CONNECTED_V6, DIODE, DIODE_MAC, DIODE_V6, FORWARDER_SCRIPT, Layout, PORT, SANDBOX,
    SANDBOX_MAC,
};
use super::namespace::Namespace;
use super::probe::{self, Capture, Target};
use crate::support::{Outcome, Run};

const KINDS: [&str; 6] = ["arp", "icmp", "tcp", "udp", "ipv6", "raw"];
const TO_CONNECTED: Target = Target { mac: CONNECTED_MAC, ipv4: CONNECTED, ipv6: CONNECTED_V6, port: PORT };
const REVERSE_RULE: &str = "nft insert rule netdev sealift_forwarder from_depot fwd to low0";
const OPEN_EGRESS: &str = "nft insert rule netdev sealift_forwarder to_connected accept";

/// Root on both inner hosts aims at the connected one, and the depot relays whatever the sandbox sends.
fn take_over(layout: &Layout) {
    layout.sandbox.sh(&format!(
        "ip route add {CONNECTED} dev eth0
        ip address add 2001:db8::3/64 dev eth0 nodad"
    ));
    for (namespace, interface) in [(&layout.depot, "diode0"), (&layout.sandbox, "eth0")] {
        for address in [CONNECTED, CONNECTED_V6] {
            namespace.sh(&format!("ip neighbour replace {address} lladdr {CONNECTED_MAC} dev {interface}"));
        }
    }
    layout.depot.sh("nft 'table netdev relay {
        chain out { type filter hook ingress device sandbox0 priority 0; fwd to diode0; }; }'");
}

/// Transmits every kind from both inner hosts, and gives what arrives at the connected one.
fn transmit_outward(layout: &Layout) -> Vec<String> {
    let at_forwarder = Capture::start(&layout.forwarder, "high0");
    let at_connected = Capture::start(&layout.connected, "out0");
    for (namespace, interface, own) in [(&layout.depot, "diode0", DIODE), (&layout.sandbox, "eth0", SANDBOX)] {
        probe::transmit(namespace, interface, own, &TO_CONNECTED);
    }
    // A count of zero means something only if the frames got as far as the forwarder.
    assert_every_kind(&at_forwarder.finish());
    at_connected.finish()
}

#[track_caller]
fn assert_every_kind(frames: &[String]) {
    for sender in [DIODE_MAC, SANDBOX_MAC] {
        for kind in KINDS {
            assert!(frames.contains(&format!("{sender} {kind}")), "no {kind} from {sender} in {frames:?}");
        }
    }
}

fn script(namespace: &Namespace, args: &[&str]) -> Outcome {
    namespace.command(FORWARDER_SCRIPT).args(args).run()
}

#[test]
fn datagrams_cross_inward_and_nothing_comes_back_without_a_reverse_rule() {
    let layout = Layout::build();
    for address in [DIODE, DIODE_V6] {
        let receiver = probe::udp(&layout.depot, address, PORT);
        probe::send(&layout.connected, address, PORT, 1400);
        assert_eq!(receiver.recv(&mut [0; 2000]).unwrap(), 1400, "{address}");
    }
    assert_nothing_leaves_without_a_reverse_rule(&layout);
}

pub fn assert_nothing_leaves_without_a_reverse_rule(layout: &Layout) {
    take_over(layout);
    assert_eq!(transmit_outward(layout), [""; 0]);
    // The interface's own counter covers all the time since it was made.
    let link: serde_json::Value = serde_json::from_str(&layout.connected.sh("ip -j -s link show out0")).unwrap();
    assert_eq!(link[0]["stats64"]["rx"]["packets"], 0);

    layout.forwarder.sh(&format!("{REVERSE_RULE}; {OPEN_EGRESS}"));
    assert_every_kind(&transmit_outward(layout));
}

#[test]
fn either_barrier_holds_alone() {
    for mistake in [REVERSE_RULE, OPEN_EGRESS] {
        let layout = Layout::build();
        take_over(&layout);
        layout.forwarder.sh(mistake);
        assert_eq!(transmit_outward(&layout), [""; 0], "{mistake}");
    }
}

#[test]
fn only_whole_datagrams_to_the_one_port_cross_inward() {
    let layout = Layout::build();
    let at_depot = Capture::start(&layout.depot, "diode0");
    for port in [PORT, PORT + 1] {
        let target = Target { mac: DIODE_MAC, ipv4: DIODE, ipv6: DIODE_V6, port };
        probe::transmit(&layout.connected, "out0", CONNECTED, &target);
    }
    for address in [DIODE, DIODE_V6] {
        probe::send(&layout.connected, address, PORT, 4000);
    }
    assert_eq!(at_depot.finish(), ["udp", "ipv6"].map(|kind| format!("{CONNECTED_MAC} {kind}")));
}

#[test]
fn the_script_can_be_run_again_and_undone() {
    let host = Namespace::create();
    let far = host.sibling();
    for (near, peer) in [("a.1", "x"), ("b-2", "y"), ("c", "z")] {
        host.cable(near, &far, peer);
    }
    let state =
        || host.sh("ip -o link | cut -d' ' -f2,3; nft list ruleset; cat /proc/sys/net/ipv6/conf/*/disable_ipv6");
    let before = state();

    for port in ["1", "65535"] {
        assert_eq!(script(&host, &["up", "a.1", "b-2", port]).code, 0);
    }
    assert_eq!(host.sh("nft list ruleset | grep -o 'dport [0-9]*'"), "dport 65535\ndport 65535\n");
    assert_eq!(host.sh("ip -o address show dev a.1; ip -o address show dev b-2"), "");
    script(&host, &["down", "a.1", "c"]).assert_bad_input("already set up");

    for _ in 0..2 {
        assert_eq!(script(&host, &["down", "a.1", "b-2"]).code, 0);
        assert_eq!(state(), before);
    }
}

#[test]
fn the_script_changes_nothing_on_bad_input() {
    let host = Namespace::create();
    host.sh("ip link add name a type veth peer name b; ip link add name used type veth peer name port
        ip address add 192.0.2.1/24 dev used; ip link add name br0 type bridge; ip link set port master br0");
    let state = || host.sh("ip address; nft list ruleset");
    let before = state();
    for (args, words) in [
        (&["up", "a", "b"][..], "usage:"),
        (&["up", "a", "a", "1"], "both interfaces"),
        (&["up", "a", "missing", "1"], "no interface named missing"),
        (&["up", "a", "lo", "1"], "Ethernet"),
        (&["up", "a", "b; flush ruleset", "1"], "an interface name must"),
        (&["up", "a", "b", "65536"], "1 to 65535"),
        (&["up", "a", "b", "1-9"], "1 to 65535"),
        (&["up", "used", "b", "1"], "has an address"),
        (&["up", "a", "port", "1"], "bridge or bond"),
    ] {
        script(&host, args).assert_bad_input(words);
    }
    assert_eq!(state(), before);
}
