//! Go, with the real client, which also writes every go.sum here.

use std::fs;

use crate::stand_in::STAND_IN;
use crate::support::{Reply, Run, Upstream, World};

const PSEUDO: &str = "v0.0.0-20200102030405-0123456789ab";

/// Puts a module in the proxy at `up/`. Its `Name()` gives its version, then what `call` does.
pub fn publish(world: &World, module: &str, version: &str, requires: &str, call: Option<&str>) {
    let escape = |text: &str| text.replace('B', "!b").replace("RC", "!r!c");
    let (top, served) = (format!("{module}@{version}"), format!("up/{}/@v/{}", escape(module), escape(version)));
    let go_mod = format!("module {module}\n{requires}");
    let (import, call) =
        call.map(|other| (format!("import other \"{other}\""), "+ \" \" + other.Name()")).unwrap_or_default();
    world.write(
        format!("src/{top}/lib.go"),
        format!("package lib\n{import}\nfunc Name() string {{ return \"{version}\" {call} }}\n"),
    );
    if !version.ends_with("+incompatible") {
        world.write(format!("src/{top}/go.mod"), &go_mod);
    }
    world.write(format!("{served}.mod"), go_mod);
    world.write(format!("{served}.info"), format!(r#"{{"Version":"{version}","Time":"2020-01-02T03:04:05Z"}}"#));
    world.sh(format!("rm -f '{served}.zip'; cd src && zip -qrD '../{served}.zip' '{top}'")).ok();
}

/// A program in `app/` with its go.sum, and a filled cache in `cache/`.
fn project(world: &World) -> Upstream {
    publish(world, "example.test/old", "v1.0.0", "", None);
    publish(world, "example.test/old", "v2.0.0+incompatible", "", None);
    publish(world, "example.test/untagged", PSEUDO, "require example.test/old v1.0.0\n", Some("example.test/old"));
    let requires = format!("require example.test/untagged {PSEUDO}\nrequire example.test/old v2.0.0+incompatible\n");
    publish(world, "example.test/Big/v2", "v2.1.0-RC1", &requires, Some("example.test/untagged"));
    world.write("app/go.mod", "module app\ngo 1.19\nrequire example.test/Big/v2 v2.1.0-RC1\n");
    world.write(
        "app/main.go",
        "package main\nimport lib \"example.test/Big/v2\"\nfunc main() { println(lib.Name()) }\n",
    );
    let proxy = Upstream::of_folder(world.path("up"));
    let mut tidy = world.sh("cd app && go mod tidy");
    tidy.env("GOPROXY", &proxy.url).env("GOSUMDB", "off").env("GOMODCACHE", world.path("cache")).ok();
    proxy
}

fn manifest(world: &World, proxy: &Upstream, rest: &str) {
    world.manifest(format!("locks = [\"app/go.sum\"]\n[go]\nupstream = \"{}\"\n{rest}", proxy.url));
}

#[test]
fn go_downloads_and_builds_from_the_depot() {
    let world = World::new();
    let proxy = project(&world);
    let sum = world.read("app/go.sum");
    world.sealift("init").ok().says("app/go.sum");
    assert_eq!(
        world
            .sealift("pins app/go.sum")
            .ok()
            .says("pkg:golang/example.test/Big/v2@v2.1.0-RC1\n")
            .stdout
            .lines()
            .count(),
        4
    );
    manifest(&world, &proxy, "");
    world.deliver("");
    world.sealift("rehearse").ok().says("go.sum with go\n").never_says("missing");
    let script = r#"cd app; go mod download; go mod verify; go build; ./app
        # A later shell has only the settings file, and a new project has no go.sum.
        unset GOPROXY GONOPROXY GOSUMDB GOTOOLCHAIN; export GOPRIVATE=example.test
        mkdir ../new; cd ../new; go mod init new; go get example.test/Big/v2; go list -m example.test/untagged@latest"#;
    world
        .sandbox(script)
        .ok()
        .says(&format!("v2.1.0-RC1 {PSEUDO} v2.0.0+incompatible\n"))
        .says("added example.test/Big/v2 v2.1.0-RC1")
        .says(&format!("\nexample.test/untagged {PSEUDO}\n"));
    assert_eq!(world.read("app/go.sum"), sum);
}

#[test]
fn the_depot_stands_in_for_the_proxy() {
    let world = World::new();
    project(&world);
    world.manifest("locks = [\"app/go.sum\"]\nfrom = [\"up\"]\n[go]\nupstream = \"https://go.example.test/proxy\"");
    world.deliver("--offline");
    let script = "cd app; GOPROXY=https://go.example.test/proxy go mod download -x";
    world
        .sandbox_serving(STAND_IN, script)
        .ok()
        .says("https://go.example.test/proxy/example.test/old/@v/v1.0.0.mod: 200");
}

#[test]
fn a_changed_zip_or_go_mod_is_refused_and_a_bad_cached_copy_is_passed_over() {
    let world = World::new();
    let proxy = project(&world);
    manifest(&world, &proxy, "");
    let cached = format!("cache/cache/download/example.test/untagged/@v/{PSEUDO}.zip");
    world.write(&cached, "damaged");
    let lock =
        |arguments| world.sealift(format!("lock --upgrade {arguments}")).env("GOMODCACHE", world.path("cache")).run();
    lock("--offline").exits(3).says("not a module's zip file").says(&cached);
    let asked = proxy.seen().len();
    lock("").exits(0);
    assert_eq!(proxy.seen().len(), asked + 1);

    publish(&world, "example.test/untagged", PSEUDO, "", None);
    let refused = world.sealift("lock --upgrade").run().exits(3).says("2 items").says("app/go.sum:");
    refused.says(".zip does not match its hash").says(".mod does not match its hash");
}

#[test]
fn gos_own_proxies_are_asked_in_order_but_never_for_a_private_module() {
    let world = World::new();
    let proxy = project(&world);
    let empty = Upstream::start(|_| Reply::status(410));
    world.manifest("locks = [\"app/go.sum\"]");
    world.sh(format!("go env -w GOPROXY={},{},direct", empty.url, proxy.url)).ok();
    world.sealift("lock").env("GOPRIVATE", "*.test/old").run().exits(1).says("GOPRIVATE");
    assert!(empty.seen().iter().all(|seen| !seen.target.contains("old")));
    let snapshot = world.build("--json").ok().json()["snapshot"].clone();
    // Another machine, with only the lock and Go's cache.
    let mut again = world.build("--json --locked --offline --sequence 9");
    again.env("SEALIFT_STORE", "second").env("GOMODCACHE", world.path("cache"));
    assert_eq!(again.ok().json()["snapshot"], snapshot);
}

#[test]
fn a_zip_without_a_go_mod_line_gets_its_go_mod_and_dates_reach_the_policy() {
    let world = World::new();
    let proxy = project(&world);
    let zips: Vec<_> =
        world.read("app/go.sum").lines().filter(|line| !line.contains("/go.mod")).map(String::from).collect();
    world.write("app/go.sum", zips.join("\r\n"));
    let asked = proxy.seen().len();
    manifest(&world, &proxy, "[policy]\ndeny = [\"pkg:golang/example.test/Big/v2\"]");
    world.sealift("lock").run().exits(3).says("the policy denies");
    assert!(proxy.seen()[asked..].iter().all(|seen| !seen.target.contains("big")));
    manifest(&world, &proxy, "[policy]\nreleased-before = 2020-01-01");
    world.sealift("lock").run().exits(3).says("released at 2020-01-02T03:04:05Z");
    manifest(&world, &proxy, "[policy]\nreleased-before = 2020-02-01");
    world.deliver("").never_says("warning");
    let server = world.serve("");
    for path in ["example.test/!big/v2/@v/v2.1.0-!r!c1.mod", "example.test/old/@v/v2.0.0+incompatible.mod"] {
        assert_eq!(server.get(&format!("/agents/go/{path}")).body, fs::read(world.path("up").join(path)).unwrap());
    }
    assert_eq!(server.get("/agents/go/example.test/!big/v2/@v/list").text(), "v2.1.0-RC1\n");
    assert_eq!(server.get("/agents/go/example.test/untagged/@v/list").text(), "");
}

#[test]
fn a_bad_line_is_named() {
    let world = World::empty();
    let hash = format!("h1:{}=", "A".repeat(43));
    for line in [
        format!("../x v1.0.0 {hash}"),
        format!("a.test/x v1/../y {hash}"),
        "a.test/x v1.0.0 h1:AA==".into(),
        "x".into(),
    ] {
        world.write("go.sum", format!("a.test/x v1.0.0 {hash}\n\n{line}\n"));
        world.sealift("pins go.sum").run().exits(2).says("go.sum:3").says("go mod tidy");
    }
}

#[test]
fn a_proxy_that_fails_is_passed_over_only_after_a_bar_and_no_file_is_asked_for_twice() {
    let world = World::new();
    let (proxy, down) = (project(&world), Upstream::start(|_| Reply::status(503)));
    world.manifest("locks = [\"app/go.sum\"]");
    let (asked, lines) = (proxy.seen().len(), world.read("app/go.sum").lines().count());
    let lock = |list: String| world.sealift("lock --retries 0").env("GOPROXY", list).run();
    lock(format!("{},{}", down.url, proxy.url)).exits(1).says("503");
    lock(format!("{}|{}", down.url, proxy.url)).exits(0);
    assert_eq!((down.seen().len(), proxy.seen().len() - asked), (2 * lines, lines));

    world.manifest("locks = [\"app/go.sum\"]\n[policy]\nreleased-before = 2020-01-01");
    lock(down.url.clone()).exits(1).says("cannot be checked against `released-before`");
}

#[test]
fn go_lists_requirements_that_nothing_imports_and_a_line_that_nothing_needs_may_be_gone() {
    let world = World::new();
    publish(&world, "example.test/unused", "v1.0.0", "go 1.19\n", None);
    publish(&world, "example.test/lib", "v1.0.0", "go 1.19\nrequire (\n\texample.test/unused v1.0.0 // why\n)\n", None);
    world.write("app/go.mod", "module app\ngo 1.19\nrequire example.test/lib v1.0.0\n");
    world.write("app/main.go", "package main\nimport _ \"example.test/lib\"\nfunc main() {}\n");
    let proxy = Upstream::of_folder(world.path("up"));
    world
        .sh("cd app && go mod tidy")
        .env("GOPROXY", &proxy.url)
        .env("GOSUMDB", "off")
        .env("GOMODCACHE", world.path("cache"))
        .ok();
    let stale = format!("example.test/gone v1.0.0/go.mod h1:{}=\n", "A".repeat(43));
    world.write("app/go.sum", world.read("app/go.sum") + &stale);
    manifest(&world, &proxy, "");
    world.deliver("").says("left out 1 line of go.sum").says("go mod tidy");
    world.sandbox("cd app; go list -m all").ok().says("example.test/unused v1.0.0");

    world.write("app/go.mod", world.read("app/go.mod") + "toolchain go1.99.0\n");
    world.sealift("lock").ok().says("names the toolchain go1.99.0");
    world.write("app/go.mod", world.read("app/go.mod") + "require example.test/gone v1.0.0\n");
    world.sealift("lock --upgrade").run().exits(1).says("example.test/gone").says("go mod tidy");
}
