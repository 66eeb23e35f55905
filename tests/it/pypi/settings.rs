//! Settings in and beside a lock that change what its client fetches.

use super::*;
use crate::stand_in::STAND_IN;

#[test]
fn uv_syncs_either_side_of_a_conflict() {
    let world = World::new();
    let here = format!("manylinux_2_28_{}", std::env::consts::ARCH);
    for path in [
        "cpu/tor-2.0-py3-none-macosx_11_0_arm64",
        &format!("cpu/tor-2.0+cpu-py3-none-{here}"),
        &format!("gpu/tor-2.0+cu1-py3-none-{here}"),
    ] {
        wheel(&world, &format!("{path}.whl"), "");
    }
    wheel(&world, "cpu/tor-2.0+cpu-py3-none-win_amd64.whl", "");
    pure(&world, "tor-2.0", &[]);
    let [default, cpu, gpu] = ["up", "cpu", "gpu"].map(|folder| guarded_index(&world, folder, Speaks::Html, None));
    let rest = format!(
        "optional-dependencies = {{ cpu = ['tor'], gpu = ['tor'] }}\n[tool.uv]\nconflicts = [[{{ extra = 'cpu' }}, {{ extra = 'gpu' }}]]\n\
         sources.tor = [{{ index = 'cpu', extra = 'cpu' }}, {{ index = 'gpu', extra = 'gpu' }}]\n\
         index = [{{ name = 'cpu', url = '{}/simple', explicit = true }}, {{ name = 'gpu', url = '{}/simple', explicit = true }}]",
        cpu.url, gpu.url
    );
    app(&world, &["tor"], &rest);
    as_author(&world, &default, "uv lock");
    let expected = format!("tor-2.0+cpu-py3-none-{here}.whl tor-2.0+cu1-py3-none-{here}.whl tor-2.0");
    host_manifest(&world, "locks = ['app/uv.lock']", "");
    world.deliver("").never_says("warning");
    assert_eq!(locked_stems(&world), expected);
    let script = "for extra in cpu gpu; do uv sync --frozen --extra $extra; .venv/bin/python -B -c 'import tor; print(tor.FILE)'; done";
    world.sandbox(in_app(script)).ok().says("tor-2.0+cpu-py3").says("tor-2.0+cu1-py3");

    // Without the lock, each side comes from its own index too.
    host_manifest(&world, "locks = ['app/pyproject.toml']", &format!("upstream = '{}/simple'", default.url));
    for tool in ["setuptools-80.0", "wheel-1.0"] {
        pure(&world, tool, &[]);
    }
    world.sealift("lock").ok();
    let locked = locked_stems(&world);
    assert!(expected.split(' ').all(|stem| locked.split(' ').any(|one| one == stem)), "{locked}");
}

#[test]
fn builds_follow_the_projects_cut_off_constraints_and_extra_dependencies() {
    let world = World::new();
    for stem in ["dated-1.0", "dated-4.0", "exempt-4.0", "held-1.0", "held-2.0", "unstated-1.0"] {
        pure(&world, stem, &[]);
    }
    self_built_sdist(&world, "lib", &["dated", "exempt", "held"], "import unstated");
    pure(&world, "lib-1.0", &[]);
    let (upstream, _) = index(&world, Speaks::Json);
    let settings = "[tool.uv]\nexclude-newer = '2023-01-01T00:00:00Z'\nexclude-newer-package.exempt = '2030-01-01T00:00:00Z'\n\
        build-constraint-dependencies = ['held<2']\nextra-build-dependencies.lib = ['unstated']\nno-binary-package = ['lib']";
    app(&world, &["lib"], settings);
    as_author(&world, &upstream, "uv sync");
    host_manifest(&world, "locks = ['app/uv.lock']", &format!("upstream = '{}/simple'", upstream.url));
    world.deliver("");
    assert_eq!(locked_stems(&world), "dated-1.0 exempt-4.0 held-1.0 lib-1.0 lib-1.0.tar.gz unstated-1.0");
    world.sandbox(in_app("uv sync --frozen")).ok().says("Built lib");
}

#[test]
fn a_lock_from_before_a_setting_was_read_still_does_for_locked_builds() {
    let world = World::new();
    pure(&world, "a-1.0", &[]);
    let (_upstream, line) = index(&world, Speaks::Json);
    world.write("requirements.txt", "a");
    host_manifest(&world, "locks = ['requirements.txt']", &line);
    world.sealift("lock").ok();
    world.write("uv.toml", "exclude-newer = '7 days'");
    world.sealift("lock --locked").ok().says("does not take in all of the project's settings for pypi");
    world.sealift("lock").ok().says("pinned 1 file");
    world.write("uv.toml", "exclude-newer = '2023-01-01'");
    world.sealift("lock --locked").run().exits(1).says("is stale");
    world.write("uv.toml", "exclude-newer = 'last spring'");
    world.sealift("lock").run().exits(2).says("uv.toml: `exclude-newer` is `last spring`");
}

#[test]
fn an_undated_file_passes_a_cut_off_and_a_page_has_the_projects_own_spelling() {
    let world = World::new();
    wheel(&world, "up/Big_Name-1.0-py3-none-any.whl", "");
    host_manifest(&world, "", "folders = ['up']");
    world.deliver("--offline");
    let script = "uv venv -q; uv pip install -p .venv --exclude-newer 2020-01-01 big-name; curl -fsS \"${SEALIFT_URL}pypi/simple/Big_Name/\"";
    world
        .sandbox(format!("{}{script}", prelude()))
        .ok()
        .says("+ big-name==1.0")
        .says("Big_Name-1.0-py3-none-any.whl</a>");
}

#[test]
fn pages_of_links_are_served_under_stand_in() {
    let world = World::new();
    wheel(&world, "flat/linked-1.0+x-py3-none-any.whl", "");
    world.write("flat/links.html", "<a href='linked-1.0%2Bx-py3-none-any.whl'>it</a><a href='other-1.0.tar.gz'>no</a>");
    world.write("flat/unused.html", "");
    let (folder, (default, line)) = (world.path("flat"), index(&world, Speaks::Html));
    let flat = Upstream::start_at("127.0.0.2", move |seen| {
        fs::read(folder.join(&seen.path()[1..]))
            .map_or(Reply::status(404), Reply::ok)
            .header("Content-Type", "text/html")
    });
    pure(&world, "plain-1.0", &[]);
    app(&world, &["linked"], &format!("[tool.uv]\nfind-links = ['{0}/links.html', '{0}/unused.html']", flat.url));
    as_author(&world, &default, "uv lock");
    world.write("requirements.txt", format!("-f {}/links.html\nlinked==1.0+x", flat.url));
    host_manifest(&world, "locks = ['app/uv.lock', 'requirements.txt']", &line);
    world.deliver("");
    let script =
        in_app("uv sync --frozen; rm -r .venv; uv venv -q; uv pip install -p .venv --no-cache -r ../requirements.txt");
    assert_eq!(world.sandbox_serving(STAND_IN, script).ok().stderr.matches("+ linked==1.0+x").count(), 2);
}

#[test]
fn the_crates_of_an_sdists_own_lock_are_carried() {
    let world = World::new();
    let checksum = crate::cargo::publish(&world, "tiny", "1.0.0", "", &[]);
    world.sh("mkdir crates; mv up/*.crate crates; rm -r up").ok();
    let entry = crate::cargo::entry("tiny", "1.0.0", &format!("registry+{}", crate::cargo::DEFAULT), &checksum);
    let own = "[[package]]\nname = \"rusty\"\nversion = \"1.0.0\"\ndependencies = [\n \"tiny\",\n]\n\n";
    world.write("trees/rusty-1.0/Cargo.lock", format!("version = 4\n\n{own}{entry}"));
    for name in ["rusty", "lockless"] {
        let manifest = "[package]\nname = 'rusty'\nversion = '1.0.0'\n[lib]\npath = 'backend.py'\n[dependencies]\ntiny = '1'\n[workspace]";
        world.write(format!("trees/{name}-1.0/Cargo.toml"), manifest);
        self_built_sdist(
            &world,
            name,
            &[],
            "import subprocess; subprocess.run(['cargo', 'fetch', '--locked'], check=True)",
        );
    }
    let (_upstream, line) = index(&world, Speaks::Html);
    host_manifest(&world, "from = ['crates']", &format!("{line}packages = ['rusty', 'lockless']"));
    world.sealift("plan").ok().says("pkg:cargo/tiny@1.0.0").says("needed to build rusty-1.0.tar.gz");
    world.deliver("").says("lockless-1.0.tar.gz is built with cargo, and has no Cargo.lock");
    world.sealift("lock --locked --offline").ok();
    world.sandbox(format!("{}uv venv -q; uv pip install -p .venv rusty", prelude())).ok().says("+ rusty==1.0");
}

#[test]
fn pipenv_and_pdm_install_their_own_locks() {
    let world = World::new();
    pure(&world, "a-1.0", &["b"]);
    pure(&world, "b-1.0", &[]);
    let (upstream, _) = index(&world, Speaks::Json);
    let source = format!("name = 'pypi'\nurl = '{}/simple'\nverify_ssl = false\n", upstream.url);
    world.write("app/Pipfile", format!("[[source]]\n{source}[dev-packages]\na = '*'\n"));
    app(&world, &[], "optional-dependencies.more = ['a']\n[tool.pdm]\ndistribution = false");
    let ready = "\"$PYTHON\" -m venv --without-pip .venv; . .venv/bin/activate; export PDM_CHECK_UPDATE=false PIPENV_VERBOSITY=-1";
    as_author(
        &world,
        &upstream,
        &format!("{ready}; pipenv lock --dev; PDM_PYPI_URL=$UV_DEFAULT_INDEX pdm lock -G :all"),
    );
    host_manifest(&world, "locks = ['app/*.lock']", &format!("upstream = '{}/simple'", upstream.url));
    world.deliver("");
    // pipenv's mirror takes the place of the public index alone.
    let anew =
        "mkdir ../new; cd ../new; pipenv install --dev a; rm -r ../app/.venv/lib/*/site-packages/*; pipenv sync --dev";
    for (serve, install) in [(STAND_IN, "pipenv sync --dev"), ("", "pdm sync -G :all"), ("", anew)] {
        let script = in_app(&format!("rm -rf .venv; {ready}; {install}; python -c 'import a, b; print(b.FILE)'"));
        world.sandbox_serving(serve, script).ok().says("b-1.0-py3-none-any.whl");
    }
}
