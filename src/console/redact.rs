//! Keeps secrets out of messages, whichever parser, upstream or tool quoted them.

use std::sync::{PoisonError, RwLock};

use percent_encoding::percent_decode_str;

use super::escape::hide_passwords;

/// Each secret with what is shown instead, the longest first.
static SECRETS: RwLock<Vec<(String, String)>> = RwLock::new(Vec::new());

/// From now on, messages have `shown` in place of `secret`.
#[cfg(feature = "builder")]
pub fn keep_secret(secret: &str, shown: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    // Names of packages and schemes are quoted in lower case.
    for spelling in [secret.to_owned(), secret.to_lowercase()] {
        if secrets.iter().all(|(known, _)| *known != spelling) {
            let at = secrets.partition_point(|(known, _)| known.len() >= spelling.len());
            secrets.insert(at, (spelling, shown.to_owned()));
        }
    }
}

/// A message without passwords in URLs, and without what [`keep_secret`] was told.
pub fn redact(message: &str) -> String {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    secrets.iter().fold(hide_passwords(message), |text, (secret, shown)| replace_encoded(&text, secret, shown))
}

/// Like [`str::replace`], where any byte of `from` may be percent-encoded, once or twice.
pub fn replace_encoded(text: &str, from: &str, to: &str) -> String {
    let wanted: Vec<u8> = percent_decode_str(from).collect();
    let (mut replaced, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(first) = rest.chars().next() {
        let length =
            wanted.iter().try_fold(0, |at, byte| Some(at + encoded_length(*byte, rest.as_bytes().get(at..)?)?));
        match length.filter(|length| *length > 0).and_then(|length| rest.get(length..)) {
            Some(after) => {
                replaced.push_str(to);
                rest = after;
            }
            None => {
                replaced.push(first);
                rest = &rest[first.len_utf8()..];
            }
        }
    }
    replaced
}

/// If `text` starts with this byte, plain or percent-encoded once or twice, the length of that spelling.
fn encoded_length(byte: u8, text: &[u8]) -> Option<usize> {
    let digit = |digit: u8| char::from(digit).to_digit(16);
    let is_byte = |high, low| digit(high) == Some(u32::from(byte >> 4)) && digit(low) == Some(u32::from(byte & 15));
    match *text {
        [b'%', b'2', b'5', high, low, ..] if is_byte(high, low) => Some(5),
        [b'%', high, low, ..] if is_byte(high, low) => Some(3),
        [first, ..] if first == byte => Some(1),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::replace_encoded;

    #[test]
    fn a_secret_is_found_however_it_is_encoded() {
        let text = "é a+b/é% a%2Bb%2f%C3%A9%25 %61%252Bb/é% a+b/";
        assert_eq!(replace_encoded(text, "a+b/é%", "X"), "é X X X a+b/");
        assert_eq!(replace_encoded("a+b", "a%2Bb", "X"), "X");
        assert_eq!(replace_encoded("a", "", "X"), "a");
    }
}
