//! Why a root or a release is not trusted, and what to do about it.

use crate::console::Error;
use crate::format::{Channel, Digest, FormatError, PublicKey, ReleaseName, Sequence, Time};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TrustError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("a signature on the {document} does not match it: the {document} or the signature was changed")]
    BadSignature { document: &'static str },
    #[error("a signature on the {document} was made for another type of document")]
    WrongNamespace { document: &'static str },
    #[error("{document} has {counted} of the {threshold} trusted signatures that root {root} asks for{}", ignored_keys(.ignored))]
    BelowThreshold {
        document: String,
        counted: usize,
        threshold: u32,
        root: u32,
        ignored: Vec<(PublicKey, &'static str)>,
    },
    #[error("root {found} does not follow from the roots before it: root {expected} of the same chain must come next")]
    BrokenChain { expected: u32, found: u32 },
    #[error("root {version} lists the key {}, which an earlier root revoked", .key.fingerprint())]
    RevokedKeyListed { version: u32, key: PublicKey },
    #[error("signed with untrusted keys: their site is {found}, but the trusted site is {trusted}")]
    OtherSite { found: Digest, trusted: Digest },
    #[error("signed by the site {found}, but only the site {owner} may sign the channel {channel} here")]
    OtherTeam { channel: Channel, found: Digest, owner: Digest },
    #[error("root {version} differs from the root {version} that is already trusted")]
    ForkedRoot { version: u32 },
    #[error("{release} is older than release {guard}, which was already activated here, so it would be a rollback")]
    Rollback { release: ReleaseName, guard: Sequence },
    #[error("{release} expired at {expiry}, and the time is now {now}")]
    Expired { release: ReleaseName, expiry: Time, now: Time },
    #[error("{release} was forgotten here, and stays so unless it is imported with `--revive`")]
    Forgotten { release: ReleaseName },
    #[error("{release} was made before its channel was retired here, at {retired}")]
    Retired { release: ReleaseName, retired: Time },
    #[error("the channel {channel} has a release that root {needed} accepted, but the store's roots end at {stored}")]
    RootLost { channel: Channel, needed: u32, stored: u32 },
    #[error("a different release named {release} is already known here")]
    Conflict { release: ReleaseName, next: u64 },
}

fn ignored_keys(ignored: &[(PublicKey, &str)]) -> String {
    ignored.iter().map(|(key, why)| format!("; the key {} is {why}", key.fingerprint())).collect()
}

impl From<TrustError> for Error {
    fn from(cause: TrustError) -> Self {
        let hint = match &cause {
            TrustError::Format(cause) => return cause.clone().into(),
            TrustError::BadSignature { .. } | TrustError::WrongNamespace { .. } => {
                "copy the file again from its source; if it is still refused, treat it as tampered with".to_owned()
            }
            TrustError::BelowThreshold { .. } => {
                "it needs signatures from the current keys; `sealift trust show` lists them on the connected side".into()
            }
            TrustError::BrokenChain { .. } | TrustError::RevokedKeyListed { .. } => {
                "only `sealift trust` should write roots; restore the trust folder from a backup".into()
            }
            TrustError::OtherSite { .. } => {
                "`sealift trust show` on the connected side names its site; `sealift-depot trust add` lets another team's keys sign some channels".into()
            }
            TrustError::OtherTeam { .. } => {
                "`sealift-depot trust show` says whose each channel is; build it under a name that is your team's".into()
            }
            TrustError::ForkedRoot { .. } => {
                "two different roots were signed with one version: unless a root key was stolen, use the keys folder whose root came first".into()
            }
            TrustError::Rollback { guard, .. } => format!(
                "if it is only late, `import --keep-late` keeps it under its own number; \
                 if the builder lost its count, build with `--sequence {}`",
                guard.get() + 1
            ),
            TrustError::Expired { .. } => {
                "ask for a renewal from `sealift build`; if this clock is wrong, import with `--now TIME`".into()
            }
            TrustError::Forgotten { .. } => return Self::refused(cause),
            TrustError::Retired { .. } => "to bring the channel back with it, import it with `--revive`".into(),
            TrustError::RootLost { .. } => {
                return Self::failed(cause)
                    .hint("import the newest bundle again, or run `init` with the keys' current `trust` folder");
            }
            TrustError::Conflict { next, .. } => {
                format!("if the builder lost its count, build with `--sequence {next}`; if not, a release key may be stolen")
            }
        };
        Self::refused(cause).hint(hint)
    }
}

impl From<FormatError> for Error {
    fn from(cause: FormatError) -> Self {
        match cause {
            FormatError::Newer { .. } => Self::refused(cause).hint("install a newer version of this program"),
            FormatError::Invalid(_) => Self::refused(cause),
        }
    }
}
