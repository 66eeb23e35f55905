//! The members of a workspace, which its top folder names by globs.

use std::path::Path;

use super::InputFile;

/// The file of the same name as `top` in each folder that `included` matches and `excluded` does not.
pub fn members(top: &InputFile, included: &[String], excluded: &[String]) -> Vec<InputFile> {
    let folder = top.path.with_file_name("");
    let folder = folder.canonicalize().or_else(|_| std::env::current_dir()).unwrap_or(folder);
    let find = |pattern: &String| {
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
        glob::glob(&pattern).into_iter().flatten().flatten()
    };
    let excluded: Vec<_> = excluded.iter().flat_map(find).collect();
    let mut found: Vec<_> =
        included.iter().flat_map(find).filter(|path| !excluded.iter().any(|out| path.starts_with(out))).collect();
    found.sort();
    found.dedup();
    let inside = found.iter().filter_map(|path| path.strip_prefix(&folder).ok());
    let own = inside.filter(|path| *path != Path::new("") && path.iter().all(|part| part != "node_modules"));
    let files = own.map(|path| top.sibling(path.join(top.path.file_name().unwrap_or_default())));
    files.filter(|file| file.path.is_file()).collect()
}
