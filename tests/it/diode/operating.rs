//! Addresses, outboxes, the status, and what an operator is told when something is wrong.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use super::rig::{DEPOT, Depot, Sample, sender};
use crate::support::netns::{FAR_V4, FAR_V6, with_link};
use crate::support::{Daemon, Run, World, eventually};

#[track_caller]
fn fails(command: &mut Command, code: i32, saying: &str) {
    command.run().exits(code).says(saying);
}

#[test]
fn a_release_crosses_a_lossy_link_and_is_served() {
    with_link(|link| {
        let (world, depot) = (World::new(), Depot::start(link, &[]));
        link.lose("numgen inc mod 10 0");
        world.write("tool.txt", "a tool");
        world.manifest("[[file]]\npath = \"tool.txt\"");
        world.build("").ok();
        let _importing = Daemon::start(world.depot("import --watch").arg(&depot.spool));
        world.sealift(format!("send out --to {}", depot.address)).ok();
        let server = world.serve("");
        eventually("the release", || server.get("/agents/files/local/tool.txt").text() == "a tool");
        depot.status_when(|status| status["files_published"] == 1);
        let status = world.depot("status --json --spool").arg(&depot.spool).ok().json();
        assert_eq!(status["channels"][0]["active"]["sequence"], 1);
        assert_eq!(status["spool"]["files_published"], 1);
    });
}

#[test]
fn ipv6_on_a_port_that_the_kernel_chose() {
    with_link(|link| {
        let (depot, sample) = (Depot::start_at(link, &format!("[{FAR_V6}]:0"), &[]), Sample::new(300_000));
        link.lose("numgen inc mod 10 0");
        depot.send(&sample, &[]);
        depot.expect(&sample);
    });
}

#[test]
fn one_multicast_send_feeds_two_depots() {
    with_link(|link| {
        for group in ["239.255.76.1:7600", "[ff12::7600]:7600"] {
            let depots = [(); 2].map(|()| Depot::start_at(link, group, &["--interface", "far"]));
            let sample = Sample::new(300_000);
            sender(group, &sample.path, &["--interface", "near"]).ok();
            depots.iter().for_each(|depot| depot.expect(&sample));
        }
    });
}

#[test]
fn jumbo_frames_joined_runs_and_the_smallest_mtu() {
    with_link(|link| {
        Command::new("ip").args(["link", "set", "near", "mtu", "9000", "gso_max_segs", "64"]).ok();
        link.far("ip").args(["link", "set", "far", "mtu", "9000"]).ok();
        let depot = Depot::start(link, &[]);
        for (mtu, size) in [("9000", 10_000_000), ("576", 2_000_000)] {
            link.lose("numgen inc mod 20 0");
            let sample = Sample::new(size);
            depot.send(&sample, &["--mtu", mtu]);
            depot.expect(&sample);
        }
    });
}

#[test]
fn an_outbox_is_watched_and_an_idle_sender_is_heard() {
    with_link(|link| {
        let (depot, outbox) = (Depot::start(link, &[]), tempfile::tempdir().unwrap());
        let [hidden, first, second] = [1000, 2000, 3000].map(Sample::new);
        assert!(depot.show(&[]).contains("last heartbeat: never"));
        fs::copy(&hidden.path, outbox.path().join(".bundle.partial")).unwrap();
        let _watching = Daemon::start(&mut sender(&depot.address, outbox.path(), &["--watch"]));
        let beat = depot.status_when(|status| status["last_heartbeat"].is_string());
        let idle = depot.status_when(|status| status["last_heartbeat"] != beat["last_heartbeat"]);
        assert!(idle["last_shard"].is_null() && idle["receiver_running"] == true);
        for sample in [&first, &second] {
            fs::rename(&sample.path, outbox.path().join("bundle")).unwrap();
            depot.expect(sample);
        }
        assert_eq!(depot.published(), 2);
    });
}

#[test]
fn a_folder_is_sent_and_the_receiver_sends_nothing() {
    with_link(|link| {
        let (depot, samples) = (Depot::start(link, &[]), [1000, 2000].map(Sample::new));
        let folder = samples[0].path.parent().unwrap();
        fs::copy(&samples[1].path, folder.join("another")).unwrap();
        assert_eq!(sender(&depot.address, folder, &[]).ok().stdout.lines().count(), 2);
        samples.iter().for_each(|sample| depot.expect(sample));
        let counters = link.far("cat").arg("/proc/net/snmp").ok().stdout;
        let udp: Vec<_> = counters.lines().filter(|line| line.starts_with("Udp: ")).collect();
        let sent = udp[0].split(' ').zip(udp[1].split(' ')).find(|(name, _)| *name == "OutDatagrams");
        assert_eq!(sent, Some(("OutDatagrams", "0")));
        depot.status_when(|status| status["files_published"] == 2);
        assert!(depot.show(&["--prometheus"]).contains("\nsealift_link_files_total{outcome=\"published\"} 2\n"));
    });
}

#[test]
fn overflow_is_told_from_loss_on_the_wire() {
    with_link(|link| {
        let depot = Depot::start(link, &[]);
        let buffer = |status: &serde_json::Value| status["socket_buffer_bytes"].as_u64().unwrap() as usize;
        let sample = Sample::new(buffer(&depot.status_when(|status| buffer(status) > 0)));
        depot.daemon.signal(Signal::STOP);
        depot.send(&sample, &[]);
        depot.daemon.signal(Signal::CONT);
        assert!(depot.logged("socket buffer overflowed").contains("net.core.rmem_max"));
        depot.send(&sample, &["--rate", "300Mbit"]);
        depot.expect(&sample);
        let status = depot.status_when(|status| status["datagrams"]["overflowed"].as_u64() > Some(0));
        assert_eq!(status["datagrams"]["lost_on_wire"], 0);
        assert!(depot.show(&[]).contains("net.core.rmem_max"));
    });
}

#[test]
fn the_sender_explains_mistakes() {
    with_link(|_| {
        let (sample, to) = (Sample::new(100_000), format!("{FAR_V4}:7600"));
        fails(&mut sender(&to, &sample.path.with_extension("absent"), &[]), 2, "sample.absent");
        fails(&mut sender(&to, tempfile::tempdir().unwrap().path(), &[]), 2, "holds no file to send");
        fails(&mut sender("depot.example.test:7600", &sample.path, &[]), 2, "not an IP address and port");
        fails(&mut sender(&to, &sample.path, &["--rate", "900"]), 2, "like 900Mbit");
        fails(&mut sender(&to, &sample.path, &["--mtu", "9000"]), 1, "give --mtu the smallest MTU");
        fails(&mut sender("198.51.100.1:7600", &sample.path, &[]), 1, "ip route get");
        Command::new("ip").args(["neigh", "delete", FAR_V4, "dev", "near"]).ok();
        fails(&mut sender(&to, &Sample::new(1).path, &["--mtu", "576"]), 1, "ip neigh replace");
    });
}

#[test]
fn the_receiver_explains_mistakes() {
    with_link(|link| {
        let mut depot = Depot::start(link, &[]);
        let spool = depot.spool.clone();
        let receive = |listen: &str, code, saying| {
            fails(link.far(DEPOT).args(["receive", "--listen", listen, "--spool"]).arg(&spool), code, saying);
        };
        receive(&depot.address, 1, "choose another port");
        receive("198.51.100.1:7600", 1, "`ip address`");
        receive("0.0.0.0:0", 1, "another receiver is using the spool");
        depot.stop(Signal::TERM);
        fs::write(spool.join(".receive/format"), "2").unwrap();
        receive("0.0.0.0:0", 1, "has format 2, and this program knows format 1");
    });
}
