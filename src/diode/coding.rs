//! Reed-Solomon repair for one block. It rebuilds only lost shards. A damaged datagram fails its checksum, and counts
//! as lost.
//!
//! This is always the codec's "low rate" construction, in which repair shard *j* is the
//! same however many are made. A pass computes only those that it sends, and sends with
//! different repair still add up.

use reed_solomon_simd::engine::DefaultEngine;
use reed_solomon_simd::rate::{DecoderWork, LowRateDecoder, RateDecoder};
#[cfg(any(feature = "builder", test))]
use reed_solomon_simd::rate::{EncoderWork, LowRateEncoder, RateEncoder};

use super::layout::{Layout, RUN, Slot};
use crate::console::{Error, Result};

fn codec_error(cause: reed_solomon_simd::Error) -> Error {
    Error::failed(format!("the erasure code failed: {cause}"))
}

/// Keeps its working memory from one block to the next.
#[cfg(any(feature = "builder", test))]
#[derive(Default)]
pub struct Encoder(Option<EncoderWork>);

#[cfg(any(feature = "builder", test))]
impl Encoder {
    /// Fills `repair` with the block's repair shards from `first` on, wrapping after the last.
    /// `read` fills a buffer with source shards, from the index that it is given.
    pub fn encode(
        &mut self,
        layout: &Layout,
        block: usize,
        mut read: impl FnMut(usize, &mut [u8]) -> Result<()>,
        first: usize,
        repair: &mut [u8],
    ) -> Result<()> {
        let (sources, shard_bytes) = (layout.sources(block), layout.shard_bytes());
        let made = (first + repair.len() / shard_bytes).min(layout.repairs());
        let mut encoder = LowRateEncoder::new(sources, made, shard_bytes, DefaultEngine::new(), self.0.take())
            .map_err(codec_error)?;
        let mut buffer = vec![0; RUN * shard_bytes];
        for start in (0..sources).step_by(RUN) {
            let run = &mut buffer[..RUN.min(sources - start) * shard_bytes];
            read(start, run)?;
            run.chunks(shard_bytes).try_for_each(|shard| encoder.add_original_shard(shard)).map_err(codec_error)?;
        }
        let encoded = encoder.encode().map_err(codec_error)?;
        let shards = encoded.recovery_iter().skip(first).chain(encoded.recovery_iter());
        for (target, shard) in repair.chunks_mut(shard_bytes).zip(shards) {
            target.copy_from_slice(shard);
        }
        drop(encoded);
        self.0 = Some(encoder.into_parts().1);
        Ok(())
    }
}

/// Keeps its working memory from one block to the next.
#[derive(Default)]
pub struct Decoder(Option<DecoderWork>);

impl Decoder {
    /// Rebuilds the source shards that are not `held`, and gives `write` each run of them with the index of its first.
    /// `read` fills a buffer with consecutive shards; the bytes of those that are not held are ignored.
    pub fn decode(
        &mut self,
        layout: &Layout,
        block: usize,
        held: impl Fn(Slot) -> bool,
        mut read: impl FnMut(Slot, &mut [u8]) -> Result<()>,
        mut write: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (sources, shard_bytes) = (layout.sources(block), layout.shard_bytes());
        let repairs = (0..layout.repairs()).rfind(|index| held(Slot::Repair(*index))).map_or(1, |last| last + 1);
        let mut decoder = LowRateDecoder::new(sources, repairs, shard_bytes, DefaultEngine::new(), self.0.take())
            .map_err(codec_error)?;
        let mut buffer = vec![0; RUN * shard_bytes];
        for (base, count) in [(Slot::Source(0), sources), (Slot::Repair(0), repairs)] {
            for start in (0..count).step_by(RUN) {
                let run = &mut buffer[..RUN.min(count - start) * shard_bytes];
                read(base.plus(start), run)?;
                for (index, shard) in (start..).zip(run.chunks(shard_bytes)) {
                    match base.plus(index) {
                        slot if !held(slot) => Ok(()),
                        Slot::Source(index) => decoder.add_original_shard(index, shard),
                        Slot::Repair(index) => decoder.add_recovery_shard(index, shard),
                    }
                    .map_err(codec_error)?;
                }
            }
        }
        let decoded = decoder.decode().map_err(codec_error)?;
        let mut restored = decoded.restored_original_iter().peekable();
        buffer.clear();
        while let Some((index, shard)) = restored.next() {
            buffer.extend_from_slice(shard);
            let length = buffer.len() / shard_bytes;
            if length == RUN || restored.peek().is_none_or(|(next, _)| *next != index + 1) {
                write(index + 1 - length, &buffer)?;
                buffer.clear();
            }
        }
        drop(decoded);
        self.0 = Some(decoder.into_parts().1);
        Ok(())
    }
}
