//! The syntax of a requirements file: lines, comments and options.

use super::is_remote;
use crate::builder::ecosystems::pypi::pep::Requirement;
use crate::builder::model::suggest;
use crate::console::{Error, Result};

/// Each option's long and short spelling, and whether it takes a value.
const OPTIONS: [(&str, &str, bool); 17] = [
    ("--requirement", "-r", true),
    ("--constraint", "-c", true),
    ("--editable", "-e", true),
    ("--index-url", "-i", true),
    ("--extra-index-url", "", true),
    ("--find-links", "-f", true),
    ("--no-index", "", false),
    ("--no-binary", "", true),
    ("--only-binary", "", true),
    ("--prefer-binary", "", false),
    ("--pre", "", false),
    ("--require-hashes", "", false),
    ("--trusted-host", "", true),
    ("--use-feature", "", true),
    ("--hash", "", true),
    ("--config-settings", "-C", true),
    ("--global-option", "", true),
];

/// Lines without their comments, joined where they end in a backslash, each with its first line's number.
pub fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut continues = false;
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.replace(char::is_whitespace, " ").replace(['\u{200b}', '\u{feff}'], "");
        let code = if line.starts_with('#') { "" } else { line.split(" #").next().unwrap_or_default().trim_end() };
        match lines.last_mut().filter(|_| continues) {
            Some((_, last)) => last.push_str(code.trim_end_matches('\\')),
            None => lines.push((number, code.trim_end_matches('\\').into())),
        }
        continues = code.ends_with('\\');
    }
    lines
        .into_iter()
        .map(|(number, line)| (number, line.trim().to_owned()))
        .filter(|(_, line)| !line.is_empty())
        .collect()
}

type Options = Vec<(&'static str, String)>;

/// The requirement that a line starts with, which may be empty, and the options after it.
pub fn split_options(line: &str) -> Result<(&str, Options)> {
    let start = if line.starts_with('-') { 0 } else { line.find(" -").unwrap_or(line.len()) };
    let mut words = line[start..].split_whitespace();
    let mut options = Vec::new();
    while let Some(word) = words.next() {
        let (name, attached) = match word.split_once('=') {
            Some(parts) if word.starts_with("--") => parts,
            _ if word.starts_with("--") => (word, ""),
            _ => word.split_at_checked(2).unwrap_or((word, "")),
        };
        let known = OPTIONS.iter().find(|(long, short, _)| long.eq_ignore_ascii_case(name) || *short == name);
        let Some(&(long, _, takes_value)) = known else {
            let error = Error::bad_input(format!("`{name}` is not an option of a requirements file"));
            return Err(suggest(error, name, OPTIONS.map(|(long, ..)| long)));
        };
        let mut value = attached.to_owned();
        if takes_value && value.is_empty() {
            value = words.next().ok_or_else(|| Error::bad_input(format!("`{name}` needs a value")))?.into();
        }
        while long == "--editable" || (value.starts_with(['"', '\'']) && !value[1..].ends_with(['"', '\''])) {
            let Some(more) = words.clone().next().filter(|more| !more.starts_with('-')) else { break };
            value.extend([" ", more]);
            words.next();
        }
        let unquoted = value.strip_prefix(['"', '\'']).and_then(|rest| rest.strip_suffix(['"', '\'']));
        options.push((long, unquoted.unwrap_or(&value).to_owned()));
    }
    Ok((line[..start].trim(), options))
}

pub fn looks_like(text: &str) -> bool {
    let lines = logical_lines(text);
    let is_plain =
        |(spec, options): &(&str, Options)| spec.is_empty() && !options.is_empty() || Requirement::read(spec).is_ok();
    let is_wheel_or_git = |(spec, _): &(&str, Options)| spec.starts_with("git+") || spec.contains(".whl");
    let is_other_address = |(spec, _): &(&str, Options)| is_remote(spec) || spec.starts_with('.');
    let Ok(lines) = lines.iter().map(|(_, line)| split_options(line)).collect::<Result<Vec<_>>>() else { return false };
    lines.iter().any(|line| is_plain(line) || is_wheel_or_git(line))
        && lines.iter().all(|line| is_plain(line) || is_wheel_or_git(line) || is_other_address(line))
}
