//! A repository's URL, in any of git's spellings.

use percent_encoding::percent_decode_str;

use crate::builder::model::{PublicUrl, Purl};
use crate::builder::project::Secrets;
use crate::console::{Error, Result};

/// The address of a repository on another machine. Git cannot take it for an option or a helper program.
#[derive(Clone, Debug)]
pub struct Address {
    /// What precedes the path, as it was written.
    pub start: String,
    /// The host in lower case, with its port unless that is the usual one.
    pub host: String,
    path: String,
}

impl Address {
    /// The error never repeats the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        Self::split(text).ok_or_else(|| {
            Error::bad_input("its URL is not that of a git repository on another machine")
                .hint("write https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or git://HOST/PATH")
                .hint("to read a copy on this machine, keep such a URL and set git's `url.FOLDER.insteadOf`")
        })
    }

    fn split(text: &str) -> Option<Self> {
        let (usual_port, authority, path) = match text.split_once("://") {
            Some((scheme, rest)) => {
                let ports = [("https", ":443"), ("http", ":80"), ("ssh", ":22"), ("git", ":9418")];
                let (_, usual_port) = ports.into_iter().find(|(known, _)| *known == scheme)?;
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let after_colon = authority.rsplit(['@', ']']).next()?.split_once(':');
                if after_colon.is_some_and(|(_, port)| port.parse::<u16>().is_err()) {
                    // npm writes `ssh://git@host:path` for `git@host:path`.
                    return (scheme == "ssh" && !rest.contains("://")).then(|| Self::split(rest))?;
                }
                (usual_port, authority, path)
            }
            None => text.split_once(':').map(|(authority, path)| (":22", authority, path))?,
        };
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let is_word = |word: &str, others: &[u8]| {
            !word.starts_with('-') && word.bytes().all(|b| b.is_ascii_alphanumeric() || others.contains(&b))
        };
        let path = path.trim_start_matches('/');
        let start = text.strip_suffix(path)?.to_owned();
        let decoded = percent_decode_str(path.trim_end_matches('/')).decode_utf8().ok()?;
        let is_sound = !host.is_empty()
            && is_word(host, b"._-:[]")
            && is_word(user, b"._-+")
            && !decoded.starts_with(['-', ':'])
            && !decoded.contains(char::is_control)
            && !decoded.trim_end_matches(".git").split('/').any(|part| ["", ".", ".."].contains(&part));
        let host = host.strip_suffix(usual_port).unwrap_or(host).to_ascii_lowercase();
        is_sound.then(|| Self { start, host, path: path.to_owned() })
    }

    /// The address with its placeholders filled in. It may hold secrets.
    pub fn revealed(&self, secrets: &Secrets) -> Result<Self> {
        Self::parse(&secrets.reveal_text(&self.url())?)
    }

    /// What git is given.
    pub fn url(&self) -> String {
        format!("{}{}", self.start, self.path)
    }

    /// Its scheme and user, as a full URL starts.
    pub fn before_host(&self) -> String {
        let (scheme, rest) = self.start.split_once("://").unwrap_or(("ssh", &self.start));
        format!("{scheme}://{}", rest.split_inclusive('@').next().filter(|user| user.ends_with('@')).unwrap_or(""))
    }

    /// The path as it was written, but without `.git`.
    pub fn bare_path(&self) -> &str {
        let path = self.path.trim_end_matches('/');
        path.strip_suffix(".git").unwrap_or(path)
    }

    /// `HOST/PATH`, decoded and without `.git`: the same for every spelling of one repository.
    pub fn name(&self) -> String {
        format!("{}/{}", self.host, percent_decode_str(self.bare_path()).decode_utf8_lossy())
    }

    pub fn purl(&self, commit: &str) -> Result<Purl> {
        Purl::new("git", &self.name(), commit, &[])
    }

    /// Where a client would find it on the web, with `suffix` and a final slash after its path.
    pub fn web_url(&self, suffix: &str) -> Option<PublicUrl> {
        let scheme = if self.start.starts_with("http://") { "http" } else { "https" };
        format!("{scheme}://{}/{}{suffix}/", self.host, self.bare_path()).parse().ok()
    }

    /// A submodule's URL. One that starts with `./` or `../` is relative to this.
    pub fn join(&self, url: &str) -> String {
        if !url.starts_with("./") && !url.starts_with("../") {
            return url.to_owned();
        }
        let mut parts: Vec<_> = self.path.trim_end_matches('/').split('/').collect();
        for part in url.split('/').filter(|part| !["", "."].contains(part)) {
            if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
                parts.push(part);
            }
        }
        format!("{}{}", self.start, parts.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn every_spelling_names_one_repository() {
        for url in [
            "https://Git.example.test:443/team/tool.git/",
            "http://git.example.test/team/t%6Fol",
            "ssh://git@git.example.test:22/team/tool.git",
            "ssh://git@git.example.test:team/tool.git",
            "git@git.example.test:/team/tool",
            "git://git.example.test/team/tool",
        ] {
            assert_eq!(Address::parse(url).unwrap().name(), "git.example.test/team/tool", "{url}");
        }
        let address = Address::parse("git@git.example.test:team/tool.git").unwrap();
        assert_eq!(address.join("../../other/lib.git"), "git@git.example.test:other/lib.git");
        assert!(Address::parse(&address.join("../../../lib.git")).is_err());
    }

    #[test]
    fn options_helpers_and_local_paths_are_no_addresses() {
        for url in [
            "--upload-pack=x:y",
            "ext::sh -c x",
            "ssh://-oProxyCommand=x/y",
            "ssh://-user@host/y",
            "host:-x",
            "file:///srv/x",
            "/srv/a:b",
            "../x",
            "https://host/a/../b",
            "https://host/a%0Ab",
            "https://host/",
            "https://user:password@host/a",
        ] {
            assert!(Address::parse(url).is_err(), "{url}");
        }
    }
}
