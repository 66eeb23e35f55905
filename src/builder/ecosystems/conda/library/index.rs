//! Reads channels' indexes into the catalog, a record at a time.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;
use std::io::{BufReader, Read};

use rattler_conda_version::Version;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::{RawValue, to_raw_value};

use super::specs::{self, Range};
use super::{CondaLibrary, Listed};
use crate::builder::ecosystems::conda::address::{FileName, NOARCH};
use crate::builder::ecosystems::conda::package::{Fields, Record};
use crate::builder::ecosystems::conda::repodata::has_new_syntax;
use crate::builder::fetch::{Fetcher, Started, shown};
use crate::builder::library::{Build, Catalog, File, Kind, Need, Offer, Standing, Targets, all_targets};
use crate::builder::model::{Checksum, PublicUrl};
use crate::builder::toolkit::archive::{self, Compression};
use crate::builder::toolkit::sorter::Sorter;
use crate::console::{Error, Progress, Result};
use crate::format::Time;

/// Many times the largest public index.
const UNPACKED_BYTES: u64 = 16 << 30;

/// One subdir of one channel.
struct Folder<'a> {
    channel: &'a PublicUrl,
    subdir: &'static str,
    targets: Targets,
    /// Where its files are, if not beside its index.
    base: Option<PublicUrl>,
}

/// Takes the records out of an index as it is parsed.
struct Reader<'a, 's> {
    folder: u32,
    sorter: &'a mut Sorter<'s>,
    progress: &'a Progress,
    base_url: Option<String>,
    has_pip: bool,
    /// One of ours, which the parser can only be told of as text.
    fault: Option<Error>,
}

/// The part of an index that is being read.
struct Part<'r, 'a, 's>(&'r mut Reader<'a, 's>, Level);

enum Level {
    Top,
    /// CEP 48's records, by extension.
    ByExtension,
    /// By file name, without this ending.
    Records(String),
}

impl<'de> DeserializeSeed<'de> for Part<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Part<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        #[derive(Deserialize)]
        struct Info {
            base_url: Option<String>,
        }

        let Self(reader, level) = self;
        while let Some(key) = map.next_key::<String>()? {
            match (&level, key.as_str()) {
                (Level::Top, "info") => {
                    reader.base_url = map.next_value::<Option<Info>>()?.and_then(|info| info.base_url)
                }
                (Level::Top, "packages" | "packages.conda") => {
                    map.next_value_seed(Part(reader, Level::Records(String::new())))?
                }
                (Level::Top, "v3") => map.next_value_seed(Part(reader, Level::ByExtension))?,
                (Level::Top, _) => _ = map.next_value::<IgnoredAny>()?,
                (Level::ByExtension, _) => map.next_value_seed(Part(reader, Level::Records(format!(".{key}"))))?,
                (Level::Records(ending), _) => {
                    reader.fault = reader.add(&(key + ending), &map.next_value::<Box<RawValue>>()?).err();
                    if reader.fault.is_some() {
                        return Err(serde::de::Error::custom("it cannot be stored"));
                    }
                }
            }
        }
        Ok(())
    }
}

impl Reader<'_, '_> {
    fn add(&mut self, file: &str, record: &RawValue) -> Result<()> {
        let Ok(FileName { name, .. }) = FileName::parse(file) else { return Ok(()) };
        self.has_pip |= name == "pip";
        self.progress.advance(1);
        self.sorter.push(name, &[&self.folder.to_le_bytes(), file.as_bytes(), b" ", record.get().as_bytes()])
    }
}

/// `None` if the channel has no such subdir.
fn open(folder: &PublicUrl, library: &CondaLibrary, fetcher: &Fetcher<'_>) -> Result<Option<Box<dyn Read>>> {
    for (name, compression) in [("repodata.json.zst", Compression::Zstd), ("repodata.json", Compression::None)] {
        let request = library.tokens.request(&folder.below(name));
        match fetcher.transfer(&request, |_, _| false)? {
            Started::Transfer(transfer) => {
                return Ok(Some(Box::new(
                    archive::unpack(transfer.open()?, compression, UNPACKED_BYTES).map_err(Error::failed)?,
                )));
            }
            // Some servers answer for an absent file with a refusal.
            Started::Declined(status)
                if status.as_u16() == 404 || (status.is_client_error() && name.ends_with(".zst")) => {}
            Started::Declined(status) | Started::Redirect(status, _) => {
                return Err(Error::failed(format!("{} answered {status}", shown(request.url())))
                    .hint("check the channel's address, and the credentials for it"));
            }
        }
    }
    Ok(None)
}

pub fn read(
    library: &CondaLibrary,
    channels: &[PublicUrl],
    allows_pip: bool,
    fetcher: &Fetcher<'_>,
) -> Result<Catalog> {
    let (mut sorter, mut folders, mut has_pip) = (Sorter::new(fetcher.blobs()), Vec::new(), false);
    let progress = Progress::counting("reading the indexes of the conda library", "record");
    let own = library.subdirs.iter().enumerate().map(|(number, subdir)| (*subdir, 1 << number));
    let subdirs: Vec<_> = own.chain([(NOARCH, all_targets(library.subdirs.len()))]).collect();
    for channel in channels {
        let count_before = folders.len();
        for (subdir, targets) in subdirs.iter().copied() {
            let folder = channel.below(subdir);
            let Some(index) = open(&folder, library, fetcher)? else { continue };
            let mut reader = Reader {
                folder: folders.len() as u32,
                sorter: &mut sorter,
                progress: &progress,
                base_url: None,
                has_pip,
                fault: None,
            };
            let mut parser = serde_json::Deserializer::from_reader(BufReader::with_capacity(256 << 10, index));
            let parsed = Part(&mut reader, Level::Top).deserialize(&mut parser);
            parsed.map_err(|cause| {
                reader.fault.take().unwrap_or_else(|| Error::failed(format!("{folder} has no conda index: {cause}")))
            })?;
            let base =
                reader.base_url.and_then(|base| PublicUrl::of(&folder.below("").as_url().join(&base).ok()?).ok());
            has_pip = reader.has_pip;
            folders.push(Folder {
                channel,
                subdir,
                targets,
                base: base.map(|base| library.tokens.conceal(&base.below(""))),
            });
        }
        if folders.len() == count_before {
            return Err(Error::failed(format!("{channel} has no conda index")).hint("check the channel's address"));
        }
    }
    let records = progress.done();
    drop(progress);
    let progress = Progress::counting("sorting the records of the conda library", "record");
    progress.grow(records);
    let (mut sorted, mut catalog) = (sorter.finish()?, Catalog::for_one_run(fetcher)?);
    while let Some((name, records)) = sorted.next()? {
        let parts = records.iter().filter_map(|bytes| {
            let (folder, rest) = bytes.split_first_chunk()?;
            Some((&folders[u32::from_le_bytes(*folder) as usize], str::from_utf8(rest).ok()?.split_once(' ')?))
        });
        catalog.put(&name, "", &library.offers(parts.collect(), has_pip && allows_pip)?)?;
        progress.advance(records.len() as u64);
    }
    Ok(catalog)
}

impl CondaLibrary {
    /// Each record comes with its folder and its file's name, the preferred channel's first.
    fn offers(&self, mut records: Vec<(&Folder<'_>, (&str, &str))>, adds_pip: bool) -> Result<Vec<Offer>> {
        let (first, mut seen) = (records.first().map(|(folder, _)| folder.channel), HashSet::new());
        records.retain(|(folder, (file, _))| Some(folder.channel) == first && seen.insert((folder.subdir, *file)));
        let mut ranked = Vec::new();
        for (folder, (file, text)) in records {
            let (name, Ok(fields)) = (FileName::parse(file)?, serde_json::from_str::<Fields>(text)) else { continue };
            let Ok(version) = name.version.parse::<Version>() else { continue };
            // Clients take the newer kind of file where there are both.
            let is_twin = file
                .strip_suffix("tar.bz2")
                .is_some_and(|stem| seen.contains(&(folder.subdir, &*format!("{stem}conda"))));
            let number = |key| fields.get(key).and_then(|value| value.as_u64());
            let has_features = fields.get("track_features").is_some_and(|value| value != "" && !value.is_null());
            let rank = (
                Reverse((version, name.version)),
                is_twin,
                has_features,
                Reverse((number("build_number"), number("timestamp"))),
                file,
            );
            let build = Build {
                version: name.version.into(),
                variant: format!("{}/{}.{}", folder.subdir, name.build, name.kind),
                labels: name.build.into(),
                targets: folder.targets,
                standing: if is_twin { Standing::Unusual } else { Standing::Usual },
                ..Build::default()
            };
            let offer = match has_new_syntax(text) {
                true => {
                    Offer::flawed(build, "it has conditional or optional dependencies, which a library does not follow")
                }
                false => self.offer(build, folder, file, fields, adds_pip && name.name == "python")?,
            };
            ranked.push((rank, offer));
        }
        ranked.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(ranked.into_iter().map(|(_, offer)| offer).collect())
    }

    /// The targets whose machines have a virtual package in a range, and those that have it at all.
    fn having(&self, name: &str, range: &str) -> (Targets, Targets) {
        let (range, mut found) = (Range::parse(range), (0, 0));
        for (number, subdir) in self.subdirs.iter().enumerate() {
            let set =
                self.loose.virtual_packages(subdir).into_iter().find(|(own, _)| *own == name).map(|(_, value)| value);
            let (version, build) = match name {
                "unix" if !subdir.starts_with("win") => ("0", "0"),
                "archspec" => ("1", set.unwrap_or_default()),
                "glibc" if !subdir.starts_with("linux") => continue,
                "linux" | "osx" | "win" if !subdir.starts_with(name) => continue,
                _ => (set.unwrap_or_default(), "0"),
            };
            let Ok(version) = version.parse() else { continue };
            let fits = range.as_ref().is_some_and(|range| range.allows_version(&version) && range.allows_build(build));
            found = (found.0 | Targets::from(fits) << number, found.1 | 1 << number);
        }
        found
    }

    fn offer(
        &self,
        mut build: Build,
        folder: &Folder<'_>,
        file: &str,
        mut fields: Fields,
        adds_pip: bool,
    ) -> Result<Offer> {
        let mut needs = Vec::new();
        for (key, kind) in [("depends", Kind::Required), ("constrains", Kind::Limit)] {
            for spec in
                fields.get(key).and_then(|list| list.as_array()).into_iter().flatten().filter_map(|spec| spec.as_str())
            {
                let (name, range) = specs::split(spec);
                let Some((fitting, having)) = name.strip_prefix("__").map(|name| self.having(name, range)) else {
                    needs.push(Need::new(kind, name, range));
                    continue;
                };
                let targets = build.targets & if kind == Kind::Limit { fitting | !having } else { fitting };
                if targets == 0 {
                    return Ok(Offer::flawed(
                        build,
                        format_args!("it needs {spec}, which `virtual-packages` does not give"),
                    ));
                }
                build.targets = targets;
            }
        }
        // Clients ask for pip with every Python.
        needs.extend(adds_pip.then(|| Need::new(Kind::Required, "pip", "")));
        // A client would follow these away from the depot.
        fields.retain(|key, value| !value.is_null() && !["url", "channel", "fn"].contains(&key.as_str()));
        fields.insert("subdir".into(), folder.subdir.into());
        let record = Record::Whole(fields);
        let (Some(sha256), Some(size)) = (record.sha256(), record.size()) else {
            return Ok(Offer::flawed(build, "its record has no SHA-256, or no size"));
        };
        build.released = record.built().map(Time::unix);
        let file = File {
            name: file.into(),
            checksum: Checksum::Sha256(sha256),
            size: Some(size),
            url: folder.base.as_ref().map(|base| base.below(file)),
        };
        let record = to_raw_value(record.fields()).map_err(Error::failed)?;
        Offer::new(
            build,
            &needs,
            vec![file],
            Listed { channel: folder.channel.clone(), subdir: folder.subdir.into(), record },
        )
    }
}
