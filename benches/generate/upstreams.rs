//! Upstreams of any size, as folders to serve. Their packages are tiny, and real clients install them.
//!
//! The same shape always gives the same bytes. The tests use this too.

use std::fs::{self, File};
use std::io::{BufWriter, Cursor, Write};
use std::path::Path;

use base64::Engine;
use serde_json::{Value, json};
use sha2::Digest;

#[derive(Clone, Copy)]
pub struct Shape {
    pub packages: usize,
    /// Of each. They are 1.0.0, 1.1.0 and so on.
    pub versions: usize,
    /// How many of the first packages have files. The others are only listed.
    pub with_files: usize,
    /// How many packages, spread evenly, have one more version. Only what that changes is written.
    pub updated: usize,
    /// Of a hundred requirements, how many have an upper bound. A tenth as many cannot be met.
    pub tangle: usize,
    /// The bytes of noise in each file.
    pub filling: usize,
}

impl Default for Shape {
    fn default() -> Self {
        Self { packages: 10, versions: 3, with_files: usize::MAX, updated: 0, tangle: 0, filling: 0 }
    }
}

struct Release {
    name: String,
    version: String,
    /// Each is a name, the lowest version, and one that is too high.
    needs: Vec<(String, String, String)>,
    filling: Vec<u8>,
    has_file: bool,
}

/// SplitMix64.
fn random(state: &mut u64) -> usize {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (*state ^ *state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (mixed ^ mixed >> 31) as usize
}

/// Four letters that scatter the names, and the number.
pub fn name(package: usize) -> String {
    let mut state = package as u64;
    format!("{}{package}", String::from_iter((0..4).map(|_| char::from(b'a' + (random(&mut state) % 26) as u8))))
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(sha2::Sha256::digest(bytes))
}

fn put(path: &Path, bytes: impl AsRef<[u8]>) {
    if fs::write(path, &bytes).is_err() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(1_700_000_000);
        tar.append_data(&mut header, path, *bytes).unwrap();
    }
    tar.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in members {
        zip.start_file(
            *path,
            zip::write::SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored),
        )
        .unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

impl Release {
    /// Writes the file, and gives its bytes. For one that is only listed they are made up.
    fn file(&self, path: &Path, make: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
        if !self.has_file {
            return format!("{} {}", self.name, self.version).into();
        }
        let bytes = make();
        put(path, &bytes);
        bytes
    }

    fn spelled(&self, spell: impl Fn(&str, &str, &str) -> String) -> Vec<String> {
        self.needs.iter().map(|(name, low, high)| spell(name, low, high)).collect()
    }
}

impl Shape {
    fn is_updated(&self, package: usize) -> bool {
        self.updated > 0 && (package + 1).is_multiple_of(self.packages / self.updated)
    }

    /// A package needs up to four earlier ones, mostly of the first few. That changes with every third version.
    fn releases(&self, package: usize) -> Vec<Release> {
        let release = |number: usize| {
            let (mut state, mut needs) = (
                (package * 1000 + if self.tangle > 0 { number } else { number / 3 }) as u64,
                Vec::<(String, _, _)>::new(),
            );
            for _ in 0..(random(&mut state) % 5).min(package) {
                let share = (random(&mut state) % 1_000_000) as f64 / 1e6;
                let other = name((share.powi(if self.tangle > 0 { 2 } else { 4 }) * package as f64) as usize);
                let (low, chance) = (random(&mut state) % self.versions, random(&mut state) % 1000);
                let high = if chance < 10 * self.tangle { low + 1 + random(&mut state) % 3 } else { 1000 };
                let low = if chance < self.tangle { 999 } else { low };
                if needs.iter().all(|(known, ..)| *known != other) {
                    needs.push((other, format!("1.{low}.0"), format!("1.{}.0", high.max(low + 1))));
                }
            }
            let mut state = (package * 1000 + number) as u64;
            let filling = (0..self.filling / 8).flat_map(|_| random(&mut state).to_le_bytes()).collect();
            Release {
                name: name(package),
                version: format!("1.{number}.0"),
                needs,
                filling,
                has_file: package < self.with_files,
            }
        };
        (0..self.versions + usize::from(self.is_updated(package))).map(release).collect()
    }

    fn all(&self) -> impl Iterator<Item = Vec<Release>> {
        (0..self.packages).map(|package| self.releases(package))
    }

    fn changed(&self) -> impl Iterator<Item = Vec<Release>> {
        (0..self.packages)
            .filter(|package| self.updated == 0 || self.is_updated(*package))
            .map(|package| self.releases(package))
    }

    pub fn write(&self, ecosystem: &str, folder: &Path, url: &str) {
        fs::create_dir_all(folder).unwrap();
        match ecosystem {
            "apt" => self.apt(folder),
            "cargo" => self.cargo(folder, url, false),
            "cargo-git" => self.cargo(folder, url, true),
            "conda" => self.conda(folder),
            "npm" => self.npm(folder, url),
            "pypi" => self.pypi(folder, url),
            _ => panic!("there is no ecosystem {ecosystem}"),
        }
    }

    /// The index is `index/`, or else a commit for `git fast-import` in the file `commit`.
    fn cargo(&self, folder: &Path, url: &str, is_in_git: bool) {
        let mut commit = is_in_git.then(|| BufWriter::new(File::create(folder.join("commit")).unwrap()));
        if let Some(commit) = &mut commit {
            let parent = if self.updated > 0 { "from refs/heads/main^0\n" } else { "" };
            write!(commit, "commit refs/heads/main\ncommitter - <-> 1700000000 +0000\ndata 0\n{parent}").unwrap();
        }
        let mut index = |path: &str, text: String| match &mut commit {
            Some(commit) => writeln!(commit, "M 644 inline {path}\ndata {}\n{text}", text.len()).unwrap(),
            None => put(&folder.join("index").join(path), text),
        };
        index("config.json", json!({ "dl": format!("{url}/crates/{{crate}}/{{version}}.crate") }).to_string());
        for releases in self.changed() {
            let line = |release @ Release { name, version, .. }: &Release| {
                let bytes = release.file(&folder.join(format!("crates/{name}/{version}.crate")), || {
                    let needs = release.spelled(|name, low, high| format!("{name} = \">={low}, <{high}\"\n")).concat();
                    let manifest = format!("[package]\nname = \"{name}\"\nversion = \"{version}\"\nedition = \"2021\"\n[dependencies]\n{needs}");
                    let [toml, code, noise] = ["Cargo.toml", "src/lib.rs", "noise"].map(|path| format!("{name}-{version}/{path}"));
                    gzip(&tar(&[(&toml, manifest.as_bytes()), (&code, b""), (&noise, &release.filling)]))
                });
                let deps = release.spelled(|name, low, high| {
                    format!(r#"{{"name":"{name}","req":">={low}, <{high}","features":[],"optional":false,"default_features":true,"target":null,"kind":"normal"}}"#)
                });
                format!(
                    r#"{{"name":"{name}","vers":"{version}","deps":[{}],"cksum":"{}","features":{{}},"yanked":false}}"#,
                    deps.join(","),
                    sha256(bytes)
                ) + "\n"
            };
            let name = &releases[0].name;
            index(&format!("{}/{}/{name}", &name[..2], &name[2..4]), releases.iter().map(line).collect());
        }
    }

    /// Each page is an `index.json`. It also has the older `pypi/NAME/json`.
    fn pypi(&self, folder: &Path, url: &str) {
        let meta = |serial: usize| json!({ "api-version": "1.1", "_last-serial": serial });
        let project =
            |package| json!({ "name": name(package), "_last-serial": 1 + usize::from(self.is_updated(package)) });
        put(
            &folder.join("simple/index.json"),
            json!({ "meta": meta(2), "projects": Vec::from_iter((0..self.packages).map(project)) }).to_string(),
        );
        for releases in self.changed() {
            let (name, serial, mut files, mut older) =
                (&releases[0].name, 1 + releases.len() - self.versions, Vec::new(), serde_json::Map::new());
            for release @ Release { version, .. } in &releases {
                let needs =
                    release.spelled(|name, low, high| format!("Requires-Dist: {name}>={low},<{high}\n")).concat();
                let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}");
                let (file, folders) = (format!("{name}-{version}-py3-none-any.whl"), sha256(&metadata));
                let path = format!("packages/{}/{}/{}/{file}", &folders[..2], &folders[2..4], &folders[4..]);
                let bytes = release.file(&folder.join(&path), || {
                    let [own, wheel, record] =
                        ["METADATA", "WHEEL", "RECORD"].map(|file| format!("{name}-{version}.dist-info/{file}"));
                    let tags = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n";
                    zip(&[
                        (&own, metadata.as_bytes()),
                        (&wheel, tags),
                        (&record, b""),
                        (&format!("{name}.noise"), &release.filling),
                    ])
                });
                put(&folder.join(format!("{path}.metadata")), &metadata);
                let (url, hashes, time) =
                    (format!("{url}/{path}"), json!({ "sha256": sha256(&bytes) }), "2024-01-01T00:00:00.000000Z");
                files.push(json!({
                    "filename": file, "url": url, "hashes": hashes, "size": bytes.len(), "upload-time": time, "yanked": false,
                    "requires-python": ">=3.8", "core-metadata": { "sha256": sha256(&metadata) },
                }));
                older.insert(version.clone(), json!([{
                    "filename": file, "url": url, "digests": hashes, "size": bytes.len(), "upload_time_iso_8601": time,
                    "yanked": false, "requires_python": ">=3.8", "packagetype": "bdist_wheel",
                }]));
            }
            let page =
                json!({ "meta": meta(serial), "name": name, "versions": Vec::from_iter(older.keys()), "files": files });
            put(&folder.join(format!("simple/{name}/index.json")), page.to_string());
            let info = json!({ "name": name, "version": releases[releases.len() - 1].version });
            put(
                &folder.join(format!("pypi/{name}/json")),
                json!({ "info": info, "last_serial": serial, "releases": older }).to_string(),
            );
        }
    }

    /// Each package's document is `NAME/index.json`.
    fn npm(&self, folder: &Path, url: &str) {
        for releases in self.changed() {
            let object = |release @ Release { name, version, .. }: &Release| {
                let needs =
                    Value::from_iter(release.needs.iter().map(|(name, low, high)| (name, format!(">={low} <{high}"))));
                let (mut object, path) = (
                    json!({ "name": name, "version": version, "dependencies": needs }),
                    format!("{name}/-/{name}-{version}.tgz"),
                );
                let members = || {
                    gzip(&tar(&[
                        ("package/package.json", object.to_string().as_bytes()),
                        ("package/noise", &release.filling),
                    ]))
                };
                let digest = base64::engine::general_purpose::STANDARD
                    .encode(sha2::Sha512::digest(release.file(&folder.join(&path), members)));
                object["dist"] = json!({ "tarball": format!("{url}/{path}"), "integrity": format!("sha512-{digest}") });
                (version.clone(), object)
            };
            let (Release { name, version, .. }, versions) =
                (&releases[releases.len() - 1], Value::from_iter(releases.iter().map(object)));
            put(
                &folder.join(name).join("index.json"),
                json!({ "name": name, "dist-tags": { "latest": version }, "versions": versions }).to_string(),
            );
        }
    }

    fn conda(&self, folder: &Path) {
        put(&folder.join("noarch/repodata.json"), r#"{"info":{"subdir":"noarch"},"packages":{}}"#);
        fs::create_dir_all(folder.join("linux-64")).unwrap();
        let mut index = zstd::Encoder::new(File::create(folder.join("linux-64/repodata.json.zst")).unwrap(), 1)
            .unwrap()
            .auto_finish();
        write!(index, r#"{{"info":{{"subdir":"linux-64"}},"packages":{{}},"packages.conda":{{"#).unwrap();
        for (number, release) in self.all().flatten().enumerate() {
            let Release { name, version, .. } = &release;
            let (stem, depends) = (
                format!("{name}-{version}-h0_0"),
                release.spelled(|name, low, high| format!("{name} >={low},<{high}")),
            );
            let mut record = json!({
                "name": name, "version": version, "build": "h0_0", "build_number": 0, "depends": depends, "license": "MIT",
                "subdir": "linux-64", "timestamp": 1_700_000_000_000_u64,
            });
            let bytes = release.file(&folder.join(format!("linux-64/{stem}.conda")), || {
                let paths = json!({ "paths_version": 1, "paths": [{ "_path": name, "path_type": "hardlink", "sha256": sha256(&release.filling), "size_in_bytes": release.filling.len() }] });
                let info = tar(&[("info/index.json", record.to_string().as_bytes()), ("info/paths.json", paths.to_string().as_bytes()), ("info/files", name.as_bytes())]);
                let [info, content] = [info, tar(&[(name, &release.filling)])].map(|tar| zstd::bulk::compress(&tar, 1).unwrap());
                let format = br#"{"conda_pkg_format_version":2}"#;
                zip(&[("metadata.json", format), (&format!("pkg-{stem}.tar.zst"), &content), (&format!("info-{stem}.tar.zst"), &info)])
            });
            (record["sha256"], record["md5"], record["size"]) =
                (sha256(&bytes).into(), hex(md5::Md5::digest(&bytes)).into(), bytes.len().into());
            index
                .write_all(format!(r#"{}"{stem}.conda":{record}"#, if number == 0 { "" } else { "," }).as_bytes())
                .unwrap();
        }
        write!(index, "}}}}").unwrap();
    }

    /// The suite is `stable`. Its `Release` still needs a signature.
    fn apt(&self, folder: &Path) {
        let mut list = String::new();
        for release in self.all().flatten() {
            let Release { name, version, .. } = &release;
            let needs = release.spelled(|name, low, high| format!("{name} (>= {low}), {name} (<< {high})")).join(", ");
            let depends = if needs.is_empty() { needs } else { format!("Depends: {needs}\n") };
            let control = format!(
                "Package: {name}\nVersion: {version}\nArchitecture: amd64\nMaintainer: -\nSection: misc\n{depends}Description: a\n"
            );
            let path = format!("pool/main/{}/{name}/{name}_{version}_amd64.deb", &name[..1]);
            let bytes = release.file(&folder.join(&path), || {
                let (control, data) =
                    (gzip(&tar(&[("control", control.as_bytes())])), gzip(&tar(&[(name, &release.filling)])));
                let mut deb = Vec::from(b"!<arch>\n");
                for (member, bytes) in
                    [("debian-binary", &b"2.0\n"[..]), ("control.tar.gz", &control), ("data.tar.gz", &data)]
                {
                    deb.extend(
                        format!("{member:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", 0, 0, 0, 100_644, bytes.len()).bytes(),
                    );
                    deb.extend(bytes.iter().chain(&b"\n"[..bytes.len() % 2]));
                }
                deb
            });
            list += &format!("{control}Filename: {path}\nSize: {}\nSHA256: {}\n\n", bytes.len(), sha256(&bytes));
        }
        let mut release = String::from(
            "Origin: Example\nSuite: stable\nCodename: stable\nDate: Mon, 01 Jan 2024 00:00:00 UTC\nComponents: main\nArchitectures: amd64\nSHA256:\n",
        );
        for (path, bytes) in
            [("main/binary-amd64/Packages.gz", gzip(list.as_bytes())), ("main/binary-amd64/Packages", list.into())]
        {
            release += &format!(" {} {} {path}\n", sha256(&bytes), bytes.len());
            put(&folder.join("dists/stable").join(path), bytes);
        }
        put(&folder.join("dists/stable/Release"), release);
    }
}
