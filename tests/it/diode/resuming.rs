//! Restarts, later passes and resends.

use std::fs;

use rustix::process::Signal;

use super::rig::{BLOCK, Depot, GENTLE, SHARD, Sample, sender};
use crate::support::netns::with_link;
use crate::support::{Daemon, eventually};

#[test]
fn a_receiver_killed_in_the_first_of_two_passes() {
    with_link(|link| {
        let (mut depot, sample) = (Depot::start(link, &[]), Sample::new(4 * BLOCK));
        let _sending = Daemon::start(sender(&depot.address, &sample.path, &GENTLE).args(["--passes", "2"]));
        depot.logged("receiving ");
        depot.stop(Signal::KILL);
        assert_eq!(depot.published(), 0);
        depot.restart();
        depot.expect(&sample);
    });
}

/// Neither send is enough alone, so the file can only arrive if the first was kept.
fn sends_add_up_across(signal: Signal) {
    with_link(|link| {
        let (mut depot, sample) = (Depot::start(link, &[]), Sample::new(2 * BLOCK));
        link.lose("numgen inc mod 2 0");
        depot.send(&sample, &["--rate", "200Mbit"]);
        let missing = depot.stalled()["missing_bytes"].take();
        let map = format!(".receive/partial/{}-{}-{SHARD}.map", sample.sha256, 2 * BLOCK);
        if signal == Signal::KILL {
            let bits = |map: Vec<u8>| map.iter().map(|byte| byte.count_ones() as usize).sum::<usize>();
            let saved = || fs::read(depot.spool.join(&map)).map_or(0, bits);
            eventually("the map to be saved", || missing == 2 * BLOCK - SHARD * saved());
        }
        assert_eq!(depot.stop(signal) == 0, signal == Signal::TERM);
        depot.status_when(|status| status["receiver_running"] == false);
        depot.restart();
        link.lose("numgen inc mod 2 1");
        let sent = depot.send(&sample, &["--rate", "200Mbit"])["datagrams"].as_u64().unwrap();
        assert!(sent - link.lost() < 2 * 4096);
        depot.expect(&sample);
    });
}

#[test]
fn a_later_send_adds_to_what_a_killed_receiver_had() {
    sends_add_up_across(Signal::KILL);
}

#[test]
fn a_later_send_adds_to_what_a_stopped_receiver_had() {
    sends_add_up_across(Signal::TERM);
}

#[test]
fn later_passes_of_a_cleared_file_are_ignored_but_a_resend_arrives() {
    with_link(|link| {
        let (mut depot, sample) = (Depot::start(link, &[]), Sample::new(10_000));
        let sending = Daemon::start(&mut sender(&depot.address, &sample.path, &["--passes", "1000"]));
        depot.logged("received ");
        fs::remove_file(depot.path_of(&sample)).unwrap();
        depot.stop(Signal::TERM);
        let before = depot.status_when(|_| true)["datagrams"]["received"].as_u64().unwrap();
        depot.restart();
        depot.status_when(|status| status["datagrams"]["received"].as_u64().unwrap() > before + 600);
        assert_eq!((depot.published(), depot.partial_files()), (0, 0));
        drop(sending);

        depot.send(&sample, &[]);
        depot.expect(&sample);
    });
}

#[test]
fn a_file_that_is_still_in_the_spool_is_not_written_again() {
    with_link(|link| {
        let (depot, sample) = (Depot::start(link, &[]), Sample::new(10_000));
        depot.send(&sample, &[]);
        depot.logged("received ");
        depot.send(&sample, &[]);
        depot.logged("already in the spool");
        assert_eq!(depot.daemon.log().matches(&format!("receiving {}", sample.sha256)).count(), 1);
    });
}
