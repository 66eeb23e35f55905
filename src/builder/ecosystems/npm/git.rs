//! Git dependencies, as the clients spell them, and the tarballs that forges make of a commit.

use url::Url;

use crate::builder::model::{GitPin, Place, PublicUrl};

const SHORTHANDS: [(&str, &str); 4] =
    [("github", "github.com"), ("gitlab", "gitlab.com"), ("bitbucket", "bitbucket.org"), ("gist", "gist.github.com")];

#[derive(Clone)]
pub struct Repository {
    pub pin: GitPin,
    /// What the lock's client downloads instead of cloning.
    pub archive: Option<PublicUrl>,
}

impl Repository {
    /// `None` unless the address is a repository's.
    pub fn parse(address: &str, place: &Place) -> Option<Self> {
        let (location, fragment) = address.split_once('#').unwrap_or((address, ""));
        let (protocol, path) = location.split_once(':')?;
        // Yarn berry writes `#commit=…&workspace=…`.
        let keyed = fragment.split('&').find_map(|pair| pair.strip_prefix("commit="));
        let is_git = protocol.starts_with("git+")
            || protocol.starts_with("git@")
            || matches!(protocol, "git" | "ssh")
            || (protocol.starts_with("http") && (location.ends_with(".git") || keyed.is_some()));
        let url = match SHORTHANDS.iter().find(|(short, _)| *short == protocol) {
            Some((_, host)) => format!("https://{host}/{}.git", path.trim_end_matches(".git")),
            None if is_git => location.to_owned(),
            None => return None,
        };
        let revision = keyed.or(fragment.split("::").next()).filter(|revision| !revision.is_empty());
        let is_commit = |text: &&str| matches!(text.len(), 40 | 64) && text.bytes().all(|b| b.is_ascii_hexdigit());
        let commit = revision.filter(is_commit).map(str::to_ascii_lowercase);
        let reference = revision.filter(|_| commit.is_none()).map(Into::into);
        Some(Self { pin: GitPin::new(&url, reference, commit, place.clone()), archive: None })
    }

    /// The host, `owner/project`, and the commit.
    fn on_forge(&self) -> Option<(String, String, &str)> {
        let url = Url::parse(&self.pin.url).ok()?;
        let project = url.path().trim_matches('/').trim_end_matches(".git");
        Some((url.host_str()?.to_ascii_lowercase(), project.into(), self.pin.commit.as_deref()?))
    }

    /// GitLab is absent: npm names the commit there in a query, which the depot ignores. After the miss, npm clones.
    pub fn npm_archive(&self) -> Option<PublicUrl> {
        let (host, project, commit) = self.on_forge()?;
        let url = match host.as_str() {
            "github.com" => format!("https://codeload.github.com/{project}/tar.gz/{commit}"),
            "gist.github.com" => {
                format!("https://codeload.github.com/gist/{}/tar.gz/{commit}", project.rsplit('/').next()?)
            }
            "bitbucket.org" => format!("https://{host}/{project}/get/{commit}.tar.gz"),
            "git.sr.ht" => format!("https://{host}/{project}/archive/{commit}.tar.gz"),
            _ => return None,
        };
        url.parse().ok()
    }

    pub fn berry_archive(&self) -> Option<PublicUrl> {
        let (host, project, commit) = self.on_forge().filter(|(host, ..)| host == "github.com")?;
        format!("https://{host}/{project}/archive/{commit}.tar.gz")
            .parse()
            .ok()
            .filter(|_| self.pin.url.starts_with("http"))
    }
}
