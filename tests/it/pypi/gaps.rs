//! What locks leave out, loose specs, and which index a package is taken from.

use super::*;

fn manifest(world: &World, top: &str, pypi: &str) {
    world.manifest(format!("{top}\n[pypi]\npython = [\"3.12\"]\n{pypi}"));
}

const REQUIREMENTS: &str = "locks = [\"requirements.txt\"]";

#[test]
fn omitted_dependencies_are_solved_for_the_target_on_any_kind_of_upstream() {
    for speaks in [Speaks::Html, Speaks::Json, Speaks::Listing] {
        let world = World::new();
        pure(
            &world,
            "top-1.0",
            &[
                "mid",
                "fancy; extra == 'fancy'",
                "plain; extra == 'plain'",
                "mac; sys_platform == 'darwin'",
                "tux; sys_platform == 'linux'",
            ],
        );
        pure(&world, "mid-2.0", &["top>=2"]);
        for stem in ["top-2.0", "mid-1.0", "fancy-1.0", "fancy-2.0", "plain-1.0", "mac-1.0", "tux-1.0"] {
            pure(&world, stem, &[]);
        }
        let (_upstream, line) = index(&world, speaks);
        world.write("requirements.txt", "-c limits.txt\ntop[fancy]==1.0\n");
        world.write("limits.txt", "fancy<2\nplain==1.0\n");
        manifest(&world, &format!("{REQUIREMENTS}\nplatforms = [\"macos-aarch64\"]"), &line);
        world.build("").ok();
        assert_eq!(locked_stems(&world), "fancy-1.0 mac-1.0 mid-1.0 top-1.0", "{speaks:?}");
    }
}

#[test]
fn a_file_that_lists_everything_needs_no_uv() {
    let world = World::new();
    pure(&world, "top-1.0", &["mid"]);
    pure(&world, "mid-1.0", &[]);
    let (_upstream, line) = index(&world, Speaks::Html);
    manifest(&world, REQUIREMENTS, &line);
    world.write("requirements.txt", "top==1.0\n");
    world.build("").env("PATH", "/nowhere").run().exits(1).says("`uv` is not installed");
    world.write("requirements.txt", "top==1.0\nmid==1.0\n");
    world.build("").env("PATH", "/nowhere").ok();
    world.depot("import out").ok();
    world.sandbox(format!("{}uv venv -q && uv pip install --python .venv top", prelude())).ok().says("+ mid==1.0");
}

#[test]
fn sdists_and_the_project_are_read_but_never_run() {
    let world = World::empty();
    let trap = format!("open({:?}, 'w')", world.path("ran"));
    let backend = |name: &str| format!("[build-system]\nrequires = [\"{name}\"]\nbuild-backend = \"{name}\"\n");
    let metadata = "Metadata-Version: 2.2\nName: clear\nVersion: 1.0\nRequires-Dist: mid\n";
    sdist(&world, "clear-1.0", &[("PKG-INFO", metadata), ("pyproject.toml", &backend("maker")), ("setup.py", &trap)]);
    sdist(
        &world,
        "murky-1.0",
        &[
            ("PKG-INFO", "Metadata-Version: 1.1\n"),
            ("murky.egg-info/requires.txt", "mid\n[x]\nabsent\n"),
            ("setup.py", &trap),
        ],
    );
    pure(&world, "maker-1.0", &["helper"]);
    for stem in ["mid-1.0", "helper-1.0", "own-1.0", "setuptools-80.0", "wheel-1.0"] {
        pure(&world, stem, &[]);
    }
    let (_upstream, line) = index(&world, Speaks::Html);

    manifest(&world, "", &format!("{line}packages = [\"clear\"]"));
    world.sealift("lock").ok().never_says("warning");
    assert_eq!(locked_stems(&world), "clear-1.0.tar.gz helper-1.0 maker-1.0 mid-1.0");

    manifest(&world, "", &format!("{line}packages = [\"clear\",\n\"murky\"]"));
    world.sealift("lock").ok().says("warning: murky-1.0.tar.gz is carried, but");
    manifest(&world, "", &format!("{line}packages = [\"murky==1.0\"]"));
    world.sealift("lock").ok().says("warning: murky-1.0.tar.gz is carried, but");
    assert_eq!(locked_stems(&world), "mid-1.0 murky-1.0.tar.gz setuptools-80.0 wheel-1.0");

    world.write("requirements.txt", "-e ./lib[more]\n");
    world.write("lib/setup.py", &trap);
    world.write(
        "lib/pyproject.toml",
        format!("{}[project]\nname = \"lib\"\noptional-dependencies.more = [\"mid\"]\n", backend("own")),
    );
    manifest(&world, REQUIREMENTS, &line);
    world.sealift("plan").ok().says("needed to build the project (lib/pyproject.toml)");
    world.sealift("lock").ok();
    assert_eq!(locked_stems(&world), "mid-1.0 own-1.0");
    assert!(!world.path("ran").exists());
}

#[test]
fn pins_stay_until_an_upgrade_and_a_replaced_file_is_refused() {
    let world = World::new();
    for stem in ["alpha-1.0", "beta-1.0"] {
        pure(&world, stem, &[]);
    }
    let (_upstream, line) = index(&world, Speaks::Html);
    manifest(&world, "", &format!("{line}packages = [\"alpha\"]"));
    world.sealift("lock").ok();
    pure(&world, "alpha-2.0", &[]);
    manifest(&world, "", &format!("{line}packages = [\"alpha\", \"beta\"]"));
    world.build("--locked").run().exits(1).says("is stale");
    world.sealift("lock").ok();
    assert_eq!(locked_stems(&world), "alpha-1.0 beta-1.0");
    world.sealift("lock --upgrade").ok();
    assert_eq!(locked_stems(&world), "alpha-2.0 beta-1.0");

    // Specs that cannot be installed together are each carried.
    wheel(&world, "up/beta-1.0-py3-none-any.whl", "Summary: replaced\n");
    manifest(&world, "", &format!("{line}packages = [\"alpha<2\", \"alpha>=2\", \"beta\"]"));
    world.sealift("lock").ok();
    assert_eq!(locked_stems(&world), "alpha-1.0 alpha-2.0 beta-1.0");
    world.build("").env("SEALIFT_STORE", "second").run().exits(3).says("does not match its digest");
}

#[test]
fn a_file_that_matches_no_pinned_hash_is_refused() {
    for speaks in [Speaks::Html, Speaks::Listing] {
        let world = World::new();
        pure(&world, "alpha-1.0", &[]);
        let (_upstream, line) = index(&world, speaks);
        world.write("requirements.txt", format!("alpha==1.0 --hash=sha256:{}\n", sha256("other")));
        manifest(&world, REQUIREMENTS, &line);
        world.build("").run().exits(3).says("requirements.txt:1").says("pinned for it");
    }
}

#[test]
fn the_policy_steers_loose_specs_and_refuses_pins() {
    let world = World::empty();
    pure(&world, "top-1.0", &["mid"]);
    for stem in ["top-5.0", "mid-1.0", "mid-2.0", "mid-4.0"] {
        pure(&world, stem, &[]);
    }
    let (_upstream, line) = index(&world, Speaks::Json);
    let policy = "[policy]\ndeny = [\"pkg:pypi/Mid@2.0\"]\nreleased-before = 2023-06-01";
    manifest(&world, "", &format!("{line}packages = [\"top\"]\n{policy}"));
    world.sealift("lock").ok();
    assert_eq!(locked_stems(&world), "mid-1.0 top-1.0");
    manifest(&world, "", &format!("{line}packages = [\"top==5.0\"]\n{policy}"));
    world.sealift("lock").run().exits(3).says("released at 2025-01-01T00:00:00Z");

    let (_undated, line) = index(&world, Speaks::Html);
    manifest(&world, "", &format!("{line}packages = [\"top\"]\n{policy}"));
    world.sealift("lock --upgrade").ok().says("has no known release date");
}

#[test]
fn each_index_keeps_its_own_packages_and_its_credentials_stay_out_of_the_lock() {
    let world = World::new();
    wheel(&world, "private/inner-1.0+gpu-py3-none-any.whl", "Requires-Dist: common\nRequires-Dist: part\n");
    wheel(&world, "private/part-1.0-py3-none-any.whl", "");
    for stem in ["inner-1.0", "part-9.0", "common-1.0"] {
        pure(&world, stem, &[]);
    }
    let (public, line) = index(&world, Speaks::Html);
    let private = guarded_index(&world, "private", Speaks::Html, Some("Basic dTpodW50ZXIy"));
    let address = private.url.replace("://", "://u:${TOKEN}@");
    world.write("requirements.txt", format!("--extra-index-url {address}/simple\ninner==1.0\n"));
    host_manifest(&world, REQUIREMENTS, &line);
    world.build("").env("TOKEN", "hunter2").ok().never_says("hunter2");
    assert_eq!(locked_stems(&world), "common-1.0 inner-1.0+gpu part-1.0");
    assert!(!world.read("sealift.lock").contains("hunter2"));
    assert!(public.seen().iter().all(|seen| !seen.target.contains("inner") && !seen.target.contains("part")));
    world.depot("import out").ok();
    assert_eq!(world.serve("").get("/agents/pypi/simple/inner/").status, 404);
    world
        .sandbox(format!("{}pip env install inner && env/bin/python -c 'import inner; print(inner.FILE)'", prelude()))
        .ok()
        .says("inner-1.0+gpu-py3");

    // The default index has this package, but the lock names the other.
    let source = format!("[package.source]\ntype = \"legacy\"\nurl = \"{}/simple\"", private.url);
    world.write(
        "poetry.lock",
        format!("[[package]]\nname = \"common\"\nversion = \"1.0\"\n{source}\n[metadata]\nlock-version = \"2.0\"\n"),
    );
    manifest(&world, "locks = [\"poetry.lock\"]", &line);
    let mut lock = world.sealift("lock");
    lock.env("SEALIFT_AUTH", "127.0.0.1=u:hunter2")
        .run()
        .exits(1)
        .says(&format!("that version is not on {}/simple/common/", private.url));
}

#[test]
fn the_clients_own_index_is_the_default() {
    let world = World::empty();
    pure(&world, "alpha-1.0", &[]);
    let (upstream, _) = index(&world, Speaks::Html);
    world.write("home/.config/uv/uv.toml", format!("index-url = \"{}/simple\"\n", upstream.url));
    manifest(&world, "", "packages = [\"alpha\"]");
    // Were the setting passed over, the request would end at this proxy.
    let trap = Upstream::start(|_| Reply::status(403));
    world.sealift("lock").env("HTTPS_PROXY", &trap.url).ok();
    assert!(world.read("sealift.lock").contains(&upstream.url));
}

#[test]
fn find_links_follows_no_linked_folder_out_of_the_project() {
    let (world, outside) = (World::empty(), World::empty());
    pure(&outside, "secret-1.0", &[]);
    pure(&world, "own-1.0", &[]);
    let up = outside.path("up").display().to_string();
    world.sh(format!("mkdir shelf && ln -s '{up}' shelf/more && ln -s '{up}' out && ln -s up within")).ok();
    manifest(&world, REQUIREMENTS, "");
    let lock = |folder: &str, name: &str| {
        world.write("requirements.txt", format!("--no-index\n--find-links {folder}\n{name}==1.0\n"));
        world.sealift("lock --offline").run()
    };
    lock("shelf", "secret").exits(2).says("leads out");
    lock("out", "secret").exits(2).says("leads out");
    lock("within", "own").exits(0);
}

#[test]
fn ranges_wildcards_and_local_versions_steer_uv() {
    let world = World::empty();
    pure(&world, "top-1.0", &["mid"]);
    pure(&world, "top-2.0", &["mid", "evil"]);
    for stem in ["evil-1.0", "mid-2.4", "mid-2.31.0", "mid-2.31.1+cpu", "mid-2.32", "mid-2.32+cpu"] {
        pure(&world, stem, &[]);
    }
    let (_upstream, line) = index(&world, Speaks::Html);
    let lock = |rule: &str| {
        manifest(&world, "", &format!("{line}packages = ['top']\n[policy]\ndeny = ['pkg:pypi/{rule}']"));
        world.sealift("lock --upgrade").run()
    };
    for (rule, expected) in [
        ("ev*", "mid-2.32+cpu top-1.0"),
        ("mid@>=2.31", "evil-1.0 mid-2.4 top-2.0"),
        ("mid@2.32.0", "evil-1.0 mid-2.31.1+cpu top-2.0"),
        ("mid@2.32+cpu", "evil-1.0 mid-2.32 top-2.0"),
        ("*@2.*", "-"),
        ("m*@!=2.31", "evil-1.0 mid-2.31.0 top-2.0"),
    ] {
        if expected == "-" {
            lock(rule).exits(1).says("versions that `[policy]` forbids were not offered");
        } else {
            lock(rule).exits(0);
            assert_eq!(locked_stems(&world), expected, "{rule}");
        }
    }
}

#[test]
fn a_python_that_a_rule_left_out_comes_back_when_the_rule_goes() {
    let world = World::empty();
    pure(&world, "top-1.0", &["old; python_version < '3.12'"]);
    pure(&world, "old-1.0", &[]);
    let (_upstream, line) = index(&world, Speaks::Html);
    world.manifest(format!("[pypi]\n{line}packages = ['top']\n[policy]\ndeny = ['pkg:pypi/old']"));
    world.sealift("lock").ok().says("nothing of sealift.toml is carried for");
    assert_eq!(locked_stems(&world), "top-1.0");
    world.sealift("lock --locked").ok();
    world.manifest(format!("[pypi]\n{line}packages = ['top']"));
    world.sealift("lock --locked").run().exits(1).says("stale");
    world.sealift("lock").ok().never_says("warning");
    assert_eq!(locked_stems(&world), "old-1.0 top-1.0");
}
