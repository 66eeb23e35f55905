//! Forgeries and full spools delay a file, and no more.

use std::fs;

use super::rig::{Depot, SHARD, Sample};
use crate::support::netns::with_link;

#[test]
fn a_forged_shard_is_never_published_and_a_resend_arrives() {
    with_link(|link| {
        let (depot, sample) = (Depot::start(link, &[]), Sample::new(100 * SHARD));
        depot.inject(&sample.forge(100 * SHARD as u64, 3, &[0x66; SHARD]));
        // Only source shards get through, so the rest of this send cannot mend the harm.
        link.lose("numgen inc mod 1000000 >= 100");
        depot.send(&sample, &[]);
        depot.logged("does not match its SHA-256");
        assert_eq!(depot.published(), 0);
        link.lose("numgen inc mod 10 0");
        depot.send(&sample, &[]);
        depot.expect(&sample);
    });
}

#[test]
fn forged_transfers_are_bounded_and_give_way() {
    with_link(|link| {
        let (depot, sample) = (Depot::start(link, &[]), Sample::new(50_000));
        (0..80).for_each(|number| depot.inject(&sample.forge(100_000 + number, 0, &[0; 464])));
        depot.logged("64 files are already arriving");
        depot.stalled();
        assert_eq!(depot.partial_files(), 3 * 64);
        depot.send(&sample, &[]);
        depot.expect(&sample);
    });
}

#[test]
fn the_spool_keeps_to_its_limit() {
    with_link(|link| {
        let depot = Depot::start(link, &["--max-spool", "1MB"]);
        let [first, second] = [600_000, 600_001].map(Sample::new);
        // A claim to most of the room gives way once it has stalled.
        depot.inject(&second.forge(900_000, 0, &[0; SHARD]));
        depot.stalled();
        depot.send(&first, &[]);
        depot.expect(&first);
        depot.logged("another file needs the room");

        depot.send(&second, &[]);
        depot.logged("the spool has room for");
        depot.status_when(|status| status["datagrams"]["no_room"].as_u64() > Some(0));
        assert_eq!((depot.published(), depot.partial_files()), (1, 0));
        fs::remove_file(depot.path_of(&first)).unwrap();
        depot.send(&second, &["--passes", "2"]);
        depot.expect(&second);
    });
}

#[test]
fn an_abandoned_transfer_expires() {
    with_link(|link| {
        let (depot, sample) = (Depot::start(link, &["--expire", "1s"]), Sample::new(50_000));
        depot.inject(&sample.forge(50_000, 0, &sample.bytes[..SHARD]));
        depot.logged("nothing more of it came for 1s");
        depot.status_when(|status| status["files_discarded"] == 1);
        assert_eq!((depot.published(), depot.partial_files()), (0, 0));
    });
}
