//! `setup.sh`, which points a sandbox's clients at a channel.

use super::site::Template;

const HEAD: &str = include_str!("setup/head.sh");
const TAIL: &str = include_str!("setup/tail.sh");

/// One shell word that stands for exactly this text.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub fn script(pieces: &[String]) -> Template {
    let mut script = Template::default();
    script.push(HEAD).push("\nSEALIFT_URL='").url_of("").push("'\nexport SEALIFT_URL\n");
    for piece in pieces {
        // A piece's own file names its shell for the linter, which the whole does once.
        script.push("\n").push(piece.replace("# shellcheck shell=sh\n", "").trim_end()).push("\n");
    }
    script.push("\n").push(TAIL.replace("# shellcheck shell=sh\n", ""));
    script
}
