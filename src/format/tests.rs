//! Properties of pages. Those of the parsers, which the fuzzers share, are in `fuzz`.

use proptest::prelude::*;

use super::*;
use crate::fuzz::tests::seeded;

fn route(path: &str) -> Route {
    let content =
        Content { media_type: "text/plain".parse().unwrap(), blob: BlobRef::of(path.as_bytes()), insert: Vec::new() };
    Route {
        path: path.parse().unwrap(),
        content,
        variants: Vec::new(),
        headers: Headers::default(),
        package: None,
        about: about::About::new(),
    }
}

fn paginated<'a>(paths: impl IntoIterator<Item = &'a String>) -> (Snapshot, Vec<Vec<u8>>) {
    let mut paginator = page::Paginator::new(page::Paginator::USUAL_ZERO_BITS);
    let push = |path: &String| paginator.push(path, &page::encode_route(&route(path)).unwrap()).unwrap();
    let ended: Vec<_> = paths.into_iter().filter_map(push).collect();
    let (listed, pages) = ended.into_iter().chain(paginator.end_page()).unzip();
    (Snapshot { pages: listed, ..Snapshot::default() }, pages)
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_lookup_finds_exactly_the_routes_that_were_written(
        paths in prop::collection::btree_set(r#"[ab"\\é😀 ][ab"\\é😀 /]{0,5}"#, 0..900),
        asked in prop::collection::vec(r#"[ab"\\é😀 /]{0,4}"#, 100),
    ) {
        let (snapshot, pages) = paginated(&paths);
        prop_assert_eq!(&Snapshot::decode(&snapshot.encode().unwrap()).unwrap(), &snapshot);
        let decoded = pages.iter().enumerate().flat_map(|(index, bytes)| page::routes(bytes, &snapshot, index).map(Result::unwrap));
        prop_assert!(decoded.map(|route| route.path.to_string()).eq(paths.iter().cloned()));
        for path in paths.iter().chain(&asked) {
            let index = snapshot.page_for(path).map(|listed| snapshot.pages.iter().position(|other| other == listed).unwrap());
            let found = index.and_then(|index| page::find(&pages[index], path).unwrap());
            prop_assert_eq!(found, paths.contains(path).then(|| route(path)));
        }
    }
}

#[test]
fn one_new_route_changes_one_page_or_splits_it() {
    let mut paths: std::collections::BTreeSet<_> = (0..6000).map(|number| format!("package-{number}")).collect();
    let (_, before) = paginated(&paths);
    paths.insert("package-3000-and-a-half".into());
    let (_, after) = paginated(&paths);
    assert!(before.len() > 5);
    assert!((1..=2).contains(&after.iter().filter(|page| !before.contains(page)).count()));
}

#[test]
fn a_page_ends_after_a_path_whose_digest_starts_with_nine_zero_bits() {
    let paths: std::collections::BTreeSet<_> = (0..3000).map(|number| number.to_string()).collect();
    let ends_page = |path: &&String| {
        u16::from_be_bytes(*Digest::of(path.as_bytes()).as_bytes().first_chunk().unwrap()).leading_zeros() >= 9
    };
    let expected: Vec<_> = paths
        .iter()
        .zip(paths.iter().skip(1))
        .filter(|(path, _)| ends_page(path))
        .map(|(_, next)| next.as_str())
        .collect();
    let (snapshot, _) = paginated(&paths);
    assert!(!expected.is_empty());
    assert_eq!(snapshot.pages[1..].iter().map(|page| page.first.as_str()).collect::<Vec<_>>(), expected);
}
