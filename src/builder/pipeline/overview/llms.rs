//! `llms.txt`: the root page for a reader with no browser. It holds no text that a package chose.

use crate::builder::model::Client;
use crate::builder::routes::Template;
use crate::builder::routes::list::{self, Total, Totals};
use crate::console::units;

const START: &str = "\
# Offline package mirror

> This mirror holds a fixed set of packages and has no upstream. A 404 means that a package is not here, and a retry \
will not help: use a version that is here, or ask whoever runs the mirror to add it. ";
/// The release's name goes between the two.
pub const RELEASE_AT: usize = START.len();
const SET_UP: &str = "

## Set up

Run this in the shell that installs, then install as usual. It keeps other settings, and can be run twice.

";

/// Without totals, it says nothing of what is here.
pub fn render(clients: &[&Client], totals: Option<&Totals>) -> Template {
    let mut text = Template::from(START);
    text.push(SET_UP).push("    eval \"$(curl -fsS '").url_of("setup.sh").push("')\"\n\n");
    for Client { names, prefix, usage, .. } in clients {
        text.push(format!("- {names}, by hand: ")).url_of(prefix).push(format!(" ({usage})\n"));
    }
    let Some(totals) = totals else { return text };
    text.push("\n## What is here\n\n");
    for (ecosystem, Total { packages, bytes }) in totals {
        text.push(format!("- {ecosystem}: {}, {}\n", units::count(*packages, "package"), units::bytes(*bytes)));
    }
    text.push("\nThe list of packages is sorted, and split into files. ").url_of(list::INDEX);
    text.push(
        " gives each file's path, ecosystem and first name. A file's lines have five fields, parted by tabs: ecosystem, \
         name, version, bytes and declared licence. To search them all:\n\n    mirror='",
    );
    text.url_of("").push(format!(
        "'\n    curl -fsS \"${{mirror}}{}\" | cut -f1 | sed \"s|^|$mirror|\" | xargs -r curl -fsS | grep -i NAME\n",
        list::INDEX
    ));
    text
}
