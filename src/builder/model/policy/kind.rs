//! The types of package URL that sealift carries, and how each names its packages and versions.

use super::order::Order;

#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    /// How a package's name is written, for messages.
    pub form: &'static str,
    /// What a name may have besides letters and digits. `None` allows anything but the signs of a range.
    marks: Option<&'static str>,
    pub versions: Versions,
}

#[derive(Clone, Copy, Debug)]
pub enum Versions {
    Ordered(Order),
    /// A commit's id, or with the prefix `sha256:` an image's digest.
    Ids {
        prefix: &'static str,
    },
    /// Text that is only ever equal or not.
    Labels,
}

const fn kind(name: &'static str, form: &'static str, marks: Option<&'static str>, versions: Versions) -> Kind {
    Kind { name, form, marks, versions }
}

pub static KINDS: [Kind; 11] = [
    kind("cargo", "NAME", Some("-_."), Versions::Ordered(Order::Cargo)),
    kind("conda", "NAME", Some("-_.+"), Versions::Ordered(Order::Conda)),
    kind("deb", "NAME", Some("-_.+"), Versions::Ordered(Order::Debian)),
    kind("generic", "FILE-NAME or local/PATH", None, Versions::Labels),
    kind("git", "HOST/PATH", None, Versions::Ids { prefix: "" }),
    kind("golang", "MODULE", Some("-_.~/"), Versions::Ordered(Order::Go)),
    kind("huggingface", "OWNER/NAME", Some("-_./"), Versions::Ids { prefix: "" }),
    kind("maven", "GROUP/ARTIFACT", Some("-_.+~/"), Versions::Ordered(Order::Maven)),
    kind("npm", "NAME or @SCOPE/NAME", Some("-_.~!'()/"), Versions::Ordered(Order::Npm)),
    kind("oci", "NAME", Some("-_."), Versions::Ids { prefix: "sha256:" }),
    kind("pypi", "NAME", Some("-_."), Versions::Ordered(Order::Python)),
];

impl Kind {
    /// One spelling for all that its registry takes for the same name.
    pub fn fold(&self, name: &str) -> String {
        let name = name.to_lowercase();
        match self.name {
            "pypi" | "cargo" => Vec::from_iter(name.split(['-', '_', '.']).filter(|part| !part.is_empty())).join("-"),
            // A vendor's name is a matter of convention, and a rule should not fail for want of it.
            "deb" => name.rsplit('/').next().unwrap_or_default().into(),
            "git" => name.trim_end_matches(".git").into(),
            _ => name,
        }
    }

    /// Whether any package could have this folded name, in which a `*` may stand for slashes too.
    pub fn could_name(&self, name: &str) -> bool {
        let (slashes, has_wildcard) = (name.matches('/').count(), name.contains('*'));
        let first = name.split('/').next().unwrap_or_default();
        let has_form = match self.name {
            "maven" | "huggingface" => slashes == 1 || (slashes == 0 && has_wildcard),
            "npm" if name.starts_with('@') => slashes == 1 || (slashes == 0 && has_wildcard),
            "npm" => slashes == 0 || (slashes == 1 && name.starts_with('*')),
            "git" => (slashes > 0 || has_wildcard) && !first.ends_with(':'),
            "generic" => slashes == 0 || first == "local" || first.contains('*'),
            _ => true,
        };
        let is_allowed = |c: char| match self.marks {
            Some(marks) => c.is_ascii_alphanumeric() || c == '*' || marks.contains(c),
            None => c != '<' && c != '>',
        };
        let unscoped = name.strip_prefix('@').filter(|_| self.name == "npm").unwrap_or(name);
        has_form && !unscoped.is_empty() && unscoped.chars().all(is_allowed)
    }
}
