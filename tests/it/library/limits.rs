//! What a library leaves out, and what `plan` and `budget` say before anything is fetched.

use super::{Generated, Shape, carried, carried_text, left_out, name};
use crate::pypi::{Speaks, index, pure, wheel};
use crate::support::{Run, World, noise};

fn is_package(path: &str) -> bool {
    [".whl", ".crate", ".conda", ".deb", ".tgz"].iter().any(|end| path.ends_with(end))
}

#[test]
fn plan_is_exact_and_downloads_no_package() {
    for ecosystem in ["apt", "conda", "pypi"] {
        let generated = Generated::new(ecosystem, Shape { filling: 800, ..Shape::default() });
        generated.manifest("", "names = ['*']\nversions = 'all'");
        let (world, mut plan) = (&generated.world, None);
        let asked = generated.asked_by(|| plan = Some(world.sealift("plan --json").ok().json()));
        assert!(!asked.iter().any(|path| is_package(path)) && !world.path("sealift.lock").exists(), "{asked:?}");
        let sizes =
            world.sh("find up -name '*.whl*' -o -name '*.conda' -o -name '*.deb' | xargs stat -c %s").ok().stdout;
        let sizes: Vec<u64> = sizes.lines().map(|size| size.parse().unwrap()).collect();
        let library = &plan.unwrap()["libraries"][0];
        assert_eq!(
            [&library["packages"], &library["files"], &library["bytes"]],
            [30, sizes.len() as u64, sizes.iter().sum()]
        );
        assert_eq!(library["largest"].as_array().unwrap().len(), 10);
        world.sealift("plan").ok().says(&format!("largest of the {ecosystem} library: "));
    }
}

#[test]
fn a_budget_stops_a_lock_before_any_download_and_a_build_whose_sizes_were_unknown() {
    let shape = Shape { filling: 8000, ..Shape::default() };
    let generated = Generated::new("pypi", shape);
    generated.manifest("budget = '100kB'", "names = ['*']");
    let world = &generated.world;
    let asked = generated.asked_by(|| world.build("").run().exits(3).says("over the `budget` of 97.66 KiB"));
    assert!(!asked.iter().any(|path| is_package(path)) && !world.path("sealift.lock").exists());
    world.sealift("plan").run().exits(3).says("largest of the pypi library");
    generated.manifest("budget = '1MB'", "names = ['*']");
    world.build("").ok();

    let generated = Generated::new("cargo-git", shape);
    generated.manifest("budget = '100kB'", "names = ['*']");
    generated.world.sealift("lock").ok().says("no index gives the size of 30 files");
    for _ in 0..2 {
        generated.world.build("").run().exits(3).says("over the `budget`");
    }
    assert!(generated.world.list("out").is_empty());

    let world = World::of_files();
    world.write("data/large", noise(1, 2000));
    world.manifest("budget = 1000\n[[file]]\npath = 'data'");
    world.sealift("lock").run().exits(3).says("over the `budget`");
}

#[test]
fn what_a_rule_or_a_limit_removes_is_counted_with_what_then_cannot_be_installed() {
    let world = World::new();
    for (stem, requires) in
        [("app-3", "bad"), ("app-2", "big"), ("app-1", "lib"), ("tool-1", "lib-nightly"), ("late-4", "lib")]
    {
        pure(&world, stem, &[requires]);
    }
    for stem in ["bad-1", "lib-1", "lib-2", "lib_nightly-1", "late-3", "old-0"] {
        pure(&world, stem, &[]);
    }
    wheel(
        &world,
        "up/big-1-py3-none-any.whl",
        &format!("\n{}", String::from_iter(noise(1, 9000).iter().map(|byte| format!("{byte:02x}")))),
    );
    let (_upstream, line) = index(&world, Speaks::Json);
    world.manifest(format!(
        "[policy]\ndeny = ['pkg:pypi/bad', 'pkg:pypi/lib@2']\nreleased-before = 2023-06-01\n[pypi]\n{line}python = ['3.12']\n[pypi.library]\n\
         names = ['app', 'tool', 'late', 'old', 'typo', 'big']\nexclude = ['*-nightly']\nversions = 1\nsince = 2021-01-01\nmax-file-size = '5kB'"
    ));
    world
        .build("")
        .ok()
        .says("leaves out some of what it names: 1 absent, 1 no version, 3 not installable, 1 too large, 1 too new");
    assert_eq!(carried_text(&world), "app 1, late 3, lib 1");
    assert_eq!(
        left_out(&world),
        "app 3: not installable, app 2: not installable, big 1: too large, late 4: too new, old : no version, \
         tool 1: not installable, typo : absent"
    );
    let plan = world.sealift("plan --json").ok().json();
    assert!(plan["libraries"][0]["left_out"][0]["reason"].as_str().unwrap().ends_with("satisfies bad"), "{plan}");
}

#[test]
fn a_new_rule_makes_a_library_stale_and_a_lock_that_was_edited_is_refused() {
    let generated = Generated::new("pypi", Shape::default());
    let (world, rule) = (&generated.world, format!("[policy]\ndeny = ['pkg:pypi/{}@1.2.0']", name(9)));
    generated.manifest("", "names = ['*']");
    world.sealift("lock").ok();
    let lax = world.read("sealift.lock");
    generated.manifest(&rule, "names = ['*']");
    world.build("--locked").run().exits(1).says("the inputs of the pypi library have changed");
    world.sealift("lock").ok();
    assert!(!carried(world).contains(&format!("{} 1.2.0", name(9))));
    let strict = world.read("sealift.lock");
    let build_with = |lock: String| {
        world.write("sealift.lock", lock);
        world.build("--locked").run()
    };
    let [denied, allowed] = [2, 1].map(|version| {
        lax.lines().find(|line| line.contains(&format!(r#""name":"{}","version":"1.{version}.0""#, name(9)))).unwrap()
    });
    build_with(strict.replace(allowed, denied)).exits(3).says("the policy denies");
    build_with(strict.replace(allowed, "")).exits(2).says("the lines of the pypi library are damaged");
    build_with(strict.replace(allowed, &format!("<<<<<<< ours\n{allowed}"))).exits(2).says("merge-conflict markers");
    let snapshot = |lock: String| build_with(lock).exits(0).stderr.split("snapshot ").nth(1).unwrap()[..64].to_owned();
    assert_eq!(snapshot(format!("\u{feff}{}", strict.replace('\n', "\r\n"))), snapshot(strict));
}

#[test]
fn a_section_that_cannot_be_meant_is_refused_with_its_line() {
    let generated = Generated::new("pypi", Shape::default());
    generated.world.write("names.txt", "# Popular.\nfine\nnumpy==2\n");
    for (top, library, status, message) in [
        ("", "", 2, "sealift.toml:6: the library names no package"),
        ("", "names-from = 'names.txt'", 2, "names.txt:3: `numpy==2` is not a package's name"),
        ("", "names = ['a']\nversions = 0", 2, "sealift.toml:8: `versions` must be a number from 1"),
        ("", "names = ['a']\nmax-file-size = 'big'", 2, "`big` is not a size"),
        ("", "names = ['a']\nexcludes = []", 2, "`exclude`"),
        ("keep = 90", "names = ['a']", 2, "sealift.toml:2: `90` is not a duration"),
        ("budget = 'lots'", "names = ['a']", 2, "sealift.toml:2: `lots` is not a size"),
        ("", "names = ['nowhere']", 1, "the pypi library would be empty"),
    ] {
        generated.manifest(top, library);
        generated.world.sealift("lock").run().exits(status).says(message);
    }
}

#[test]
fn the_example_base_is_a_manifest_that_tasks_can_include() {
    let world = World::new();
    world.sh(format!("cp -r '{}/manifests' .", env!("CARGO_MANIFEST_DIR"))).ok();
    world.write("debian.sources", "Types: deb\nURIs: http://apt.example.test\nSuites: stable\nComponents: main\n");
    world.manifest("include = ['manifests/base.toml']\n[apt]\nsources = 'debian.sources'");
    world.write("sealift.lock", "{\"sealift-lock\":1}\n");
    let said = world.sealift("lock --locked --offline").run().exits(1);
    said.says("the apt library, the cargo library, the npm library, the pypi library have changed");
}
