//! Licences, as packages name them and as SPDX does. `RouteTable::artifact` puts one on a route.

use std::collections::HashMap;
use std::sync::LazyLock;

use spdx::{Expression, LicenseId};

const NAME_BYTES: usize = 1024;

/// `None` for text that is too long to be a name. It would be copied for each of a package's files.
pub fn named(text: &str) -> Option<String> {
    (1..=NAME_BYTES).contains(&text.len()).then(|| text.into())
}

/// Names in wide use that are neither an id nor SPDX's full name for it. None leaves the version or the variant open.
const OTHER_NAMES: [(&str, &str); 16] = [
    ("Expat", "MIT"),
    ("ISC License (ISCL)", "ISC"),
    ("The Unlicense (Unlicense)", "Unlicense"),
    ("3-Clause BSD", "BSD-3-Clause"),
    ("New BSD", "BSD-3-Clause"),
    ("2-Clause BSD", "BSD-2-Clause"),
    ("CC0", "CC0-1.0"),
    ("Python Software Foundation License", "PSF-2.0"),
    ("Mozilla Public License 2.0 (MPL 2.0)", "MPL-2.0"),
    ("GNU General Public License v2 (GPLv2)", "GPL-2.0-only"),
    ("GNU General Public License v3 (GPLv3)", "GPL-3.0-only"),
    ("GNU General Public License v2 or later (GPLv2+)", "GPL-2.0-or-later"),
    ("GNU General Public License v3 or later (GPLv3+)", "GPL-3.0-or-later"),
    ("GNU Lesser General Public License v3 (LGPLv3)", "LGPL-3.0-only"),
    ("GNU Lesser General Public License v3 or later (LGPLv3+)", "LGPL-3.0-or-later"),
    ("GNU Affero General Public License v3", "AGPL-3.0-only"),
];

/// What the spellings of one name have in common: `The Apache License, Version 2.0` is `apache 2`.
fn key(name: &str) -> String {
    let name = name.to_lowercase().replace("gplv", "gpl ").replace("-or-later", "+").replace(" or later", "+");
    let words = name
        .split(|c: char| !c.is_alphanumeric() && c != '.')
        .filter(|word| !["", "the", "license", "licence", "software", "version", "v", "only"].contains(word));
    let number = |word| str::strip_prefix(word, 'v').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let words = Vec::from_iter(words.map(|word| number(word).unwrap_or(word).trim_end_matches(".0")));
    words.join(" ") + if name.contains('+') { "+" } else { "" }
}

/// A GNU licence's id must say whether later versions will do.
fn is_current(id: &LicenseId) -> bool {
    let is_complete = !id.is_gnu() || id.name.ends_with("-only") || id.name.ends_with("-or-later");
    is_complete && !id.is_deprecated() && id.name != "NOASSERTION"
}

fn current_ids() -> impl Iterator<Item = LicenseId> {
    spdx::identifiers::LICENSES.iter().filter_map(|license| spdx::license_id(license.name)).filter(is_current)
}

fn id_of(name: &str) -> Option<String> {
    static IDS: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
        let names = current_ids().map(|id| (id.full_name, id.name)).chain(current_ids().map(|id| (id.name, id.name)));
        names.chain(OTHER_NAMES).map(|(name, id)| (key(name), id)).collect()
    });

    let is_exact = spdx::license_id(name).is_some_and(|id| id.name == name && is_current(&id));
    if is_exact || name.starts_with("LicenseRef-") {
        Some(name.into())
    } else {
        IDS.get(&key(name)).map(|id| id.to_string())
    }
}

/// A declared licence as an SPDX expression, if each name in it can mean only one licence.
pub fn spdx(declared: &str) -> Option<String> {
    spdx_with(declared, |_| None)
}

/// The same, where `other` stands in for a name that SPDX lacks.
pub fn spdx_with(declared: &str, other: impl Fn(&str) -> Option<String>) -> Option<String> {
    if let Some(id) = id_of(declared.trim()).filter(|id| !id.starts_with("LicenseRef-")) {
        return Some(id);
    }
    let spaced = declared.replace(" or later", "+").replace('/', " OR ").replace('(', " ( ").replace(')', " ) ");
    let is_mark = |word: &str| ["and", "or", "with", "(", ")"].iter().any(|mark| mark.eq_ignore_ascii_case(word));
    let (words, mut parts) = (Vec::from_iter(spaced.split_whitespace()), Vec::<String>::new());
    for run in words.chunk_by(|a, b| !is_mark(a) && !is_mark(b)) {
        let name = run.join(" ");
        parts.push(match parts.last().map(String::as_str) {
            _ if is_mark(&name) => name.to_uppercase(),
            Some("WITH") => spdx::exception_id(&name)?.name.into(),
            _ => id_of(&name).or_else(|| other(&name))?,
        });
    }
    let expression = parts.join(" ").replace("( ", "(").replace(" )", ")");
    Expression::parse(&expression).is_ok().then_some(expression)
}

/// The SPDX ids in a declared licence that cannot be told as a whole.
pub fn ids_in(declared: &str) -> Vec<String> {
    let spaced = declared.replace(" or later", "+").replace(['/', '(', ')', ',', ';'], " and ");
    let words = Vec::from_iter(spaced.split_whitespace());
    let runs = words.split(|word| ["and", "or", "with"].iter().any(|mark| mark.eq_ignore_ascii_case(word)));
    runs.filter_map(|run| id_of(&run.join(" "))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_licence_is_told_only_where_it_can_mean_one_thing() {
        for (declared, expected) in [
            ("MIT", "MIT"),
            ("mit license", "MIT"),
            ("MIT/Apache-2.0", "MIT OR Apache-2.0"),
            ("(MIT or Apache 2) AND Unicode-3.0", "(MIT OR Apache-2.0) AND Unicode-3.0"),
            ("The Apache Software License, Version 2.0", "Apache-2.0"),
            ("Apache-2.0 WITH LLVM-exception", "Apache-2.0 WITH LLVM-exception"),
            ("GPL-2+", "GPL-2.0-or-later"),
            ("GPL-3.0", "GPL-3.0-only"),
            ("LGPL-2.1+ or BSD-3-clause", "LGPL-2.1-or-later OR BSD-3-Clause"),
            ("GNU General Public License v3 or later (GPLv3+)", "GPL-3.0-or-later"),
            ("LicenseRef-ours AND Expat", "LicenseRef-ours AND MIT"),
        ] {
            assert_eq!(spdx(declared).as_deref(), Some(expected), "{declared}");
        }
        let unclear =
            ["", "BSD", "BSD License", "GPL", "Apache Software License", "UNLICENSED", "NOASSERTION", "License"];
        for declared in
            unclear.into_iter().chain(["MIT (but not for profit)", "MIT AND", "Public Domain", "MIT, GPL-2.0"])
        {
            assert_eq!(spdx(declared), None, "{declared}");
        }
    }

    #[test]
    fn every_id_is_itself_in_any_case() {
        for id in current_ids() {
            assert_eq!(spdx(&id.name.to_lowercase()).as_deref(), Some(id.name));
        }
    }
}
