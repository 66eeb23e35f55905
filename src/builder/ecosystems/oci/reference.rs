//! Image names, in the grammar of the OCI distribution specification.

use std::fmt;
use std::str::FromStr;

use crate::builder::model::{Checksum, PublicUrl};
use crate::format::text_type;

pub const DOCKER_HUB: &str = "docker.io";
/// Docker Hub's names are not those of its API's host.
pub const DOCKER_HUB_API: &str = "registry-1.docker.io";
const EXAMPLE: &str = "registry.example.test/library/python:3.12";

/// `HOST/REPOSITORY`. A name without a host is Docker Hub's, as it is for docker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    /// The host in lower case, with its port if it has one.
    pub host: String,
    pub repository: String,
}

/// A name with a tag, a digest or both. With neither, the tag is `latest`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub name: Name,
    pub tag: Option<String>,
    pub digest: Option<Checksum>,
}

/// Runs of lower-case letters and digits, parted by one dot, one or two underscores, or any number of dashes.
fn is_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.split(is_plain).all(|between| matches!(between, "." | "_" | "__") || between.bytes().all(|b| b == b'-'))
}

/// Manifests spell digests in one way only, and clients ask for them as spelled.
pub fn parse_digest(text: &str) -> Result<Checksum, String> {
    let digest =
        text.parse().ok().filter(|sum: &Checksum| !matches!(sum, Checksum::Sha1(_)) && sum.to_string() == text);
    digest.ok_or_else(|| format!("`{text}` is not a sha256 or sha512 digest in lower case"))
}

impl Name {
    /// The host as one part of an image's name, in which there can be no colon.
    pub fn label(&self) -> String {
        self.host.replace(':', "_")
    }

    /// `https://HOST/v2/`.
    pub fn registry(&self) -> Result<PublicUrl, String> {
        format!("https://{}/v2/", if self.host == DOCKER_HUB { DOCKER_HUB_API } else { &self.host }).parse()
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('/').filter(|(host, _)| host.contains(['.', ':']) || *host == "localhost");
        let (host, repository) = parts.unwrap_or((DOCKER_HUB, text));
        let mut name = Self { host: host.to_ascii_lowercase(), repository: repository.into() };
        if name.host == DOCKER_HUB && !repository.contains('/') {
            name.repository.insert_str(0, "library/");
        }
        if host.contains('_') || !is_component(&name.label()) || name.registry().is_err() {
            return Err(format!("`{host}` is not a host name or an IPv4 address, with or without a port"));
        }
        if !repository.split('/').all(is_component) {
            return Err(format!(
                "`{repository}` is not a repository, whose parts are lower-case letters and digits with `.`, `_` or `-` between"
            ));
        }
        Ok(name)
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // It is how skopeo and podman spell "in a registry".
        let text = text.trim().trim_start_matches("docker://");
        if text.contains("://") {
            return Err(format!("an image is a name like {EXAMPLE}, not a URL; a URL goes in `upstream`"));
        }
        if text.split_once('@').is_some_and(|(_, after)| after.contains('/')) {
            return Err(
                "an image's name cannot hold a user or a password; log in with a client, or set SEALIFT_AUTH".into()
            );
        }
        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let tagged = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.map_or((rest, digest.is_none().then_some("latest")), |(name, tag)| (name, Some(tag)));
        let is_tag = |tag: &str| {
            (1..=128).contains(&tag.len())
                && !tag.starts_with(['.', '-'])
                && tag.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
        };
        if let Some(tag) = tag.filter(|tag| !is_tag(tag)) {
            return Err(format!("`{tag}` is not a tag"));
        }
        Ok(Self { name: name.parse()?, tag: tag.map(Into::into), digest: digest.map(parse_digest).transpose()? })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.repository)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

text_type!(Name);
text_type!(Reference);

#[cfg(test)]
mod tests {
    use super::Reference;

    #[test]
    fn references_are_read_as_clients_read_them() {
        let read = |text: &str| text.parse::<Reference>().map(|reference| reference.to_string());
        assert_eq!(read("docker://R.example.test:5000/a__b/c--d").unwrap(), "r.example.test:5000/a__b/c--d:latest");
        for short in ["python:3.12", "library/python:3.12", "docker.io/python:3.12"] {
            assert_eq!(read(short).unwrap(), "docker.io/library/python:3.12");
        }
        let hub: Reference = "team/tool".parse().unwrap();
        assert_eq!(hub.to_string(), "docker.io/team/tool:latest");
        assert_eq!(hub.name.registry().unwrap().to_string(), "https://registry-1.docker.io/v2/");
        let digest = format!("sha256:{}", "a".repeat(64));
        for same in [format!("localhost/a@{digest}"), format!("r.example.test/a:V_1.0@{digest}")] {
            assert_eq!(read(&same), Ok(same));
        }
        for rest in
            ["A", "a..b", "a/", "../a", "a:", "a:-x", "a:b'c", "a@sha256:aa", &format!("a@{}", digest.to_uppercase())]
        {
            assert!(read(&format!("r.example.test/{rest}")).is_err(), "{rest}");
        }
        for host in ["r.example.test:x", "r.example.test:99999", "r\".example.test", "a_b.example.test", "[::1]:5000"] {
            assert!(read(&format!("{host}/a")).is_err(), "{host}");
        }
    }
}
