//! Documents that need the depot's address, which the builder does not know.

/// A document, with places where the depot will put its own address.
#[derive(Default)]
pub struct Template {
    pub(super) bytes: Vec<u8>,
    pub(super) insertions: Vec<(u64, String)>,
}

impl Template {
    pub fn push(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.bytes.extend_from_slice(bytes.as_ref());
        self
    }

    /// Where the next bytes will go.
    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    /// The document as a depot at `base` would send it.
    pub fn filled(mut self, base: &str) -> Vec<u8> {
        for (at, prefix) in self.insertions.iter().rev() {
            self.bytes.splice(*at as usize..*at as usize, format!("{base}{prefix}").into_bytes());
        }
        self.bytes
    }

    /// The absolute URL of a path prefix, such as `npm/`, goes here.
    pub fn url_of(&mut self, prefix: &str) -> &mut Self {
        self.insertions.push((self.bytes.len() as u64, prefix.to_owned()));
        self
    }
}

impl<Bytes: Into<Vec<u8>>> From<Bytes> for Template {
    fn from(bytes: Bytes) -> Self {
        Self { bytes: bytes.into(), insertions: Vec::new() }
    }
}
