//! The order of versions that may end in a local part, such as the `+cpu` of `2.5.1+cpu`.

use std::cmp::Ordering;
use std::str::FromStr;

use crate::builder::model::VersionOrder;

/// A version type from a library, which already has its order.
pub trait LocalVersion: FromStr + Ord {
    fn without_local_part(&self) -> Self;
}

impl<V: LocalVersion> VersionOrder for V {
    fn read(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.cmp(other)
    }

    /// `2.5.1` names `2.5.1+cpu` too, but `2.5.1+cpu` names only itself.
    fn is_named_by(&self, written: &Self) -> bool {
        self == written || self.without_local_part() == *written
    }
}
