//! Many channels over one base: `include`, one `build` for all, and `--since` across channels.

use std::collections::HashSet;

use serde_json::json;

use crate::support::{Bundle, Run, Upstream, World, noise, tools_dir};

/// A base with a large file, and tasks that each add a small one. Tasks `b` and `c` add the same.
fn with_tasks() -> World {
    let world = World::new();
    world.write("base/large", noise(1, 2 << 20));
    world.write("base/sealift.toml", "channel = 'base'\n[[file]]\npath = 'large'");
    for (name, seed) in [("a", 2), ("b", 3), ("c", 3)] {
        world.write(format!("tasks/{name}/own"), noise(seed, 100_000));
        world.write(format!("tasks/{name}/name"), name);
        let manifest = format!(
            "channel = 'task-{name}'\ninclude = ['../../base']\nfile = [{{ path = 'own' }}, {{ path = 'name' }}]"
        );
        world.write(format!("tasks/{name}/sealift.toml"), manifest);
    }
    world
}

fn size(world: &World, path: &str) -> u64 {
    world.path(path).metadata().unwrap().len()
}

#[test]
fn one_build_sends_no_file_twice_and_one_failure_stops_no_other() {
    let world = with_tasks();
    world.write("bad.toml", "channel = 'bad'\n[[file]]\nurl = 'https://example.test/absent'");
    let built =
        world.build("base tasks/c bad.toml tasks/b tasks/a --offline --json").run().exits(1).says("bad.toml: ").json();
    assert_eq!(json!([built["releases"].as_array().unwrap().len(), built["failed"]]), json!([4, ["bad.toml"]]));
    let mut sent = HashSet::new();
    for file in world.list("out") {
        let members = Bundle::read(&world, &format!("out/{file}")).members;
        let mut contents =
            members.into_iter().filter(|(name, _)| name.starts_with("blobs/") || name.starts_with("pages/"));
        assert!(contents.all(|(name, _)| sent.insert(name)), "{file}");
    }
    assert!(size(&world, "out/task-b.1.shared.sealift") < 50_000);

    // Alone, a bundle waits for the others, and `verify` knows that.
    world.depot("verify out/task-a.1.shared.sealift").ok().says("may have to wait");
    world.depot("verify out").ok().never_says("may have to wait");
    world.depot("import out/task-a.1.shared.sealift").run().exits(4).says("sealift pack task-a.1 --out DIR");
    world.depot("import out").ok().says("task-a.1 is active").says("task-b.1 is active");
    let server = world.serve("");
    assert_eq!(server.get("/task-b/files/local/base/large").body, noise(1, 2 << 20));
    assert_eq!(server.get("/task-b/files/local/own").body, noise(3, 100_000));
    world.build("tasks/a tasks/a/sealift.toml").run().exits(2).says("both name the channel task-a");
}

#[test]
fn since_names_another_channels_release_and_promotes_it() {
    let world = with_tasks();
    let base = world.deliver_json("base");
    let task = world.deliver_json("tasks/a --since base.1");
    assert_eq!(json!([task["since"], task["other_bases"]]), json!([null, ["base.1"]]));
    assert!(size(&world, "out/task-a.1.since-base.1.sealift") < 150_000);
    world.deliver("tasks/a --since base.1 --since 1").says("for a depot that has release 1 and base.1");

    world.write("base/production.toml", "channel = 'production'\ninclude = ['sealift.toml']");
    assert_eq!(world.deliver_json("base/production.toml --since base.1")["snapshot"], base["snapshot"]);
    world.write("base/staging/sealift.toml", "channel = 'staging'\ninclude = ['..']");
    assert_eq!(world.deliver_json("base/staging --since base.1")["snapshot"], base["snapshot"]);
    assert!(size(&world, "out/production.1.since-base.1.sealift") < 10_000);
    assert_eq!(world.serve("").get("/production/files/local/large").status, 200);

    // A delta never replaces the whole bundle, which a new depot needs.
    world.sealift("pack task-a.1 --out both").ok();
    world.sealift("pack task-a.1 --since base.1 --out both").ok();
    assert_eq!(world.list("both"), ["task-a.1.sealift", "task-a.1.since-base.1.sealift"]);
    world.build("tasks/b --since base.7").run().exits(2).says("base.7");
    world.build("tasks/b --since base").run().exits(2).says("write it like base.7");
    world.build("tasks/a --since task-a.3").run().exits(2).says("must name a release before");
}

#[test]
fn a_task_starts_from_its_bases_pins() {
    let world = World::new();
    let upstream = Upstream::of_folder(world.path("up"));
    world.write("up/tool", "first");
    world.write("base.toml", format!("channel = 'base'\n[[file]]\nurl = '{}/tool'", upstream.url));
    world.sealift("lock base.toml").ok();
    world.write("up/tool", "second");
    world.manifest("include = ['base.toml']");
    let served = |flags| {
        world.deliver(flags);
        world.serve("").get(&format!("/agents/files/{}/tool", &upstream.url["http://".len()..])).body
    };
    assert_eq!(served(""), b"first");
    world.sealift("lock base.toml --upgrade").ok();
    assert_eq!(served("--locked"), b"first");
    assert_eq!(served("--upgrade"), b"second");
}

#[test]
fn included_lists_join_rules_hold_and_each_fault_names_its_own_file() {
    let world = World::new();
    world.write("shared/data", "data");
    world.write("shared/one.toml", "# one\n[[file]]\npath = 'd*'\n[policy]\nreleased-before = 2020-01-01");
    world.write("shared/two.toml", "include = ['one.toml']\n[policy]\ndeny = ['pkg:generic/local/own']");
    world.write("shared/three.toml", "\n\n[policy]\nreleased-before = 2021-01-01");
    world.write("own", "own");
    let lock = |text: &str| {
        world.manifest(text);
        world.sealift("lock").run()
    };
    lock("include = ['shared/one.toml', 'shared\\two.toml']").exits(0).says("pinned 1 file");
    assert!(world.read("sealift.lock").contains(r#""by":["shared/one.toml"],"facts":{"path":"shared/data"}"#));
    lock("include = ['shared/two.toml']\n[policy]\ndeny = []\n[[file]]\npath = 'own'")
        .exits(3)
        .says("the policy denies");

    let both = "include = ['shared/one.toml', 'shared/three.toml']";
    lock(both).exits(2).says("shared/three.toml:4: `released-before` has another value at shared/one.toml:5");
    lock(&format!("{both}\npolicy.released-before = 2022-01-01")).exits(0);
    world.write("shared/four.toml", "include = ['one.toml']\npolicy.released-before = 2023-01-01");
    lock("include = ['shared/one.toml', 'shared/four.toml']").exits(0);
    lock("include = ['shared/one.toml']\npolicy = 'none'").exits(2).says("the same kind of value");
    lock("include = ['absent.toml']").exits(2).says("sealift.toml:2: cannot read absent.toml");
    lock("include = 'shared/one.toml'").exits(2).says("sealift.toml:2");
    for (text, fault) in [
        ("include = ['../sealift.toml']", "shared/bad.toml:1: `../sealift.toml` includes this manifest in its turn"),
        ("\nlokcs = []", "shared/bad.toml:2: unknown key `lokcs`"),
        ("[[file]]\n\npth = 'x'", "shared/bad.toml:3: unknown field `pth`"),
        ("[[file]]\npath = 'own'", "shared/bad.toml:2: `own` names no file"),
        ("\n[oops", "shared/bad.toml:2: "),
    ] {
        world.write("shared/bad.toml", text);
        lock("include = ['shared/one.toml', 'shared/bad.toml']").exits(2).says(fault);
    }
}

#[test]
fn a_manifest_can_leave_out_the_list_of_packages() {
    let world = World::new();
    let wheels = format!("[pypi]\nfolders = [{:?}]", tools_dir().join("pypi-packages/files/six-*"));
    world.manifest(&wheels);
    world.deliver("--offline");
    world.manifest(format!("package-list = false\n{wheels}"));
    world.build("--offline --locked").run().exits(1).says("is stale");
    world.deliver("--offline");
    let server = world.serve("");
    for path in ["packages/index.txt", "packages/pypi/first.txt", "pypi/simple/"] {
        assert_eq!(
            ["agents.1", "agents.2"].map(|name| server.get(&format!("/{name}/{path}")).status),
            [200, 404],
            "{path}"
        );
    }
    for path in ["", "llms.txt"] {
        let page = server.get(&format!("/agents/{path}"));
        assert!(
            page.text().contains("setup.sh")
                && !page.text().contains("What is here")
                && !page.text().contains("index.txt")
        );
    }
    assert_eq!(server.get("/agents/pypi/simple/six/").status, 200);
    world.depot("sbom agents").ok().says("pkg:pypi/six@1.17.0");
    world.manifest(&wheels);
    world.build("--offline --locked").run().exits(1).says("is stale");
}
