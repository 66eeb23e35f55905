//! `[[file]]`, and the manifest and lock around it.

use crate::support::{DATA, Reply, Run, Upstream, World, sha256};

#[test]
fn files_by_url_and_by_path_are_fetched_with_curl() {
    let world = World::new();
    let upstream = Upstream::start(|seen| Reply::ok(format!("from {}", seen.path())));
    for (path, text) in [
        ("tools/a b.txt", "spaced"),
        ("tools/deep/é+%.sh", "odd"),
        ("one.bin", "one"),
        ("x1.log", "x1"),
        ("x2.log", "x2"),
        ("empty", ""),
    ] {
        world.write(path, text);
    }
    let entries =
        ["tools", "./one.bin", "*.log", "empty"].map(|path| format!("[[file]]\npath = \"{path}\"\n")).concat();
    world.manifest(format!("{entries}[[file]]\nurl = \"{}/dl/tool%201.2.tar.gz\"", upstream.url));
    world.deliver("");
    let remote = format!("{}/dl/tool%201.2.tar.gz", upstream.url.trim_start_matches("http://"));
    let script = format!(
        "for path in local/tools/a%20b.txt local/tools/deep/%C3%A9+%25.sh local/one.bin local/x2.log local/empty {remote}; do curl -fsS \"${{SEALIFT_URL}}files/$path\"; echo; done"
    );
    assert_eq!(world.sandbox(script).ok().stdout, "spaced\nodd\none\nx2\n\nfrom /dl/tool 1.2.tar.gz\n");
}

#[test]
fn a_url_without_a_digest_is_pinned_once_and_until_an_upgrade() {
    let world = World::new();
    let upstream = Upstream::start(|seen| Reply::ok(format!("edition {}", seen.repeats)));
    let entry = format!("[[file]]\nurl = \"{}/latest\"\n", upstream.url);
    world.manifest(&entry);
    world.sealift("lock").ok();
    world.write("other", "");
    world.manifest(format!("# A new entry leaves the old pin alone.\n{entry}[[file]]\npath = \"other\""));
    world.build("").ok();
    assert!(world.read("sealift.lock").contains(&sha256("edition 0")));
    world
        .build("--locked --store elsewhere --sequence 2")
        .run()
        .exits(3)
        .says("does not match its digest")
        .says("asked for by sealift.toml");
    world.sealift("lock --upgrade").ok();
    assert!(world.read("sealift.lock").contains(&sha256("edition 2")));
}

#[test]
fn one_lock_gives_one_snapshot_in_any_store_and_folder() {
    let (one, other) = (World::of_files(), World::new());
    for number in 0..1500 {
        one.write(format!("data/{number}"), (number % 7).to_string());
    }
    let first = one.build("--json").ok().says("starting the channel agents at release 1").json();
    one.sh(format!("cp -r data sealift.toml sealift.lock '{}'", other.path("").display())).ok();
    assert_eq!(other.build("--json --locked").ok().json()["snapshot"], first["snapshot"]);
    let lines: Vec<_> = one.read("sealift.lock").lines().map(str::to_owned).collect();
    assert!(lines[0] == r#"{"sealift-lock":1}"# && lines[1..].is_sorted());

    other.depot("import out").ok();
    let server = other.serve("");
    assert!(
        (0..1500).step_by(13).all(|number| server.get(&format!("{DATA}/{number}")).text() == (number % 7).to_string())
    );
}

#[test]
fn a_build_that_lacks_something_lists_it_all_and_uses_up_nothing() {
    let world = World::of_files();
    let upstream = Upstream::start(|_| Reply::status(404));
    let package = |name| {
        format!(
            "[[package]]\nname = \"{name}\"\nversion = \"1.0.0\"\nsource = \"sparse+{}/\"\nchecksum = \"{}\"\n",
            upstream.url,
            sha256(name)
        )
    };
    world.write("api/Cargo.lock", package("left"));
    world.write("cli/Cargo.lock", package("left") + &package("right"));
    world.write("whole.toml", world.read("sealift.toml"));
    world.manifest(format!("locks = [\"*/Cargo.lock\"]\n[[file]]\nurl = \"{}/gone\"", upstream.url));
    let failed =
        world.build("").run().exits(1).says("3 items cannot be carried").says("/gone, asked for by sealift.toml:3");
    failed.says("asked for by api/Cargo.lock, cli/Cargo.lock").says("pkg:cargo/right@1.0.0");
    assert!(world.list("out").is_empty() && !world.path("sealift.lock").exists());
    assert_eq!(world.build("whole.toml").ok().stdout, "out/agents.1.sealift\n");
    assert!(world.path("whole.lock").exists());
}

#[test]
fn faults_in_a_manifest_name_their_line_and_the_nearest_key() {
    let world = World::new();
    for (manifest, message) in [
        ("lock = []", "sealift.toml:2: unknown key `lock`\nhint: did you mean `locks`?"),
        ("[cargo]\nupstrem = \"x\"", "did you mean `upstream`?"),
        ("[[file]]\nsha265 = \"x\"", "did you mean `sha256`?"),
        ("locks = [\"absent/*.lock\"]", "sealift.toml:2: `absent/*.lock` names no file"),
        ("locks = [\"keys/trust/1/1.sig\"]", "not a lock file of any known format"),
        ("locks = \"Cargo.lock\"", "sealift.toml:2: invalid type"),
        ("platforms = [\"linux\"]", "sealift.toml:2: `linux` is not a platform; choose from linux-x86_64"),
        ("\nplatforms = []", "sealift.toml:3: `platforms` is empty"),
        ("[[file]]\nurl = \"ftp://example.test/x\"", "only http and https"),
        ("[[file]]\nsha256 = \"00\"\npath = \"x\"", "not 64 hexadecimal digits"),
        (
            "[[file]]\nurl = \"http://a.example.test/x?a\"\n[[file]]\nurl = \"http://a.example.test/x?b\"",
            "different queries",
        ),
        ("[[file]]", "needs either `url` or `path`"),
        ("[[file]]\npath = \"keys\"", "is a signing key, and must not cross"),
    ] {
        world.manifest(manifest);
        world.sealift("lock").run().exits(2).says(message);
    }
    for (manifest, message) in [
        ("", "names no channel"),
        ("channel = \"v2\"", "image clients"),
        ("\nchannel = \"A_b\"", "sealift.toml:2: `A_b` is not a channel name"),
    ] {
        world.write("sealift.toml", manifest);
        world.sealift("lock").run().exits(2).says(message);
    }
}

#[test]
fn a_lock_that_is_not_ours_or_is_newer_is_never_replaced() {
    let world = World::of_files();
    for (text, message) in [
        ("precious\n", "was not written by sealift"),
        ("{\"sealift-lock\":3}\n", "has version 3, but this program reads only"),
    ] {
        world.write("sealift.lock", text);
        world.sealift("lock").run().exits(2).says(message);
        world.build("--upgrade").run().exits(2).says(message);
        assert_eq!(world.read("sealift.lock"), text);
    }
}

#[test]
fn locked_fails_when_an_input_changes_but_not_when_a_comment_does() {
    let world = World::of_files();
    world.build("--locked").run().exits(1).says("does not exist");
    world.sealift("plan --json").ok().says(r#""files":1,"bytes":1"#);
    assert!(!world.path("sealift.lock").exists(), "a plan writes nothing");
    world.sealift("lock").ok();
    world.write(
        "sealift.toml",
        format!("\u{feff}# Saved on Windows.\n\n{}", world.read("sealift.toml")).replace('\n', "\r\n"),
    );
    world.write("sealift.lock", world.read("sealift.lock").replace('\n', "\r\n"));
    world.build("--locked").ok();
    world.write("data/version", "2");
    world.build("--locked").run().exits(1).says("is stale");
}

#[test]
fn two_different_files_at_one_path_fail_the_build() {
    let world = World::new();
    world.write("tool", "outer");
    world.write("inner/tool", "inner");
    world.write("inner/sealift.toml", "channel = \"agents\"\n[[file]]\npath = \"tool\"\n[[file]]\npath = \"../tool\"");
    world.build("inner").run().exits(1).says("different files would be served at one path").says("/files/local/tool");
}

#[test]
fn init_finds_a_trees_lock_files_and_never_overwrites() {
    let world = World::new();
    for folder in ["", "tasks/[a]/", "target/package/", "node_modules/x/", ".cache/"] {
        world.write(format!("{folder}Cargo.lock"), "[[package]]\nname = \"own\"\nversion = \"0.1.0\"\n");
    }
    assert_eq!(world.sealift("init").ok().stdout, "Cargo.lock\ntasks/[a]/Cargo.lock\n");
    world.deliver("");
    world.sealift("init").run().exits(2).says("already exists");
}

#[test]
fn keygen_writes_private_openssh_keys_and_never_overwrites() {
    let world = World::new();
    assert_eq!(
        world.sh("stat -c %a keys/private keys/private/root keys/private/release").ok().stdout,
        "700\n600\n600\n"
    );
    assert!(world.sh("ssh-keygen -y -f keys/private/release").ok().stdout.starts_with(&world.public_key("release")));
    let before = world.listing("keys");
    world.sealift("keygen --keys keys").run().exits(2).says("never overwritten");
    assert_eq!(world.listing("keys"), before);
    world.depot("init --trust keys/trust").ok().says(&sha256(world.read("keys/trust/1/root.json")));
}

#[test]
fn a_link_cannot_carry_a_key_or_a_file_from_elsewhere_unless_it_is_named() {
    let world = World::new();
    world.write("home/.netrc", "secret");
    world.write("project/tools/real", "real");
    world.sh("cd project; ln -s real tools/inside; ln -s ../../home/.netrc tools/notes; ln -s ../keys/private/release key").ok();
    let lock = |path: &str| {
        world.write("project/sealift.toml", format!("channel = \"agents\"\n[[file]]\npath = \"{path}\""));
        world.sealift("lock project").run()
    };
    lock("tools").exits(2).says("leads out");
    lock("tools/*").exits(2).says("leads out");
    lock("key").exits(2).says("is a signing key");
    lock("tools/notes").exits(0);
    lock("tools/in*").exits(0);
}
