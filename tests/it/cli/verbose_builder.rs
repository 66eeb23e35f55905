//! `sealift --verbose`. The conformance tests look for secrets in it, for every ecosystem.

use crate::support::{Reply, Run, Upstream, World, sha256};

#[test]
fn it_says_where_each_file_and_credential_came_from() {
    let world = World::new();
    let upstream = Upstream::start(|_| Reply::ok("far"));
    let host = upstream.url.trim_start_matches("http://");
    world.write("handed/near", "near");
    let manifest = |login: &str| {
        let entry =
            |name| format!("[[file]]\nurl = 'http://{login}{host}/{name}?key=hunter3'\nsha256 = '{}'\n", sha256(name));
        world.manifest(format!("from = ['handed']\n{}{}", entry("near"), entry("far")));
    };
    let build = |auth: &str| {
        world.sh("rm -rf builder out").ok();
        world.build("--verbose").env("SEALIFT_AUTH", auth).ok().never_says("hunter")
    };
    let credential = |source: &str| format!("verbose: the credential for {host} comes from {source}\n");

    manifest("user:hunter2@");
    let outcome = build("")
        .says("verbose: the store is builder\n")
        .says("handed/near into the store\n")
        .says(&format!("verbose: {0} answered 200 OK for {0}/far\n", upstream.url))
        .says(&credential("the user and password in a URL"));
    assert_eq!(outcome.stdout, "out/agents.1.sealift\n");
    manifest("");
    build(&format!("{host}=hunter2")).says(&credential("SEALIFT_AUTH"));
    world.write("home/.netrc", "machine 127.0.0.1 login user password hunter2");
    build("").says(&credential("the netrc file"));
    world.build("--upgrade").ok().never_says("verbose:");
}

#[test]
fn it_shows_native_commands_without_their_urls() {
    let world = World::empty();
    let upstream = Upstream::start(|_| Reply::status(404));
    world.manifest(format!("[[git]]\nurl = '{}/a.git'", upstream.url));
    let outcome = world.sealift("--verbose lock").run().exits(1);
    let line =
        outcome.stderr.lines().find(|line| line.starts_with("verbose: running git ") && line.contains("ls-remote"));
    assert!(line.is_some_and(|line| line.contains(" http://... ")), "{outcome:?}");
}
