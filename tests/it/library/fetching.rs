//! A first copy that is stopped, and an upstream that has lost files.

use std::collections::BTreeSet;

use super::{Generated, Shape, carried, left_out, name};
use crate::support::{Daemon, Reply, Run, eventually};

#[test]
fn a_lost_file_is_left_out_with_what_needs_it_and_comes_back_with_an_update() {
    for ecosystem in ["apt", "cargo", "conda", "npm", "pypi"] {
        let generated = Generated::new(ecosystem, Shape { packages: 20, versions: 1, ..Shape::default() });
        generated.manifest("", &format!("names = {:?}", Vec::from_iter((0..20).map(name))));
        let world = &generated.world;
        let is_lost = |path: String| path.contains(&name(1)) && path.contains("1.0.0") && !path.ends_with(".metadata");
        generated.fail(move |seen| is_lost(seen.path()).then(|| Reply::status(404)));
        world.sealift("lock").ok();
        world.build("--locked").run().exits(1).says("without `--locked`, the build leaves those out");
        let first =
            world.build("--json").ok().says(&format!("1 build of the {ecosystem} library cannot be had")).json();
        let reasons = left_out(world);
        assert!(
            reasons.contains(&format!("{} 1.0.0: lost", name(1))) && reasons.contains("not installable"),
            "{reasons}"
        );
        assert_eq!(carried(world).len() + reasons.split(", ").count(), 20);

        // The lock says all, so another store gets the same, and an update does not trip over it again.
        let other = world.sealift("build --keys keys --json --locked --store other --out others").ok().json();
        assert_eq!(other["snapshot"], first["snapshot"]);
        world.sealift("lock --upgrade").ok();
        world.build("--locked").ok();
        generated.fail(|_| None);
        world.build("--upgrade").ok();
        assert_eq!((carried(world).len(), &*left_out(world)), (20, ""));
    }
}

#[test]
fn a_file_that_differs_from_its_index_is_never_carried() {
    let generated = Generated::new("cargo-git", Shape::default());
    generated.manifest("", "names = ['*']");
    generated.world.write(format!("up/crates/{}/1.2.0.crate", name(9)), "other bytes");
    generated.world.build("").ok().says("does not match its digest");
    assert_eq!(left_out(&generated.world), format!("{} 1.2.0: lost", name(9)));
}

#[test]
fn an_upstream_that_has_lost_nearly_everything_fails_the_build() {
    let generated = Generated::new("cargo-git", Shape { packages: 50, with_files: 5, ..Shape::default() });
    generated.manifest("", "names = ['*']");
    generated
        .world
        .build("")
        .run()
        .exits(1)
        .says("135 builds of the cargo library cannot be had")
        .says("too many to leave out");
}

#[test]
fn a_first_copy_that_is_throttled_or_killed_goes_on_where_it_was() {
    let generated = Generated::new("pypi", Shape { packages: 20, filling: 40_000, ..Shape::default() });
    generated.manifest("", "names = ['*']");
    let world = &generated.world;
    // Each run gets twenty answers, and is then told to come back tomorrow.
    let mut answered = Vec::new();
    for run in 0.. {
        assert!(run < 20, "it makes no progress");
        let given = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
        let noted = given.clone();
        generated.fail(move |seen| {
            let mut given = noted.lock().unwrap();
            if given.len() < 20 {
                given.push(seen.path());
            }
            (!given.contains(&seen.path())).then(|| Reply::status(429).header("Retry-After", 86_400))
        });
        let outcome = world.sealift("lock --jobs 4").run();
        answered.extend(given.lock().unwrap().iter().filter(|path| *path != "/simple/").cloned());
        if outcome.code == 0 {
            break;
        }
        outcome.exits(1).says("what has arrived is kept");
    }
    assert_eq!((answered.len(), BTreeSet::from_iter(&answered).len()), (80, 80));

    let before = generated.upstream.seen().len();
    let stalled = std::sync::atomic::AtomicUsize::new(0);
    generated.fail(move |_| {
        let is_late = stalled.fetch_add(1, std::sync::atomic::Ordering::Relaxed) >= 30;
        is_late.then(|| Reply { cut_at: Some(0), stalls: true, ..Reply::ok("x") })
    });
    let mut build = Daemon::start(&mut world.build("--jobs 1"));
    eventually("the build stalls", || generated.upstream.seen().len() > before + 30);
    build.signal(rustix::process::Signal::KILL);
    build.exit_code();
    generated.fail(|_| None);
    assert_eq!(generated.asked_by(|| world.deliver("--limit-rate 10MB")).len(), 30);
}

#[test]
fn gc_leaves_a_first_copy_that_no_release_has_yet() {
    let generated = Generated::new("cargo-git", Shape::default());
    generated.manifest("", "names = ['*']");
    generated.fail(|seen| seen.path().contains(&name(9)).then(|| Reply::status(500)));
    let world = &generated.world;
    world.build("--retries 0").run().exits(1).says("3 builds of the cargo library could not be fetched");
    world.sealift("gc").ok();
    generated.fail(|_| None);
    assert_eq!(generated.asked_by(|| world.deliver("")).len(), 3);
}
