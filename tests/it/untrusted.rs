//! A project's own files cannot make the builder run code, or give away its files or credentials.

use crate::support::{Reply, Run, Upstream, World};

#[test]
fn an_apt_source_cannot_name_a_program() {
    let world = World::new();
    world.write("tool", format!("#!/bin/sh\ntouch '{}'\n", world.path("ran").display()));
    world.sh("chmod +x tool").ok();
    world.write("own.list", format!("deb ../../../..{}://a.example.test/ suite main\n", world.path("tool").display()));
    world.manifest("[apt]\nsources = \"own.list\"\npackages = [\"jq\"]");
    assert_ne!(world.sealift("lock").run().says("apt-get").code, 0);
    assert!(!world.path("ran").exists());
}

#[test]
fn a_link_among_packages_cannot_carry_a_key() {
    let world = World::new();
    world.sh("mkdir shelf && ln -s ../keys/private/release shelf/a-1.0-py3-none-any.whl").ok();
    world.write("requirements.txt", "--no-index\n--find-links shelf\na==1.0\n");
    let sections =
        ["pypi", "npm", "cargo", "apt", "conda", "maven"].map(|name| format!("[{name}]\nfolders = [\"shelf\"]"));
    for manifest in sections.iter().map(String::as_str).chain(["locks = [\"requirements.txt\"]"]) {
        world.manifest(manifest);
        world.sealift("lock --offline").run().exits(2).says("is a signing key");
    }
}

#[test]
fn a_projects_file_cannot_ask_for_the_builders_credentials() {
    let world = World::new();
    let upstream = Upstream::start(|_| Reply::status(404));
    world.manifest("locks = [\"requirements.txt\"]\n[pypi]\npython = [\"3.11\"]");
    world.write("requirements.txt", format!("--index-url {}/${{OWN}}/${{HF_TOKEN}}/\na==1.0\n", upstream.url));
    world.sealift("lock").env("OWN", "mine").env("HF_TOKEN", "hunter2").run().never_says("hunter2");
    let seen = upstream.seen();
    assert!(!seen.is_empty() && seen.iter().all(|one| one.target.contains("mine") && !one.target.contains("hunter2")));
}

#[test]
fn uv_runs_no_python_that_lies_above_its_scratch_folder() {
    let world = World::new();
    let (upstream, ran) = (Upstream::start(|_| Reply::status(404)), world.path("ran"));
    world.write("tmp/.venv/pyvenv.cfg", "");
    world.write("tmp/.venv/bin/python3", format!("#!/bin/sh\ntouch '{}'\nexit 1\n", ran.display()));
    world.sh("chmod +x tmp/.venv/bin/python3; ln -s python3 tmp/.venv/bin/python").ok();
    world.manifest(format!("[pypi]\nupstream = \"{}/simple\"\npython = [\"3.11\"]\npackages = [\"a\"]", upstream.url));
    world.sealift("lock").env("TMPDIR", world.path("tmp")).run().exits(1);
    assert!(!upstream.seen().is_empty() && !ran.exists());
}
