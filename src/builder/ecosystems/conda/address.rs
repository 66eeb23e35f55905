//! What a package's URL and file name say, and the tokens that a URL may hold.

use std::collections::BTreeMap;

use url::Url;

use crate::builder::fetch::Request;
use crate::builder::model::{Arch, Os, Platform, PublicUrl, Purl, placeholder};
use crate::builder::project::Secrets;
use crate::console::{self, Error, Result, replace_encoded};

/// The subdir of packages that suit every platform.
pub const NOARCH: &str = "noarch";

/// The label of a token in an address that an index gave. Only that index can say it again.
pub const IN_INDEX: &str = "token-in-index";

/// conda has none for musl.
pub fn subdir_of(platform: &Platform) -> Option<&'static str> {
    Some(match (platform.os, platform.arch) {
        (Os::Linux, Arch::X86_64) => "linux-64",
        (Os::Linux, Arch::Aarch64) => "linux-aarch64",
        (Os::Macos, Arch::X86_64) => "osx-64",
        (Os::Macos, Arch::Aarch64) => "osx-arm64",
        (Os::Windows, Arch::X86_64) => "win-64",
        (Os::Windows, Arch::Aarch64) => "win-arm64",
        (Os::LinuxMusl, _) => return None,
    })
}

/// Such text is plain in a path and in a YAML string.
pub fn is_word(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('.')
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._+!~=@".contains(&b))
}

/// `NAME-VERSION-BUILD.conda`, or `.tar.bz2`.
pub struct FileName<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub build: &'a str,
    pub kind: &'static str,
}

impl<'a> FileName<'a> {
    pub fn parse(file: &'a str) -> Result<Self> {
        let parts = ["conda", "tar.bz2"].into_iter().filter(|_| is_word(file)).find_map(|kind| {
            let (rest, build) = file.strip_suffix(kind)?.strip_suffix('.')?.rsplit_once('-')?;
            let (name, version) = rest.rsplit_once('-')?;
            [name, version, build].into_iter().all(is_word).then_some(Self { name, version, build, kind })
        });
        parts
            .ok_or_else(|| Error::bad_input(format!("`{file}` is not named like NAME-VERSION-BUILD.conda or .tar.bz2")))
    }

    pub fn purl(&self, channel: &str, subdir: &str) -> Result<Purl> {
        let qualifiers = [("build", self.build), ("channel", channel), ("subdir", subdir), ("type", self.kind)];
        Purl::new("conda", self.name, self.version, &qualifiers)
    }

    /// The key of `repodata.json` that lists it.
    pub fn section(&self) -> &'static str {
        if self.kind == "conda" { "packages.conda" } else { "packages" }
    }
}

/// `CHANNEL/SUBDIR/FILE`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// The channel's URL, with its final slash.
    pub channel: PublicUrl,
    pub subdir: String,
    pub file: String,
}

impl Address {
    pub fn of(url: &PublicUrl) -> Result<Self> {
        let (path, file) = (url.path(), url.file_name());
        FileName::parse(&file)?;
        let subdir = path.rsplit('/').nth(1).filter(|subdir| is_word(subdir));
        let channel = url.as_url().join("..").ok().and_then(|channel| PublicUrl::of(&channel).ok());
        match subdir.zip(channel) {
            Some((subdir, channel)) => Ok(Self { channel, subdir: subdir.into(), file }),
            None => Err(Error::bad_input(format!("{url} is not like CHANNEL/linux-64/{file}"))),
        }
    }

    pub fn url(&self) -> PublicUrl {
        self.channel.below(&self.subdir).below(&self.file)
    }
}

/// The tokens of URLs with `/t/TOKEN` anywhere in their path, by the rest of the URL. They stay out of the lock.
#[derive(Default)]
pub struct Tokens(BTreeMap<String, Token>);

struct Token {
    /// How much of the path comes before it.
    at: usize,
    secret: String,
}

/// What precedes `/t/`, the token, and what follows the token's slash.
fn split_at_token(path: &str) -> Option<(&str, &str, &str)> {
    let (above, rest) = path.split_once("/t/")?;
    let (secret, below) = rest.split_once('/').unwrap_or((rest, ""));
    Some((above, secret, below))
}

/// An address that is only shown.
pub fn masked(text: &str) -> String {
    split_at_token(text).map_or_else(|| text.into(), |(above, _, below)| format!("{above}/t/***/{below}"))
}

impl Tokens {
    /// Reads a URL from an input, and keeps its credentials for fetching.
    pub fn admit(&mut self, text: &str, secrets: &Secrets) -> Result<PublicUrl> {
        Ok(self.take_out(&secrets.admit_as_written(text)?))
    }

    /// The URL without its token, which is kept for fetching.
    pub fn take_out(&mut self, given: &PublicUrl) -> PublicUrl {
        let Some((above, secret, below)) = split_at_token(given.as_url().path()) else { return given.clone() };
        console::keep_secret(&format!("/t/{secret}/"), "/t/***/");
        let public = given.with_path(&format!("{above}/{below}"));
        let scope = Address::of(&public).map_or_else(|_| public.below(""), |address| address.channel);
        self.0.insert(scope.to_string(), Token { at: above.len(), secret: secret.into() });
        public
    }

    /// An address that an index gave, with a placeholder for each token in it.
    pub fn conceal(&self, given: &PublicUrl) -> PublicUrl {
        let path = given.as_url().path();
        let own = split_at_token(path).map(|(_, secret, _)| secret);
        let mut concealed = path.to_owned();
        for secret in own.into_iter().chain(self.0.values().map(|token| token.secret.as_str())) {
            if !secret.is_empty() {
                concealed = replace_encoded(
                    &concealed,
                    &format!("/{secret}/"),
                    &format!("/{}/", placeholder::written(IN_INDEX)),
                );
            }
        }
        given.with_path(&concealed)
    }

    pub fn request(&self, public: &PublicUrl) -> Request {
        let mut url: Url = public.as_url().clone();
        // The longest scope sorts last.
        if let Some((_, Token { at, secret })) = self.0.iter().rev().find(|(scope, _)| url.as_str().starts_with(*scope))
            && let Some((above, below)) = public.as_url().path().split_at_checked(*at)
        {
            url.set_path(&format!("{above}/t/{secret}{below}"));
        }
        url.into()
    }
}
