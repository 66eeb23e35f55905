//! Escapes outside text, so that it cannot control a terminal.

use std::borrow::Cow;

/// Control characters, and the invisible ones that reorder or break a line.
pub(super) fn is_terminal_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of escaped text: a newline or an escape sequence is spelled out.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_terminal_control) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_terminal_control(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Blanks the user and password of every URL, whichever parser or tool quoted it.
pub(super) fn hide_passwords(text: &str) -> String {
    let mut parts = text.split("://");
    let mut hidden = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
        // `git@` is how every forge spells its SSH user.
        match authority.rfind('@').filter(|at| &authority[..*at] != "git") {
            Some(at) => hidden.extend(["://***", &part[at..]]),
            None => hidden.extend(["://", part]),
        }
    }
    hidden
}

#[cfg(test)]
mod tests {
    use super::{escape, hide_passwords};

    #[test]
    fn passwords_in_urls_are_hidden() {
        let text = "https://u:p@ss@a.example.test/x@1 and ssh://git@b.example.test, http://c.example.test d@e";
        assert_eq!(hide_passwords(text), text.replace("u:p@ss", "***"));
    }

    #[test]
    fn terminal_controls_are_spelled_out() {
        assert_eq!(escape("a\x1b[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
    }
}
