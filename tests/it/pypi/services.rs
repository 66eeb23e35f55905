//! Indexes that behave as some real ones do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::*;

#[test]
fn a_public_indexs_403_means_that_it_lacks_a_project_and_a_private_ones_does_not() {
    let world = World::new();
    wheel(&world, "extra/torch-2.0-py3-none-any.whl", "Requires-Dist: numpy\n");
    for stem in ["torch-9.0", "numpy-1.0"] {
        pure(&world, stem, &[]);
    }
    let (_default, line) = index(&world, Speaks::Html);
    let answer = answers(&world, "extra", Speaks::Html, None);
    let bucket = Upstream::start(move |seen| {
        Some(answer(seen)).filter(|reply| reply.status == 200).unwrap_or(Reply::status(403))
    });
    let private = Upstream::start(|_| Reply::status(403));
    host_manifest(&world, "locks = ['requirements.txt']", &line);
    for lines in ["torch==2.0\nnumpy==1.0", "torch"] {
        world.write("requirements.txt", format!("--extra-index-url {}/simple\n{lines}", bucket.url));
        world.sealift("lock --upgrade").ok();
        assert_eq!(locked_stems(&world), "numpy-1.0 torch-2.0");
        for url in [private.url.clone(), bucket.url.replace("//", "//me:expired@")] {
            world.write("requirements.txt", format!("--extra-index-url {url}/simple\n{lines}"));
            world.sealift("lock --upgrade").run().exits(1).says("403");
        }
    }
}

#[test]
fn pages_come_compressed_and_a_signed_link_is_looked_up_again_in_a_later_run() {
    let world = World::new();
    pure(&world, "a-1.0", &[]);
    let (answer, signature) = (answers(&world, "up", Speaks::Html, None), Arc::new(AtomicUsize::new(0)));
    let now = signature.clone();
    let upstream = Upstream::start(move |seen| {
        let (reply, query) = (answer(seen), format!("?sig={}", now.load(Ordering::SeqCst)));
        if !seen.target.starts_with("/simple/") {
            return if seen.target.ends_with(&query) { reply } else { Reply::status(403) };
        }
        assert_eq!(seen.header("accept-encoding"), Some("gzip"));
        Reply::ok(String::from_utf8(reply.body).unwrap().replace('#', &format!("{query}#"))).gzipped()
    });
    world.write("requirements.txt", "a==1.0");
    host_manifest(&world, "locks = ['requirements.txt']", &format!("upstream = '{}/simple'", upstream.url));
    world.sealift("lock").ok();
    signature.store(1, Ordering::SeqCst);
    world.build("--locked").env("SEALIFT_STORE", "second").ok();
    assert!(!world.read("sealift.lock").contains("sig="));
}

#[test]
fn a_passing_failure_drops_no_python_and_leaves_no_date_unchecked() {
    let world = World::new();
    pure(&world, "a-1.0", &["old; python_version < '3.10'"]);
    pure(&world, "old-1.0", &[]);
    let (answer, is_down) = (answers(&world, "up", Speaks::Json, None), Arc::new(AtomicBool::new(false)));
    let down = is_down.clone();
    let upstream =
        Upstream::start(move |seen| match down.load(Ordering::SeqCst) && seen.target.contains("/simple/old") {
            true => Reply::status(502),
            false => answer(seen),
        });
    app(&world, &["old"], "");
    as_author(&world, &upstream, "uv lock");
    let undated = world.read("app/uv.lock").replace("upload-time", "unknown");
    world.write("app/uv.lock", undated);
    is_down.store(true, Ordering::SeqCst);
    let lock = || world.sealift("lock --retries 0").env("UV_HTTP_RETRIES", "0").run();
    world.manifest(format!("[pypi]\nupstream = '{}/simple'\npackages = ['a']", upstream.url));
    lock().exits(1).says("Python 3.8, 3.9 on");
    world.manifest("locks = ['app/uv.lock']\n[policy]\nreleased-before = 2020-01-01");
    lock().exits(1).says("cannot be checked against `released-before`").says("502");
    assert!(!world.path("sealift.lock").exists());
}

#[test]
fn an_index_with_its_files_on_two_hosts_gets_a_warning_for_uv() {
    let world = World::new();
    let package = |name: &str, host: &str| {
        let (file, digest) = (format!("{name}-1.0-py3-none-any.whl"), pure(&world, &format!("{name}-1.0"), &[]));
        format!(
            "[[package]]\nname = '{name}'\nversion = '1.0'\nsource = {{ registry = 'https://index.example.test/cpu' }}\n\
             wheels = [{{ url = 'https://{host}.example.test/{file}', hash = 'sha256:{digest}' }}]\n"
        )
    };
    world.write("uv.lock", format!("version = 1\n{}{}", package("a", "one"), package("b", "two")));
    host_manifest(&world, "locks = ['uv.lock']\nfrom = ['up']", "");
    world
        .build("--offline")
        .ok()
        .says("https://one.example.test/ and https://two.example.test/")
        .says("only under stand-in");
}
