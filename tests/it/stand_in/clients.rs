//! Lock files that their clients follow to the original addresses. Each installs untouched.

use base64::Engine;
use serde_json::json;
use sha2::Digest;

use super::STAND_IN;
use crate::support::{Run, World, sha256, tools_dir};

const SIX: &str = "six-1.17.0-py2.py3-none-any.whl";
const IMPORT_SIX: &str = "python -c 'import six; print(\"six\", six.__version__)'";

/// Puts a real package in `downloads/`, and gives its bytes.
fn download(world: &World, path: &str) -> Vec<u8> {
    let bytes = std::fs::read(tools_dir().join(path)).expect("tests/run fetches this");
    world.write(format!("downloads/{}", path.rsplit('/').next().unwrap()), &bytes);
    bytes
}

pub fn integrity(tarball: &[u8]) -> String {
    format!("sha512-{}", base64::engine::general_purpose::STANDARD.encode(sha2::Sha512::digest(tarball)))
}

fn manifest(world: &World, lock: &str) {
    world.manifest(format!(
        "platforms = ['linux-{}']\nlocks = ['app/{lock}']\nfrom = ['downloads']",
        std::env::consts::ARCH
    ));
}

/// Installs under stand-in with no miss, and gives what was printed.
#[track_caller]
fn install(world: &World, lock: &str, script: &str) -> String {
    let before = world.read(format!("app/{lock}"));
    let said = world.sandbox_serving(&format!("{STAND_IN} --miss-log missed"), format!("cd app\n{script}")).ok().text();
    assert_eq!((world.read(format!("app/{lock}")), world.read("missed")), (before, String::new()));
    said
}

/// The same, after a build from the lock alone. Then `rehearse` must pass with a client of its own choice.
#[track_caller]
fn carry_and_install(world: &World, lock: &str, script: &str) -> String {
    manifest(world, lock);
    world.deliver("--offline");
    world.sealift("rehearse --offline --stand-in").ok().says(&format!("passed         app/{lock} with"));
    install(world, lock, script)
}

/// The wheel as a lock lists it, on a host other than its index's.
fn six_at_its_url(world: &World) -> (String, String) {
    let digest = sha256(download(world, &format!("pypi-packages/files/{SIX}")));
    (format!("https://files.example.test/packages/{}/{}/{}/{SIX}", &digest[..2], &digest[2..4], &digest[4..]), digest)
}

const PROJECT: &str =
    "[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \">=3.9\"\ndependencies = [\"six\"]\n";

#[test]
fn poetry_installs_its_lock_of_the_default_index() {
    let world = World::new();
    six_at_its_url(&world);
    world.write("app/pyproject.toml", format!("{PROJECT}[tool.poetry]\npackage-mode = false"));
    world.manifest("[pypi]\nfolders = ['downloads']");
    world.deliver("--offline");
    world.sandbox_serving(STAND_IN, "cd app && poetry lock").ok();
    assert!(!world.read("app/poetry.lock").contains("192.0.2.1"));
    assert!(
        carry_and_install(&world, "poetry.lock", &format!("poetry install && poetry run {IMPORT_SIX}"))
            .contains("six 1.17.0")
    );
}

#[test]
fn uv_syncs_its_lock_with_no_settings() {
    let world = World::new();
    let (index, (url, digest)) = ("https://pypi.example.test/simple", six_at_its_url(&world));
    world.write("app/pyproject.toml", format!("{PROJECT}[[tool.uv.index]]\nurl = \"{index}\"\ndefault = true"));
    let lock = format!(
        r#"version = 1
requires-python = ">=3.9"
[[package]]
name = "app"
version = "1"
source = {{ virtual = "." }}
dependencies = [{{ name = "six" }}]
metadata = {{ requires-dist = [{{ name = "six" }}] }}
[[package]]
name = "six"
version = "1.17.0"
source = {{ registry = "{index}" }}
wheels = [{{ url = "{url}", hash = "sha256:{digest}" }}]
"#
    );
    world.write("app/uv.lock", lock);
    let script = format!("! grep -r preview ~/.config/uv || exit; uv sync --locked && .venv/bin/{IMPORT_SIX}");
    assert!(carry_and_install(&world, "uv.lock", &script).contains("six 1.17.0"));
}

#[test]
fn pip_installs_pylock() {
    let world = World::new();
    let (url, digest) = six_at_its_url(&world);
    let package =
        format!("name = 'six'\nversion = '1.17.0'\nwheels = [{{ url = '{url}', hashes = {{ sha256 = '{digest}' }} }}]");
    world.write("app/pylock.toml", format!("lock-version = '1.0'\ncreated-by = 'hand'\n[[packages]]\n{package}\n"));
    let bin = tools_dir().join("pypi-clients/bin");
    let script = format!(
        "PATH='{}':$PATH; python -m pip install --target lib -r pylock.toml && cd lib && {IMPORT_SIX}",
        bin.display()
    );
    assert!(carry_and_install(&world, "pylock.toml", &script).contains("six 1.17.0"));
}

const USE_IS_NUMBER: &str = "node -p '\"answer \" + require(\"is-number\")(5)'";

#[test]
fn yarn_classic_installs_its_lock() {
    let world = World::new();
    let integrity = integrity(&download(&world, "npm/packages/is-number-6.0.0.tgz"));
    world.write("app/package.json", json!({ "dependencies": { "is-number": "^6" } }).to_string());
    let url = "https://yarn.example.test/is-number/-/is-number-6.0.0.tgz";
    let entry = format!("is-number@^6:\n  version \"6.0.0\"\n  resolved \"{url}\"\n  integrity {integrity}\n");
    world.write("app/yarn.lock", format!("# yarn lockfile v1\n\n\n{entry}"));
    let script = format!("yarn install --frozen-lockfile --cache-folder ~/cache && {USE_IS_NUMBER}");
    assert!(carry_and_install(&world, "yarn.lock", &script).contains("answer true"));
}

#[test]
fn npm_installs_a_forges_tarball() {
    let world = World::new();
    let integrity = integrity(&download(&world, "npm/packages/is-number-6.0.0.tgz"));
    let url = "https://forge.example.test/owner/is-number/tar.gz/98e8ff1";
    let project = json!({ "dependencies": { "is-number": url } });
    let entry = json!({ "version": "6.0.0", "resolved": url, "integrity": integrity });
    world.write("app/package.json", project.to_string());
    let lock = json!({ "lockfileVersion": 3, "packages": { "": project, "node_modules/is-number": entry } });
    world.write("app/package-lock.json", lock.to_string());
    assert!(
        carry_and_install(&world, "package-lock.json", &format!("npm ci && {USE_IS_NUMBER}")).contains("answer true")
    );
}

#[test]
fn micromamba_installs_an_explicit_list() {
    let (world, tools) = (World::new(), tools_dir().join("conda"));
    let export = "mkdir app downloads; micromamba env export --explicit --md5 -p \"$0/envs/jq\" >app/explicit.txt
        sed -n 's|^http.*/||; s|#[0-9a-f]*$||p' app/explicit.txt | while read -r file; do find \"$0/pkgs\" -name \"$file\" -exec cp {} downloads ';'; done";
    world.sh(export).arg(tools).ok();
    let script = "micromamba create -qy -p ~/env -f explicit.txt && ~/env/bin/jq -n '6000 + 869'";
    assert!(carry_and_install(&world, "explicit.txt", script).contains("6869"));
}
