//! pip's requirements files, and the manifest's `packages`, which are lines of one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::lines::{logical_lines, split_options};
use super::{Reader, checksum, git_pin, is_remote, other_vcs, project};
use crate::builder::ecosystems::pypi::archive::Needs;
use crate::builder::ecosystems::pypi::pep::{self, FileName, Marker, Name, Requirement};
use crate::builder::ecosystems::pypi::target::{narrow, perhaps};
use crate::builder::ecosystems::pypi::wants::{Build, Entry, File, Files, Loose, Source};
use crate::builder::ecosystems::pypi::wheelhouse::Wheelhouse;
use crate::builder::model::{Checksum, Place};
use crate::builder::project::folders::files_under;
use crate::builder::project::{Bounds, InputFile};
use crate::console::{Error, IoContext, Result};

/// How deep `-r` and `-c` may go, since each takes stack.
const MOST_INCLUDES: usize = 32;

/// What holds across a file and those that it includes.
struct Session<'r, 'a> {
    reader: &'r mut Reader<'a>,
    top: &'r InputFile,
    seen: HashSet<(PathBuf, bool)>,
    depth: usize,
    index: Option<Source>,
    further: Vec<Source>,
    links: Vec<Source>,
    /// Whether a folder's setup.cfg and Poetry's tables are read too.
    reads_projects: bool,
}

impl<'r, 'a> Session<'r, 'a> {
    fn new(reader: &'r mut Reader<'a>, top: &'r InputFile) -> Self {
        Self {
            reader,
            top,
            seen: HashSet::new(),
            depth: 0,
            index: Some(Source::Default),
            further: Vec::new(),
            links: Vec::new(),
            reads_projects: false,
        }
    }
}

pub fn read(reader: &mut Reader<'_>, file: &InputFile, text: &str) -> Result<()> {
    let mut session = Session::new(reader, file);
    session.file(file, text, false)?;
    session.set_sources();
    let input = &mut reader.input;
    // pip installs nothing but what a file with hashes lists.
    let is_hashed = |entry: &Entry| matches!(&entry.files, Files::Hashed(hashes) if !hashes.is_empty());
    input.is_open = !input.entries.iter().any(is_hashed);
    if !input.is_open {
        let pinned: HashSet<_> = input.entries.iter().map(|entry| &entry.name).collect();
        input.loose.retain(|loose| !pinned.contains(&loose.requirement.name));
        input.is_open = !input.loose.is_empty();
    }
    Ok(())
}

/// Lines that stand in other files, each with its file. With `sets_sources`, their options name the input's indexes.
pub fn read_lines<'f>(
    reader: &mut Reader<'_>,
    lines: impl IntoIterator<Item = (&'f InputFile, &'f str, Place)>,
    sets_sources: bool,
) -> Result<()> {
    let lines = Vec::from_iter(lines);
    let Some((first, ..)) = lines.first() else { return Ok(()) };
    let mut session = Session::new(reader, first);
    for (file, text, place) in &lines {
        for (_, line) in logical_lines(text) {
            // Locks hold a digest of what a bare path in the manifest has always been read as.
            (session.top, session.reads_projects) = (file, line.starts_with('-') || !session.reader.input.is_list);
            let is_manifest = session.reader.input.is_list;
            let line = if is_manifest { line } else { session.reader.expand(&line, place) };
            session.line(file, &line, false, place).map_err(|error| error.context(place))?;
        }
    }
    if sets_sources {
        session.set_sources();
    }
    Ok(())
}

impl Session<'_, '_> {
    fn set_sources(self) {
        let indexes = self.index.map(|index| [self.further, vec![index]].concat()).unwrap_or_default();
        self.reader.input.sources = [self.links, indexes].concat();
    }

    fn file(&mut self, file: &InputFile, text: &str, constrains: bool) -> Result<()> {
        if !self.seen.insert((file.path.canonicalize().unwrap_or_else(|_| file.path.clone()), constrains)) {
            return Ok(());
        }
        for (number, line) in logical_lines(text) {
            let place = file.place(Some(number));
            self.line(file, &self.reader.expand(&line, &place), constrains, &place)
                .map_err(|error| error.context(place))?;
        }
        Ok(())
    }

    fn line(&mut self, file: &InputFile, line: &str, constrains: bool, place: &Place) -> Result<()> {
        let (spec, options) = split_options(line)?;
        let mut hashes = Vec::new();
        for (option, value) in &options {
            match *option {
                "--requirement" | "--constraint" if is_remote(value) => {
                    return Err(Error::bad_input("it includes a file by its URL, which could change unseen")
                        .hint("save that file in the project, and include it by its path"));
                }
                "--requirement" | "--constraint" if self.depth == MOST_INCLUDES => {
                    return Err(Error::bad_input(format!("files include each other over {MOST_INCLUDES} deep"))
                        .hint("include the innermost ones from the first file instead"));
                }
                "--requirement" | "--constraint" => {
                    let included = file.sibling(value.replace('\\', "/"));
                    self.depth += 1;
                    self.file(&included, &included.read()?, *option == "--constraint")?;
                    self.depth -= 1;
                }
                "--editable" => self.requirement(value, Vec::new(), place)?,
                "--index-url" => self.index = self.index.take().and(Some(Source::index(&self.reader.url(value)?))),
                "--extra-index-url" => self.further.push(Source::index(&self.reader.url(value)?)),
                "--no-index" => self.index = None,
                "--find-links" if is_remote(value) => self.links.push(Source::Links(self.reader.url(value)?)),
                "--find-links" => self.find_links(&file.sibling(value.trim_start_matches("file://")).path)?,
                "--no-binary" => {
                    for name in value.split(',').filter(|name| *name != ":none:") {
                        self.reader.input.from_source.push(if name == ":all:" {
                            None
                        } else {
                            Some(Name::read(name)?)
                        });
                    }
                }
                "--pre" => self.reader.input.allows_prereleases = true,
                "--hash" if spec.is_empty() => {
                    return Err(Error::bad_input("`--hash` follows no requirement")
                        .hint("end the line before it with a backslash"));
                }
                "--hash" => hashes.extend(checksum(value)?),
                _ => {}
            }
        }
        if spec.is_empty() {
            return Ok(());
        }
        if !constrains {
            return self.requirement(spec, hashes, place);
        }
        let requirement = Requirement::read(spec)?;
        if requirement.url.is_some() {
            return Err(Error::bad_input("a constraint with a URL cannot be followed").hint("make it a requirement"));
        }
        let needed = narrow(&self.reader.input.targets, requirement.marker);
        self.reader.input.constraints.push(Loose {
            requirement,
            needed,
            rarely: Default::default(),
            home: None,
            place: place.clone(),
        });
        Ok(())
    }

    /// The project, not the manifest, chose this folder, so no link on the way to a package may lead out.
    fn find_links(&mut self, folder: &Path) -> Result<()> {
        let Some(project) = self.reader.project else { return Ok(()) };
        let wheelhouse = Wheelhouse::of(&files_under(folder)?, Some(&project.hash_cache))?;
        let (bounds, own) = (Bounds::new(project.manifest.dir(), ".")?, self.top.path.parent());
        let is_linked = |path: &&Path| path.ancestors().take_while(|part| Some(*part) != own).any(Path::is_symlink);
        let paths = wheelhouse.files().filter_map(|(_, file)| file.path.as_deref());
        paths.filter(is_linked).try_for_each(|path| bounds.check(path))?;
        self.links.push(Source::Folder(wheelhouse));
        Ok(())
    }

    fn requirement(&mut self, spec: &str, hashes: Vec<Checksum>, place: &Place) -> Result<()> {
        let named = spec.split_once('@').and_then(|(name, rest)| Some((Requirement::read(name).ok()?, rest.trim())));
        let head = spec.split([';', '[']).next().unwrap_or_default().trim();
        let is_address = head.starts_with('.') || head.contains(['/', '\\']) || FileName::read(head, None).is_some();
        if named.is_some() || is_address {
            let (named, address) = named.map_or((None, spec), |(named, address)| (Some(named), address));
            return self.address(named, address, &hashes, place);
        }
        let requirement = Requirement::read(spec)?;
        let (needed, place) = (narrow(&self.reader.input.targets, requirement.marker), place.clone());
        match requirement.pin().cloned() {
            Some(version) => {
                let entry = Entry::new(requirement.name, Some(version), Files::Hashed(hashes), needed, place);
                let possible = perhaps(&self.reader.input.targets, requirement.marker);
                self.reader.input.entries.push(Entry { extras: requirement.extras, possible, ..entry });
            }
            None if !hashes.is_empty() => {
                return Err(
                    Error::bad_input(format!("{requirement} has hashes, but is not pinned")).hint("pin it with `==`")
                );
            }
            None => {
                let loose = Loose::new(requirement, &self.reader.input.targets, &place);
                self.reader.input.loose.push(loose);
            }
        }
        Ok(())
    }

    /// A URL or a path, perhaps with a marker.
    fn address(&mut self, named: Option<Requirement>, text: &str, hashes: &[Checksum], place: &Place) -> Result<()> {
        let (address, marker) = text
            .split_once("; ")
            .or(text.split_once(';').filter(|(_, rest)| Marker::read(rest).is_ok()))
            .unwrap_or((text, ""));
        let (address, marker) = (address.trim(), Marker::read(marker)?);
        let needed = narrow(&self.reader.input.targets, marker);
        let (bare, fragment) = address.split_once('#').unwrap_or((address, ""));
        let egg = fragment.split('&').find_map(|pair| Requirement::read(pair.strip_prefix("egg=")?).ok());
        let named = named.or(egg);
        let (version, extras) =
            named.as_ref().map(|named| (named.pin().cloned(), named.extras.clone())).unwrap_or_default();
        let name_or = |last: &str| named.as_ref().map_or_else(|| Name::read(last), |named| Ok(named.name.clone()));
        match bare.split_once("://").map(|(scheme, _)| scheme.split('+').next().unwrap_or(scheme)) {
            Some("git") => {
                // An `@` before the path belongs to the user's name.
                let path = bare.match_indices('/').nth(2).map_or(bare.len(), |(at, _)| at);
                let (url, revision) = bare[path..]
                    .rsplit_once('@')
                    .map_or((bare, None), |(own, revision)| (&bare[..path + own.len()], Some(revision.to_owned())));
                let real = self.reader.secrets.reveal_text(url).unwrap_or_else(|_| url.into());
                let name = name_or(
                    real.trim_end_matches('/').trim_end_matches(".git").rsplit('/').next().unwrap_or_default(),
                )?;
                self.reader.add_git(name, version, git_pin(url, revision, place.clone()), &needed);
            }
            Some(kind @ ("hg" | "svn" | "bzr")) => return Err(other_vcs(kind)),
            Some("file") | None => {
                return self.local(
                    bare.trim_start_matches("file://").trim_start_matches("file:"),
                    named,
                    marker,
                    place,
                );
            }
            Some(_) => {
                let file = self.reader.file(address)?;
                let (name, version) = match FileName::read(&file.name, named.as_ref().map(|named| &named.name)) {
                    Some(read) => (read.name, Some(read.version)),
                    None => {
                        let name = name_or(file.name.trim_end_matches(".zip").trim_end_matches(".tar.gz"));
                        (name.map_err(|error| error.hint("say which package it is, as in `NAME @ URL`"))?, version)
                    }
                };
                let files = Files::Direct(File { checksum: hashes.first().copied().or(file.checksum), ..file });
                self.reader
                    .input
                    .entries
                    .push(Entry { extras, ..Entry::new(name, version, files, needed, place.clone()) });
            }
        }
        Ok(())
    }

    /// A folder or a file of the project's. It is not carried, but what it needs is.
    fn local(&mut self, text: &str, named: Option<Requirement>, marker: Marker, place: &Place) -> Result<()> {
        let needed = &narrow(&self.reader.input.targets, marker);
        let (path, extras) = text.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')).unwrap_or((text, ""));
        let mut extras =
            extras.split(',').filter(|extra| !extra.trim().is_empty()).map(Name::read).collect::<Result<Vec<_>>>()?;
        let path = path.trim().replace('\\', "/");
        if needed.is_empty() {
            return Ok(());
        }
        // pip takes a path from where it is run: beside the file, or in the folder above.
        let path = [path.clone(), format!("../{path}")]
            .into_iter()
            .find(|path| {
                let own = self.top.sibling(path).path;
                own.is_file() || ["pyproject.toml", "setup.py"].iter().any(|sign| own.join(sign).is_file())
            })
            .ok_or_else(|| {
                Error::bad_input(format!(
                    "`{path}` is neither a package's file nor a folder with pyproject.toml or setup.py"
                ))
                .hint("if `pip freeze` wrote this line, write the file again with `pip list --format=freeze`")
            })?;
        let on_disk = self.top.sibling(&path);
        extras.extend(named.iter().flat_map(|named| named.extras.clone()));
        if self.reads_projects && on_disk.path.is_dir() {
            let file = self.top.sibling(Path::new(&path).join("pyproject.toml"));
            let loose = project::needs(self.reader, &file, &extras, marker)?;
            self.reader.input.loose.extend(loose);
            return Ok(());
        }
        let file_name = on_disk.path.file_name().unwrap_or_default().to_string_lossy();
        let (name, requires) = if on_disk.path.is_file() {
            let needs = Needs::read(&file_name, std::fs::File::open(&on_disk.path).cannot_use("read", &on_disk.path)?)?;
            self.reader.input.builds.extend(needs.build.map(|system| Build { system, place: place.clone() }));
            (FileName::read(&file_name, None).map(|read| read.name), (!needs.are_guessed).then_some(needs.requires))
        } else {
            self.reader.build(self.top, &path)?;
            let pyproject = self.reader.pyproject(self.top, &path)?.map(|(own, _)| own).unwrap_or_default();
            (pyproject.get(&["project", "name"]).and_then(|name| name.as_str()?.parse().ok()), pyproject.dependencies())
        };
        let name = name.or(named.map(|named| named.name));
        self.reader.input.provided.extend(name.clone());
        let Some(requires) = requires else {
            let warning = format!(
                "{} installs `{path}`, whose dependencies cannot be read without running it; list them in that file",
                place.file
            );
            self.reader.input.warnings.push(warning);
            return Ok(());
        };
        let requires = requires.iter().map(|line| Requirement::read(line)).collect::<Result<Vec<_>>>()?;
        for target in needed {
            for requirement in
                pep::wanted(&requires, name.as_ref(), extras.clone(), |marker, extras| target.meets(marker, extras))
            {
                match &requirement.url {
                    Some(url) => self.reader.input.warnings.push(format!(
                        "`{path}` needs {} from a {} URL; list it in {}",
                        requirement.name,
                        url.scheme(),
                        place.file
                    )),
                    None => self.reader.input.loose.push(Loose {
                        requirement: requirement.clone(),
                        needed: [*target].into(),
                        rarely: Default::default(),
                        home: None,
                        place: place.clone(),
                    }),
                }
            }
        }
        Ok(())
    }
}
