//! The inputs by which its pins go stale. Locks hold a digest of this text, so no key may change or move.

use super::reference::Reference;
use super::{Image, Oci};
use crate::builder::model::fingerprint::{Fingerprint, Json, fingerprint_as_text};

fingerprint_as_text!(Reference);

impl Fingerprint for Oci {
    fn fingerprint(&self) -> Json {
        let Self { images, secrets: _, logged_in: _ } = self;
        Json::object().and("images", images).end()
    }
}

impl Fingerprint for Image {
    fn fingerprint(&self) -> Json {
        let Self { reference, registry, place } = self;
        Json::object().and("reference", reference).and("registry", registry).and("place", place).end()
    }
}
