//! Who may import whom. `docs/architecture.md` has the same order, with each module's job.

use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each top-level module, with the others that it may use.
const TOP: [(&str, &[&str]); 14] = [
    ("relay", &[]),
    ("parallel", &[]),
    ("format", &[]),
    ("console", &["format"]),
    ("os", &["console", "format", "parallel"]),
    ("authority", &["console", "format"]),
    ("trust", &["console", "format"]),
    ("store", &["console", "format", "os", "parallel", "trust"]),
    ("bundle", &["console", "format", "os", "parallel", "trust", "store"]),
    ("diode", &["console", "format", "os"]),
    ("review", &["console", "format", "parallel", "store"]),
    ("depot", &["console", "format", "os", "parallel", "trust", "store", "bundle", "diode", "review", "authority"]),
    ("builder", &["console", "format", "os", "parallel", "trust", "store", "bundle", "diode", "review", "authority"]),
    ("fuzz", &["console", "format", "trust", "bundle", "builder"]),
];

/// The builder's modules. Each may use those before it.
const BUILDER: [&str; 16] = [
    "model",
    "project",
    "fetch",
    "toolkit",
    "routes",
    "advisories",
    "library",
    "ecosystem",
    "ecosystems",
    "pipeline",
    "release",
    "sandbox",
    "rehearse",
    "record",
    "cli",
    "fuzz",
];

/// All that an ecosystem may use outside the builder. It reads blobs through `fetch::Blobs`, never from the store.
const FOR_ECOSYSTEMS: [&str; 4] = ["console", "format", "os", "parallel"];

/// Both are paths from the crate's root. A module that is in no list may use nothing, and nothing may use it.
fn may_use(module: &[&str], used: &[&str]) -> bool {
    let rank = |name: &str| BUILDER.iter().position(|listed| *listed == name);
    match (module, used) {
        // Property tests anywhere take their settings from there.
        (_, ["fuzz", "tests", ..]) => true,
        (["builder", "ecosystems", own, ..], ["builder", "ecosystems", other, ..]) => {
            own == other || own.ends_with("_tests")
        }
        (["builder", own, ..], ["builder", other, ..]) => rank(own).zip(rank(other)).is_some_and(|(a, b)| a >= b),
        // Under another name, it would hide what is used through it.
        (["builder", _, ..], ["builder"]) => false,
        (["builder", "ecosystem" | "ecosystems" | "model", ..], [other, ..]) => FOR_ECOSYSTEMS.contains(other),
        ([own, ..], [other, ..]) => {
            TOP.iter().any(|(name, allowed)| name == own && (own == other || allowed.contains(other)))
        }
        _ => false,
    }
}

/// Adds each path that `tokens` start with to `found`: one, or several if it ends in braces.
fn continue_path(mut path: Vec<String>, tokens: &[TokenTree], found: &mut Vec<Vec<String>>) {
    let is = |token: &TokenTree, mark: char| matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark);
    match tokens {
        [TokenTree::Group(group), ..] if group.delimiter() == Delimiter::Brace => {
            let inner = Vec::from_iter(group.stream());
            for item in inner.split(|token| is(token, ',')).filter(|item| !item.is_empty()) {
                continue_path(path.clone(), item, found);
            }
        }
        [TokenTree::Ident(name), rest @ ..] => {
            match name.to_string().as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                name => path.push(name.into()),
            }
            match rest {
                [a, b, rest @ ..] if is(a, ':') && is(b, ':') => continue_path(path, rest, found),
                _ => found.push(path),
            }
        }
        _ => found.push(path),
    }
}

/// Every path that starts with `crate::` or `super::`, in macros too, as a path from the crate's root.
fn find_paths(module: &[String], code: TokenStream, found: &mut Vec<Vec<String>>) {
    let tokens = Vec::from_iter(code);
    let word = |index: usize| tokens.get(index).map(ToString::to_string).unwrap_or_default();
    for (index, token) in tokens.iter().enumerate() {
        let (before, two_before) = (word(index.wrapping_sub(1)), word(index.wrapping_sub(2)));
        let is_root = matches!(token, TokenTree::Ident(name) if name == "crate" || name == "super");
        let starts_path = is_root && word(index + 1) == ":" && word(index.wrapping_sub(3)) != "super";
        match token {
            TokenTree::Group(group) if two_before == "mod" => {
                find_paths(&[module, &[before]].concat(), group.stream(), found);
            }
            TokenTree::Group(group) => find_paths(module, group.stream(), found),
            TokenTree::Ident(_) if starts_path => continue_path(module.into(), &tokens[index..], found),
            _ => {}
        }
    }
}

/// What a module's code uses and may not.
fn forbidden(module: &str, code: &str) -> Vec<String> {
    let module: Vec<_> = module.split("::").collect();
    let mut found = Vec::new();
    find_paths(&Vec::from_iter(module.iter().map(ToString::to_string)), code.parse().unwrap(), &mut found);
    found.retain(|used| !may_use(&module, &Vec::from_iter(used.iter().map(String::as_str))));
    found.iter().map(|used| used.join("::")).collect()
}

#[test]
fn each_module_uses_only_the_layers_below_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut faults = Vec::new();
    let mut checked = 0;
    for entry in walkdir::WalkDir::new(&src) {
        let path = entry.unwrap().into_path();
        let Some(name) = path.strip_prefix(&src).unwrap().to_str().unwrap().strip_suffix(".rs") else { continue };
        if name == "lib" || name.starts_with("bin/") {
            continue;
        }
        let module = name.trim_end_matches("/mod").trim_end_matches("/main").replace('/', "::");
        for used in forbidden(&module, &fs::read_to_string(&path).unwrap()) {
            faults.push(format!("src/{name}.rs uses {used}"));
        }
        checked += 1;
    }
    assert!(faults.is_empty() && checked > 300, "{checked} files:\n{}", faults.join("\n"));
}

#[test]
fn a_forbidden_import_is_found_however_it_is_written() {
    let npm = "builder::ecosystems::npm::render";
    for (module, code, expected) in [
        (npm, "use crate::{console::Error, store::{Store}};", "store::Store"),
        (npm, "use super::super::{npm::Npm, pypi};", "builder::ecosystems::pypi"),
        (npm, "mod tests { use super::super::super::git::*; }", "builder::ecosystems::git"),
        (npm, "fn f() { format!(\"{}\", crate::builder::cli::main()) }", "builder::cli::main"),
        (npm, "use crate::builder as hidden;", "builder"),
        ("builder::fetch", "use super::{model, toolkit};", "builder::toolkit"),
        ("builder::unlisted", "use super::model;", "builder::model"),
        ("depot::serve", "// crate::fuzz\nuse crate::builder::main;", "builder::main"),
    ] {
        assert_eq!(forbidden(module, code), [expected], "{code}");
    }
}
