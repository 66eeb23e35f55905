//! Files arrive byte-exact through what a bad link does.

use std::net::UdpSocket;
use std::thread;
use std::time::Duration;

use super::rig::{BLOCK, Depot, GENTLE, SHARD, Sample, sender};
use crate::support::netns::with_link;
use crate::support::{Random, Run, noise};

fn percent(loss: u8) -> String {
    format!("numgen random mod 100 < {loss}")
}

fn survives_random_loss(loss: u8, size: usize, options: &[&str]) {
    with_link(|link| {
        let (depot, sample) = (Depot::start(link, &[]), Sample::new(size));
        link.lose(&percent(loss));
        let sent = depot.send(&sample, options)["datagrams"].as_f64().unwrap();
        depot.expect(&sample);
        let share = f64::from(loss) / 100.0;
        assert!((link.lost() as f64 / sent - share).abs() < 0.02);
        depot.status_when(|status| (status["loss"].as_f64().unwrap() - share).abs() < 0.02);
    });
}

#[test]
fn five_percent_loss_at_the_defaults() {
    // Unoptimised programs that share their cores with other tests need a deep socket buffer at the default rate.
    let limit: u64 = std::fs::read_to_string("/proc/sys/net/core/rmem_max").unwrap().trim().parse().unwrap();
    assert!(limit >= 2_000_000, "net.core.rmem_max is {limit}: this test needs `sysctl -w net.core.rmem_max=4194304`");
    // Long enough, at that rate, to get only the default repair.
    survives_random_loss(5, 36 * BLOCK, &[]);
}

#[test]
fn five_percent_loss_with_the_default_repair_at_a_low_rate() {
    survives_random_loss(5, 4 * BLOCK, &GENTLE);
}

#[test]
fn twenty_percent_loss_with_more_repair() {
    survives_random_loss(20, 4 * BLOCK, &["--rate", "200Mbit", "--repair", "35%"]);
}

#[test]
fn twenty_percent_loss_with_two_passes() {
    survives_random_loss(20, 4 * BLOCK, &["--rate", "100Mbit", "--passes", "2"]);
}

#[test]
fn loss_beyond_repair_publishes_nothing_and_the_advice_works() {
    with_link(|link| {
        let (depot, sample) = (Depot::start(link, &[]), Sample::new(4 * BLOCK));
        link.lose(&percent(20));
        let sent = depot.send(&sample, &GENTLE)["datagrams"].as_u64().unwrap();
        let stalled = depot.stalled();
        assert_eq!(depot.published(), 0);
        assert_eq!(stalled["sha256"], sample.sha256);
        // Every missing shard is accounted for: the link dropped it, or the receiver counted it as overflow.
        let overflowed = depot.status_when(|_| true)["datagrams"]["overflowed"].as_u64().unwrap();
        let (missing, lost) = (stalled["missing_bytes"].as_u64().unwrap(), 4 * 4096 - (sent - link.lost()));
        let accounted_for = lost * SHARD as u64..=(lost + overflowed) * SHARD as u64;
        assert!(accounted_for.contains(&missing), "{missing} is not in {accounted_for:?}");
        let enough = stalled["enough_repair_percent"].as_u64().unwrap();
        assert!((26..40).contains(&enough), "{enough}");
        let advice = format!("--repair {enough}% would have been enough");
        assert!(depot.logged("MiB of 22.00 MiB missing").contains(&advice));
        assert!(depot.show(&[]).contains(&advice));

        let other = Sample::new(4 * BLOCK - 1);
        depot.send(&other, &["--rate", "200Mbit", "--repair", &format!("{enough}%")]);
        depot.expect(&other);
    });
}

#[test]
fn an_outage_of_200_ms_at_a_gigabit() {
    // Counted in frames of 1,538 bytes, so that a slow machine loses as much as a fast one.
    const OUTAGE: u64 = 200_000_000 / (1538 * 8);
    with_link(|link| {
        let (depot, sample) = (Depot::start(link, &[]), Sample::new(6 * BLOCK));
        link.lose(&format!("numgen inc mod 1000000 5000-{}", 5000 + OUTAGE));
        depot.send(&sample, &["--rate", "1Gbit"]);
        depot.expect(&sample);
        assert_eq!(link.lost(), OUTAGE + 1);
    });
}

#[test]
fn the_first_and_last_hundred_datagrams_lost() {
    with_link(|link| {
        let depot = Depot::start(link, &[]);
        for sample in [0, 10 << 10, BLOCK + 1].map(Sample::new) {
            let rehearsal = sender("127.0.0.1:9", &sample.path, &["--json"]).ok().json();
            let total = rehearsal["datagrams"].as_u64().unwrap();
            link.lose(&format!("numgen inc mod 1000000 != 100-{}", total - 101));
            depot.send(&sample, &[]);
            depot.expect(&sample);
            assert_eq!(link.lost(), 200);
        }
    });
}

#[test]
fn reordering_duplication_flipped_bits_and_garbage() {
    with_link(|link| {
        let (depot, sample) = (Depot::start(link, &[]), Sample::new(BLOCK + 12_345));
        // An unprivileged namespace may not rewrite packets, so a relay at the near end does the harm.
        let (relay, out) = (UdpSocket::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("0.0.0.0:0").unwrap());
        rustix::net::sockopt::set_socket_recv_buffer_size(&relay, 8 << 20).unwrap();
        relay.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        let mut sending = sender(&relay.local_addr().unwrap().to_string(), &sample.path, &GENTLE);
        let sending = thread::spawn(move || sending.ok());
        let (mut held, mut buffer, mut spoiled, mut random) = (Vec::new(), [0; 2000], 0, Random(1));
        loop {
            let Ok(length) = relay.recv(&mut buffer) else {
                if sending.is_finished() {
                    break;
                }
                continue;
            };
            let mut datagram = buffer[..length].to_vec();
            let fate = random.below(256);
            match fate {
                0..5 => datagram[random.below(length)] ^= 1 << random.below(8),
                5..10 => datagram[random.below(64)] ^= 1 << random.below(8),
                10..20 => held.push(noise(spoiled, 1 + random.below(1472))),
                20..70 => held.push(datagram.clone()),
                _ => {}
            }
            spoiled += u64::from(fate < 20);
            held.push(datagram);
            while held.len() > 256 {
                out.send_to(&held.swap_remove(random.below(256)), &depot.address).unwrap();
            }
        }
        held.iter().for_each(|datagram| drop(out.send_to(datagram, &depot.address)));
        depot.expect(&sample);
        assert!(spoiled > 300);
        // Every spoiled datagram is accounted for: as damaged, or among those that overflowed.
        let status = depot.status_when(|status| {
            let count = |key| status["datagrams"][key].as_u64().unwrap();
            (count("damaged")..=count("damaged") + count("overflowed")).contains(&spoiled)
        });
        assert_eq!(status["files_discarded"], 0);
    });
}

#[test]
fn several_senders_at_once() {
    with_link(|link| {
        let (depot, [one, other]) = (Depot::start(link, &[]), [BLOCK, BLOCK + 7].map(Sample::new));
        link.lose(&percent(5));
        thread::scope(|scope| {
            for sample in [&one, &other, &one] {
                scope.spawn(|| depot.send(sample, &GENTLE));
            }
        });
        depot.expect(&one);
        depot.expect(&other);
    });
}

#[test]
fn sizes_at_the_edges_of_shards_and_blocks() {
    with_link(|link| {
        let depot = Depot::start(link, &[]);
        // This takes the only source shard of the smallest files.
        link.lose("numgen inc mod 20 0");
        for sample in [0, 1, SHARD - 1, SHARD, SHARD + 1, BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK].map(Sample::new) {
            depot.send(&sample, &[]);
            depot.expect(&sample);
        }
        depot.status_when(|status| status["files_published"] == 9);
        assert_eq!(depot.partial_files(), 0);
    });
}
