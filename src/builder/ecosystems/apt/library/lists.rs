//! Reads the indexes that apt has fetched and verified into the catalog.

use std::io::BufReader;

use deb822_fast::{Deb822, Paragraph};

use super::relations::Providers;
use super::{Listed, SOURCE};
use crate::builder::ecosystems::apt::package::{self, ANY_MACHINE, Package, blob_of, is_word};
use crate::builder::ecosystems::apt::solver::List;
use crate::builder::ecosystems::apt::version::Version;
use crate::builder::ecosystems::apt::wants::Wants;
use crate::builder::fetch::Fetcher;
use crate::builder::library::{Build, Catalog, File, Kind, Need, Offer, Standing, Targets, all_targets};
use crate::builder::model::{Checksum, VersionOrder};
use crate::builder::toolkit::sorter::Sorter;
use crate::console::{Error, IoContext, Progress, Result};

/// The fields of a source package that are about its files.
const ABOUT_SOURCE_FILES: [&str; 5] = ["directory", "files", "checksums-sha1", "checksums-sha256", "checksums-sha512"];

/// A paragraph, with the targets whose indexes have it.
struct Found<'a> {
    list: &'a List,
    paragraph: Paragraph,
    build: Build,
    /// Whether apt takes it unasked. It does not take a backport, or an update that its archive has halted.
    is_taken: bool,
}

struct Reader<'a> {
    wants: &'a Wants,
    providers: Providers,
    has_sources: bool,
}

fn word<'a>(paragraph: &'a Paragraph, field: &str) -> Option<&'a str> {
    paragraph.get(field).map(str::trim).filter(|text| is_word(text))
}

pub fn read(lists: &[List], wants: &Wants, fetcher: &Fetcher<'_>) -> Result<Catalog> {
    let has_sources = lists.iter().any(|list| list.architecture.is_none());
    let (mut reader, mut sorter) =
        (Reader { wants, providers: Providers::default(), has_sources }, Sorter::new(fetcher.blobs()));
    let progress = Progress::counting("reading the indexes of the apt library", "package");
    for (number, list) in (0_u32..).zip(lists) {
        let file = BufReader::new(std::fs::File::open(&list.path).cannot("read", &list.path)?);
        for paragraph in Deb822::iter_paragraphs_from_reader(file) {
            let paragraph = paragraph
                .map_err(|cause| Error::failed(format!("an index of {} cannot be read: {cause}", list.top)))?;
            let Some((name, version)) = word(&paragraph, "Package").zip(word(&paragraph, "Version")) else { continue };
            reader.providers.add(name, version, &paragraph);
            let name = format!("{}{name}", if list.architecture.is_some() { "" } else { SOURCE });
            sorter.push(&name, &[&number.to_le_bytes(), package::control(&paragraph, &[]).as_bytes()])?;
            progress.advance(1);
        }
    }
    let (mut sorted, mut catalog) = (sorter.finish()?, Catalog::for_one_run(fetcher)?);
    while let Some((name, paragraphs)) = sorted.next()? {
        let found = paragraphs.iter().filter_map(|bytes| {
            let (number, text) = bytes.split_first_chunk()?;
            reader.found(&lists[u32::from_le_bytes(*number) as usize], str::from_utf8(text).ok()?.parse().ok()?)
        });
        catalog.put(&name, "", &reader.offers(&name, found.collect())?)?;
    }
    Ok(catalog)
}

impl Reader<'_> {
    fn found<'l>(&self, list: &'l List, paragraph: Paragraph) -> Option<Found<'l>> {
        let (architectures, version) = (&self.wants.architectures, word(&paragraph, "Version")?.into());
        let build = match &list.architecture {
            None => Build {
                version,
                variant: "source".into(),
                targets: Targets::MAX,
                standing: Standing::Aside,
                ..Build::default()
            },
            Some(of_list) => {
                let variant = word(&paragraph, "Architecture")?;
                // A flat repository has one list for all machines.
                let machine = if variant == ANY_MACHINE { of_list } else { variant };
                let targets = match architectures.iter().position(|wanted| wanted == machine) {
                    Some(number) => 1 << number,
                    None if machine == ANY_MACHINE || !is_word(machine) => all_targets(architectures.len()),
                    None => return None,
                };
                Build { version, variant: variant.into(), targets, ..Build::default() }
            }
        };
        let is_taken = list.architecture.is_none()
            || (list.is_automatic && word(&paragraph, "Phased-Update-Percentage") != Some("0"));
        Some(Found { list, paragraph, build, is_taken })
    }

    fn offers(&self, name: &str, all: Vec<Found<'_>>) -> Result<Vec<Offer>> {
        // In one suite the highest version wins, so what apt would not take stays out where it has another.
        let taken = all.iter().filter(|found| found.is_taken).fold(0, |targets, found| targets | found.build.targets);
        let mut merged: Vec<Found<'_>> = Vec::new();
        for mut found in all {
            found.build.targets &= if found.is_taken { Targets::MAX } else { !taken };
            let is_same = |other: &&mut Found<'_>| {
                (&other.build.version, &other.build.variant) == (&found.build.version, &found.build.variant)
            };
            match merged.iter_mut().find(is_same) {
                Some(same) => same.build.targets |= found.build.targets,
                None => merged.push(found),
            }
        }
        let mut ordered: Vec<_> = merged
            .into_iter()
            .filter(|found| found.build.targets != 0)
            .map(|found| (Version::read(&found.build.version), found))
            .collect();
        ordered.sort_by(|(a, first), (b, second)| match (a, b) {
            (Some(a), Some(b)) => b.compare(a).then(first.build.version.cmp(&second.build.version)),
            _ => a.is_none().cmp(&b.is_none()),
        });
        let offer = |found: &Found<'_>| {
            if found.list.architecture.is_some() { self.binary(name, found) } else { source(found) }
        };
        Ok(ordered
            .iter()
            .map(|(_, found)| offer(found).unwrap_or_else(|fault| Offer::flawed(found.build.clone(), fault)))
            .collect())
    }

    fn binary(&self, name: &str, Found { list, paragraph, build, .. }: &Found<'_>) -> Result<Offer> {
        let package = Package::of(paragraph)?;
        let (blob, path) = blob_of(paragraph)
            .zip(paragraph.get("Filename"))
            .ok_or_else(|| Error::failed("its index gives no SHA-256 for it"))?;
        let url = Some(list.top.below(path.trim().trim_start_matches("./")));
        let file =
            File { name: package.file_name(), checksum: Checksum::Sha256(blob.sha256), size: Some(blob.size), url };
        let mut needs = self.providers.needs(name, &build.variant, paragraph, self.wants.recommends);
        if self.has_sources {
            let mut words =
                paragraph.get("Source").unwrap_or(name).split([' ', '(', ')']).filter(|word| !word.is_empty());
            let (source, version) = (words.next().unwrap_or(name), words.next().unwrap_or(&build.version));
            needs.push(Need::new(Kind::Wanted, format!("{SOURCE}{source}"), format!("= {version}")));
        }
        let machines =
            self.wants.architectures.iter().enumerate().filter(|(number, _)| build.targets >> number & 1 == 1);
        let indexes = machines.map(|(_, machine)| machine.clone()).collect();
        Offer::new(
            build.clone(),
            &needs,
            vec![file],
            Listed {
                vendor: package::vendor(Some(&list.origin)),
                control: package.control,
                indexes,
                release: list.release.clone(),
            },
        )
    }
}

fn source(Found { list, paragraph, build, .. }: &Found<'_>) -> Result<Offer> {
    let folder = list.top.below(paragraph.get("Directory").unwrap_or_default().trim().trim_start_matches("./"));
    let file = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [digest, size, name] if is_word(name) => Some(File {
            name: name.into(),
            checksum: Checksum::from_hex("sha256", digest)?,
            size: Some(size.parse().ok()?),
            url: Some(folder.below(name)),
        }),
        _ => None,
    };
    let files =
        paragraph.get("Checksums-Sha256").and_then(|lines| lines.trim().lines().map(file).collect::<Option<Vec<_>>>());
    let files = files
        .filter(|files| !files.is_empty())
        .ok_or_else(|| Error::failed("its index gives no SHA-256 for its files"))?;
    let (vendor, control) = (package::vendor(Some(&list.origin)), package::control(paragraph, &ABOUT_SOURCE_FILES));
    Offer::new(
        build.clone(),
        &[],
        files,
        Listed { vendor, control, indexes: Vec::new(), release: list.release.clone() },
    )
}
