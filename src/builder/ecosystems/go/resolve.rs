//! go.sum hashes what is inside a file, so each must be fetched and checked before its bytes can be pinned.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::upstream::Upstreams;
use super::{Go, ModuleFile, Part, Proxies, sum};
use crate::builder::ecosystem::{Pinned, Resolver};
use crate::builder::fetch::{Fetcher, Wanted};
use crate::builder::model::{Artifact, Checksum, Missing, Place};
use crate::builder::parallel;
use crate::console::{Error, Result};
use crate::format::{BlobRef, Time};
use crate::store::Store;

fn verify(file: &ModuleFile, blob: BlobRef, store: &Store) -> Result<BlobRef> {
    let found = match file.part {
        Part::Mod => sum::h1(vec![("go.mod".into(), blob.sha256)]),
        Part::Zip => sum::hash_zip(store.open_blob(blob)?)?,
    };
    if found != file.h1 {
        let name = file.name();
        return Err(Error::refused(format!(
            "{name} does not match its hash: {} is pinned, but it has {found}",
            file.h1
        ))
        .hint("the module has changed, or was tampered with; find out why before you pin it anew"));
    }
    Ok(blob)
}

/// Tries each copy on this machine in turn, and then the proxy.
fn obtain<'a>(
    mut open: Vec<&'a ModuleFile>,
    upstreams: &Upstreams,
    fetcher: &Fetcher<'_>,
) -> Result<BTreeMap<&'a ModuleFile, Result<BlobRef>>> {
    let store: &Store = fetcher.writer;
    let mut outcomes = BTreeMap::new();
    for round in 0.. {
        if open.is_empty() {
            break;
        }
        let copy = |file: &ModuleFile| upstreams.local(&file.path(file.part.extension())).into_iter().nth(round);
        let wanted = open.iter().map(|file| Wanted { local: Vec::from_iter(copy(file)), ..Wanted::default() });
        let wanted: Vec<_> = wanted.collect();
        let blobs = fetcher.obtain(&wanted, |at| upstreams.request(open[at], open[at].part.extension(), fetcher))?;
        let arrived: Vec<_> = open.drain(..).zip(blobs).collect();
        let checked = parallel::map(&arrived, |(file, blob)| verify(file, blob.clone()?, store));
        for (((file, blob), wanted), outcome) in arrived.into_iter().zip(wanted).zip(checked) {
            let copy = wanted.local.first();
            open.extend((outcome.is_err() && copy.is_some()).then_some(file));
            // A wrong copy says more than an upstream that cannot be asked.
            if blob.is_ok() || !outcomes.contains_key(file) {
                let name_copy = |error| copy.iter().fold(error, |error: Error, path| error.detail(path.display()));
                outcomes.insert(file, outcome.map_err(name_copy));
            }
        }
    }
    Ok(outcomes)
}

fn time_in(info: &[u8]) -> Option<Time> {
    #[derive(Deserialize)]
    struct Info {
        #[serde(rename = "Time")]
        time: String,
    }

    let time: jiff::Timestamp = serde_json::from_slice::<Info>(info).ok()?.time.parse().ok()?;
    time.as_second().try_into().ok().map(Time::from_unix)
}

/// A date that cannot be had stays unknown, which the policy reports.
fn add_dates(artifacts: &mut [(Artifact, ModuleFile)], upstreams: &Upstreams, fetcher: &Fetcher<'_>) {
    let mut undated: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (artifact, file) in artifacts.iter_mut().filter(|(artifact, _)| artifact.released.is_none()) {
        undated.entry(file.path("info")).or_default().push((&mut artifact.released, &*file));
    }
    let (mut asked, mut requests) = (Vec::new(), Vec::new());
    for (path, mut files) in undated {
        if let Some(time) = upstreams.local(&path).iter().find_map(|copy| time_in(&std::fs::read(copy).ok()?)) {
            files.iter_mut().for_each(|(released, _)| **released = Some(time));
        } else if let Ok(request) = upstreams.request(files[0].1, "info", fetcher) {
            requests.push(request);
            asked.push(files);
        }
    }
    fetcher.documents(requests, |index, answer| {
        let time = answer.ok().flatten().and_then(|answer| time_in(&answer.body));
        asked[index].iter_mut().for_each(|(released, _)| **released = time);
    });
}

pub fn resolve(go: &Go, resolver: &mut Resolver<'_>, previous: Pinned<Go>) -> Result<Pinned<Go>> {
    let policy = &resolver.project.policy;
    let earlier: BTreeMap<_, _> = previous.artifacts.iter().map(|(artifact, file)| (file, artifact)).collect();
    let mut places: BTreeMap<_, BTreeSet<&Place>> = BTreeMap::new();
    for (file, place) in &go.files {
        places.entry(file).or_default().insert(place);
    }
    // What the policy denies is not even fetched.
    places.retain(|file, places| {
        let Some(reason) = file.purl().ok().and_then(|purl| policy.refusal(&purl, None)) else { return true };
        resolver.missing.push(Missing::new(file, places.iter(), reason));
        false
    });
    let open = places.keys().copied().filter(|file| !earlier.contains_key(file)).collect();
    let mut obtained = obtain(open, &go.upstreams, resolver.fetcher)?;

    let mut pinned = Pinned::<Go> { shared: Proxies { proxies: go.upstreams.proxies() }, ..Pinned::default() };
    for (file, places) in places {
        let earlier = earlier.get(file);
        let (checksum, size) = match (earlier, obtained.remove(file)) {
            (Some(earlier), _) => (earlier.checksum, earlier.size),
            (None, Some(Ok(blob))) => (Checksum::Sha256(blob.sha256), Some(blob.size)),
            (None, outcome) => {
                let reason = outcome.and_then(Result::err).unwrap_or_else(|| Error::failed("it was not fetched"));
                resolver.missing.push(Missing::new(file, places, reason));
                continue;
            }
        };
        let released = earlier.and_then(|pin| pin.released).filter(|_| policy.released_before.is_some());
        for place in places {
            let artifact = Artifact::new(file.purl()?, file.name(), checksum, place);
            pinned.artifacts.push((Artifact { size, released, ..artifact }, file.clone()));
        }
    }
    if policy.released_before.is_some() {
        add_dates(&mut pinned.artifacts, &go.upstreams, resolver.fetcher);
    }
    Ok(pinned)
}
