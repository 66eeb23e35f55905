//! Renders the packages of a library that differ from those of the last snapshot.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use super::Typed;
use super::memo::{NewMemo, Package, Packages};
use crate::builder::ecosystem::{Library, Pin};
use crate::builder::fetch::{Base, Blobs, Fetcher};
use crate::builder::library::{Entry, File, Hashed, Lines, Stored};
use crate::builder::pipeline::{Job, job};
use crate::builder::routes::list::{self, List};
use crate::builder::routes::{Author, RouteTable};
use crate::console::{Error, Progress, Result};
use crate::format::{BlobRef, Digest};

pub struct Survey {
    /// The lines of the packages that must be rendered.
    pub changed: Lines,
    changed_count: u64,
    /// Every package, with the digest of its lines.
    packages: Vec<(Box<str>, Digest)>,
}

/// What rendering reads and writes besides the table.
pub struct Output<'a> {
    pub fetcher: &'a Fetcher<'a>,
    pub base: &'a Base,
    pub earlier: Option<Packages>,
    pub memo: NewMemo,
    pub list: List,
}

fn by_package<'a, 'p, L: Library>(
    library: &Typed<L>,
    job: &dyn Job,
    pins: &'a [Pin<'p, L>],
) -> Result<BTreeMap<String, Vec<&'a Pin<'p, L>>>> {
    let (around, mut by_package) = (library.around(job)?, BTreeMap::<_, Vec<_>>::new());
    for (name, pin) in pins.iter().filter_map(|pin| Some((L::package_of(pin, around.of)?, pin))) {
        by_package.entry(name).or_default().push(pin);
    }
    for name in L::also_pinned(around.of) {
        by_package.entry(name).or_default();
    }
    Ok(by_package)
}

pub fn survey<L: Library>(
    library: &Typed<L>,
    job: &dyn Job,
    pin_blobs: &[BlobRef],
    mut earlier: Option<&mut Packages>,
    blobs: Blobs<'_>,
) -> Result<Survey> {
    let (lines, pins) = (&library.lines, job::fetched(library.pinned(job)?, pin_blobs));
    let (pinned, file) = (by_package(library, job, &pins)?, blobs.scratch_file()?);
    let mut output = BufWriter::new(&file);
    let (mut packages, mut builds, mut changed_count) = (Vec::new(), 0, 0);
    lines.each_hashed(|package @ Hashed { name, digest, .. }| {
        packages.push((name.into(), digest));
        builds += package.builds;
        let Some(earlier) = &mut earlier else { return Ok(()) };
        while earlier.peek(&lines.id).is_some_and(|package| package.name() < name.as_bytes()) {
            earlier.advance()?;
        }
        if pinned.contains_key(name) || !earlier.peek(&lines.id).is_some_and(|package| package.has_digest(digest)) {
            package.copy_to(&mut output).map_err(|cause| blobs.scratch_error(&cause))?;
            changed_count += 1;
        }
        Ok(())
    })?;
    if builds != library.head.summary.builds {
        return Err(lines.damaged(format_args!("there are {builds}, and there were {}", library.head.summary.builds)));
    }
    output.flush().map_err(|cause| blobs.scratch_error(&cause))?;
    drop(output);
    let Some(earlier) = earlier else {
        return Ok(Survey { changed: lines.clone(), changed_count: packages.len() as u64, packages });
    };
    while earlier.peek(&lines.id).is_some() {
        earlier.advance()?;
    }
    Ok(Survey {
        changed: Lines { file: file.into(), start: 0, digests: None, ..lines.clone() },
        changed_count,
        packages,
    })
}

impl Output<'_> {
    fn stored<Facts>(&self, entry: Entry<Facts>) -> Result<Stored<Facts>> {
        let find = |file: &File| {
            let blob = self.fetcher.find(&file.checksum).or_else(|| self.base.find(&file.checksum));
            blob.ok_or_else(|| {
                Error::failed(format!("{} has gone from the store", file.name)).hint("run the same command again")
            })
        };
        Ok(Stored { blobs: entry.files.iter().map(find).collect::<Result<_>>()?, entry })
    }

    /// Takes away the routes of the earlier snapshot's next packages, as long as `is_gone` holds for their names.
    fn remove(&mut self, id: &str, is_gone: impl Fn(&[u8]) -> bool, table: &mut RouteTable<'_>) -> Result<()> {
        let Some(earlier) = &mut self.earlier else { return Ok(()) };
        while let Some(package) = earlier.peek(id).filter(|package| is_gone(package.name())) {
            package.paths().try_for_each(|path| table.remove(path))?;
            earlier.advance()?;
        }
        Ok(())
    }
}

pub fn render<L: Library>(
    library: &Typed<L>,
    job: &dyn Job,
    pin_blobs: &[BlobRef],
    survey: &Survey,
    output: &mut Output<'_>,
    table: &mut RouteTable<'_>,
) -> Result<()> {
    let (id, around) = (library.lines.id.as_str(), library.around(job)?);
    let pins = job::fetched(library.pinned(job)?, pin_blobs);
    let (pinned, mut changed) = (by_package(library, job, &pins)?, survey.changed.groups()?);
    let progress = Progress::counting(&format!("writing the indexes of the {id} library"), "package");
    progress.grow(survey.changed_count);
    output.list.start_library();
    for (name, digest) in &survey.packages {
        let is_changed = changed.peek() == Some(name);
        output.remove(id, |earlier| earlier < name.as_bytes() || (is_changed && earlier == name.as_bytes()), table)?;
        if is_changed && let Some(group) = changed.next()? {
            let builds = survey.changed.entries(group)?.into_iter().map(|entry| output.stored(entry));
            let (builds, pins) = (builds.collect::<Result<Vec<_>>>()?, pinned.get(&**name));
            // What depends on pins is rendered for every snapshot, as the pins themselves are.
            let author = if pins.is_some() { Author::LibraryAndPins } else { Author::Package };
            let render = |table: &mut RouteTable<'_>| {
                L::render_package(&around, name, &builds, pins.map_or(&[], Vec::as_slice), table)
            };
            let routes = table
                .render_as(author, render)
                .map_err(|error| error.context(format_args!("{name}, of the {id} library")))?;
            let paths =
                routes.iter().filter(|_| pins.is_none()).flat_map(|route| [route.path.as_str(), "\n"]).collect();
            let package = Package::new(id, name, pins.is_none().then_some(*digest), paths, list::lines_of(&routes));
            output.list.add_of_library(id, package.list(), table)?;
            output.memo.add(&package)?;
            progress.advance(1);
        } else if let Some(earlier) = &mut output.earlier {
            let package = earlier.peek(id).ok_or_else(|| Error::failed("the memo of the last snapshot has changed"))?;
            output.list.add_of_library(id, package.list(), table)?;
            output.memo.add(package)?;
            earlier.advance()?;
        }
    }
    output.remove(id, |_| true, table)?;
    drop(progress);
    table.render_as(Author::LibraryAndPins, |table| L::render_whole(&around, &library.lines, &pins, table)).map(drop)
}
