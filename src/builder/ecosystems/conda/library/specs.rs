//! A record's dependencies, such as `python >=3.11,<3.12.0a0 *_cpython`.

use glob::Pattern;
use rattler_conda_version::{ParseStrictness, Version, VersionSpec};

/// The name, and the rest.
pub fn split(spec: &str) -> (&str, &str) {
    let spec = spec.rsplit("::").next().unwrap_or_default().trim();
    let (name, range) = spec.split_at(spec.find([' ', '=', '<', '>', '!', '~', '[']).unwrap_or(spec.len()));
    (name, range.trim())
}

pub struct Range {
    versions: VersionSpec,
    build: Option<Pattern>,
}

/// The value of a key in `[version=">=1",build=a*]`.
fn in_brackets<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("{key}="))?;
    match rest.strip_prefix(['"', '\'']) {
        Some(quoted) => quoted.split(['"', '\'']).next(),
        None => rest.split([',', ']']).next(),
    }
}

impl Range {
    pub fn parse(text: &str) -> Option<Self> {
        let (plain, brackets) = text.split_once('[').unwrap_or((text, ""));
        // Spaces beside an operator or a comma do not start the build.
        let mut words: Vec<String> = Vec::new();
        for word in plain.split_whitespace() {
            match words
                .last_mut()
                .filter(|last| last.ends_with([',', '|', '=', '<', '>']) || word.starts_with([',', '|']))
            {
                Some(last) => last.push_str(word),
                None => words.push(word.into()),
            }
        }
        let (mut versions, mut build) = (words.first().map_or("*", String::as_str), words.get(1).map(String::as_str));
        // As in `=1.2=h0_1`, where the version is exact.
        if let Some((exact, after)) = versions
            .trim_start_matches('=')
            .split_once('=')
            .filter(|_| !versions.contains(['<', '>', ',', '|', '!', '~']))
        {
            (versions, build) = (exact, Some(after));
        }
        let (versions, build) =
            (in_brackets(brackets, "version").unwrap_or(versions), in_brackets(brackets, "build").or(build));
        let build = build.map(Pattern::new).transpose().ok()?;
        Some(Self { versions: VersionSpec::from_str(versions, ParseStrictness::Lenient).ok()?, build })
    }

    pub fn allows_version(&self, version: &Version) -> bool {
        self.versions.matches(version)
    }

    pub fn allows_build(&self, build: &str) -> bool {
        self.build.as_ref().is_none_or(|pattern| pattern.matches(build))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn specs_are_read_as_channels_write_them() {
        for (spec, allowed) in [
            ("a", true),
            ("a 1.2.*", true),
            ("a 1.2", false),
            ("a =1.2", true),
            ("a >= 1.2 , < 2", true),
            ("a>=1.3|<1.2", false),
            ("a >=1,<2.0a0 *_cpython", true),
            ("a * *_pypy", false),
            ("a=1.2.3=h0_cpython", true),
            ("a ==1.2.3=h1*", false),
            ("forge::a[version='>=1,<2',build=h0*]", true),
            ("a[version=\">=2\"]", false),
        ] {
            let (name, range) = split(spec);
            let range = Range::parse(range).unwrap();
            assert_eq!(
                (name, range.allows_version(&"1.2.3".parse().unwrap()) && range.allows_build("h0_cpython")),
                ("a", allowed),
                "{spec}"
            );
        }
    }
}
