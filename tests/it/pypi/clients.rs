//! Real packages, installed by real clients that have nothing but `setup.sh`.

use super::*;

const IMPORTS: &str =
    "-c 'import numpy, docopt, dateutil.parser; print(\"sum\", numpy.arange(5).sum(), docopt.__version__)'";
const DEPENDENCIES: &str = "numpy==2.2.6\ndocopt==0.6.2\npython-dateutil==2.9.0.post0\n";

fn project(world: &World, tail: &str) {
    let (python, dependencies) = (host_python(world), DEPENDENCIES.lines().collect::<Vec<_>>());
    world.write(
        "app/pyproject.toml",
        format!("[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \"=={python}.*\"\ndependencies = {dependencies:?}\n{tail}"),
    );
    world.write("app/app.py", "");
}

#[test]
fn pip_and_uv_install_a_partly_pinned_file_with_an_sdist() {
    let world = World::new();
    copy_real_packages(&world, "up");
    let (_upstream, line) = index(&world, Speaks::Html);
    world.write("requirements.txt", DEPENDENCIES);
    host_manifest(&world, "locks = [\"requirements.txt\"]", &line);
    world.sealift("plan").ok().says("needed by python-dateutil").says("needed to build docopt-0.6.2.tar.gz");
    world.deliver("").says("docopt-0.6.2.tar.gz is carried, but all that it needs cannot be read");
    let script = format!(
        "{}pip plain install -r requirements.txt && plain/bin/python {IMPORTS}
        uv venv -q fast && uv pip install --python fast -r requirements.txt && fast/bin/python {IMPORTS}",
        prelude()
    );
    assert_eq!(world.sandbox(script).ok().stdout.matches("sum 10 0.6.2").count(), 2);
}

#[test]
fn pip_installs_hashed_requirements_that_came_from_a_folder() {
    let world = World::new();
    copy_real_packages(&world, "wheelhouse");
    let line = |pin: &str| {
        let start = format!("{}-", pin.split("==").next().unwrap().replace('-', "_"));
        let file = world.list("wheelhouse").into_iter().find(|file| file.starts_with(&start)).unwrap();
        let digest = sha256(fs::read(world.path("wheelhouse").join(file)).unwrap());
        format!(
            "{pin} \\\n    --hash=sha256:{} \\\n    --hash=sha256:{digest}\n    # via app\n",
            sha256("another platform's")
        )
    };
    world.write("requirements.txt", DEPENDENCIES.lines().chain(["six==1.17.0"]).map(line).collect::<String>());
    host_manifest(&world, "locks = [\"requirements.txt\"]\nfrom = [\"wheelhouse\"]", "");
    world.deliver("--offline");
    let script =
        format!("{}pip env install --require-hashes -r requirements.txt && env/bin/python {IMPORTS}", prelude());
    world.sandbox(script).ok().says("sum 10 0.6.2");
}

#[test]
fn uv_syncs_a_private_indexs_lock_and_builds_the_project() {
    let world = World::new();
    copy_real_packages(&world, "up");
    let (upstream, _) = index(&world, Speaks::Json);
    let backend = "[build-system]\nrequires = [\"setuptools>=70\"]\nbuild-backend = \"setuptools.build_meta\"\n";
    project(
        &world,
        &format!("{backend}[[tool.uv.index]]\nname = \"corp\"\nurl = \"{}/simple\"\ndefault = true\n", upstream.url),
    );
    world.sh(format!("{}cd app && uv lock", prelude())).ok();
    let lock = world.read("app/uv.lock");
    host_manifest(&world, "locks = [\"app/uv.lock\"]", "");
    world.deliver("");
    let script = format!(
        "{}cd app && uv sync --locked && .venv/bin/python {IMPORTS} && cd / && \"$OLDPWD/.venv/bin/python\" -c 'import app'",
        prelude()
    );
    world.sandbox(script).ok().says("sum 10 0.6.2").never_says("experimental");
    assert_eq!(world.read("app/uv.lock"), lock);
}

#[test]
fn uv_syncs_a_lock_of_the_public_index() {
    // A lock that is made in the sandbox has the public index's addresses, though only the depot was asked.
    let world = World::new();
    copy_real_packages(&world, "wheelhouse");
    host_manifest(&world, "", "folders = [\"wheelhouse\"]");
    world.deliver("--offline");
    project(&world, "");
    world.sandbox(format!("{}cd app && uv lock", prelude())).ok();
    let lock = world.read("app/uv.lock");
    assert!(!lock.contains("192.0.2.1"), "{lock}");
    // The path that the public index has for these bytes.
    assert!(
        lock.contains("/packages/b7/ce/149a00dd41f10bc29e5921b496af8b574d8413afcd5e30dfa0ed46c2cc5e/six-1.17.0"),
        "{lock}"
    );

    // Its files are fetched from the manifest's mirror.
    let mirror = guarded_index(&world, "wheelhouse", Speaks::Html, None);
    host_manifest(&world, "locks = [\"app/uv.lock\"]", &format!("upstream = \"{}/simple\"", mirror.url));
    fs::remove_dir_all(world.path("builder")).unwrap();
    // Were the mirror passed over, the request would end at this proxy.
    let trap = Upstream::start(|_| Reply::status(403));
    world.build("--sequence 2").env("HTTPS_PROXY", &trap.url).ok();
    assert!(trap.seen().is_empty());
    world.depot("import out").ok();
    let script = format!("{}cd app && uv sync --locked && .venv/bin/python {IMPORTS}", prelude());
    world.sandbox(script).ok().says("sum 10 0.6.2");
    assert_eq!(world.read("app/uv.lock"), lock);
}

#[test]
fn setup_keeps_other_settings_and_can_run_twice() {
    let world = World::new();
    pure(&world, "alpha-1.0", &[]);
    host_manifest(&world, "", "folders = [\"up\"]");
    world.deliver("--offline");
    world.write("pip.conf", "[install]\nuser = false\n[global]\nindex-url = https://old.example.test\nextra_index_url =\n  https://more.example.test\ntimeout = 7\n");
    world.write("own.toml", "link-mode = \"copy\"\nextra-index-url = [\n  \"https://more.example.test\",\n]\n[[index]]\nurl = \"https://old.example.test\"\ndefault = true\n[pip]\nstrict = true\n");
    let script = format!(
        r#"{}cp pip.conf ~/.config/pip/ && cp own.toml ~/.config/uv/uv.toml
        setup=$(curl -fsS "${{SEALIFT_URL}}setup.sh")
        eval "$setup" && cat ~/.config/*/pip.conf ~/.config/*/uv.toml >once
        eval "$setup" && cat ~/.config/*/pip.conf ~/.config/*/uv.toml | cmp - once
        unset PIP_INDEX_URL PIP_TRUSTED_HOST
        "$PYTHON" -m pip config list
        pip one install alpha
        uv venv -q two && uv pip install --python two alpha
        grep -v '^#' ~/.config/uv/uv.toml"#,
        prelude()
    );
    let outcome = world.sandbox(script).ok().says("global.timeout='7'").says("install.user='false'");
    outcome.says("link-mode = \"copy\"\n[pip]\nstrict = true").says("+ alpha==1.0").never_says("example.test");
}
