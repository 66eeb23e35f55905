//! `${NAME}` in a project's files: its value is used for fetching, and is written nowhere.

use std::fs;

use serde_json::json;

use crate::npm::{integrity, package};
use crate::pypi::{prelude, wheel};
use crate::support::{Outcome, Reply, Run, Upstream, World, sha256};

const WHEEL: &str = "a-1.0-py3-none-any.whl";
const TARBALL: &str = "a/-/a-1.0.0.tgz";

/// Searches the lock and both stores, which hold every page, the snapshot and what the SBOM is made of.
#[track_caller]
pub fn assert_kept_out(world: &World, secret: &str) {
    assert!(!world.list("depot/blobs").is_empty());
    let found = world.command("grep").args(["-rliF", secret, "sealift.lock", "builder", "depot"]).run();
    assert_eq!((found.stdout.as_str(), found.code), ("", 1), "{}", found.stderr);
    world.depot("sbom agents").ok().never_says(secret);
}

/// A Python index and an npm registry for the package `a`, behind any token that starts with `hunter`.
struct Private {
    index: Upstream,
    /// Another host, which has the files under `/dl/TOKEN/`.
    files: Upstream,
    wheel_sha256: String,
}

impl Private {
    fn start(world: &World) -> Self {
        let wheel_sha256 = wheel(world, &format!("up/{WHEEL}"), "");
        let bytes = fs::read(world.path(format!("up/{WHEEL}"))).unwrap();
        let files = Upstream::start_at("127.0.0.2", move |seen| match seen.path() {
            path if !path.starts_with("/dl/hunter") => Reply::status(403),
            path if path.ends_with(WHEEL) => Reply::ok(bytes.clone()),
            _ => Reply::ok(package("a", "1.0.0")),
        });
        let (elsewhere, digest) = (files.url.clone(), wheel_sha256.clone());
        let index = Upstream::start(move |seen| {
            let path = seen.path();
            let bearer = seen.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
            let echo = |token: &str| {
                let token = percent_encoding::utf8_percent_encode(token, percent_encoding::NON_ALPHANUMERIC);
                format!("{elsewhere}/dl/{token}")
            };
            let Some(rest) = path.strip_prefix("/moved/") else {
                return Reply::status(302).header("Location", format!("/moved{}", seen.target));
            };
            if !bearer.unwrap_or(rest).starts_with("hunter") {
                Reply::status(403)
            } else if let Some(token) = rest.strip_suffix("/simple/a/") {
                Reply::ok(format!("<a href='{}/{WHEEL}#sha256={digest}'>{WHEEL}</a>", echo(token)))
                    .header("Content-Type", "text/html")
            } else if rest.ends_with(TARBALL) {
                Reply::ok(package("a", "1.0.0"))
            } else if let Some(token) = rest.strip_suffix("/a") {
                let tarball = format!("{}/a.tgz", echo(bearer.unwrap_or(token)));
                let dist = json!({ "tarball": tarball, "integrity": integrity(&package("a", "1.0.0")) });
                let versions = json!({ "1.0.0": { "name": "a", "version": "1.0.0", "dist": dist } });
                Reply::ok(json!({ "name": "a", "dist-tags": { "latest": "1.0.0" }, "versions": versions }).to_string())
            } else {
                Reply::status(404)
            }
        });
        Self { index, files, wheel_sha256 }
    }

    fn host(&self) -> &str {
        self.index.url.trim_start_matches("http://")
    }

    fn was_asked_for(&self, text: &str) -> bool {
        self.index.seen().iter().chain(&self.files.seen()).any(|seen| seen.path().contains(text))
    }
}

fn with_token(mut command: std::process::Command, token: &str) -> Outcome {
    command.env("TOKEN", token).run().never_says("hunter")
}

fn package_lock(world: &World, resolved: Option<String>) {
    let entry = json!({ "version": "1.0.0", "resolved": resolved, "integrity": integrity(&package("a", "1.0.0")) });
    let project = json!({ "dependencies": { "a": "1" } });
    world.write("package.json", project.to_string());
    world.write(
        "package-lock.json",
        json!({ "lockfileVersion": 3, "packages": { "": project, "node_modules/a": entry } }).to_string(),
    );
}

/// Locks with one token, and builds on an empty store with none and then with another.
fn lock_and_rotate(world: &World, private: &Private, asker: &str) {
    let said = format!("{asker} asks for the variable TOKEN, for {}\n", private.host());
    with_token(world.sealift("lock --store first"), "hunter2+a/b=").exits(0).says(&said);
    assert!(world.read("sealift.lock").contains("/${TOKEN"), "{asker}: {}", world.read("sealift.lock"));
    world.build("--locked").run().exits(1).says("needs the variable TOKEN, which is not set");
    with_token(world.build("--locked"), "hunter3+c").exits(0);
    assert!(private.was_asked_for("hunter3+c"), "{asker}");
    world.depot("import out").ok();
    assert_kept_out(world, "hunter");
    world.build("--locked").ok().says("unchanged since release 1");
}

#[test]
fn python_inputs_keep_the_placeholder_and_fetch_with_the_value_of_the_day() {
    for asker in
        ["requirements.txt:1", "loose-requirements.txt:1", "url-requirements.txt:1", "Pipfile.lock", "pyproject.toml"]
    {
        let world = World::new();
        let private = Private::start(&world);
        let (index, hash) =
            (format!("{}/${{TOKEN}}/simple", private.index.url), format!("sha256:{}", private.wheel_sha256));
        world.write("requirements.txt", format!("--index-url {index}\na==1.0 --hash={hash}\n"));
        world.write("loose-requirements.txt", format!("--index-url {index}\na\n"));
        world.write("url-requirements.txt", format!("--no-index --find-links {index}/a/\na\n"));
        let meta = json!({ "pipfile-spec": 6, "sources": [{ "url": index }] });
        world.write(
            "Pipfile.lock",
            json!({ "_meta": meta, "default": { "a": { "version": "==1.0", "hashes": [hash] } } }).to_string(),
        );
        world.write("pyproject.toml", format!("[[tool.pdm.source]]\nname = 'pypi'\nurl = '{index}'\n"));
        let head = "[metadata]\nlock_version = '4.5'\nstrategy = ['inherit_metadata']";
        world.write(
            "pdm.lock",
            format!(
                "{head}\n[[package]]\nname = 'a'\nversion = '1.0'\nfiles = [{{ file = '{WHEEL}', hash = '{hash}' }}]"
            ),
        );
        let lock = asker.trim_end_matches(":1").replace("pyproject.toml", "pdm.lock");
        world.manifest(format!("locks = ['{lock}']\n[pypi]\npython = ['3.12']"));
        lock_and_rotate(&world, &private, asker);
    }
}

#[test]
fn pip_installs_the_untouched_file_under_stand_in_with_the_variable_unset() {
    let world = World::new();
    let private = Private::start(&world);
    let index = format!("{}/${{TOKEN}}/simple", private.index.url);
    world.write("requirements.txt", format!("--index-url {index}\na==1.0\n"));
    world.manifest("locks = ['requirements.txt']");
    with_token(world.build(""), "hunter2").exits(0).says("warning: requirements.txt puts ${TOKEN} in a path on");
    world.depot("import out").ok();
    let script = format!("{}no_proxy= NO_PROXY= pip env install -r requirements.txt", prelude());
    world.sandbox_serving("--stand-in --only agents", script).ok().says("installed a-1.0");
    world.sandbox(format!("{}pip other install a", prelude())).ok().says("installed a-1.0");
}

#[test]
fn javascript_settings_keep_the_placeholder_and_fetch_with_the_value_of_the_day() {
    for (asker, settings, wants) in [
        (".npmrc:1", "registry=URL", "locks = ['package-lock.json']"),
        (".yarnrc.yml", "npmRegistryServer: 'URL'", "locks = ['package-lock.json']"),
        ("bunfig.toml", "[install]\nregistry = 'URL'", "locks = ['package-lock.json']"),
        (".npmrc:1", "registry=URL", "[npm]\npackages = ['a']"),
    ] {
        let world = World::new();
        let private = Private::start(&world);
        let file = asker.trim_end_matches(":1");
        world.write(file, settings.replace("URL", &format!("{}/${{TOKEN}}/", private.index.url)));
        package_lock(&world, None);
        world.manifest(wants);
        lock_and_rotate(&world, &private, asker);
        fs::remove_file(world.path(file)).unwrap();
        assert_eq!(world.sandbox("npm ci >&2 && node -p 'require(\"a\")'").ok().stdout, "a@1.0.0\n");
    }
}

#[test]
fn a_credential_that_a_registry_repeats_in_a_path_is_kept_out() {
    let world = World::new();
    let private = Private::start(&world);
    world
        .write(".npmrc", format!("registry={}/npm/\n//{}/:_authToken=${{TOKEN}}\n", private.index.url, private.host()));
    world.manifest("[npm]\npackages = ['a']");
    let said = format!(".npmrc:2 asks for the variable TOKEN, for {}", private.host());
    with_token(world.build(""), "hunter2").exits(0).says(&said);
    assert!(private.was_asked_for("/dl/hunter2/"));
    world.build("--locked --store empty").run().exits(1).says("needs the variable TOKEN, which is not set");
    world.depot("import out").ok();
    assert_kept_out(&world, "hunter");
}

#[test]
fn of_a_variable_that_is_a_whole_url_only_the_host_is_kept() {
    let world = World::new();
    let private = Private::start(&world);
    world.write("requirements.txt", "--index-url ${TOKEN}\na==1.0\n");
    world.manifest("locks = ['requirements.txt']\n[pypi]\npython = ['3.12']");
    let url = format!("http://user:hunter1@{}/hunter2/simple/", private.host());
    with_token(world.build(""), &url).exits(0).says(&format!("TOKEN, for {}", private.host()));
    assert!(world.read("sealift.lock").contains(&format!("\"{}/${{TOKEN}}/simple/\"", private.index.url)));
    world.depot("import out").ok();
    assert_kept_out(&world, "hunter");
    world.build("--locked").run().exits(2).says("asks for the variable TOKEN").says("it is not set");
}

#[test]
fn a_lock_that_spells_the_value_out_gets_a_warning_and_a_public_variable_is_filled_in() {
    let world = World::new();
    let private = Private::start(&world);
    world.write(".npmrc", format!("registry={}/${{TOKEN}}/", private.index.url));
    package_lock(&world, Some(format!("{}/hunter2/{TARBALL}", private.index.url)));
    world.manifest("locks = ['package-lock.json']");
    with_token(world.build(""), "hunter2")
        .exits(0)
        .says("an input spells out the secret in")
        .says("`public-variables`");
    world.depot("import out").ok();
    assert_kept_out(&world, "hunter");
    let install = "npm ci >&2 && node -p 'require(\"a\")'";
    let edited = format!("cp package*.json ~; cd; sed -i 's/hunter2/${{TOKEN}}/' package-lock.json; {install}");
    assert_eq!(world.sandbox(edited).ok().stdout, "a@1.0.0\n");

    world.manifest("locks = ['package-lock.json']\npublic-variables = ['TOKEN']");
    world.build("").env("TOKEN", "hunter2").ok().says("asks for the variable TOKEN").never_says("warning");
    world.depot("import out").ok();
    assert_eq!(world.sandbox(install).ok().stdout, "a@1.0.0\n");
}

#[test]
fn no_error_and_no_tools_output_shows_a_value() {
    let world = World::new();
    let private = Private::start(&world);
    let index = format!("{}/${{TOKEN}}/simple", private.index.url);
    let broken =
        Upstream::start(|seen| Reply::status(302).header("Location", format!("ftp://127.0.0.1{}", seen.target)));
    world.write(".npmrc", format!("registry={}/${{TOKEN}}/", private.index.url));
    for (lines, npm, problem) in [
        (format!("-i {index}\nabsent==1"), "", "is not on"),
        (format!("-i {}/refused/${{TOKEN}}\na==1", private.index.url), "", "/moved/refused/${TOKEN}/a/ answered 403"),
        (format!("-i {}/${{TOKEN}}\na", broken.url), "", "`uv` could not"),
        ("--${TOKEN}".into(), "", "`--${TOKEN}` is not an option"),
        ("a==1 --hash=${TOKEN}".into(), "", "`${TOKEN}` is not a hash"),
        ("-r ${TOKEN}".into(), "", "cannot read"),
        (String::new(), "'absent'", "/${TOKEN}/absent"),
    ] {
        world.write("requirements.txt", lines);
        world.manifest(format!("locks = ['requirements.txt']\n[pypi]\npython = ['3.12']\n[npm]\npackages = [{npm}]"));
        let outcome = with_token(world.sealift("plan --json --retries 0"), "hunter2+x").says(problem);
        assert!(outcome.code != 0 && outcome.stderr.contains("${TOKEN}"), "{}", outcome.text());
    }
}

#[test]
fn another_index_cannot_have_the_value_sent_to_it() {
    let world = World::new();
    let private = Private::start(&world);
    let digest = sha256("other");
    let other = Upstream::start(move |seen| match seen.path().as_str() {
        "/simple/b/" => Reply::ok(format!("<a href='/${{TOKEN}}/b-1.0-py3-none-any.whl#sha256={digest}'></a>")),
        _ => Reply::status(404),
    });
    let indexes = format!("-i {}/simple\n--extra-index-url {}/${{TOKEN}}/simple", other.url, private.index.url);
    world.write("requirements.txt", format!("{indexes}\nb==1.0 --hash=sha256:{}", sha256("other")));
    world.manifest("locks = ['requirements.txt']\n[pypi]\npython = ['3.12']");
    with_token(world.sealift("lock"), "hunter2").exits(0);
    with_token(world.build("--locked"), "hunter2").exits(1).says("404");
    let asked = Vec::from_iter(other.seen().iter().map(|seen| seen.path()));
    // The link is looked up once more, in case it was signed.
    assert_eq!(asked, ["/simple/b/", "/${TOKEN}/b-1.0-py3-none-any.whl"].repeat(2));
}

#[test]
fn a_variable_that_gives_a_version_is_filled_in_and_pins_hides_the_others() {
    let world = World::empty();
    let url = "https://files.example.test/${TOKEN}/${VERSION}/b-${VERSION}-py3-none-any.whl";
    world.write("requirements.txt", format!("a==${{VERSION}}\n{url}\n"));
    let mut pins = world.sealift("pins requirements.txt");
    pins.env("VERSION", "1.0");
    assert_eq!(
        with_token(pins, "hunter2").exits(0).stdout,
        "pkg:pypi/a@1.0\npkg:pypi/b@1.0?download_url=https:%2F%2Ffiles.example.test%2F$%7BTOKEN%7D%2F1.0%2Fb-1.0-py3-none-any.whl\n"
    );
}

#[test]
fn a_conda_token_is_known_by_its_shape_in_any_url() {
    let world = World::new();
    let token = "ab-01234567-89ab-cdef-0123-456789abcdef";
    world.write(format!("up/api/t/{token}/notes.txt"), "text");
    let upstream = Upstream::of_folder(world.path("up"));
    world.manifest(format!("[[file]]\nurl = '{}/api/t/{token}/notes.txt'", upstream.url));
    world.sealift("lock --store first").ok().says("/api/t/${conda-token}/").never_says(token);
    world.deliver("--locked").never_says(token);
    assert_kept_out(&world, token);
}
