//! Reads a `.netrc` file.

use std::collections::HashMap;

use super::basic;

/// Gives the `Authorization` value for each host.
/// A `default` entry is ignored, since it would go to every host.
pub fn parse(text: &str) -> HashMap<String, String> {
    let mut words = Vec::new();
    let mut in_macro = false;
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        in_macro = line.starts_with("macdef") || (in_macro && !line.is_empty());
        if !in_macro {
            words.extend(words_of(line));
        }
    }
    let mut entries: Vec<[String; 3]> = Vec::new();
    let mut words = words.into_iter();
    while let Some(keyword) = words.next() {
        let field = match keyword.as_str() {
            "machine" | "default" => {
                let host = if keyword == "machine" { words.next().unwrap_or_default() } else { String::new() };
                entries.push([host.to_ascii_lowercase(), String::new(), String::new()]);
                continue;
            }
            "login" => 1,
            "password" => 2,
            _ => continue,
        };
        if let (Some(value), Some(entry)) = (words.next(), entries.last_mut()) {
            entry[field] = value;
        }
    }
    // The first entry for a host wins.
    entries
        .into_iter()
        .rev()
        .filter(|[host, ..]| !host.is_empty())
        .map(|[host, user, password]| (host, basic(&user, &password)))
        .collect()
}

fn words_of(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut rest = line.chars().peekable();
    while let Some(first) = rest.find(|c| !c.is_whitespace()) {
        let mut word = String::new();
        if first == '"' {
            while let Some(c) = rest.next().filter(|c| *c != '"') {
                word.extend(if c == '\\' { rest.next() } else { Some(c) });
            }
        } else {
            word.push(first);
            word.extend(std::iter::from_fn(|| rest.next_if(|c| !c.is_whitespace())));
        }
        words.push(word);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::{HashMap, basic, parse};

    #[test]
    fn netrc_gives_each_host_its_own_entry_and_ignores_the_default() {
        let text = "# note\nmachine A.example.test login u password \"p \\\"q\"\nmacdef init\nmachine c login x\n\n\
                    machine b.example.test\n  login v\n  password w\ndefault login any password thing\n";
        let expected = [("a.example.test".into(), basic("u", "p \"q")), ("b.example.test".into(), basic("v", "w"))];
        assert_eq!(parse(text), HashMap::from(expected));
    }
}
