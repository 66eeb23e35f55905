//! What every ecosystem must do. Each folder of `src/builder/ecosystems` needs a sample, or these tests fail.

mod samples;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use self::samples::{SAMPLES, Sample};
use crate::lock_readers;
use crate::support::{Outcome, Reply, Run, Seen, Upstream, World};
use crate::variables::assert_kept_out;

const PASSWORD: &str = "hunter2";
/// `user:hunter2`, as a request has it.
const ENCODED: &str = "dXNlcjpodW50ZXIy";

/// From this request on, counted from zero, the upstream gives this answer.
type Fault = Option<(usize, Reply)>;

/// A sample's project, with an upstream that serves `up/` to those who know the password.
struct Project {
    world: World,
    manifest: String,
    upstream: Upstream,
    fault: Arc<Mutex<Fault>>,
}

fn serve(folder: &Path, seen: &Seen) -> Reply {
    if seen.header("authorization") != Some(&format!("Basic {ENCODED}")) {
        return Reply::status(401).header("WWW-Authenticate", "Basic realm=\"up\"");
    }
    let path = folder.join(&seen.path()[1..]);
    match (fs::read(&path), fs::read(path.join("index.html"))) {
        (Ok(file), _) => Reply::ok(file),
        (_, Ok(index)) => Reply::ok(index).header("Content-Type", "text/html"),
        _ => Reply::status(404),
    }
}

impl Project {
    fn new(sample: &Sample) -> Self {
        Self::with_url(sample, |url| url)
    }

    /// `spell` may change the URL that the project's files have for the upstream.
    fn with_url(sample: &Sample, spell: fn(String) -> String) -> Self {
        let (world, fault) = (World::new(), Arc::<Mutex<Fault>>::default());
        let (folder, planned) = (world.path("up"), fault.clone());
        let upstream = Upstream::start(move |seen| {
            match &mut *planned.lock().unwrap() {
                Some((0, reply)) => return reply.clone(),
                Some((before, _)) => *before -= 1,
                None => {}
            }
            serve(&folder, seen)
        });
        let manifest = (sample.write)(&world, &spell(upstream.url.replace("//", &format!("//user:{PASSWORD}@"))));
        world.manifest(&manifest);
        Self { world, manifest, upstream, fault }
    }

    /// Builds as if for the first time, and checks that the password is neither shown nor stored.
    fn build_anew(&self) -> Outcome {
        self.world.sh("rm -rf builder out sealift.lock").ok();
        let outcome = self.world.build("--verbose --retries 0").run().never_says(PASSWORD).never_says(ENCODED);
        let search = format!("touch sealift.lock; grep -rlF -e {PASSWORD} -e {ENCODED} sealift.lock builder");
        assert_eq!(self.world.sh(search).run().exits(1).stdout, "");
        outcome
    }
}

/// The purls that a lock has for one ecosystem.
fn pins(lock: &str, sample: &Sample) -> Vec<String> {
    let lines = lock.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let own = lines.filter(|line| line["ecosystem"] == sample.name);
    own.filter_map(|line| line["purl"].as_str().map(String::from)).collect()
}

fn keep_holds_on_to_what_the_manifest_no_longer_names(sample: &Sample) {
    let Project { world, upstream: _upstream, .. } = Project::new(sample);
    world.build("").ok();
    let pinned = pins(&world.read("sealift.lock"), sample);
    world.manifest("keep = '90d'");
    for arguments in ["", "--upgrade", "--locked"] {
        world.deliver(arguments).never_says("no longer installable");
        assert_eq!(pins(&world.read("sealift.lock"), sample), pinned);
    }
    world.write("sealift.lock", crate::keep::aged(&world.read("sealift.lock")));
    world.build("").ok().says("no longer installable");
    assert_eq!(world.read("sealift.lock").lines().count(), 1);
}

fn an_index_is_enough_for_a_delta(sample: &Sample) {
    let Project { world, manifest, upstream, .. } = Project::new(sample);
    world.deliver("");
    world.sealift("pack agents --index --out index").ok();
    world.write("new", "new");
    world.manifest(format!("{manifest}\n[[file]]\npath = 'new'"));
    let expected = world.sealift("build --keys keys --json --out whole").ok().json();
    world.sh("rm -rf builder").ok();
    let asked = upstream.seen().len();
    world.sealift("restore --keys keys index/agents.1.sealift-index").ok().says("agents.1 can be the base of a delta");
    assert_eq!(world.deliver_json("--since 1")["snapshot"], expected["snapshot"]);
    assert_eq!((upstream.seen().len(), world.active()), (asked, Some(2)));
}

fn the_same_lock_gives_the_same_snapshot(sample: &Sample) {
    let Project { world, manifest, upstream, .. } = Project::new(sample);
    let first = world.build("--json").ok().json();
    let asked = upstream.seen().len();

    // Another engineer has other keys, paths and settings, an empty store, and the files from the first.
    let other = World::new();
    let copy = r#"tar -cC "$0" --exclude=./keys --exclude=./depot --exclude=./out --exclude=./home . | tar -xm
        mv builder/blobs handed; rm -rf builder; chmod -R g+w ."#;
    other.sh(copy).arg(world.path("")).ok();
    other.manifest(format!("from = ['handed']\n{manifest}"));
    let second = other.build("--json --locked --offline --jobs 1").env("TZ", "UTC-13").env("LANG", "C").ok().json();
    assert!(first["snapshot"].is_string(), "{first}");
    assert_eq!(second["snapshot"], first["snapshot"]);
    assert_eq!((other.read("sealift.lock"), upstream.seen().len()), (world.read("sealift.lock"), asked));
}

fn no_secret_is_shown_or_stored(sample: &Sample) {
    let project = Project::new(sample);
    project.build_anew().exits(0).says("verbose: ");
    project.world.depot("import out").ok();
    assert_kept_out(&project.world, PASSWORD);

    let requests = project.upstream.seen().len();
    let elsewhere = format!("{}/gone?token={PASSWORD}", project.upstream.url);
    for reply in [
        Reply::status(401),
        Reply::status(404),
        Reply::status(500),
        Reply::ok("<html>Sign in</html>"),
        Reply { cut_at: Some(1), ..Reply::ok("{}") },
        Reply::status(302).header("Location", elsewhere),
    ] {
        for first_bad in [0, requests / 2, requests - 1] {
            *project.fault.lock().unwrap() = Some((first_bad, reply.clone()));
            let outcome = project.build_anew();
            // A later request may be for something that a build can do without.
            assert!(first_bad > 0 || matches!(outcome.code, 1 | 3), "{}: {outcome:?}", reply.status);
        }
    }
    let mistyped = Project::with_url(sample, |url| url.replace("127.0.0.1:", "127.0.0.1:port"));
    assert!(matches!(mistyped.build_anew().code, 1 | 2));
}

fn a_link_that_leads_out_is_refused(sample: &Sample) {
    let (project, outside) = (Project::new(sample), World::empty());
    let Some(folder_line) = sample.folder_line else {
        project.world.manifest(format!("{}\nfolders = ['local']", project.manifest));
        project.world.sealift("lock").run().exits(2).says("unknown field `folders`");
        return;
    };
    project.world.manifest(format!("{}\n{folder_line}", project.manifest));
    outside.write("private/file", "");
    for (target, problem) in [
        (outside.path("private/file"), "is a link that leads out"),
        (outside.path("private"), "is a link that leads out"),
        (project.world.path("keys/private/release"), "is a signing key"),
    ] {
        project.world.sh(r#"rm -rf local; mkdir -p local/deep; ln -s "$0" local/deep/link"#).arg(target).ok();
        project.world.build("").run().exits(2).says(problem);
        assert!(project.world.list("out").is_empty());
    }
}

fn the_policy_is_obeyed(sample: &Sample) {
    let Project { world, manifest, .. } = Project::new(sample);
    world.sealift("lock").ok();
    let pins = pins(&world.read("sealift.lock"), sample);
    let package = pins[0].split(['@', '?']).next().unwrap();
    world.manifest(format!("{manifest}\n[policy]\ndeny = ['{package}']"));
    world.build("--locked").run().exits(3).says(&format!("the policy denies {package}"));
    // A native solver may only report that it found nothing.
    assert!(matches!(world.build("--upgrade").run().says("policy").code, 1 | 3));
    assert!(world.list("out").is_empty());

    // A package whose upstream gives no date is carried, and reported.
    world.manifest(format!("{manifest}\n[policy]\nreleased-before = 2001-01-01"));
    let outcome = world.build("--upgrade").run();
    let (code, text) = if sample.is_dated { (3, "released at") } else { (0, "no known release date") };
    outcome.exits(code).says(text);
}

fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files_in(folder: &str, ending: &str) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(top().join(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    walk.filter(|path| path.to_str().unwrap().ends_with(ending)).collect()
}

fn it_has_a_page_an_example_and_a_golden_lock(sample: &Sample) {
    let read = |path: &Path| fs::read_to_string(top().join(path)).unwrap();
    let page = format!("ecosystems/{}.md", sample.folder);
    assert!(read(&Path::new("docs").join(&page)).contains("\n## Limits\n"), "{page}");
    assert!(read("docs/manifest.md".as_ref()).contains(&format!("]({page})")), "{page}");

    // The builder reads the example, and finds that an empty lock lacks this ecosystem.
    let world = World::empty();
    world.sh(r#"cp -r "$0/manifests" "$0/Cargo.lock" "$0"/LICENSE-* ."#).arg(top()).ok();
    world
        .write("host/etc/apt/sources.list.d/debian.sources", "Types: deb\nURIs: http://apt.example.test\nSuites: a/\n");
    world.write("host/usr/share/maven-repo/test/a/1/a-1.pom", "<project/>");
    world.write(
        "manifests/example.toml",
        read(&Path::new("manifests").join(sample.example)).replace("\"/", "\"../host/"),
    );
    world.write("manifests/example.lock", "{\"sealift-lock\":1}\n");
    let outcome = world.sealift("lock manifests/example.toml --locked --offline").run();
    outcome.exits(1).says(&format!("the inputs of {} have changed", sample.name));

    let mut golden = files_in("tests/golden", ".lock").into_iter().map(|lock| read(&lock));
    assert!(golden.any(|lock| lock.starts_with("{\"sealift-lock\"") && !pins(&lock, sample).is_empty()));
    let code = read(&Path::new("src/builder/ecosystems").join(sample.folder).join("mod.rs"));
    let has_reader_case = lock_readers::cases().iter().any(|case| case.folder.starts_with(sample.folder));
    assert_eq!(has_reader_case, code.contains("fn claims_name"), "tests/locks needs a case for each lock format");
}

/// Runs a check for every sample, and names all that fail it.
fn for_every_ecosystem(check: fn(&Sample)) {
    let failed = SAMPLES.iter().filter(|sample| std::panic::catch_unwind(|| check(sample)).is_err());
    assert_eq!(Vec::from_iter(failed.map(|sample| sample.name)), [""; 0]);
}

#[test]
fn every_ecosystem_has_a_sample() {
    let entries = fs::read_dir(top().join("src/builder/ecosystems")).unwrap().map(|entry| entry.unwrap().path());
    let mut folders: Vec<_> =
        entries.filter(|path| path.is_dir()).map(|path| path.file_name().unwrap().to_owned()).collect();
    folders.sort();
    assert_eq!(folders, SAMPLES.map(|sample| sample.folder));
}

#[test]
fn snapshots() {
    for_every_ecosystem(the_same_lock_gives_the_same_snapshot);
}

#[test]
fn secrets() {
    for_every_ecosystem(no_secret_is_shown_or_stored);
}

#[test]
fn links() {
    for_every_ecosystem(a_link_that_leads_out_is_refused);
}

#[test]
fn policy() {
    for_every_ecosystem(the_policy_is_obeyed);
}

#[test]
fn documents() {
    for_every_ecosystem(it_has_a_page_an_example_and_a_golden_lock);
}

#[test]
fn keep() {
    for_every_ecosystem(keep_holds_on_to_what_the_manifest_no_longer_names);
}

#[test]
fn index() {
    for_every_ecosystem(an_index_is_enough_for_a_delta);
}
