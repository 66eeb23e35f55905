//! Hints for misspelt names.

use crate::console::Error;

/// Adds the nearest known name as a hint, if one is near.
pub fn suggest<'a>(error: Error, unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let unknown = unknown.to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&unknown, name), name));
    match scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, nearest)) => error.hint(format_args!("did you mean `{nearest}`?")),
        None => error,
    }
}
