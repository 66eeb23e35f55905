//! The root page. Package names and licences reach it only through its script, which shows them as text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::builder::model::Client;
use crate::builder::routes::Template;
use crate::builder::routes::list::{self, Total, Totals};
use crate::console::units;
use crate::format::Digest;

const MARKUP: &str = include_str!("root.html");
const SCRIPT: &str = include_str!("filter.js");
const STYLE: &str = include_str!("style.css");

/// Only the root page's own script and style run, and it can reach nothing but its depot.
pub fn policy() -> (String, String) {
    let [script, style] = [SCRIPT, STYLE].map(|text| STANDARD.encode(Digest::of(text.as_bytes()).as_bytes()));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    );
    ("content-security-policy".into(), policy)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

fn client_row(html: &mut Template, client: &Client) {
    html.push(format!("<dt>{}</dt><dd><code>", escape(client.names))).url_of(client.prefix);
    html.push(format!("</code><small>{}</small></dd>\n", escape(client.usage)));
}

fn total_button(html: &mut Template, (ecosystem, total): (&String, &Total)) {
    let (name, size) = (escape(ecosystem), units::bytes(total.bytes));
    let packages = units::count(total.packages, "package");
    html.push(format!(
        "<button type=\"button\" value=\"{name}\" aria-pressed=\"false\"><b>{name}</b><small>{packages}, {size}</small></button>\n"
    ));
}

/// Without totals, it says nothing of what is here. It also gives the place for the release's name.
pub fn render(clients: &[&Client], totals: Option<&Totals>) -> (Template, usize) {
    let (mut html, mut release_at, mut is_hidden) = (Template::default(), 0, false);
    // In `root.html`, a slot is a word between two `@@`.
    for piece in MARKUP.split("@@") {
        match piece {
            "if-listed" => is_hidden = totals.is_none(),
            "end-if" => is_hidden = false,
            _ if is_hidden => {}
            "release" => release_at = html.end(),
            "style" => _ = html.push(STYLE),
            "script" => _ = html.push(SCRIPT),
            "setup" => _ = html.url_of("setup.sh"),
            "index" => _ = html.push(list::INDEX),
            "clients" => clients.iter().for_each(|client| client_row(&mut html, client)),
            "totals" => totals.into_iter().flatten().for_each(|total| total_button(&mut html, total)),
            markup => _ = html.push(markup),
        }
    }
    (html, release_at)
}
