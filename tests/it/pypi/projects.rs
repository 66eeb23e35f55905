//! Projects that have no lock.

use super::*;

fn publish_backend(world: &World) {
    for stem in ["setuptools-80.0", "wheel-1.0"] {
        pure(world, stem, &[]);
    }
}

#[test]
fn pip_installs_a_pyproject_and_uv_locks_and_syncs_it() {
    let world = World::new();
    pure(&world, "a-1.0", &["colour; sys_platform == 'win32'"]);
    for stem in ["colour-1.0", "tests-1.0", "lint-1.0", "inner-1.0", "unasked-1.0"] {
        pure(&world, stem, &[]);
    }
    let backend = |name: &str, folder: &str| {
        let [_, (path, code), (_, system)] = self_built(name, &[], "pass");
        world.write(format!("{folder}/{path}"), code);
        system
    };
    let rest = "optional-dependencies = { test = ['tests'], all = ['app[test]'] }\n[dependency-groups]\nlint = ['lint']\n\
        dev = [{ include-group = 'lint' }]\n[tool.uv]\nworkspace.members = ['parts/*']\nsources.part = { workspace = true }\n";
    app(&world, &["a"], &format!("{rest}{}", backend("app", "app")));
    let part = "[project]\nname = 'part'\nversion = '1.0'\ndependencies = ['inner']\n";
    world.write("app/parts/one/pyproject.toml", format!("{part}{}", backend("part", "app/parts/one")));
    assert_eq!(world.sealift("init").ok().stdout, "app/pyproject.toml\n");
    let (_upstream, line) = index(&world, Speaks::Json);
    host_manifest(&world, "locks = ['app/pyproject.toml']", &line);
    world.deliver("").never_says("warning");
    assert_eq!(locked_stems(&world), "a-1.0 colour-1.0 inner-1.0 lint-1.0 tests-1.0");
    world.sealift("rehearse").ok().says("passed         app/pyproject.toml with");
    world
        .sandbox(in_app("uv sync --all-extras --all-packages"))
        .ok()
        .says("+ lint==1.0")
        .says("+ inner==1.0")
        .says("+ tests==1.0");
}

#[test]
fn extras_that_conflict_are_each_carried_and_one_that_cannot_be_had_is_named() {
    let world = World::new();
    publish_backend(&world);
    for stem in ["a-1.0", "a-2.0", "a-3.0"] {
        pure(&world, stem, &[]);
    }
    app(&world, &["a"], "optional-dependencies = { one = ['a==1.0'], two = ['a<3,>1'], lost = ['absent'] }");
    let (_upstream, line) = index(&world, Speaks::Html);
    host_manifest(&world, "locks = ['app/pyproject.toml']", &line);
    world.sealift("lock").ok().says("the extra `lost` in app/pyproject.toml is not carried");
    assert_eq!(locked_stems(&world), "a-1.0 a-2.0 a-3.0 setuptools-80.0 wheel-1.0");
    app(&world, &["absent"], "");
    world.sealift("lock").run().exits(1).says("absent").says("app/pyproject.toml");
}

#[test]
fn setup_cfg_and_poetrys_tables_are_read() {
    let world = World::new();
    publish_backend(&world);
    for stem in ["a-1.0", "a-2.0", "b-1.0", "c-1.0", "early-1.0"] {
        pure(&world, stem, &[]);
    }
    let (_upstream, line) = index(&world, Speaks::Html);
    world.write("cfg/more.txt", "c  # from a file");
    let cfg = "[metadata]\nname = cfg\n[options]\nsetup_requires = early\ninstall_requires =\n    # Why.\n    a<2\n    \
        absent; python_version < '3'\n[options.extras_require]\nb = b\nc = file: more.txt";
    world.write("cfg/setup.cfg", cfg);
    world.write("cfg/setup.py", "from setuptools import setup\nsetup()");
    host_manifest(&world, "locks = ['cfg/setup.cfg']", &line);
    world.sealift("lock").ok().never_says("warning");
    assert_eq!(locked_stems(&world), "a-1.0 b-1.0 c-1.0 early-1.0 setuptools-80.0 wheel-1.0");
    world.write("cfg/setup.py", "setup(install_requires=computed())");
    world.sealift("lock").ok().says("cannot be read without running it");

    let poetry = "[tool.poetry]\nname = 'p'\nextras.more = ['b']\nrequires-plugins.early = '>=1'\n[tool.poetry.dependencies]\n\
        python = '^3.8'\na = '^1.0'\nb = { version = '*', optional = true }\n[tool.poetry.group.dev.dependencies]\nc = '~1.0'";
    world.write("p/pyproject.toml", poetry);
    host_manifest(&world, "locks = ['p/pyproject.toml']", &line);
    world.sealift("lock").ok().never_says("warning");
    assert_eq!(locked_stems(&world), "a-1.0 b-1.0 c-1.0 early-1.0 setuptools-80.0 wheel-1.0");
}

#[test]
fn packages_takes_any_line_of_a_requirements_file() {
    let world = World::new();
    for stem in ["a-1.0", "a-2.0", "b-1.0", "listed-1.0"] {
        pure(&world, stem, &[]);
    }
    wheel(&world, "extra/further-1.0-py3-none-any.whl", "");
    let ((_upstream, line), extra) = (index(&world, Speaks::Html), guarded_index(&world, "extra", Speaks::Html, None));
    let [_, (path, code), (_, system)] = self_built("app", &[], "pass");
    world.write(format!("app/{path}"), code);
    app(&world, &["a"], &format!("optional-dependencies = {{ test = ['b'], other = ['absent'] }}\n{system}"));
    world.write("more.txt", "listed");
    world.write("limits.txt", "a<2");
    let lines = "'-e ./app[test]', '-r more.txt', '-c limits.txt'";
    host_manifest(&world, "", &format!("{line}packages = [{lines}]"));
    world.deliver("");
    assert_eq!(locked_stems(&world), "a-1.0 b-1.0 listed-1.0");
    world.sealift("rehearse").ok().says("passed         [pypi] packages");
    host_manifest(
        &world,
        "",
        &format!("{line}packages = ['--extra-index-url {}/simple', 'further  # why']", extra.url),
    );
    world.sealift("lock").ok();
    assert_eq!(locked_stems(&world), "further-1.0");
}
