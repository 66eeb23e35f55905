//! Decides what goes in each file of a pack.
//!
//! The plan counts every member at its decoded size. Compression can then only shrink a part,
//! and the same release, base and limit always give the same parts.

use std::collections::HashSet;

use super::sent::remove_listed;
use super::{BLOCK, EXTENSION, Sent};
use crate::console::{Error, Result, units};
use crate::format::{
    BlobRef, Digest, Label, Member, Part, ReleaseName, Sequence, encode_line, limits, page, piece_count, piece_length,
};
use crate::store::{Store, disk_order};
use crate::trust::{Chain, Signed, VerifiedRelease};

/// The members that every part repeats after its label.
pub struct Head {
    pub(super) members: Vec<(Member, Vec<u8>)>,
    roots: u32,
    release: Option<ReleaseName>,
}

/// A blob or a piece that goes in some part.
#[derive(Clone, Copy)]
enum Item {
    Blob(BlobRef),
    Piece(BlobRef, u32),
}

/// What one file carries below its head.
#[derive(Clone, Default)]
pub(super) struct PartContents {
    pub snapshot: Option<BlobRef>,
    pub pages: Vec<BlobRef>,
    pub blobs: Vec<BlobRef>,
    /// In order, from one part to the next.
    pub pieces: Vec<(BlobRef, u32)>,
    item_bytes: u64,
    /// The most that the file can take.
    bytes: u64,
}

/// One file of a [`Pack`].
pub struct PlannedPart {
    pub(super) label: Label,
    pub(super) contents: PartContents,
    /// The part of its name that says what else it needs, which its label cannot.
    pub needs: String,
}

/// The plan for the bundle files that one command writes: one release, or the roots alone, in one or more parts.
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

    /// The size of the head, with the label and the end marker.
    fn bytes(&self) -> u64 {
        let members: u64 = self.members.iter().map(|(_, bytes)| member_bytes(bytes.len() as u64)).sum();
        members + member_bytes(limits::LABEL_BYTES) + 2 * BLOCK as u64
    }
}

impl PartContents {
    fn members(&self) -> usize {
        self.snapshot.iter().count() + self.pages.len() + self.blobs.len() + self.pieces.len()
    }
}

impl Item {
    fn size(self) -> u64 {
        match self {
            Self::Blob(blob) => blob.size,
            Self::Piece(blob, index) => piece_length(blob.size, index),
        }
    }
}

/// Fills parts one after another.
struct Splitter {
    limit: u64,
    /// A part with only what each one repeats.
    empty: PartContents,
    full: Vec<PartContents>,
    current: PartContents,
}

impl Splitter {
    /// The size that a part would have with one more item, and the page that lists it.
    fn bytes_with(contents: &PartContents, page: BlobRef, item: Option<Item>) -> u64 {
        let page_bytes = if contents.pages.last() == Some(&page) { 0 } else { member_bytes(page.size) };
        contents.bytes + page_bytes + item.map_or(0, |item| member_bytes(item.size()))
    }

    fn add_blob(&mut self, page: BlobRef, blob: BlobRef) -> Result<()> {
        if blob.size <= limits::PIECE_BYTES || Self::bytes_with(&self.empty, page, Some(Item::Blob(blob))) <= self.limit
        {
            return self.add(page, Some(Item::Blob(blob)));
        }
        (0..piece_count(blob.size)).try_for_each(|index| self.add(page, Some(Item::Piece(blob, index))))
    }

    fn add(&mut self, page: BlobRef, item: Option<Item>) -> Result<()> {
        self.ensure_fits(Self::bytes_with(&self.empty, page, item))?;
        if Self::bytes_with(&self.current, page, item) > self.limit {
            self.full.push(std::mem::replace(&mut self.current, self.empty.clone()));
        }
        self.current.bytes = Self::bytes_with(&self.current, page, item);
        if self.current.pages.last() != Some(&page) {
            self.current.pages.push(page);
        }
        self.current.item_bytes += item.map_or(0, Item::size);
        match item {
            Some(Item::Blob(blob)) => self.current.blobs.push(blob),
            Some(Item::Piece(blob, index)) => self.current.pieces.push((blob, index)),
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
        let contents = PartContents { bytes: head.bytes(), ..PartContents::default() };
        Self::labelled(head, vec![contents], None, "", None)
    }

    /// A release with its snapshot and its pages, and no other blob.
    pub fn of_index(store: &Store, chain: &Chain, verified: &VerifiedRelease) -> Result<Self> {
        let (head, snapshot) = (Head::new(chain, Some(verified)), verified.release().snapshot);
        let pages: Vec<_> = store.snapshot(snapshot)?.pages.iter().map(|listed| listed.blob).collect();
        let bytes = head.bytes() + pages.iter().chain([&snapshot]).map(|blob| member_bytes(blob.size)).sum::<u64>();
        let contents = PartContents { snapshot: Some(snapshot), pages, bytes, ..PartContents::default() };
        Ok(Self::labelled(head, vec![contents], None, ".index", None))
    }

    /// A release's blobs, less those that are `sent`, in files of at most `limit` bytes.
    pub fn of_release(
        store: &Store,
        chain: &Chain,
        verified: &VerifiedRelease,
        sent: &Sent,
        limit: Option<u64>,
    ) -> Result<Self> {
        let head = Head::new(chain, Some(verified));
        let snapshot_blob = verified.release().snapshot;
        let is_renewal = sent.has_snapshot(snapshot_blob);
        let mut empty = PartContents { bytes: head.bytes(), ..PartContents::default() };
        if !is_renewal {
            empty.snapshot = Some(snapshot_blob);
            empty.bytes += member_bytes(snapshot_blob.size);
        }
        let mut splitter =
            Splitter { limit: limit.unwrap_or(u64::MAX), current: empty.clone(), empty, full: Vec::new() };
        splitter.ensure_fits(splitter.empty.bytes)?;
        if !is_renewal {
            let (snapshot, mut of_bases) = (store.snapshot(snapshot_blob)?, sent.pages(store));
            let pages = snapshot.pages.iter().map(|listed| listed.blob).filter(|page| !sent.indexes.contains(page));
            let (shared, new): (Vec<_>, Vec<_>) = pages.partition(|page| of_bases.remove(page));
            let mut unsent = HashSet::new();
            for page in &new {
                unsent.extend(page::skim_blobs(&store.read_blob(*page)?).filter(|blob| !sent.blobs.contains(blob)));
            }
            // Nearly all that a new page repeats is on the pages that it replaces.
            remove_listed(store, &Vec::from_iter(of_bases), &sent.sketches, &mut unsent);
            remove_listed(store, &shared, &sent.sketches, &mut unsent);
            for page in new {
                splitter.add(page, None)?;
                page::skim_blobs(&store.read_blob(page)?)
                    .filter(|blob| unsent.remove(blob))
                    .try_for_each(|blob| splitter.add_blob(page, blob))?;
            }
        }
        splitter.full.push(splitter.current);
        // A store that does not fit in memory is far quicker to read and to fill in this order.
        for contents in &mut splitter.full {
            contents.blobs.sort_unstable_by_key(|blob| disk_order(blob.sha256));
        }
        let name = verified.release().name();
        Ok(Self::labelled(head, splitter.full, sent.own_base(&name), &sent.name_part(&name), limit))
    }

    fn labelled(head: Head, parts: Vec<PartContents>, base: Option<Sequence>, needs: &str, limit: Option<u64>) -> Self {
        let mut digests: Vec<_> = head.members.iter().map(|(_, bytes)| Digest::of(bytes)).collect();
        if !needs.is_empty() {
            let carried = parts.iter().flat_map(|part| part.pages.iter().chain(&part.blobs));
            digests.extend(carried.map(|blob| blob.sha256).chain([Digest::of(needs.as_bytes())]));
        }
        // The id is the same whenever the same parts are planned again.
        let pack = Digest::of(&encode_line(&(digests, base, limit)));
        let of = u32::try_from(parts.len()).unwrap_or(u32::MAX);
        let parts = (1..).zip(parts).map(|(number, contents)| PlannedPart {
            label: Label {
                roots: head.roots,
                release: head.release.clone(),
                part: Part { pack, base, limit, number, of },
                members: (head.members.len() + contents.members()) as u64,
                bytes: contents.item_bytes,
            },
            contents,
            needs: needs.into(),
        });
        Self { parts: parts.collect(), head }
    }
}

impl PlannedPart {
    /// The most that its file can take.
    pub fn bytes(&self) -> u64 {
        self.contents.bytes
    }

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
        format!("{stem}{since}{}{part}.{EXTENSION}", self.needs)
    }
}
