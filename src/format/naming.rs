//! Rules that tell which package a request was for. The builder writes them, so the depot knows no ecosystem.

use serde::{Deserialize, Serialize};

/// In a pattern, `{x}` stands for some text within one part of a path, and `{x*}` for one or more whole parts. The same
/// names are filled in in `package` and `add`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NameRule {
    /// Without one, the rule is only for requests that map to no path of the snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// How the client's `User-Agent` must start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// A purl, which may lack its version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// Whether the path lists the package's versions, so that a download should follow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub index: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub add: Option<Addition>,
}

/// What a manifest needs in order to carry something.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Addition {
    /// An item of `[section] packages`.
    Package { section: String, spec: String },
    /// A `[[section]]` with these keys.
    Entry { section: String, fields: Vec<(String, String)> },
}

/// What the first matching rule says about a request.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Naming {
    pub package: Option<String>,
    pub is_index: bool,
    pub add: Option<Addition>,
}

/// Names, and the text that each stands for. Of two with one name, the later counts.
type Values<'a> = Vec<(&'a str, &'a str)>;

fn value_of<'a>(values: &Values<'a>, name: &str) -> Option<&'a str> {
    values.iter().rfind(|(own, _)| *own == name).map(|(_, value)| *value)
}

/// An agent chooses this text, and it ends up in a manifest: it must not pass for an option, a path or a second word.
fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '!')
        && text.bytes().all(|b| {
            b.is_ascii_alphanumeric() || matches!(b, b'+'..=b'/' | b'_' | b'~' | b'@' | b'!' | b'%' | b':' | b'=')
        })
        && !text.as_bytes().split(|byte| *byte == b'/').any(|part| part == b"..")
}

/// Like `split_once`, whose search is slow to start for texts as short as these.
fn cut(text: &str, at: u8) -> Option<(&str, &str)> {
    let (before, rest) = text.split_at_checked(text.bytes().position(|byte| byte == at)?)?;
    Some((before, rest.get(1..)?))
}

/// A name takes the text up to the first place where what follows it fits. A name that has a value must repeat it.
fn match_part<'a>(mut pattern: &'a str, mut text: &'a str, values: &mut Values<'a>) -> Option<()> {
    while let Some((literal, rest)) = cut(pattern, b'{') {
        text = text.strip_prefix(literal)?;
        let (name, after) = cut(rest, b'}')?;
        let value = match (value_of(values, name), cut(after, b'{')) {
            (Some(known), _) => text.get(..known.len()).filter(|start| *start == known)?,
            (None, Some((next, _))) => &text[..text.find(next)?],
            (None, None) => text.strip_suffix(after)?,
        };
        if !is_plain(value) {
            return None;
        }
        values.push((name, value));
        (pattern, text) = (after, &text[value.len()..]);
    }
    (pattern == text).then_some(())
}

fn match_path<'a>(pattern: &'a str, path: &'a str, values: &mut Values<'a>) -> Option<()> {
    // Every logged request meets every rule, and its first byte rules most of them out.
    if pattern.bytes().take_while(|byte| *byte != b'{').zip(path.bytes()).any(|(wanted, byte)| wanted != byte) {
        return None;
    }
    let first_part = |text: &'a str| cut(text, b'/').map_or((text, None), |(part, rest)| (part, Some(rest)));
    let (mut wanted, mut rest) = (Some(pattern), Some(path));
    while let Some((one, later)) = wanted.map(first_part) {
        let (text, taken);
        (text, wanted) = (rest?, later);
        if let Some(name) = one.strip_prefix('{').and_then(|one| one.strip_suffix("*}")) {
            let end = later.map_or(Some(text.len()), |later| {
                Some(text.rmatch_indices(['/']).nth(later.matches(['/']).count())?.0)
            })?;
            (taken, rest) = (&text[..end], text.get(end + 1..));
            values.push((name, is_plain(taken).then_some(taken)?));
        } else {
            (taken, rest) = first_part(text);
            match_part(one, taken, values)?;
        }
    }
    rest.is_none().then_some(())
}

fn fill(mut template: &str, values: &Values<'_>) -> String {
    let mut text = String::with_capacity(2 * template.len());
    while let Some((literal, rest)) = cut(template, b'{') {
        let value;
        (value, template) =
            cut(rest, b'}').and_then(|(name, after)| Some((value_of(values, name)?, after))).unwrap_or(("{", rest));
        text.extend([literal, value]);
    }
    text + template
}

impl NameRule {
    fn apply(&self, path: Option<&str>, url: Option<&str>) -> Option<Naming> {
        let mut values = Values::new();
        match (&self.path, path) {
            (Some(pattern), Some(path)) => match_path(pattern, path, &mut values)?,
            (None, None) => {}
            _ => return None,
        }
        if let Some(pattern) = &self.url {
            match_path(pattern, url?, &mut values)?;
        }
        let add = self.add.clone().map(|add| match add {
            Addition::Package { section, spec } => Addition::Package { section, spec: fill(&spec, &values) },
            Addition::Entry { section, fields } => Addition::Entry {
                section,
                fields: fields.into_iter().map(|(key, value)| (key, fill(&value, &values))).collect(),
            },
        });
        Some(Naming { package: self.package.as_ref().map(|purl| fill(purl, &values)), is_index: self.index, add })
    }
}

impl Naming {
    pub fn of(rules: &[NameRule], path: Option<&str>, url: Option<&str>, agent: &[u8]) -> Self {
        let is_for_client =
            |rule: &&NameRule| rule.agent.as_ref().is_none_or(|start| agent.starts_with(start.as_bytes()));
        rules.iter().filter(is_for_client).find_map(|rule| rule.apply(path, url)).unwrap_or_default()
    }
}

#[cfg(feature = "builder")]
impl NameRule {
    pub fn at(path: &str) -> Self {
        Self { path: Some(path.into()), ..Self::default() }
    }

    pub fn and_url(self, url: &str) -> Self {
        Self { url: Some(url.into()), ..self }
    }

    pub fn asked_by(self, agent: &str) -> Self {
        Self { agent: Some(agent.into()), ..self }
    }

    pub fn names(self, package: &str) -> Self {
        Self { package: Some(package.into()), ..self }
    }

    pub fn index_of(self, package: &str) -> Self {
        Self { index: true, ..self.names(package) }
    }

    pub fn adds_package(self, section: &str, spec: &str) -> Self {
        Self { add: Some(Addition::Package { section: section.into(), spec: spec.into() }), ..self }
    }

    pub fn adds_entry(self, section: &str, fields: &[(&str, &str)]) -> Self {
        let fields = fields.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Self { add: Some(Addition::Entry { section: section.into(), fields }), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(pattern: &str, path: &str) -> Option<String> {
        let rule = NameRule { path: Some(pattern.into()), package: Some("{a}|{b}".into()), ..NameRule::default() };
        Naming::of(&[rule], Some(path), None, b"").package
    }

    #[test]
    fn names_take_parts_runs_of_parts_and_repeats() {
        assert_eq!(name("n/{a}/-/{a}-{b}.tgz", "n/is-odd/-/is-odd-1.0-rc.tgz").unwrap(), "is-odd|1.0-rc");
        assert_eq!(name("m/{a*}/{b}/x", "m/org/example/lib/x").unwrap(), "org/example|lib");
        assert_eq!(name("p/{a}-{b}-{c}.whl", "p/six-1.0-py3-none.whl").unwrap(), "six|1.0");
        assert_eq!(name("m/{a*}", "m/org/example").unwrap(), "org/example|{b}");
        assert_eq!(name("m/{a*}/{b}/", "m/org/example/lib/").unwrap(), "org/example|lib");
        assert_eq!(name("m/{a*}/{b}/x", "m/lib/x"), None);
        for path in ["n/odd/-/even-1.tgz", "n/odd/-/odd-.tgz", "n/odd/-/odd-1.tgz/", "n/odd/-/odé", "n/odd", ""] {
            assert_eq!(name("n/{a}/-/{a}-{b}.tgz", path), None, "{path}");
        }
    }

    #[test]
    fn only_plain_text_is_taken() {
        for path in ["m/-r/x", "m/a b/x", "m/a\"/x", "m/a/../b/x", "m/{b}/x", "m/x", "m//x"] {
            assert_eq!(name("m/{a*}/{b}", path), None, "{path}");
        }
    }
}
