//! Routes that a depot reads for itself. They are ordinary routes, so an older depot imports them and never looks.

/// Each sets up a sandbox's clients: for one user, and for the whole system.
pub const SETUP_SCRIPT: &str = "setup.sh";
pub const SYSTEM_SCRIPT: &str = "system.sh";
/// A list of [`NameRule`](super::NameRule)s.
pub const NAMES: &str = ".sealift/names.json";
/// The variables that a container's definition should set, as lines of `NAME=VALUE`.
pub const VARIABLES: &str = ".sealift/variables";
/// The same for a depot that is reached as a proxy. A value may be one of the two marks.
pub const PROXY_VARIABLES: &str = ".sealift/proxy-variables";
pub const PROXY_MARK: &str = "@PROXY@";
pub const DIRECT_MARK: &str = "@DIRECT@";
/// Before a path, it gives the one answer to any POST there.
pub const POSTS: &str = ".sealift/post/";
/// A header of a document with insertions: the offset at which the depot says which release it is of.
pub const RELEASE_AT: &str = "x-sealift-release-at";
