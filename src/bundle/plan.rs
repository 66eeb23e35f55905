//! Decides what goes in each file of a pack.
//!
//! The plan counts every member at its decoded size. Compression can then only shrink a part,
//! and the same release, base and limit always give the same parts.

use std::collections::HashSet;

use super::{BLOCK, EXTENSION};
use crate::console::{Error, Result, units};
use crate::format::{
    BlobRef, Digest, Label, Member, Part, Release, ReleaseName, encode_line, limits, page, piece_count, piece_length,
};
use crate::store::{Store, disk_order};
use crate::trust::{Chain, Signed, VerifiedRelease};

/// The members that every part repeats after its label.
pub struct Head {
    pub(super) members: Vec<(Member, Vec<u8>)>,
    roots: u32,
    release: Option<ReleaseName>,
}

#[derive(Clone, Copy)]
enum Cargo {
    Blob(BlobRef),
    Piece(BlobRef, u32),
}

/// What one file carries below its head.
#[derive(Clone, Default)]
pub(super) struct Load {
    pub snapshot: Option<BlobRef>,
    pub pages: Vec<BlobRef>,
    pub blobs: Vec<BlobRef>,
    /// In order, from one part to the next.
    pub pieces: Vec<(BlobRef, u32)>,
    cargo_bytes: u64,
    /// The most that the file can take.
    bytes: u64,
}

pub struct PlannedPart {
    pub(super) label: Label,
    pub(super) load: Load,
}

pub struct Pack {
    pub(super) head: Head,
    pub parts: Vec<PlannedPart>,
}

fn member_bytes(size: u64) -> u64 {
    BLOCK as u64 + size.next_multiple_of(BLOCK as u64)
}

impl Head {
    fn new(chain: &Chain, release: Option<&VerifiedRelease>) -> Self {
        let signatures = |signed: &Signed| {
            (1..).zip(signed.signatures.iter().map(|one| one.to_string().into_bytes())).collect::<Vec<_>>()
        };
        let signed_release = release.map(VerifiedRelease::signed);
        let mut members: Vec<_> =
            chain.documents().map(|(version, root)| (Member::Root { version }, root.bytes.clone())).collect();
        members.extend(signed_release.map(|signed| (Member::Release, signed.bytes.clone())));
        for (version, root) in chain.documents() {
            members.extend(
                signatures(root).into_iter().map(|(number, text)| (Member::RootSignature { version, number }, text)),
            );
        }
        let on_release = signed_release.into_iter().flat_map(signatures);
        members.extend(on_release.map(|(number, text)| (Member::ReleaseSignature { number }, text)));
        Self { members, roots: chain.version(), release: release.map(|verified| verified.release().name()) }
    }

    /// With the label and the end marker.
    fn bytes(&self) -> u64 {
        let members: u64 = self.members.iter().map(|(_, bytes)| member_bytes(bytes.len() as u64)).sum();
        members + member_bytes(limits::LABEL_BYTES) + 2 * BLOCK as u64
    }
}

impl Load {
    fn members(&self) -> usize {
        self.snapshot.iter().count() + self.pages.len() + self.blobs.len() + self.pieces.len()
    }
}

impl Cargo {
    fn size(self) -> u64 {
        match self {
            Self::Blob(blob) => blob.size,
            Self::Piece(blob, index) => piece_length(blob.size, index),
        }
    }
}

/// Fills parts one after another.
struct Filler {
    limit: u64,
    /// A part with only what each one repeats.
    empty: Load,
    full: Vec<Load>,
    current: Load,
}

impl Filler {
    /// What a load would come to with some cargo, and the page that lists it.
    fn bytes_with(load: &Load, page: BlobRef, cargo: Option<Cargo>) -> u64 {
        let page_bytes = if load.pages.last() == Some(&page) { 0 } else { member_bytes(page.size) };
        load.bytes + page_bytes + cargo.map_or(0, |cargo| member_bytes(cargo.size()))
    }

    fn add_blob(&mut self, page: BlobRef, blob: BlobRef) -> Result<()> {
        if blob.size <= limits::PIECE_BYTES
            || Self::bytes_with(&self.empty, page, Some(Cargo::Blob(blob))) <= self.limit
        {
            return self.add(page, Some(Cargo::Blob(blob)));
        }
        (0..piece_count(blob.size)).try_for_each(|index| self.add(page, Some(Cargo::Piece(blob, index))))
    }

    fn add(&mut self, page: BlobRef, cargo: Option<Cargo>) -> Result<()> {
        self.ensure_fits(Self::bytes_with(&self.empty, page, cargo))?;
        if Self::bytes_with(&self.current, page, cargo) > self.limit {
            self.full.push(std::mem::replace(&mut self.current, self.empty.clone()));
        }
        self.current.bytes = Self::bytes_with(&self.current, page, cargo);
        if self.current.pages.last() != Some(&page) {
            self.current.pages.push(page);
        }
        self.current.cargo_bytes += cargo.map_or(0, Cargo::size);
        match cargo {
            Some(Cargo::Blob(blob)) => self.current.blobs.push(blob),
            Some(Cargo::Piece(blob, index)) => self.current.pieces.push((blob, index)),
            None => {}
        }
        Ok(())
    }

    fn ensure_fits(&self, bytes: u64) -> Result<()> {
        if bytes <= self.limit {
            return Ok(());
        }
        let always_enough = self.empty.bytes + member_bytes(limits::PAGE_BYTES) + member_bytes(limits::PIECE_BYTES);
        Err(Error::bad_input(format!(
            "a part of {} is too small: one of this release's parts needs {}",
            units::bytes(self.limit),
            units::bytes(bytes)
        ))
        .hint(format_args!("`--part-size {}MiB` is always enough for it", always_enough.div_ceil(1 << 20))))
    }
}

impl Pack {
    /// A bundle of the root chain alone.
    pub fn of_roots(chain: &Chain) -> Self {
        let head = Head::new(chain, None);
        let load = Load { bytes: head.bytes(), ..Load::default() };
        Self::labelled(head, vec![load], None, None)
    }

    /// A release's blobs, less those of `base`, in files of at most `limit` bytes.
    pub fn of_release(
        store: &Store,
        chain: &Chain,
        verified: &VerifiedRelease,
        base: Option<&Release>,
        limit: Option<u64>,
    ) -> Result<Self> {
        let head = Head::new(chain, Some(verified));
        let snapshot_blob = verified.release().snapshot;
        let is_renewal = base.is_some_and(|base| base.snapshot == snapshot_blob);
        let mut empty = Load { bytes: head.bytes(), ..Load::default() };
        if !is_renewal {
            empty.snapshot = Some(snapshot_blob);
            empty.bytes += member_bytes(snapshot_blob.size);
        }
        let mut filler = Filler { limit: limit.unwrap_or(u64::MAX), current: empty.clone(), empty, full: Vec::new() };
        filler.ensure_fits(filler.empty.bytes)?;
        if !is_renewal {
            let mut sent = HashSet::new();
            store.each_listed(base, |blob| sent.extend([blob]))?;
            let base_pages = base.map(|base| store.snapshot(base.snapshot)).transpose()?.unwrap_or_default().pages;
            let base_pages: HashSet<_> = base_pages.iter().map(|page| page.blob).collect();
            let snapshot = store.snapshot(snapshot_blob)?;
            for (index, listed) in
                snapshot.pages.iter().enumerate().filter(|(_, page)| !base_pages.contains(&page.blob))
            {
                filler.add(listed.blob, None)?;
                for route in page::routes(&store.read_blob(listed.blob)?, &snapshot, index) {
                    route?
                        .blobs()
                        .filter(|blob| sent.insert(*blob))
                        .try_for_each(|blob| filler.add_blob(listed.blob, blob))?;
                }
            }
        }
        filler.full.push(filler.current);
        // A store that does not fit in memory is far quicker to read and to fill in this order.
        filler.full.iter_mut().for_each(|load| load.blobs.sort_unstable_by_key(|blob| disk_order(blob.sha256)));
        Ok(Self::labelled(head, filler.full, base, limit))
    }

    fn labelled(head: Head, loads: Vec<Load>, base: Option<&Release>, limit: Option<u64>) -> Self {
        let base = base.map(|base| base.sequence);
        let digests: Vec<_> = head.members.iter().map(|(_, bytes)| Digest::of(bytes)).collect();
        let pack = Digest::of(&encode_line(&(digests, base, limit)));
        let of = u32::try_from(loads.len()).unwrap_or(u32::MAX);
        let parts = (1..).zip(loads).map(|(number, load)| PlannedPart {
            label: Label {
                roots: head.roots,
                release: head.release.clone(),
                part: Part { pack, base, limit, number, of },
                members: (head.members.len() + load.members()) as u64,
                bytes: load.cargo_bytes,
            },
            load,
        });
        Self { parts: parts.collect(), head }
    }

    /// The most that all the files can take.
    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.load.bytes).sum()
    }
}

impl PlannedPart {
    pub fn label(&self) -> &Label {
        &self.label
    }

    /// Such as `agents.7.since-6.part-02-of-12.sealift`. The name is for people; import ignores it.
    pub fn file_name(&self) -> String {
        let Label { roots, release, part: Part { base, number, of, .. }, .. } = &self.label;
        let stem = release.as_ref().map_or_else(|| format!("root-{roots}"), ToString::to_string);
        let since = base.map(|base| format!(".since-{base}")).unwrap_or_default();
        let width = of.to_string().len();
        let part = if *of > 1 { format!(".part-{number:0width$}-of-{of}") } else { String::new() };
        format!("{stem}{since}{part}.{EXTENSION}")
    }
}
