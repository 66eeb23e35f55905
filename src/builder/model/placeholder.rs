//! `${LABEL}`, which stands for a secret in a URL's path. A parsed URL has it as `$%7BLABEL%7D`.

pub fn written(label: &str) -> String {
    format!("${{{label}}}")
}

pub fn encoded(label: &str) -> String {
    format!("$%7B{label}%7D")
}

pub fn is_in_label(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-".contains(c)
}

/// Replaces each placeholder, in either spelling, for whose label `with` has some text.
pub fn replace(text: &str, with: impl Fn(&str) -> Option<String>) -> String {
    let mut parts = text.split('$');
    let mut replaced = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match split(part).and_then(|(label, rest)| Some((with(label)?, rest))) {
            Some((text, rest)) => replaced.extend([&text, rest]),
            None => replaced.extend(["$", part]),
        }
    }
    replaced
}

pub fn labels(text: &str) -> impl Iterator<Item = &str> {
    text.split('$').skip(1).filter_map(|part| Some(split(part)?.0))
}

/// The label and the rest of some text that followed a `$`.
fn split(text: &str) -> Option<(&str, &str)> {
    let opened = text.strip_prefix('{').or_else(|| text.strip_prefix("%7B"))?;
    let (label, closing) = opened.split_at(opened.find(|c| !is_in_label(c))?);
    let rest = closing.strip_prefix('}').or_else(|| closing.strip_prefix("%7D"))?;
    Some((label, rest)).filter(|_| !label.is_empty())
}
