//! `block`, `which`, `report --package` and `hold`.

use serde_json::json;

use super::events;
use crate::golden::golden_locks;
use crate::pypi::{prelude, pure};
use crate::support::{DATA, Disk, Run, Server, World, eventually, rot, sha256, with_own_mounts};

const VERSION: &str = "pkg:generic/local/data/version";

fn becomes(server: &Server, path: &str, status: u16) {
    eventually(&format!("{path} gives {status}"), || server.get(path).status == status);
}

#[test]
fn a_block_holds_in_every_release_and_view_past_caches_imports_and_restarts() {
    let world = World::of_files();
    world.write("data/other", "other");
    world.deliver("");
    world.write("second.toml", "channel = 'second'\n[[file]]\npath = 'data'");
    world.deliver("second.toml");
    let (all, view, path) = (world.serve(""), world.serve("--only agents.1"), format!("{DATA}/version"));
    let tag = format!("If-None-Match: {}", all.get(&path).header("etag").unwrap());
    assert_eq!((view.get(&path).status, all.ask("GET", &path, &[&tag]).status), (200, 304));

    let reason = "steals keys\r\nSet-Cookie: a=b <é>";
    world.depot(format!("block {VERSION} --reason")).arg(reason).ok().says("agents.1").says("second.1");
    [&all, &view].iter().for_each(|server| becomes(server, &path, 403));
    for (method, header) in [("GET", &*tag), ("HEAD", "A: b"), ("GET", "Range: bytes=0-0")] {
        assert_eq!(all.ask(method, &path, &[header]).status, 403);
    }
    let told = all.get(&path);
    assert!(told.text().contains(r"steals keys\r\nSet-Cookie: a=b <é>") && told.header("set-cookie").is_none());
    assert_eq!(all.get(&format!("{DATA}/other")).status, 200);

    world.write("data/version", "2");
    world.deliver("");
    world.depot("gc").ok();
    let restarted = world.serve("");
    for release in ["agents", "agents.1", "agents.2", "second"] {
        assert_eq!(restarted.get(&path.replace("agents", release)).status, 403, "{release}");
    }
    world.depot("status").ok().says(&format!("blocked {VERSION} at ")).says("steals keys");

    world.depot(format!("unblock {VERSION}@1")).run().exits(2).says("no block of exactly");
    world
        .depot(format!("block sha256:{} --reason old", sha256("1").to_uppercase()))
        .ok()
        .says("second.1")
        .never_says("agents.2");
    world.depot(format!("unblock {VERSION}")).ok();
    becomes(&restarted, &path, 200);
    assert_eq!(restarted.get(&path.replace("agents", "second")).status, 403);
    assert_eq!([&events(&world, "block")[1]["reason"], &events(&world, "unblock")[0]["target"]], ["old", VERSION]);
}

#[test]
fn real_clients_show_the_reason() {
    let world = golden_locks();
    world.deliver("all.toml --locked --offline");
    for purl in ["pypi/own", "npm/own", "cargo/app", "golang/example.test/Lib"] {
        world.depot(format!("block pkg:{purl} --reason it-steals-keys")).ok();
    }
    let script = format!(
        r#"{}cd "$HOME"; mkdir -p app/src; touch app/src/lib.rs
        printf '[package]\nname = "x"\n[dependencies]\napp = "1"' >app/Cargo.toml
        refused() {{ ! "$@" >said 2>&1 && tr -s ' \n│' ' ' <said | grep -q it-steals-keys || {{ echo "$*"; cat said; }}; }}
        refused "$PYTHON" -m pip download --no-deps own
        refused uv pip install --no-config --default-index "${{SEALIFT_URL}}pypi/simple" --target into --no-deps own
        refused npm install own
        refused cargo fetch --manifest-path app/Cargo.toml
        refused go mod download example.test/Lib@v1.0.0"#,
        prelude()
    );
    assert_eq!(world.sandbox(script).ok().stdout, "");

    let world = World::new();
    crate::apt::archive::deb(&world, "debs", "app_1:1.0-1_all", "");
    world.manifest("[apt]\nfolders = ['debs']");
    world.deliver("");
    world.depot("block pkg:deb/app@1.0 --reason x").run().exits(4).says("pkg:deb/local/app@1:1.0-1 is here");
    world.depot("block pkg:deb/local/app@1:1.0-1 --reason it-steals-keys").ok();
    crate::apt::archive::sandbox(&world, "apt-get -qq update; apt-get install app")
        .run()
        .exits(100)
        .says("it-steals-keys");
}

#[test]
fn a_block_holds_under_an_original_url_with_a_ticket_and_the_log_names_who_had_it() {
    let world = World::new();
    world.write("tool.sh", "echo");
    world.manifest(format!(
        "from = ['tool.sh']\n[[file]]\nurl = 'http://get.example.test/tool.sh'\nsha256 = '{}'",
        sha256("echo")
    ));
    world.deliver("--offline");
    let mut server = world.serve("--stand-in --ticket-key key --access-log access");
    let mut ask = |run: &str, path: &str| {
        server.ticket =
            Some(world.depot(format!("ticket agents --run {run} --ticket-key key")).ok().stdout.trim().into());
        server.ask("GET", path, &["Host: get.example.test"]).status
    };
    assert_eq!([ask("early", "/tool.sh"), ask("other", "/agents/setup.sh")], [200, 200]);
    world.depot("block pkg:generic/tool.sh --reason bad").ok();
    server.daemon.wait_for("1 block in force");
    server.ticket = Some(world.depot("ticket agents --run late --ticket-key key").ok().stdout.trim().into());
    assert_eq!(server.ask("GET", "/tool.sh", &["Host: get.example.test"]).status, 403);
    eventually("the log has it", || world.read("access").contains("blocked"));

    for target in ["pkg:generic/tool.sh".to_owned(), format!("sha256:{}", sha256("echo"))] {
        let runs = world.depot(format!("report access --json --package {target}")).ok().json()["runs"].take();
        assert_eq!((runs.as_array().unwrap().len(), &runs[0]["run"]), (1, &json!("early")));
    }
    world.depot("report access --package pkg:generic/tool-sh").run().exits(4).says("was that meant?");
    assert_eq!(world.depot("report access --run late --json").ok().json()["misses"][0]["kind"], "blocked");
}

#[test]
fn which_lists_the_releases_that_hold_a_package_and_points_out_another_spelling() {
    let world = World::new();
    world.manifest("[pypi]\nfolders = ['up']");
    pure(&world, "my_tool-1.0", &[]);
    world.deliver("--offline");
    let second = pure(&world, "my_tool-2.0", &[]);
    world.deliver("--offline");
    let which = |target: &str| {
        let found = world.depot(format!("which {target} --json")).ok().json();
        Vec::from_iter(
            found["releases"].as_array().unwrap().iter().map(|one| format!("{} {}", one["release"], one["state"])),
        )
    };
    assert_eq!(which("pkg:pypi/my-tool"), [r#""agents.1" "kept""#, r#""agents.2" "active""#]);
    assert_eq!(which("pkg:pypi/My-Tool@2.0"), which(&format!("sha256:{second}")));
    assert_eq!((which("pkg:pypi/my-tool@2.0").len(), which("pkg:pypi/my-tool@3").len()), (1, 0));
    for near in ["pkg:pypi/my_tool", "pkg:pypi/my-tool@2", "pkg:pip/my-tool@2.0"] {
        world.depot(format!("which {near}")).run().exits(4).says("pkg:pypi/my-tool@2.0 is here");
    }
    world.depot("block pkg:pypi/my-tool@<2 --reason x").run().exits(2).says("cannot compare versions");
    world.depot("block pkg:pypi/my-tool --reason").arg(" ").run().exits(2);
}

#[test]
fn a_block_does_not_wait_for_an_import_and_losing_the_list_stops_the_depot() {
    let world = World::of_files();
    world.deliver("");
    assert!(world.read("depot/store.json").contains(r#""format":1,"#));
    let (server, path) = (world.serve(""), format!("{DATA}/version"));
    world.sh(format!("flock depot/lock sealift-depot block {VERSION} --reason bad --store depot")).ok();
    assert!(world.read("depot/store.json").contains(r#""format":2,"#));
    becomes(&server, &path, 403);

    for damage in
        [&|| rot(&world.path("depot/controls"), 70), &|| drop(world.sh("rm depot/controls").ok())] as [&dyn Fn(); 2]
    {
        damage();
        becomes(&server, &path, 503);
        assert_eq!(world.serve("").get(&path).status, 503);
        for command in ["status", "import out", "gc", "block pkg:npm/a --reason x"] {
            world.depot(command).run().exits(1).says("copy depot/controls.copy over it");
        }
        world.sh("cp -f depot/controls.copy depot/controls").ok();
        becomes(&server, &path, 403);
    }
}

#[test]
fn a_full_disk_does_not_stop_a_block() {
    with_own_mounts(|| {
        let world = World::of_files();
        world.deliver("");
        let disk = Disk::under(&world, "depot", 8);
        disk.fill();
        world.depot(format!("block {VERSION} --reason bad")).ok();
        assert_eq!(world.serve("").get(&format!("{DATA}/version")).status, 403);
    });
}

#[test]
fn releases_arrive_under_a_hold_and_only_the_operator_activates_them() {
    let world = World::of_files();
    world.deliver("");
    world.depot("unhold agents").run().exits(2).says("not on hold");
    world.depot("hold agents").ok();
    world.release(2, "");
    world.release(3, "");
    world.depot("verify out").ok().says("the channel is on hold");
    world.depot("import out").ok().says("agents.3 is kept, and its channel is on hold");
    world.depot("status").ok().says("agents is on hold, and keeps back release 3");
    assert_eq!(world.serve("").get(&format!("{DATA}/version").replace("agents", "agents.3")).text(), "3");
    assert_eq!(world.active(), Some(1));
    world.depot("activate agents.2").ok();
    world.depot("import out").ok();
    assert_eq!(world.active(), Some(2));
    world.depot("unhold agents").ok().says("agents.3 is active");
    world.deliver("");
    assert_eq!((world.active(), events(&world, "hold").len(), events(&world, "unhold").len()), (Some(4), 1, 1));
}

#[test]
fn a_revocation_does_not_activate_what_a_hold_keeps_back() {
    let world = World::of_files();
    world.deliver("");
    world.depot("hold agents").ok();
    let trust = |change: &str| {
        world.sealift(format!("trust {change} --keys keys")).ok();
        world.sealift("trust sign --keys keys").ok();
    };
    trust("add release --generate second");
    world.deliver("--key keys/private/second");
    trust("revoke keys/private/release.pub");
    world.sealift("trust pack --keys keys --out roots").ok();
    world.depot("import roots").ok().says("agents.1 is dropped");
    assert_eq!(world.active(), None);
    world.depot("unhold agents").ok().says("agents.2 is active");
}

#[test]
fn a_revocation_under_a_hold_does_not_undo_a_rollback() {
    let world = World::of_files();
    world.deliver("");
    world.sealift("trust add release --generate second --keys keys").ok();
    world.sealift("trust sign --keys keys").ok();
    world.deliver("--key keys/private/second");
    world.depot("hold agents").ok();
    world.depot("activate agents.1").ok();
    for step in ["revoke keys/private/release.pub", "sign", "pack --out roots"] {
        world.sealift(format!("trust {step} --keys keys")).ok();
    }
    world.depot("import roots").ok().says("agents.1 is dropped");
    assert_eq!(world.active(), None);
}

#[test]
fn a_file_that_is_two_packages_is_blocked_and_reported_as_either() {
    let world = World::new();
    let (url, digest) = ("https://get.example.test/tool-1.0-py3-none-any.whl", pure(&world, "tool-1.0", &[]));
    world.write("requirements.txt", format!("tool @ {url} --hash=sha256:{digest}"));
    world
        .manifest(format!("from = ['up']\nlocks = ['requirements.txt']\n[[file]]\nurl = '{url}'\nsha256 = '{digest}'"));
    world.deliver("--offline");
    let (server, path) = (world.serve("--access-log access"), url.replace("https:/", "/agents/files"));
    for purl in ["pkg:pypi/tool@1.0", "pkg:generic/tool-1.0-py3-none-any.whl"] {
        becomes(&server, &path, 200);
        eventually("it is logged", || {
            world.depot(format!("report access --package {purl}")).run().stdout.contains("agents")
        });
        world.depot(format!("block {purl} --reason bad")).ok();
        becomes(&server, &path, 403);
        world.depot(format!("unblock {purl}")).ok();
    }
}
