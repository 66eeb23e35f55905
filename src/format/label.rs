//! The label that opens a bundle.

use serde::{Deserialize, Serialize};

use super::{Digest, Document, FormatError, ReleaseName, Sequence, ensure, limits};

/// A bundle's own description of what it holds. It is not signed, so it never decides an activation. It is used to tell
/// a truncated file from one that is meant to hold only some blobs, to sort bundles, and to say which parts are
/// missing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Label {
    /// The length of the root chain that follows.
    pub roots: u32,
    /// Absent when the roots travel alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<ReleaseName>,
    pub part: Part,
    /// How many members follow the label.
    pub members: u64,
    /// The decoded size of the blobs and pieces among them.
    pub bytes: u64,
}

/// One file's place in a pack, the set of files that one command wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub pack: Digest,
    /// The release whose blobs the pack leaves out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Sequence>,
    /// The `--part-size` that the pack was written with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    pub number: u32,
    pub of: u32,
}

impl Document for Label {
    const KIND: &'static str = "label";
    const FORMAT: u64 = 1;
    const MAX_BYTES: u64 = limits::LABEL_BYTES;

    fn check(&self) -> Result<(), FormatError> {
        let Part { number, of, base, limit, .. } = self.part;
        ensure!(1 <= number && number <= of && of <= limits::PARTS, "the label says part {number} of {of}");
        ensure!(
            (1..=limits::ROOTS_IN_CHAIN).contains(&self.roots),
            "the label counts {} roots, but the limit is from 1 to {}",
            self.roots,
            limits::ROOTS_IN_CHAIN
        );
        ensure!(
            base.is_none_or(|base| self.release.as_ref().is_some_and(|release| base < release.sequence)),
            "the label's base is not an earlier release"
        );
        ensure!(
            self.members.max(self.bytes).max(limit.unwrap_or(0)) <= limits::INTEGER,
            "the label has too large a number"
        );
        Ok(())
    }
}
