//! `setup.sh`, which points a sandbox's clients at a channel.

use super::Template;
use crate::builder::model::{Profile, StandIn};

const HEAD: &str = include_str!("head.sh");
const TAIL: &str = include_str!("tail.sh");
const VARIABLES_ON_A_LINE: usize = 6;

/// `head.sh`, with what the clients need under stand-in in place of its three `CLIENT_` variables.
///
/// Every ecosystem's clients are set up, carried or not, so that each tells the depot what it misses.
fn head(profiles: &[&Profile]) -> String {
    let mut stand_ins: Vec<_> = profiles.iter().map(|profile| &profile.stand_in).collect();
    stand_ins.sort_by_key(|stand_in| stand_in.rank);
    let all = |list: fn(&StandIn) -> &'static [&'static str]| stand_ins.iter().flat_map(move |one| list(one)).copied();
    let certificates: Vec<_> = ["SSL_CERT_FILE"].into_iter().chain(all(|one| one.certificate_variables)).collect();
    let lines: Vec<_> = certificates.chunks(VARIABLES_ON_A_LINE).map(|line| line.join(" ")).collect();
    HEAD.replace("$CLIENT_CERTIFICATE_VARIABLES", &lines.join(" \\\n        "))
        .replace("\"$CLIENT_PROXY_VARIABLES\"", &Vec::from_iter(all(|one| one.proxy_variables)).join(" "))
        .replace("\"${CLIENT_ASSIGNMENTS?}\"", &Vec::from_iter(all(|one| one.assignments)).join(" "))
}

pub fn script(pieces: &[String], profiles: &[&Profile]) -> Template {
    let mut script = Template::default();
    script.push(head(profiles)).push("\nSEALIFT_URL='").url_of("").push("'\nexport SEALIFT_URL\n");
    for piece in pieces {
        // A piece's own file names its shell for the linter, which the whole does once.
        script.push("\n").push(piece.replace("# shellcheck shell=sh\n", "").trim_end()).push("\n");
    }
    script.push("\n").push(TAIL.replace("# shellcheck shell=sh\n", ""));
    script
}
