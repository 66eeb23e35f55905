//! How a rule compares versions. Each ecosystem brings its own order.

use std::cmp::Ordering;

/// A version as one ecosystem spells and orders it.
pub trait VersionOrder: Sized {
    fn read(text: &str) -> Option<Self>;

    fn compare(&self, other: &Self) -> Ordering;

    /// Whether a rule that says `written` means this version: it is equal, or only adds what that leaves open.
    fn is_named_by(&self, written: &Self) -> bool {
        self.compare(written).is_eq()
    }
}

/// A [`VersionOrder`] that works on text, so that orders of different types fit in one list.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    can_read: fn(&str) -> bool,
    relate: fn(&str, &str) -> Option<Relation>,
    pub(super) is_strict: bool,
}

/// How a package's version stands to one that a rule writes.
#[derive(Clone, Copy)]
pub struct Relation {
    pub ordering: Ordering,
    pub is_named: bool,
}

impl Order {
    pub const fn of<V: VersionOrder>() -> Self {
        Self {
            can_read: |text| V::read(text).is_some(),
            relate: |version, written| {
                let (version, written) = (V::read(version)?, V::read(written)?);
                Some(Relation { ordering: version.compare(&written), is_named: version.is_named_by(&written) })
            },
            is_strict: false,
        }
    }

    /// Makes `>1.6` take in the later ones of the versions that `1.6` names. To dpkg, `1.6-2` is above `1.6`,
    /// and to Go, `v1.6.2` is above `v1.6`. To npm and cargo it is not, nor is `1.6+cpu` to pip.
    pub const fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    pub(super) fn is_version(self, text: &str) -> bool {
        text.starts_with(|c: char| c.is_ascii_alphanumeric()) && !text.contains('*') && (self.can_read)(text)
    }

    /// `None` if either is not a version.
    pub fn compare(self, version: &str, other: &str) -> Option<Ordering> {
        self.relate(version, other).map(|relation| relation.ordering)
    }

    pub(super) fn relate(self, version: &str, written: &str) -> Option<Relation> {
        (self.relate)(version, written)
    }
}
