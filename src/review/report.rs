//! A [`Diff`] as people read it: one line, a table, or Markdown.

use super::diff::{Change, Diff, Package};
use super::findings::{Changes, Finding};
use crate::console::{self, Result, Table, units};

const HEADINGS: [&str; 6] = ["CHANGE", "ECOSYSTEM", "PACKAGE", "VERSION", "SIZE", "LICENCE"];
/// Some packages declare a licence by quoting all of it.
const LICENSE_SHOWN: usize = 60;

fn row(change: &str, package: &Package) -> [String; 6] {
    let [ecosystem, name, version] = package.name().decoded().map(String::from);
    let mut licenses = package.licenses.join(", ");
    if let Some((end, _)) = licenses.char_indices().nth(LICENSE_SHOWN) {
        licenses.replace_range(end.., "...");
    }
    [change.into(), ecosystem, name, version, units::bytes(package.bytes), licenses]
}

fn changed_row(Change { from, to }: &Change) -> [String; 6] {
    let mut cells = row("changed", to);
    let or_none = |cell: &str| if cell.is_empty() { "none".to_owned() } else { cell.to_owned() };
    for (cell, before) in cells.iter_mut().zip(row("changed", from)).filter(|(cell, before)| **cell != *before) {
        *cell = format!("{} -> {}", or_none(&before), or_none(cell));
    }
    cells
}

fn after<T: Default>(first: T, rest: [T; 7]) -> [T; 8] {
    let mut all = [first].into_iter().chain(rest);
    std::array::from_fn(|_| all.next().unwrap_or_default())
}

fn print_rows<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    count: usize,
    most: usize,
) -> Result<()> {
    if count == 0 {
        return Ok(());
    }
    let mut table = Table::new(headings);
    rows.take(most).for_each(|cells| table.row(cells));
    table.print()?;
    match count.saturating_sub(most) {
        0 => Ok(()),
        more => console::print(format_args!("and {more} more, which `--json` lists")),
    }
}

impl Diff {
    /// Removals and changes come first, so that many additions cannot bury them.
    fn rows(&self) -> impl Iterator<Item = [String; 6]> {
        let removed = self.removed.iter().map(|package| row("removed", package));
        let added = self.added.iter().map(|package| row("added", package));
        removed.chain(self.changed.iter().map(changed_row)).chain(added)
    }

    fn packages(&self) -> usize {
        self.added.len() + self.removed.len() + self.changed.len()
    }

    pub fn summary(&self) -> String {
        let size = |packages: &[Package]| match packages {
            [] => String::new(),
            _ => format!(" ({})", units::bytes(packages.iter().fold(0, |sum, one| one.bytes.saturating_add(sum)))),
        };
        let unread = match self.unread_pages {
            0 => String::new(),
            pages => format!("; that leaves out {} of routes not at hand", units::count(pages, "page")),
        };
        let gone = match self.uninstallable.len() {
            0 => String::new(),
            count => format!("; {count} no longer installable"),
        };
        let Changes { added, removed, no_longer_covered } = &self.findings;
        let mut findings = String::new();
        if !added.is_empty() || !removed.is_empty() {
            findings = format!("; {} added, {} removed", units::count(added.len(), "finding"), removed.len());
        }
        if !no_longer_covered.is_empty() {
            findings += &format!("; no longer checked against advisories: {}", no_longer_covered.join(", "));
        }
        format!(
            "{} added{}, {} removed{}, {} changed; {} changed{gone}{findings}{unread}",
            units::count(self.added.len(), "package"),
            size(&self.added),
            self.removed.len(),
            size(&self.removed),
            self.changed.len(),
            units::count(self.other_paths, "other path"),
        )
    }

    fn finding_rows(&self) -> impl Iterator<Item = [String; 8]> {
        let sides = [("added", &self.findings.added), ("removed", &self.findings.removed)];
        sides.into_iter().flat_map(|(change, all)| all.iter().map(move |finding| after(change.into(), finding.row())))
    }

    /// Prints at most this many packages, and as many findings.
    pub fn print_table(&self, most: usize) -> Result<()> {
        print_rows(HEADINGS, self.rows(), self.packages(), most)?;
        let findings = self.findings.added.len() + self.findings.removed.len();
        print_rows(after("FINDING", Finding::HEADINGS), self.finding_rows(), findings, most)
    }

    /// The packages that an earlier lock file may name in vain.
    #[cfg(feature = "builder")]
    pub fn uninstallable(&self) -> &[String] {
        &self.uninstallable
    }

    #[cfg(feature = "builder")]
    pub fn print_markdown_findings(&self) -> Result<()> {
        if self.finding_rows().next().is_some() {
            console::print_raw(
                b"\n| Finding | Severity | Ecosystem | Package | Version | Advisory | Fixed | Summary |\n",
            )?;
            console::print("|---|---|---|---|---|---|---|---|")?;
        }
        self.finding_rows().try_for_each(|[change, severity, rest @ ..]| {
            console::print(format_args!(
                "| {change} | {severity} | {} |",
                rest.map(|cell| code_cell(&cell)).join(" | ")
            ))
        })
    }

    #[cfg(feature = "builder")]
    pub fn print_markdown_table(&self) -> Result<()> {
        if self.packages() == 0 {
            return Ok(());
        }
        console::print("| Change | Ecosystem | Package | Version | Size | Licence |")?;
        console::print("|---|---|---|---|--:|---|")?;
        self.rows().try_for_each(|[change, ecosystem, name, version, size, license]| {
            let [ecosystem, name, version, license] = [ecosystem, name, version, license].map(|cell| code_cell(&cell));
            console::print(format_args!("| {change} | {ecosystem} | {name} | {version} | {size} | {license} |"))
        })?;
        if !self.uninstallable.is_empty() {
            console::print_raw(b"\nNo longer installable:\n\n")?;
        }
        self.uninstallable.iter().try_for_each(|purl| console::print(format_args!("- {}", code_cell(purl))))
    }
}

/// A code span, in which a ticket system makes no link, mention or markup of a package's text.
#[cfg(feature = "builder")]
fn code_cell(text: &str) -> String {
    // Renderers disagree about escaping the two characters that could end the span or the cell.
    let text = text.replace('`', r"\u{60}").replace('|', r"\u{7c}");
    if text.is_empty() { text } else { format!("`{text}`") }
}
