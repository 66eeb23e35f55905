//! Licences, as packages name them. `RouteTable::artifact` puts one on a route.

const NAME_BYTES: usize = 1024;

/// `None` for text that is too long to be a name. It would be copied for each of a package's files.
pub fn named(text: &str) -> Option<String> {
    (1..=NAME_BYTES).contains(&text.len()).then(|| text.into())
}
