//! Each distinct need once, in some forty bytes. A large registry has millions.

use std::ops::Range;

use super::graph::{BuildId, PackageId, SlotId};
use super::numbers::{Numbered, next_id, number_of, numbered};
use super::offer::NeedText;
use super::{Kind, Need, Targets};
use crate::console::Result;

pub type NeedId = u32;
pub type FeatureId = u32;
type RangeId = u32;
type Alternative = (PackageId, RangeId);

/// All of a need but its first option. Most needs share theirs with many others.
pub struct Terms {
    pub kind: Kind,
    pub features: Box<[FeatureId]>,
    pub when: Option<FeatureId>,
    pub except: Targets,
    further: Box<[Alternative]>,
}

/// What tells a need from the others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    first: Alternative,
    terms: u32,
}

struct Matched {
    candidates: Range<u32>,
    slot: Option<SlotId>,
}

/// In the place of the candidates of a need whose packages are not all loaded.
const UNMATCHED: Range<u32> = u32::MAX..u32::MAX;

#[derive(Default)]
pub struct Needs {
    all: Numbered<Key, Matched>,
    terms: Numbered<Box<str>, Terms>,
    ranges: Numbered<Box<str>>,
    features: Numbered<Box<str>>,
    /// Each need's candidates are a run of these.
    candidates: Vec<BuildId>,
    pub unmatched: Vec<NeedId>,
}

/// One need.
#[derive(Clone, Copy)]
pub struct Edge<'a> {
    pub first: Alternative,
    pub terms: &'a Terms,
    /// The builds that it names, the preferred first. `None` until all its packages are loaded.
    pub candidates: Option<&'a [BuildId]>,
    /// The one slot that all those have, in which case they are in ascending order.
    pub slot: Option<SlotId>,
}

impl Edge<'_> {
    pub fn options(self) -> impl Iterator<Item = Alternative> {
        [self.first].into_iter().chain(self.terms.further.iter().copied())
    }

    pub fn has_several_options(self) -> bool {
        !self.terms.further.is_empty()
    }

    pub fn allows(self, build: BuildId) -> bool {
        let candidates = self.candidates.unwrap_or_default();
        let is_named =
            if self.slot.is_some() { candidates.binary_search(&build).is_ok() } else { candidates.contains(&build) };
        is_named != (self.terms.kind == Kind::Conflict)
    }
}

impl Needs {
    #[inline]
    pub fn edge(&self, need: NeedId) -> Edge<'_> {
        let (Key { first, terms }, Matched { candidates, slot }) = numbered(&self.all, need);
        let candidates = self.candidates.get(candidates.start as usize..candidates.end as usize);
        Edge { first: *first, terms: &self.terms[*terms as usize], candidates, slot: *slot }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn range(&self, range: RangeId) -> &str {
        numbered(&self.ranges, range).0
    }

    pub fn feature(&self, feature: FeatureId) -> &str {
        numbered(&self.features, feature).0
    }

    /// It changes nothing, so any thread can ask. `None` if some part is new.
    pub fn known_key(
        &self,
        [name, range, terms]: NeedText<&str>,
        package: impl Fn(&str) -> Option<usize>,
    ) -> Option<Key> {
        let first = (package(name)? as PackageId, self.ranges.get_index_of(range)? as RangeId);
        Some(Key { first, terms: self.terms.get_index_of(terms)? as u32 })
    }

    pub fn key(
        &mut self,
        [name, range, terms]: NeedText<&str>,
        mut package_id: impl FnMut(&str) -> Result<PackageId>,
    ) -> Result<Key> {
        let mut option = |name: &str, range: &str| Ok((package_id(name)?, number_of(&mut self.ranges, range)?));
        let first = option(name, range)?;
        let terms = match self.terms.get_index_of(terms) {
            Some(known) => known,
            None => {
                let Need { kind, options, features, when, except } = Need::decode_terms(terms)?;
                let further = options.iter().map(|(name, range)| option(name, range)).collect::<Result<_>>()?;
                let mut feature_id = |name: String| number_of(&mut self.features, &name);
                let features = features.into_iter().map(&mut feature_id).collect::<Result<_>>()?;
                let when = when.map(feature_id).transpose()?;
                self.terms.insert_full(terms.into(), Terms { kind, features, when, except, further }).0
            }
        };
        Ok(Key { first, terms: next_id(terms)? })
    }

    pub fn add(&mut self, key: Key) -> Result<NeedId> {
        let count = self.all.len();
        let entry = self.all.entry(key);
        let id = next_id(entry.index())?;
        entry.or_insert(Matched { candidates: UNMATCHED, slot: None });
        self.unmatched.extend((self.all.len() > count).then_some(id));
        Ok(id)
    }

    pub fn set_candidates(&mut self, need: NeedId, builds: &[BuildId], slot: Option<SlotId>) -> Result<()> {
        let start = next_id(self.candidates.len())?;
        self.candidates.extend(builds);
        self.all[need as usize] = Matched { candidates: start..next_id(self.candidates.len())?, slot };
        Ok(())
    }
}
