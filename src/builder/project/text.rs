//! From the bytes of a file that a person saved to its text.

/// Decodes UTF-8, or UTF-16 that starts with a byte-order mark, and makes every line end a plain newline.
/// The error says why the bytes are neither.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err("it has NUL characters, as UTF-16 without a byte-order mark, UTF-32 and binary files do".into());
    }
    if is_malformed {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(format!(
            "it is not text in {}: line {} has bytes that are no character",
            encoding.name(),
            before.split('\n').count()
        ));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::decode;

    const SAVED: &str = "\u{feff}café\r\nb\r\n";

    fn utf16(order: fn(u16) -> [u8; 2]) -> Vec<u8> {
        SAVED.encode_utf16().flat_map(order).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        for bytes in [SAVED.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), "café\rb\r".into()] {
            assert_eq!(decode(&bytes).as_deref(), Ok("café\nb\n"));
        }
    }

    #[test]
    fn other_bytes_are_refused_with_their_cause() {
        assert!(decode(&utf16(u16::to_le_bytes)[2..]).unwrap_err().contains("without a byte-order mark"));
        assert!(decode(b"a\ncaf\xe9").unwrap_err().contains("not text in UTF-8: line 2"));
        assert!(decode(&utf16(u16::to_be_bytes)[..5]).unwrap_err().contains("not text in UTF-16BE"));
    }
}
