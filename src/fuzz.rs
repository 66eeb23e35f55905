//! What must hold of the parsers for any bytes. The fuzzers in `tests/fuzz` call this, and so do
//! property tests. It is in no ordinary build.

use std::sync::LazyLock;

#[cfg(feature = "builder")]
pub use crate::builder::fuzz::{lock, setting};
use crate::bundle::{Item, Opened};
use crate::console::{Result, Status};
use crate::format::{
    BlobRef, Document, Hasher, Label, Member, PageRef, Release, Root, Route, Snapshot, encode_line, page,
};
use crate::trust::{Chain, Ledger, Signature, Signed};

/// The site that signed the golden bundles.
static TRUSTED: LazyLock<Chain> = LazyLock::new(|| {
    let signature =
        Signature::parse(include_bytes!("../tests/golden/format-1/trust/1/1.sig")).expect("a golden signature");
    let root = Signed {
        bytes: include_bytes!("../tests/golden/format-1/trust/1/root.json").into(),
        signatures: vec![signature],
    };
    Chain::verify([root]).expect("a golden root")
});

/// Gives the release, and every blob that the reader let through.
fn read_bundle(bytes: &[u8]) -> Result<(Option<Release>, Vec<BlobRef>)> {
    let Some((verified, indexes)) = Opened::new(bytes)?.verify_roots(&TRUSTED)?.verify_release()? else {
        return Ok((None, Vec::new()));
    };
    let mut blobs = Vec::new();
    let mut contents = indexes.read(|blob, bytes| {
        assert_eq!(BlobRef::of(bytes), blob);
        blobs.push(blob);
        Ok(())
    })?;
    while let Some(item) = contents.next()? {
        if let Item::Blob(blob) = item {
            let mut hasher = Hasher::default();
            contents.copy_blob(|chunk| {
                hasher.update(chunk);
                assert!(hasher.size() <= blob.size);
                Ok(())
            })?;
            assert!(hasher.finish() == blob && contents.listed().any(|listed| listed == blob));
            blobs.push(blob);
        }
    }
    Ok((Some(verified.release().clone()), blobs))
}

/// A bundle is read soundly or refused. Nothing else happens.
pub fn bundle(bytes: &[u8]) {
    if let Err(error) = read_bundle(bytes) {
        assert_eq!(error.status(), Status::Refused, "{error}");
    }
}

/// Whatever a parser accepts is written again as the same bytes.
pub fn document(bytes: &[u8]) {
    fn round_trip<D: Document>(bytes: &[u8]) {
        if let Ok(document) = D::decode(bytes) {
            // A ledger of format 1 is written again as format 2.
            let format = |number| format!(r#""format":{number},"#);
            let expected = String::from_utf8_lossy(bytes).replacen(&format(1), &format(D::FORMAT), 1);
            assert_eq!(document.encode().as_deref(), Ok(expected.as_bytes()));
        }
    }

    for check in
        [round_trip::<Root>, round_trip::<Release>, round_trip::<Snapshot>, round_trip::<Label>, round_trip::<Ledger>]
    {
        check(bytes);
    }
    drop(Label::from_checksummed(bytes));
    if let Ok(signature) = Signature::parse(bytes) {
        assert_eq!(signature.to_string().parse(), Ok(signature));
    }
    if let Some((name, member)) = str::from_utf8(bytes).ok().and_then(|name| Some((name, Member::parse(name)?))) {
        assert_eq!(member.to_string(), name);
    }
    as_page(bytes);
}

fn as_page(bytes: &[u8]) {
    drop(page::find(bytes, "files/middle"));
    let lines = || bytes.split_inclusive(|b| *b == b'\n');
    let Some(first) = lines().next().and_then(|line| serde_json::from_slice::<Route>(line).ok()) else { return };
    let listed = PageRef { first: first.path, routes: lines().count() as u64, blob: BlobRef::of(bytes) };
    if let Ok(routes) =
        page::routes(bytes, &Snapshot { pages: vec![listed], ..Snapshot::default() }, 0).collect::<Result<Vec<_>, _>>()
    {
        assert_eq!(routes.iter().flat_map(encode_line).collect::<Vec<_>>(), bytes);
        assert!(routes.iter().all(|route| page::find(bytes, route.path.as_str()) == Ok(Some(route.clone()))));
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::io::Read;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    const GOLDEN: [&[u8]; 3] = [
        include_bytes!("../tests/golden/format-1/bundles/agents.1.sealift"),
        include_bytes!("../tests/golden/format-1/bundles/agents.3.since-2.sealift"),
        include_bytes!("../tests/golden/format-1/bundles/routes.1.sealift"),
    ];

    pub fn seeded(cases: u32) -> ProptestConfig {
        ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
    }

    /// Each edit overwrites a byte, inserts one, or removes one.
    pub fn edited(bytes: &[u8], edits: &[(Index, u8, u8)]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for (place, how, byte) in edits {
            match (place.index(bytes.len().max(1)), how % 8) {
                (at, 0) => bytes.insert(at, *byte),
                _ if bytes.is_empty() => {}
                (at, 1) => drop(bytes.remove(at)),
                (at, _) => bytes[at] = *byte,
            }
        }
        bytes
    }

    fn members() -> Vec<Vec<u8>> {
        let mut members = Vec::new();
        for bundle in GOLDEN {
            for mut entry in tar::Archive::new(bundle).entries().unwrap().map(Result::unwrap) {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes).unwrap();
                members.extend([zstd::decode_all(&bytes[..]).unwrap_or(bytes), entry.path_bytes().into()]);
            }
        }
        members
    }

    proptest! {
        #![proptest_config(seeded(1500))]

        #[test]
        fn a_changed_bundle_is_refused_or_gives_the_same_contents(which in 0..GOLDEN.len(), edits in prop::collection::vec(any::<(Index, u8, u8)>(), 1..3)) {
            let changed = edited(GOLDEN[which], &edits);
            super::bundle(&changed);
            let original = super::read_bundle(GOLDEN[which]).unwrap();
            prop_assert!(!original.1.is_empty());
            prop_assert!(super::read_bundle(&changed).ok().is_none_or(|contents| contents == original));
        }
    }

    proptest! {
        #![proptest_config(seeded(20_000))]

        #[test]
        fn an_accepted_document_has_one_spelling(
            member in prop::sample::select(members()),
            edits in prop::collection::vec((any::<Index>(), any::<u8>(), prop::sample::select(&b"0129af\"\\/,:{}[]-+.eE \n\0\xff"[..])), 0..3),
        ) {
            super::document(&edited(&member, &edits));
        }
    }
}
