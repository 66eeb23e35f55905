//! A bundle's head: the label, the root chain, the release, and their signatures.

use std::io::Read;

use super::archive::{Archive, Header};
use super::{Indexes, malformed};
use crate::console::{self, Error, Result};
use crate::format::{Digest, Document, Label, Member, Part, limits};
use crate::trust::{Chain, Signature, Signed, VerifiedRelease};

/// The first step of reading a bundle. Only its unsigned label has been read, so nothing in it is verified.
pub struct Opened<R> {
    archive: Archive<R>,
    label: Label,
}

/// The second step of reading a bundle. Its roots are verified, and agree with the trusted ones. The caller can store a
/// newer [`AfterRoots::chain`] before it goes on, so that a revocation holds even if the release is refused.
pub struct AfterRoots<R> {
    opened: Opened<R>,
    /// Not yet verified or parsed.
    release: Option<Vec<u8>>,
    chain: Chain,
}

impl<R: Read> Opened<R> {
    pub fn new(input: R) -> Result<Self> {
        let mut archive = Archive::new(input)?;
        let header = expect(&mut archive, Member::Label)?;
        let label = Label::from_checksummed(&archive.read_small(header, limits::LABEL_BYTES)?)?;
        archive.expect_members(label.members);
        Ok(Self { archive, label })
    }

    pub fn label(&self) -> &Label {
        &self.label
    }

    /// Verifies the bundle's roots against the trusted chain, which they may extend.
    #[cfg(any(feature = "builder", test, fuzzing))]
    pub fn verify_roots(self, trusted: &Chain) -> Result<AfterRoots<R>> {
        self.verify_roots_by_site(|_| trusted)
    }

    /// The same, against the chain that is trusted for the site that the bundle claims to be of.
    pub fn verify_roots_by_site<'a>(mut self, trusted: impl FnOnce(Digest) -> &'a Chain) -> Result<AfterRoots<R>> {
        let mut roots = Vec::new();
        for version in 1..=self.label.roots {
            let header = expect(&mut self.archive, Member::Root { version })?;
            roots.push(Signed { bytes: self.archive.read_small(header, limits::ROOT_BYTES)?, signatures: Vec::new() });
        }
        let mut release = None;
        if self.label.release.is_some() {
            let header = expect(&mut self.archive, Member::Release)?;
            release = Some(self.archive.read_small(header, limits::RELEASE_BYTES)?);
        }
        for (version, root) in (1..).zip(&mut roots) {
            root.signatures = self.signatures(|number| Member::RootSignature { version, number })?;
        }
        // With no release to follow, the roots count only if the file ends soundly.
        if release.is_none()
            && let Some(header) = self.archive.peek()?
        {
            return Err(out_of_place(header));
        }
        let trusted = trusted(Digest::of(roots.first().map_or(&[], |root| &root.bytes)));
        let chain = trusted.updated(roots)?;
        console::verbose(format_args!(
            "roots: the bundle's end at {}, and agree with the trusted ones, which end at {}",
            self.label.roots,
            trusted.version()
        ));
        Ok(AfterRoots { chain, opened: self, release })
    }

    /// Reads the signatures numbered from 1.
    fn signatures(&mut self, numbered: impl Fn(u32) -> Member) -> Result<Vec<Signature>> {
        let mut signatures = Vec::new();
        for number in 1.. {
            let Some(header) = self.archive.peek()?.filter(|header| header.member == numbered(number)) else { break };
            if number > limits::SIGNATURES_ON_DOCUMENT {
                let limit = limits::SIGNATURES_ON_DOCUMENT;
                return Err(malformed(format_args!("a document is over the limit of {limit} signatures")));
            }
            let armoured = self.archive.read_small(header, limits::SIGNATURE_BYTES)?;
            signatures.push(Signature::parse(&armoured).map_err(|cause| malformed(cause).context(header.member))?);
        }
        Ok(signatures)
    }
}

impl<R: Read> AfterRoots<R> {
    /// The newest chain: the trusted one, or the bundle's if that goes further.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// Verifies the release. `None` if the roots travelled alone.
    pub fn verify_release(mut self) -> Result<Option<(VerifiedRelease, Indexes<R>)>> {
        let Some(bytes) = self.release else { return Ok(None) };
        let signatures = self.opened.signatures(|number| Member::ReleaseSignature { number })?;
        let verified = self.chain.verify_release(Signed { bytes, signatures })?;
        let name = verified.release().name();
        if self.opened.label.release.as_ref() != Some(&name) {
            return Err(malformed(format_args!("the label was changed: it does not name the signed release, {name}")));
        }
        let (root, signers) = (verified.root(), verified.signer_fingerprints().join(", "));
        let Part { number, of, .. } = self.opened.label.part;
        console::verbose(format_args!("release: {name}, part {number} of {of}, signed under root {root} by {signers}"));
        let indexes = Indexes::new(self.opened.archive, &verified);
        Ok(Some((verified, indexes)))
    }
}

fn expect<R: Read>(archive: &mut Archive<R>, member: Member) -> Result<Header> {
    match archive.peek()? {
        Some(header) if header.member == member => Ok(header),
        Some(header) => Err(malformed(format_args!("{member} should come next, but the file has {}", header.member))),
        None => Err(malformed(format_args!("the file lacks {member}"))),
    }
}

pub(super) fn out_of_place(header: Header) -> Error {
    malformed(format_args!("the member {} is repeated or out of order", header.member))
}
