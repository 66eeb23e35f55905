//! Python, with real pip and uv.

mod clients;
mod formats;
mod gaps;
mod machines;
mod projects;
mod services;
mod serving;
mod settings;
mod stand_in;

use std::fs;
use std::io::{Cursor, Write};

use serde_json::{Value, json};

use crate::support::{Reply, Run, Seen, Upstream, World, sha256, tools_dir};

/// The Python that the clients run on, such as `3.11`.
pub fn host_python(world: &World) -> String {
    let python = tools_dir().join("pypi-clients/bin/python");
    world.command(python).args(["-c", "import sys; print('%d.%d' % sys.version_info[:2], end='')"]).ok().stdout
}

/// A manifest for this machine. `pypi` goes in its `[pypi]` section.
fn host_manifest(world: &World, top: &str, pypi: &str) {
    let (arch, python) = (std::env::consts::ARCH, host_python(world));
    world.manifest(format!("platforms = [\"linux-{arch}\"]\n{top}\n[pypi]\npython = [\"{python}\"]\n{pypi}"));
}

/// Shell lines that set `$PYTHON`, and make `pip ENVIRONMENT ARGUMENTS…` install into a new environment.
pub fn prelude() -> String {
    let python = tools_dir().join("pypi-clients/bin/python");
    format!(
        "export PYTHON='{0}' UV_PYTHON='{0}' PIP_NO_COMPILE=0\n\
         pip() {{ \"$PYTHON\" -m venv --without-pip \"$1\"; into=$1; shift; \"$PYTHON\" -m pip --python \"$into\" \"$@\"; }}\n",
        python.display()
    )
}

pub fn copy_real_packages(world: &World, folder: &str) {
    world
        .sh(format!("mkdir -p {folder} && cp '{}'/* {folder}", tools_dir().join("pypi-packages/files").display()))
        .ok();
}

/// Writes a wheel, whose module has its file name in `FILE`, and gives its SHA-256.
pub fn wheel(world: &World, path: &str, fields: &str) -> String {
    let file = path.rsplit('/').next().unwrap();
    let [name, version, ..] = file.split('-').collect::<Vec<_>>()[..] else { panic!("{file}") };
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let info = format!("{name}-{version}.dist-info");
    for (member, text) in [
        (format!("{name}.py"), format!("FILE = '{file}'\n")),
        (format!("{info}/METADATA"), format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{fields}")),
        (format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".into()),
        (format!("{info}/RECORD"), String::new()),
    ] {
        zip.start_file(member, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    let bytes = zip.finish().unwrap().into_inner();
    world.write(path, &bytes);
    sha256(bytes)
}

/// Writes `up/NAME-VERSION-py3-none-any.whl`.
pub fn pure(world: &World, stem: &str, requires: &[&str]) -> String {
    let fields: String = requires.iter().map(|line| format!("Requires-Dist: {line}\n")).collect();
    wheel(world, &format!("up/{stem}-py3-none-any.whl"), &fields)
}

/// Writes `up/STEM.tar.gz`.
pub fn sdist(world: &World, stem: &str, members: &[(&str, &str)]) {
    members.iter().for_each(|(path, text)| world.write(format!("trees/{stem}/{path}"), text));
    world.sh(format!("mkdir -p up && tar czf up/{stem}.tar.gz -C trees {stem}")).ok();
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Speaks {
    Html,
    /// With dates: version N of anything is from the year 2020 + N.
    Json,
    /// HTML with no hashes, as a web server lists a folder.
    Listing,
}

/// The path of a file on [`index`], laid out as on the public index.
fn path_of(file: &str, digest: &str) -> String {
    format!("packages/{}/{}/{}/{file}", &digest[..2], &digest[2..4], &digest[4..])
}

/// An index at `/simple` over the files in a folder. It wants this `Authorization` if one is given.
fn guarded_index(world: &World, folder: &str, speaks: Speaks, credential: Option<&'static str>) -> Upstream {
    Upstream::start(answers(world, folder, speaks, credential))
}

fn answers(
    world: &World,
    folder: &str,
    speaks: Speaks,
    credential: Option<&'static str>,
) -> impl Fn(&Seen) -> Reply + use<> {
    let folder = world.path(folder);
    move |seen| {
        let path = seen.path();
        if seen.header("authorization") != credential {
            return Reply::status(401);
        }
        let Some(project) = path.strip_prefix("/simple/") else {
            return fs::read(folder.join(path.rsplit('/').next().unwrap())).map_or(Reply::status(404), Reply::ok);
        };
        let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let files = names.filter_map(|file| {
            let (name, version) = file.split_once('-')?;
            (format!("{}/", name.replace('_', "-")) == project).then(|| {
                let digest = sha256(fs::read(folder.join(&file)).unwrap());
                let (url, time) =
                    (format!("../../{}", path_of(&file, &digest)), format!("202{}-01-01T00:00:00.5Z", &version[..1]));
                json!({ "filename": file, "url": url, "hashes": { "sha256": digest }, "upload-time": time })
            })
        });
        let files: Vec<_> = files.collect();
        let anchor = |file: &Value| {
            let fragment = format!("#sha256={}", file["hashes"]["sha256"].as_str().unwrap());
            let (url, fragment) = (file["url"].as_str().unwrap(), if speaks == Speaks::Html { &fragment } else { "" });
            format!(
                "<a href=\"{}{fragment}\">{}</a><br/>\n",
                url.replace('+', "%2B"),
                file["filename"].as_str().unwrap()
            )
        };
        match speaks {
            _ if files.is_empty() => Reply::status(404),
            Speaks::Json => Reply::ok(
                json!({ "meta": { "api-version": "1.0" }, "name": project.trim_end_matches('/'), "files": files })
                    .to_string(),
            )
            .header("Content-Type", "application/vnd.pypi.simple.v1+json"),
            _ => Reply::ok(files.iter().map(anchor).collect::<String>()).header("Content-Type", "text/html"),
        }
    }
}

/// An index over `up/`, and the manifest's line for it.
pub fn index(world: &World, speaks: Speaks) -> (Upstream, String) {
    let upstream = guarded_index(world, "up", speaks, None);
    let line = format!("upstream = \"{}/simple\"\n", upstream.url);
    (upstream, line)
}

/// The names of the files that `sealift.lock` pins.
fn locked(world: &World) -> Vec<String> {
    let lock = world.read("sealift.lock");
    let lines = lock.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut names: Vec<_> = lines.filter_map(|line| Some(line["name"].as_str()?.to_owned())).collect();
    names.sort();
    names
}

/// The same, as `NAME-VERSION` for wheels that fit everywhere.
fn locked_stems(world: &World) -> String {
    locked(world).join(" ").replace("-py3-none-any.whl", "")
}

/// The members of an sdist whose own backend needs `requires`, runs `code`, and gives a wheel that holds nothing.
pub fn self_built(name: &str, requires: &[&str], code: &str) -> [(&'static str, String); 3] {
    let metadata = format!("Metadata-Version: 2.2\nName: {name}\nVersion: 1.0\n");
    let backend = format!(
        "import zipfile\ndef build_wheel(folder, *rest, **more):\n    {code}\n    file = '{name}-1.0-py3-none-any.whl'\n    \
         with zipfile.ZipFile(folder + '/' + file, 'w') as wheel:\n        \
         for member, text in ('METADATA', {metadata:?}), ('WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n'), ('RECORD', ''):\n            \
         wheel.writestr('{name}-1.0.dist-info/' + member, text)\n    return file\nbuild_editable = build_wheel\n"
    );
    let system = format!("[build-system]\nrequires = {requires:?}\nbuild-backend = 'backend'\nbackend-path = ['.']\n");
    [("PKG-INFO", metadata), ("backend.py", backend), ("pyproject.toml", system)]
}

fn self_built_sdist(world: &World, name: &str, requires: &[&str], code: &str) {
    let members = self_built(name, requires, code);
    sdist(world, &format!("{name}-1.0"), &members.each_ref().map(|(path, text)| (*path, text.as_str())));
}

/// Writes `app/pyproject.toml`, for this machine's Python and later ones.
fn app(world: &World, dependencies: &[&str], rest: &str) {
    let python = host_python(world);
    let head = format!(
        "[project]\nname = 'app'\nversion = '1.0'\nrequires-python = '>={python}'\ndependencies = {dependencies:?}"
    );
    world.write("app/pyproject.toml", format!("{head}\n{rest}"));
}

/// Runs a script in `app/` on the connected side, where `index` is the default one.
fn as_author(world: &World, index: &Upstream, script: &str) {
    let settings = format!("export UV_DEFAULT_INDEX={}/simple UV_NO_CACHE=1", index.url);
    world.sh(format!("{}{settings}; cd app; {script}; rm -rf .venv", prelude())).ok();
}

fn in_app(script: &str) -> String {
    format!("{}cd app; {script}", prelude())
}
