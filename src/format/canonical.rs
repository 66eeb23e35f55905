//! Canonical JSON: a document is accepted only if writing it again gives the same bytes.
//!
//! That one rule refuses repeated keys, `null` for an absent field, arrays in place of
//! objects, and every other spelling that parsers read differently.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("the {kind} has format {found}, but this program reads only format {known}")]
    Newer { kind: &'static str, found: u64, known: u64 },
    #[error("{0}")]
    Invalid(String),
}

/// Returns [`FormatError::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::format::FormatError::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// Makes a type a JSON string, by its `Display` and its checking `FromStr`.
macro_rules! text_type {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use text_type;

/// One line of compact JSON, with its newline.
pub fn encode_line(value: &impl Serialize) -> Vec<u8> {
    // Enough for most routes and most lines of a log.
    let mut line = Vec::with_capacity(512);
    serde_json::to_writer(&mut line, value).expect("our types have only string keys");
    line.push(b'\n');
    line
}

/// Reads one line that [`encode_line`] could have written.
pub(super) fn decode_line<T: Serialize + DeserializeOwned>(kind: &str, line: &[u8]) -> Result<T, FormatError> {
    let value = serde_json::from_slice(line).map_err(|cause| malformed(kind, &cause))?;
    same_bytes(kind, line, &encode_line(&value))?;
    Ok(value)
}

fn malformed(kind: &str, cause: &serde_json::Error) -> FormatError {
    let cause: String = cause.to_string().chars().take(400).collect();
    FormatError::Invalid(format!("the {kind} is malformed: {cause}"))
}

fn same_bytes(kind: &str, given: &[u8], canonical: &[u8]) -> Result<(), FormatError> {
    ensure!(
        given == canonical,
        "the {kind} repeats a key or is not in canonical form, at byte {}",
        given.iter().zip(canonical).take_while(|(a, b)| a == b).count()
    );
    Ok(())
}

/// The two fields that open every document, in every format version.
#[derive(Serialize, Deserialize)]
struct Opening {
    #[serde(rename = "type")]
    kind: String,
    format: u64,
}

/// A JSON object that opens with its `type` and `format`, followed by the fields of `Self`.
pub trait Document: Serialize + DeserializeOwned {
    const KIND: &'static str;
    const MAX_BYTES: u64;
    /// The version that is written. Each type of document has its own, and `docs/format.md` lists them. Earlier
    /// versions are read too, so a new one may only add optional fields.
    const FORMAT: u64;

    /// A document that older programs can use says so with a lower one.
    fn format(&self) -> u64 {
        Self::FORMAT
    }

    /// The rules that the field types alone do not enforce.
    fn check(&self) -> Result<(), FormatError>;

    /// Fails where [`Document::decode`] would, so nothing unreadable is ever written.
    fn encode(&self) -> Result<Vec<u8>, FormatError> {
        self.check()?;
        let mut bytes = opening::<Self>(self.format());
        bytes.extend_from_slice(&encode_line(self)[1..]);
        within_limit::<Self>(&bytes)?;
        Ok(bytes)
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let kind = Self::KIND;
        within_limit::<Self>(bytes)?;
        let fields = (1..=Self::FORMAT).find_map(|format| bytes.strip_prefix(opening::<Self>(format).as_slice()));
        let Some(fields) = fields else {
            let found: Opening = serde_json::from_slice(bytes).map_err(|cause| malformed(kind, &cause))?;
            ensure!(found.kind == kind, "expected a {kind}, but found another type of document");
            if found.format > Self::FORMAT {
                return Err(FormatError::Newer { kind, found: found.format, known: Self::FORMAT });
            }
            return Err(FormatError::Invalid(format!("the {kind} does not open in canonical form")));
        };
        let document: Self = decode_line(kind, &[b"{", fields].concat())?;
        document.check()?;
        Ok(document)
    }

    /// The document, and then a line with its digest, for one that nothing signs.
    fn to_checksummed(&self) -> Result<Vec<u8>, FormatError> {
        let line = self.encode()?;
        Ok([&line[..], checksum_line(&line).as_bytes()].concat())
    }

    fn from_checksummed(bytes: &[u8]) -> Result<Self, FormatError> {
        let (line, checksum) = bytes.split_at(bytes.iter().position(|b| *b == b'\n').map_or(0, |newline| newline + 1));
        ensure!(checksum == checksum_line(line).as_bytes(), "the {} does not match its checksum", Self::KIND);
        Self::decode(line)
    }
}

fn checksum_line(line: &[u8]) -> String {
    format!("{}\n", super::Digest::of(line))
}

fn opening<D: Document>(format: u64) -> Vec<u8> {
    format!(r#"{{"type":"{}","format":{format},"#, D::KIND).into_bytes()
}

fn within_limit<D: Document>(bytes: &[u8]) -> Result<(), FormatError> {
    ensure!(bytes.len() as u64 <= D::MAX_BYTES, "the {} is over the limit of {} bytes", D::KIND, D::MAX_BYTES);
    Ok(())
}
