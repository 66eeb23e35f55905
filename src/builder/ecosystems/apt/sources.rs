//! The file that says where packages come from, in either of apt's two syntaxes.

use crate::builder::project::{InputFile, Project};
use crate::console::{IoContext, Result};
use crate::format::Digest;

pub struct Sources {
    /// Its words, without comments and credentials.
    pub(super) public: String,
    /// For apt: with credentials, and with absolute paths to keys.
    pub text: String,
    pub file: InputFile,
}

impl Sources {
    pub fn read(file: InputFile, project: &Project) -> Result<Self> {
        let (mut public, mut text) = (String::new(), String::new());
        for (number, line) in (1..).zip(file.read()?.lines()) {
            // Comments become empty ones, so that apt's line numbers are the user's.
            let is_comment = line.trim_start().starts_with('#');
            let mut line = if is_comment { "#" } else { line.trim_end() }.to_owned();
            let words: Vec<String> = line.split_whitespace().filter(|_| !is_comment).map(Into::into).collect();
            for word in words.iter().take_while(|word| !word.starts_with('#')) {
                if word.starts_with("http://") || word.starts_with("https://") {
                    let url = project.secrets.admit(word).map_err(|error| error.context(file.place(Some(number))))?;
                    public.push_str(&url.to_string());
                } else {
                    public.push_str(word);
                }
                public.push(' ');
            }
            if let Some((start, key)) = relative_key(&line).filter(|(_, key)| file.sibling(key).path.is_file()) {
                let (end, path) = (start + key.len(), file.sibling(key).path);
                let path = std::path::absolute(&path).cannot_use("find", &path)?;
                line.replace_range(start..end, &path.to_string_lossy());
            }
            text.extend([&line, "\n"]);
        }
        if public.is_empty() {
            return Err(file
                .error(None, "it names no source")
                .hint("copy the sandbox image's own apt sources into it"));
        }
        Ok(Self { public, text, file })
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.public.as_bytes())
    }

    /// The file extension that tells apt which syntax this is.
    pub fn extension(&self) -> &'static str {
        if self.public.to_lowercase().contains("types:") { "sources" } else { "list" }
    }

    pub fn warning(&self) -> Option<String> {
        turns_off_checks(&self.public)
            .then(|| format!("{} turns off apt's check of an upstream's signature", self.file.place(None)))
    }
}

/// apt has many spellings of "yes", so whatever is not a "no" counts.
fn turns_off_checks(sources: &str) -> bool {
    const OPTIONS: [&str; 4] = ["trusted", "allow-insecure", "allow-weak", "allow-downgrade-to-insecure"];
    const NO: [&str; 6] = ["no", "false", "without", "off", "disable", "0"];

    let sources = sources.to_lowercase().replace('"', "");
    let words: Vec<_> = sources.split([' ', ':', '=', '[', ']']).filter(|word| !word.is_empty()).collect();
    words.array_windows().any(|[option, value]| OPTIONS.contains(option) && !NO.contains(value))
}

/// A `Signed-By` value that is no absolute path, with its offset in the line.
fn relative_key(line: &str) -> Option<(usize, &str)> {
    const FIELD: &str = "signed-by";

    let after = line[line.to_ascii_lowercase().find(FIELD)? + FIELD.len()..].strip_prefix([':', '='])?.trim_start();
    let key = after.split([' ', '\t', ']']).next().filter(|key| !key.is_empty() && !key.starts_with('/'))?;
    Some((line.len() - after.len(), key))
}

#[cfg(test)]
mod tests {
    use super::turns_off_checks;

    #[test]
    fn every_spelling_that_turns_off_signatures_is_noticed() {
        for off in ["deb [trusted=1] x", "deb [ a=b allow-weak=on ] x", "Trusted:Yes", "Allow-Insecure: enable"] {
            assert!(turns_off_checks(off), "{off}");
        }
        for on in ["deb [trusted=no] x", "Signed-By: /etc/apt/trusted.gpg.d/a.gpg Suites: b"] {
            assert!(!turns_off_checks(on), "{on}");
        }
    }
}
