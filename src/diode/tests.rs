//! The wire format and the code are released: these tests pin their bytes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::advice::repair_for;
use super::coding::{Decoder, Encoder};
use super::layout::{FILE_BYTES, Layout, SHARD_BYTES, Slot};
use super::wire::{FileId, HEADER_BYTES, Header, Place, Unreadable};
use crate::format::{Digest, hex};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn sample() -> (Header, Vec<u8>) {
    let file = FileId { sha256: Digest::from_bytes([0xab; 32]), layout: Layout::new(5 << 30, 464).unwrap() };
    let place = Place { file, block: 0x102, slot: Slot::Repair(0x304), repair_sent: 512 };
    let header = Header { send: 0x1122_3344, sequence: 0x0506_0708_090a, place: Some(place) };
    let mut datagram = vec![7; HEADER_BYTES + 464];
    header.write_to(&mut datagram);
    (header, datagram)
}

fn fix_checksum(datagram: &mut [u8]) {
    let checksum = crc32fast::hash(&datagram[4..]);
    datagram[..4].copy_from_slice(&checksum.to_be_bytes());
}

fn content(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index * index / 7) as u8).collect()
}

fn repair(layout: &Layout, source: &[u8], first: usize, count: usize) -> Vec<u8> {
    let mut repair = vec![0; count * layout.shard_bytes()];
    let read = |index: usize, shards: &mut [u8]| {
        shards.copy_from_slice(&source[index * layout.shard_bytes()..][..shards.len()]);
        Ok(())
    };
    Encoder::default().encode(layout, 0, read, first, &mut repair).unwrap();
    repair
}

#[test]
fn the_header_is_laid_out_as_documented() {
    let (header, datagram) = sample();
    let fields = "b8d1d592 534c44 01 11223344 05060708090a 02 000140000000 000102 0304 0200";
    assert_eq!(hex(&datagram[..HEADER_BYTES]), fields.replace(' ', "") + &"ab".repeat(32));
    assert_eq!(Header::read(&datagram), Ok((header, &datagram[HEADER_BYTES..])));
}

#[test]
fn any_flipped_bit_or_cut_is_damage() {
    let (_, datagram) = sample();
    for bit in 0..8 * datagram.len() {
        let mut flipped = datagram.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(Header::read(&flipped), Err(Unreadable::Damaged));
        assert_eq!(Header::read(&datagram[..bit / 8]), Err(Unreadable::Damaged));
    }
}

#[test]
fn another_version_is_named() {
    let (_, mut datagram) = sample();
    datagram[7] = 2;
    fix_checksum(&mut datagram);
    assert_eq!(Header::read(&datagram), Err(Unreadable::OtherVersion(2)));
}

/// An upgrade of the codec that changed its output would strand every older receiver.
#[test]
fn repair_shards_never_change() {
    let layout = Layout::new(100 * 466, 466).unwrap();
    assert_eq!(Digest::of(&repair(&layout, &content(100 * 466), 4000, 300)).short(), "5f9459c0d89d");
}

#[test]
fn advice_rises_with_loss() {
    assert_eq!([0.0, 0.05, 0.2, 0.5].map(repair_for), [Some(0), Some(8), Some(30), None]);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn an_accepted_header_is_written_back_the_same(edits in prop::collection::vec((8..32_usize, any::<u8>()), 1..4)) {
        let (_, mut datagram) = sample();
        edits.into_iter().for_each(|(position, byte)| datagram[position] = byte);
        fix_checksum(&mut datagram);
        if let Ok((header, _)) = Header::read(&datagram) {
            let mut again = datagram.clone();
            header.write_to(&mut again);
            prop_assert_eq!(again, datagram);
        }
    }

    #[test]
    fn blocks_tile_the_file(size in 0..=FILE_BYTES, shift in 0..40, shard_bytes in SHARD_BYTES) {
        let layout = Layout::new(size >> shift, shard_bytes & !1).unwrap();
        let last = layout.blocks() - 1;
        prop_assert!((1..=layout.repairs()).contains(&layout.sources(last)) && layout.sources(0) <= layout.repairs());
        prop_assert_eq!(layout.offset(last, layout.sources(last)), layout.padded_size());
        prop_assert!(layout.padded_size() >= layout.size() && !layout.has(last + 1, Slot::Repair(0)));
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn repair_from_different_passes_adds_up(lost in prop::collection::vec(any::<bool>(), 1..200), first in 0..4096_usize) {
        const SHARD: usize = 470;
        let layout = Layout::new((lost.len() * SHARD) as u64, SHARD).unwrap();
        let (source, count) = (content(lost.len() * SHARD), lost.iter().filter(|lost| **lost).count());
        let mut repairs = std::collections::BTreeMap::new();
        for (first, count) in [(first, count / 2 + 1), ((first + 2000) % 4096, count / 2 + 1)] {
            let shards = repair(&layout, &source, first, count);
            repairs.extend((first..).map(|index| index % 4096).zip(shards.chunks(SHARD).map(<[u8]>::to_vec)));
        }
        let held = |slot| match slot {
            Slot::Source(index) => (!lost[index]).then(|| &source[index * SHARD..][..SHARD]),
            Slot::Repair(index) => repairs.get(&index).map(Vec::as_slice),
        };
        let read = |first: Slot, shards: &mut [u8]| {
            for (step, shard) in shards.chunks_mut(SHARD).enumerate() {
                shard.copy_from_slice(held(first.plus(step)).unwrap_or(&[0xee; SHARD]));
            }
            Ok(())
        };
        let mut rebuilt = vec![0; source.len()];
        read(Slot::Source(0), &mut rebuilt).unwrap();
        let write = |index: usize, shards: &[u8]| {
            rebuilt[index * SHARD..][..shards.len()].copy_from_slice(shards);
            Ok(())
        };
        Decoder::default().decode(&layout, 0, |slot| held(slot).is_some(), read, write).unwrap();
        prop_assert!(rebuilt == source);
    }
}
