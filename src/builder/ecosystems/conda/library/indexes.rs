//! The indexes of a library's channels: `repodata.json`, the same compressed, and CEP 16's shard for each package.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{CondaLibrary, Listed, is_pinned, name_of};
use crate::builder::ecosystem::{Around, Library, Pin};
use crate::builder::ecosystems::conda::address::{FileName, NOARCH};
use crate::builder::ecosystems::conda::channels::Source;
use crate::builder::ecosystems::conda::package::Fields;
use crate::builder::ecosystems::conda::render;
use crate::builder::ecosystems::conda::repodata::has_new_syntax;
use crate::builder::library::{Entry, Lines};
use crate::builder::routes::{BINARY, JSON, RouteTable};
use crate::console::{Error, Result};
use crate::format::{Digest, unhex};

const SECTIONS: [&str; 2] = ["packages", "packages.conda"];

/// One subdir's indexes in the making.
struct Index {
    /// The inside of each section of `repodata.json`, with a comma before every record.
    sections: [BufWriter<File>; 2],
    /// Pinned records that only newer clients can read, by extension and by the rest of the file's name.
    v3: BTreeMap<&'static str, BTreeMap<String, Fields>>,
    shards: BTreeMap<String, Packed<'static>>,
}

/// A value in a shard, where digests are bytes.
enum Packed<'a> {
    Bytes(Vec<u8>),
    Plain(&'a Value),
    Map(BTreeMap<&'a str, Packed<'a>>),
}

impl Serialize for Packed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::Plain(value) => value.serialize(serializer),
            Self::Map(map) => map.serialize(serializer),
        }
    }
}

fn packed(fields: &Fields) -> Packed<'_> {
    let field = |(key, value): (&'_ String, &'_ Value)| {
        let digits = value.as_str().map(str::to_ascii_lowercase).unwrap_or_default();
        match key.as_str() {
            "sha256" => unhex::<32>(&digits).map(Vec::from),
            "md5" => unhex::<16>(&digits).map(Vec::from),
            _ => None,
        }
    };
    Packed::Map(
        fields.iter().map(|pair| (pair.0.as_str(), field(pair).map_or(Packed::Plain(pair.1), Packed::Bytes))).collect(),
    )
}

fn compressed(value: &impl Serialize) -> Result<Vec<u8>> {
    zstd::bulk::compress(&rmp_serde::to_vec_named(value).map_err(Error::failed)?, zstd::DEFAULT_COMPRESSION_LEVEL)
        .map_err(Error::failed)
}

impl Index {
    fn add(
        &mut self,
        folder: &str,
        name: &str,
        records: &BTreeMap<&str, Fields>,
        table: &mut RouteTable<'_>,
    ) -> Result<()> {
        let mut sections = SECTIONS.map(|_| BTreeMap::new());
        for (file, fields) in records {
            let (text, kind) = (serde_json::to_string(fields).map_err(Error::failed)?, FileName::parse(file)?.kind);
            if has_new_syntax(&text) {
                self.v3
                    .entry(kind)
                    .or_default()
                    .insert(file.trim_end_matches(kind).trim_end_matches('.').into(), fields.clone());
                continue;
            }
            let section = usize::from(kind == "conda");
            write!(self.sections[section], ",\"{file}\":{text}").map_err(|cause| table.blobs.scratch_error(&cause))?;
            sections[section].insert(*file, packed(fields));
        }
        let nothing = Value::Array(Vec::new());
        let shard = SECTIONS.into_iter().zip(sections.map(Packed::Map)).chain([("removed", Packed::Plain(&nothing))]);
        let shard = compressed(&Packed::Map(shard.collect()))?;
        let digest = Digest::of(&shard);
        table.document(&format!("{folder}shards/{digest}.msgpack.zst"), BINARY, shard)?;
        self.shards.insert(name.into(), Packed::Bytes(digest.as_bytes().into()));
        Ok(())
    }

    fn write(&mut self, subdir: &str, output: &mut dyn Write) -> io::Result<()> {
        write!(output, r#"{{"info":{{"subdir":"{subdir}"}}"#)?;
        for (name, records) in SECTIONS.iter().zip(&mut self.sections) {
            records.seek(io::SeekFrom::Start(1))?;
            write!(output, r#","{name}":{{"#)?;
            io::copy(records.get_mut(), output)?;
            write!(output, "}}")?;
        }
        if !self.v3.is_empty() {
            write!(output, r#","v3":{}"#, serde_json::to_string(&self.v3)?)?;
        }
        writeln!(output, r#","repodata_version":1}}"#)
    }

    fn serve(mut self, folder: &str, subdir: &str, table: &mut RouteTable<'_>) -> Result<()> {
        #[derive(Serialize)]
        struct Shards<'a> {
            version: u8,
            info: BTreeMap<&'a str, &'a str>,
            shards: &'a BTreeMap<String, Packed<'a>>,
        }

        let plain = table.written(JSON, |output| self.write(subdir, output))?;
        table.route(&format!("{folder}repodata.json"), plain)?;
        let small = table.written(BINARY, |output| {
            let mut encoder = zstd::Encoder::new(output, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            self.write(subdir, &mut encoder).and_then(|()| encoder.finish()).map(drop)
        })?;
        table.route(&format!("{folder}repodata.json.zst"), small)?;
        // A client that finds shards reads nothing else, and would miss those records.
        if self.v3.is_empty() {
            let info = [("base_url", ""), ("shards_base_url", "./shards/"), ("subdir", subdir)].into();
            table.document(
                &format!("{folder}repodata_shards.msgpack.zst"),
                BINARY,
                compressed(&Shards { version: 1, info, shards: &self.shards })?,
            )?;
        }
        Ok(())
    }
}

pub fn render(
    around: &Around<'_, CondaLibrary>,
    lines: &Lines,
    pins: &[Pin<'_, CondaLibrary>],
    table: &mut RouteTable<'_>,
) -> Result<()> {
    let folder_of =
        |channel: &Source, subdir: &str| Ok::<_, Error>(format!("conda/{}/{subdir}/", name_of(channel, around.of)?));
    let (blobs, mut indexes) = (table.blobs, BTreeMap::new());
    for channel in &around.library.channels {
        for subdir in around.of.subdirs.iter().map(String::as_str).chain([NOARCH]) {
            let sections = [BufWriter::new(blobs.scratch_file()?), BufWriter::new(blobs.scratch_file()?)];
            let index = Index { sections, v3: BTreeMap::new(), shards: BTreeMap::new() };
            indexes.insert(folder_of(&Source::Url(channel.clone()), subdir)?, (subdir, index));
        }
    }
    let mut pinned = BTreeMap::<_, Vec<_>>::new();
    for (name, pin) in pins.iter().filter_map(|pin| Some((CondaLibrary::package_of(pin, around.of)?, pin))) {
        pinned.entry(name).or_default().push(pin);
    }
    let mut add = |name: &str, entries: &[Entry<Listed>], pins: &[&Pin<'_, CondaLibrary>]| {
        let mut records = BTreeMap::<_, BTreeMap<_, Fields>>::new();
        for entry in entries.iter().filter(|entry| !is_pinned(entry, pins)) {
            let Listed { channel, subdir, record } = &entry.facts;
            let fields = serde_json::from_str(record.get()).map_err(|cause| lines.damaged(cause))?;
            records
                .entry(folder_of(&Source::Url(channel.clone()), subdir)?)
                .or_default()
                .insert(entry.first_file()?.name.as_str(), fields);
        }
        for pin in pins {
            records
                .entry(folder_of(&pin.facts.channel, &pin.facts.subdir)?)
                .or_default()
                .insert(&pin.artifact.name, render::record(pin, blobs)?);
        }
        records.iter().try_for_each(|(folder, records)| match indexes.get_mut(folder) {
            Some((_, index)) => index.add(folder, name, records, table),
            None => Ok(()),
        })
    };
    lines.each(|name, entries| add(name, &entries, &pinned.remove(name).unwrap_or_default()))?;
    pinned.iter().try_for_each(|(name, pins)| add(name, &[], pins))?;
    indexes.into_iter().try_for_each(|(folder, (subdir, index))| index.serve(&folder, subdir, table))
}
