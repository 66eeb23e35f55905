//! Cargo, with the real client.

use std::fs;

use crate::support::{Reply, Run, Upstream, World, sha256};

pub const DEFAULT: &str = tame_index::CRATES_IO_INDEX;

/// Makes `up/NAME-VERSION.crate`, whose `name()` gives its name and its dependencies', and gives its checksum.
pub fn publish(world: &World, name: &str, version: &str, tables: &str, calls: &[&str]) -> String {
    let folder = format!("{name}-{version}");
    world.write(
        format!("up/{folder}/Cargo.toml"),
        format!(
            "[package]\nname = \"{name}\"\nversion = \"{version}\"\nedition = \"2021\"\nlicense = \"MIT\"\n{tables}"
        ),
    );
    let calls: String = calls.iter().map(|other| format!(" + \" \" + &{other}::name()")).collect();
    world.write(
        format!("up/{folder}/src/lib.rs"),
        format!("pub fn name() -> String {{ \"{folder}\".to_owned(){calls} }}"),
    );
    world.sh(format!("cd up && tar czf {folder}.crate {folder}")).ok();
    sha256(fs::read(world.path(format!("up/{folder}.crate"))).unwrap())
}

/// A sparse registry over `up/`, which wants this `Authorization` if one is given.
pub fn registry(world: &World, token: Option<&'static str>) -> Upstream {
    let folder = world.path("up");
    Upstream::start(move |seen| match seen.path().as_str() {
        _ if seen.header("authorization") != token => Reply::status(401),
        "/config.json" => {
            Reply::ok(format!(r#"{{"dl":"http://{}/{{crate}}-{{version}}.crate"}}"#, seen.header("host").unwrap()))
        }
        path => fs::read(folder.join(&path[1..])).map_or(Reply::status(404), Reply::ok),
    })
}

pub fn entry(name: &str, version: &str, source: &str, checksum: &str) -> String {
    format!(
        "[[package]]\nname = \"{name}\"\nversion = \"{version}\"\nsource = \"{source}\"\nchecksum = \"{checksum}\"\n\n"
    )
}

pub fn program(world: &World, dependencies: &str, main: &str) {
    world.write(
        "app/Cargo.toml",
        format!("[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\n{dependencies}"),
    );
    world.write("app/src/main.rs", format!("fn main() {{ println!(\"{{}}\", {main}); }}"));
}

/// The trace of every file that a build opens. A file that has only just changed is always read, so it waits first.
pub fn opened_by_build(world: &World) -> String {
    let build = "sealift build --store builder --keys keys --out out --offline";
    world.sh(format!("sleep 0.1; strace -f --seccomp-bpf -o trace -e trace=openat {build}")).ok();
    world.read("trace")
}

/// A depot that serves `a`, and a program that prints its name.
fn with_one_crate() -> World {
    let world = World::new();
    world.write(
        "Cargo.lock",
        entry("a", "1.0.0", &format!("registry+{DEFAULT}"), &publish(&world, "a", "1.0.0", "", &[])),
    );
    world.manifest("locks = [\"Cargo.lock\"]\nfrom = [\"up\"]");
    world.deliver("--offline");
    program(&world, "a = \"1\"", "a::name()");
    world
}

#[test]
fn this_projects_own_crates_install_from_cargos_cache_and_resolve_to_the_same_lock() {
    let world = World::new();
    let root = env!("CARGO_MANIFEST_DIR");
    world
        .sh(format!(
            "mkdir -p own/src/bin && cd own && cp '{root}/Cargo.toml' '{root}/Cargo.lock' . && touch src/lib.rs"
        ))
        .ok();
    world.manifest("locks = [\"own/Cargo.lock\"]");
    world.build("--offline").env("CARGO_HOME", crate::support::cargo_home()).ok();
    world.depot("import out").ok();
    program(&world, "itoa = \"1\"", "itoa::Buffer::new().format(6000 + 869)");
    // `--locked` fails if any derived index line would make cargo resolve otherwise.
    world.sandbox("(cd own && cargo fetch --locked) && cd app && cargo run -q").ok().says("6869");
    assert_eq!(world.read("own/Cargo.lock"), fs::read_to_string(format!("{root}/Cargo.lock")).unwrap());
}

#[test]
fn alternate_registries_renames_features_and_targets_work_with_the_lock_untouched() {
    let world = World::new();
    let (public, private) = (registry(&world, None), registry(&world, Some("secret-token")));
    let index = format!("sparse+{}/", private.url);
    let upper = publish(&world, "Upper", "1.0.0+build.5", "", &[]);
    let a = publish(&world, "a", "0.1.0", "", &[]);
    let tables = format!(
        "[features]\nmore = [\"dep:renamed\"]\n[dependencies.renamed]\npackage = \"Upper\"\nversion = \"1\"\noptional = true\n\
         [target.'cfg(unix)'.dependencies.a]\nversion = \"0.1\"\nregistry-index = \"{index}\"\n[dev-dependencies]\nnever-carried = \"1\""
    );
    let corp = publish(&world, "corp", "2.0.0", &tables, &["renamed", "a"]);
    let lock = [
        entry("Upper", "1.0.0+build.5", &format!("registry+{DEFAULT}"), &upper),
        entry("a", "0.1.0", &index, &a),
        entry("corp", "2.0.0", &index, &corp),
    ];
    world.write("one/Cargo.lock", format!("version = 4\n{}", lock[0]));
    world.write("two/Cargo.lock", format!("version = 3\n{}", lock.concat()));
    world.write(".cargo/config.toml", format!("[registries.my-corp]\nindex = \"{index}\""));
    world.manifest(format!("locks = [\"*/Cargo.lock\"]\n[cargo]\nupstream = \"{}\"", public.url));
    world.build("").run().exits(1).says("401").says("pkg:cargo/corp@2.0.0");
    world.build("").env("CARGO_REGISTRIES_MY_CORP_TOKEN", "secret-token").ok().never_says("secret-token");
    world.depot("import out").ok();

    program(&world, "corp = { version = \"2\", registry = \"my-corp\", features = [\"more\"] }", "corp::name()");
    world.sandbox("cd app && cargo run -q").ok().says("corp-2.0.0 Upper-1.0.0+build.5 a-0.1.0");
    let written = world.read("app/Cargo.lock");
    assert!(written.contains(&index) && written.contains(DEFAULT) && !written.contains("192.0.2.1"), "{written}");
    world.sandbox("cd app && cargo fetch --locked").ok();
    let mirror = world.serve("").get("/agents/cargo/up/pe/upper");
    assert_eq!(mirror.text().lines().count(), 1, "two locks ask for one crate");
}

#[test]
fn lock_versions_1_to_4_give_the_same_snapshot() {
    let world = World::new();
    let upstream = registry(&world, None);
    let (checksum, source) = (publish(&world, "abc", "1.2.3", "", &[]), format!("registry+{DEFAULT}"));
    world.write("up/3/a/abc", format!(r#"{{"name":"abc","vers":"1.2.3","cksum":"{checksum}"}}"#));
    let own = "[[package]]\nname = \"app\"\nversion = \"0.1.0\"\n";
    let bare = format!("{own}[[package]]\nname = \"abc\"\nversion = \"1.2.3\"\nsource = \"{source}\"\n");
    let second = format!("{own}{}", entry("abc", "1.2.3", &source, &checksum));
    let first = format!("{bare}[metadata]\n\"checksum abc 1.2.3 ({source})\" = \"{checksum}\"\n");
    world.manifest(format!("locks = [\"Cargo.lock\"]\n[cargo]\nupstream = \"{}\"", upstream.url));
    let locks = [
        bare,
        first,
        format!("version = 3\n{second}"),
        format!("\u{feff}version = 4\n{second}").replace('\n', "\r\n"),
        second,
    ];
    let ids = locks.map(|lock| {
        world.write("Cargo.lock", lock);
        assert_eq!(world.sealift("pins Cargo.lock").ok().stdout, "pkg:cargo/abc@1.2.3\n");
        world.build("--json").ok().json()["snapshot"].clone()
    });
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
}

#[test]
fn bad_locks_are_named_with_their_line_and_cause() {
    let world = World::empty();
    let source = format!("registry+{DEFAULT}");
    for (lock, cause) in [
        ("version = 5\n".to_owned(), "version 5, but this program reads only versions 1 to 4"),
        ("version = 4\n<<<<<<< HEAD\n".into(), "Cargo.lock:2: it has merge-conflict markers"),
        (String::new(), "it lists no package"),
        (
            format!("\n{}", entry("../x", "1.0.0", &source, &sha256(""))),
            "Cargo.lock:2: `../x 1.0.0` is not a crate's name",
        ),
        (entry("x", "1.0.0", &source, "abc"), "the checksum of x is not a SHA-256"),
    ] {
        world.write("Cargo.lock", lock);
        world.sealift("pins Cargo.lock").run().exits(2).says(cause).says("hint: ");
    }
}

#[test]
fn cargos_own_mirror_setting_and_a_registry_in_git_are_followed() {
    let world = World::new();
    let upstream = registry(&world, None);
    world.write("index/config.json", format!(r#"{{"dl":"{}/{{crate}}-{{version}}.crate"}}"#, upstream.url));
    world.sh("cd index && git init -q && git add . && git -c user.name=test -c user.email=test@example.test commit -qm index").ok();
    let in_git = format!("registry+file://{}", world.path("index").display());
    let lock = entry("a", "1.0.0", &format!("registry+{DEFAULT}"), &publish(&world, "a", "1.0.0", "", &[]))
        + &entry("b", "1.0.0", &in_git, &publish(&world, "b", "1.0.0", "", &[]));
    world.write("Cargo.lock", lock);
    world.write(
        "home/.cargo/config.toml",
        format!("[source.crates-io]\nreplace-with = \"corp\"\n[registries.corp]\nindex = \"sparse+{}/\"", upstream.url),
    );
    world.manifest("locks = [\"Cargo.lock\"]");
    world.build("").ok();
    assert_eq!(upstream.seen().iter().filter(|seen| seen.target.ends_with(".crate")).count(), 2);

    world.write("Cargo.lock", entry("c", "1.0.0", "registry+helper::index", &sha256("c")));
    world.build("").run().exits(1).says("neither a sparse index's nor a git repository's");
}

#[test]
fn loose_specs_are_solved_by_cargo_and_stay_pinned_until_an_upgrade() {
    let world = World::new();
    let upstream = registry(&world, None);
    let line = |name: &str, version: &str, needs: Option<&str>| {
        let tables = needs.map(|other| format!("[dependencies]\n{other} = \"1\"")).unwrap_or_default();
        let deps: Vec<_> = needs.iter().map(|other| serde_json::json!({"name": other, "req": "^1", "features": [], "optional": false, "default_features": true})).collect();
        let cksum = publish(&world, name, version, &tables, needs.as_slice());
        format!(
            "{}\n",
            serde_json::json!({"name": name, "vers": version, "deps": deps, "cksum": cksum, "features": {}})
        )
    };
    let manifest =
        |packages: &str| world.manifest(format!("[cargo]\nupstream = \"{}\"\npackages = [{packages}]", upstream.url));
    world.write("up/1/a", line("a", "1.0.0", Some("b")));
    world.write("up/1/b", line("b", "1.0.0", None));
    world.write("up/1/c", line("c", "1.0.0", None));
    manifest("\"a@1\"");
    world.sealift("plan").ok().says("added pkg:cargo/b@1.0.0: needed by a@^1");
    world.sealift("lock").ok();

    world.write("up/1/b", world.read("up/1/b") + &line("b", "1.1.0", None));
    manifest("\"a@1\", \"c\"");
    world.build("--locked").run().exits(1).says("is stale: the inputs of cargo have changed");
    world.deliver("");
    program(&world, "a = \"1\"\nc = \"1\"", "a::name() + &c::name()");
    world.sandbox("cd app && cargo run -q").ok().says("a-1.0.0 b-1.0.0c-1.0.0");
    world.sealift("lock --upgrade").ok();
    assert!(world.read("sealift.lock").contains("pkg:cargo/b@1.1.0"));

    manifest("\"absent\"");
    world.sealift("lock").run().exits(1).says("absent, asked for by sealift.toml:4").says("no matching package");
}

#[test]
fn setup_keeps_the_users_settings_and_can_be_run_twice() {
    let world = with_one_crate();
    world.write("mine.toml", "[alias]\ngo = \"run -q\"\n\n[source.\"crates-io\"] # mine\nreplace-with = 'gone'\n[source.gone]\nregistry = \"sparse+https://gone.example.test/\"\n");
    world
        .sandbox(
            r#"again() { eval "$(curl -fsS "${SEALIFT_URL}setup.sh")"; }
            cp mine.toml ~/.cargo/config.toml && again && cp ~/.cargo/config.toml once
            again && cmp once ~/.cargo/config.toml
            cd app && cargo go"#,
        )
        .ok()
        .says("a-1.0.0");
}

#[test]
fn every_crate_in_a_folder_is_indexed_and_an_unchanged_one_is_not_read_again() {
    let world = World::new();
    publish(&world, "sha-1", "0.9.0-rc-1", "", &[]);
    publish(&world, "b", "1.0.0", "", &[]);
    publish(&world, "b", "1.1.0", "[dependencies]\nsha-1 = \"0.9.0-rc-1\"", &["sha_1"]);
    let tree = "mkdir -p tree/crates/1/b/1.1.0 tree/b/1.0.0 && echo other >tree/mirror.toml && cp up/sha*.crate tree
        cp up/b-1.1.0.crate tree/crates/1/b/1.1.0 && cp up/b-1.0.0.crate tree/b/1.0.0/download && sleep 0.1";
    world.sh(tree).ok();
    world.manifest("[cargo]\nfolders = [\"tree\"]");
    world.deliver("--offline");
    program(&world, "b = \"1\"", "b::name()");
    world.sandbox("cd app && cargo run -q").ok().says("b-1.1.0 sha-1-0.9.0-rc-1");
    assert_eq!(world.serve("").get("/agents/cargo/1/b").text().lines().count(), 2);

    let opened = opened_by_build(&world);
    assert!(opened.contains("/tree\"") && !opened.contains(".crate\""));
    publish(&world, "c", "1.0.0", "", &[]);
    world.sh("cp up/c-1.0.0.crate tree").ok();
    let opened = opened_by_build(&world);
    assert!(opened.contains("c-1.0.0.crate") && !opened.contains("b-1.1.0.crate"));
    world.write("tree/b-1.1.0.crate", "another");
    world.build("").run().exits(2).says("are one version, but differ");
    world.write("tree/a.crate", "");
    world.build("").run().exits(2).says("a.crate is not named like NAME-VERSION.crate");
}

#[test]
fn under_stand_in_cargo_needs_no_settings_of_its_own() {
    let world = with_one_crate();
    let script = "cd app && cargo fetch && CARGO_HOME=~/bare cargo run -q --locked";
    world.sandbox_serving("--stand-in --only agents", script).ok().says("a-1.0.0");
}

#[test]
fn cargo_builds_a_workspace_without_a_lock_and_fetches_a_patch_that_nothing_uses() {
    let world = World::new();
    let line = |name: &str| {
        let checksum = publish(&world, name, "1.0.0", "", &[]);
        world.write(
            format!("up/1/{name}"),
            format!(
                r#"{{"name":"{name}","vers":"1.0.0","deps":[],"cksum":"{checksum}","features":{{}},"yanked":false}}"#
            ),
        );
    };
    ["a", "b"].into_iter().for_each(line);
    world.write("spare/Cargo.toml", "[package]\nname = 'spare'\nversion = '1.0.0'\n[lib]\npath = 'Cargo.toml'");
    world.sh("cd spare; git init -q; git add .; git -c user.name=t -c user.email=t@example.test commit -qm one").ok();
    world.sh("git clone -q --bare spare forge/spare.git; git -C forge/spare.git update-server-info").ok();
    let (upstream, forge) = (registry(&world, None), Upstream::of_folder(world.path("forge")));
    let patch = format!("[patch.crates-io]\nspare = {{ git = '{}/spare.git' }}", forge.url);
    world.write("home/.cargo/config.toml", "net.git-fetch-with-cli = true");
    let rest = format!("a.workspace = true\npart.path = 'part'\n[workspace.dependencies]\na = '1'\n{patch}");
    program(&world, &rest, "a::name() + part::NAME");
    world.write(
        "app/part/Cargo.toml",
        "[package]\nname = 'part'\nversion = '0.1.0'\nlinks = 'z'\n[dependencies]\nb = '1'",
    );
    world.write("app/part/src/lib.rs", "pub const NAME: &str = \" and part\";");
    world.write("app/part/build.rs", "fn main() {}");
    assert_eq!(world.sealift("init").ok().stdout, "app/Cargo.toml\n");
    world.manifest(format!("locks = ['app/Cargo.toml']\n[cargo]\nupstream = '{}'", upstream.url));
    world.deliver("");
    assert!(!world.path("app/Cargo.lock").exists() && world.read("sealift.lock").contains("pkg:cargo/b@1.0.0"));
    world.sealift("lock --locked --offline").ok();
    world.sandbox("cd app; cargo run -q").ok().says("a-1.0.0 and part");
    world.sealift("pins app/Cargo.lock").ok().says("pkg:cargo/spare@1.0.0?vcs_url=");
}

#[test]
fn an_empty_cargo_manifest_is_refused() {
    let world = World::new();
    world.write("Cargo.toml", "");
    world.manifest("locks = ['Cargo.toml']");
    world.sealift("lock --offline").run().exits(2).says("Cargo.toml: it has neither [package] nor [workspace]");
}
