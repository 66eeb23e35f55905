//! The inputs by which its pins go stale. Locks hold a digest of this text, so no key may change or move.

use super::HuggingFace;
use super::entry::{Kind, Pattern, Repo, RepoId, Revision, Selection};
use crate::builder::model::fingerprint::{Fingerprint, Json, fingerprint_as_text};

fingerprint_as_text!(Pattern, RepoId, Revision);

impl Fingerprint for HuggingFace {
    fn fingerprint(&self) -> Json {
        let Self { entries, client: _ } = self;
        Json::object().and("entries", entries).end()
    }
}

impl Fingerprint for Selection {
    fn fingerprint(&self) -> Json {
        let Self { repo, revision, include, exclude } = self;
        Json::object()
            .and("repo", repo)
            .and_if(revision.is_some(), "revision", revision)
            .and_if(!include.is_empty(), "include", include)
            .and_if(!exclude.is_empty(), "exclude", exclude)
            .end()
    }
}

impl Fingerprint for Repo {
    fn fingerprint(&self) -> Json {
        let Self { upstream, kind, id } = self;
        Json::object().and_if(upstream.is_some(), "upstream", upstream).and("kind", kind).and("id", id).end()
    }
}

impl Fingerprint for Kind {
    fn fingerprint(&self) -> Json {
        Json::text(match self {
            Self::Model => "model",
            Self::Dataset => "dataset",
        })
    }
}
