//! `[pypi.library]`.

use serde_json::{Value, json};

use super::{Generated, Shape, all_install, carried, carried_text, left_out, name};
use crate::pypi::{Speaks, host_python, index, prelude, pure, sdist, self_built, wheel};
use crate::support::{Run, World, tools_dir};

const UV: &str = r#"rm -rf "$HOME/env"; uv pip install -q --target "$HOME/env" "$name==$version""#;

fn manifest(world: &World, top: &str, upstream: &str, library: &str) {
    let (arch, python) = (std::env::consts::ARCH, host_python(world));
    world.manifest(format!(
        "platforms = ['linux-{arch}']\n{top}\n[pypi]\n{upstream}python = ['{python}']\n[pypi.library]\n{library}"
    ));
}

#[test]
fn every_version_of_a_tangled_library_installs_or_cannot_at_its_upstream_either() {
    let (generated, reported) = all_install("pypi", 100, |world, each| _ = world.sandbox(prelude() + &each(UV)).ok());
    // uv wants to be told a page's type, so the upstream's own files stand for it.
    generated.world.sh("mkdir all; find up -name '*.whl' -exec cp -t all {} +").ok();
    for id in reported {
        let script = format!("{}echo '{}' | uv pip compile --no-index -f all -", prelude(), id.replace(' ', "=="));
        generated.world.sh(script).run().exits(1).says("No solution found");
    }
}

#[test]
fn each_version_of_a_dozen_real_packages_installs_or_is_reported() {
    let world = World::new();
    // The test's index knows a project only by its name in lower case.
    let copy = r#"mkdir up; for file in "$0"/*; do base=${file##*/}; cp "$file" "up/$(echo "${base%%-*}" | tr A-Z a-z)-${base#*-}"; done"#;
    world.sh(copy).arg(tools_dir().join("library-packages/files")).ok();
    let (_upstream, line) = index(&world, Speaks::Html);
    let names =
        "flask werkzeug jinja2 markupsafe itsdangerous click blinker requests urllib3 idna certifi charset_normalizer";
    world.write("names.txt", names.replace(' ', "\n"));
    manifest(&world, "", &line, "names-from = 'names.txt'\nversions = 'all'");
    world.deliver("");
    assert_eq!(left_out(&world), "flask 1.1.4: not installable, requests 2.24.0: not installable");
    assert_eq!(carried(&world).len(), 26);
    world.write("all", Vec::from_iter(carried(&world)).join("\n") + "\n");
    let script = format!(
        r#"{}while read -r name version; do {UV}; ls -d "$HOME"/env/*-"$version".dist-info >&2; done <all
        pip "$HOME/venv" install -q requests==2.28.1 && "$HOME/venv/bin/python" -c 'import urllib3; print(urllib3.__version__)'"#,
        prelude()
    );
    assert_eq!(world.sandbox(script).ok().stdout, "1.26.20\n");
}

#[test]
fn a_library_has_what_its_versions_need_together_on_each_target() {
    let world = World::new();
    // The newest `left` and the newest `right` cannot be installed together.
    pure(
        &world,
        "app-1",
        &["left", "right", "tomli; python_version < '3.11'", "colorama; os_name == 'nt'", "socks; extra == 'net'"],
    );
    pure(&world, "left-2", &["core<2"]);
    pure(&world, "right-2", &["core>=2"]);
    pure(&world, "right-1", &["core[fast]"]);
    pure(&world, "core-1", &["speedups; extra == 'fast'"]);
    for stem in ["core-2", "core-3rc1", "tomli-1", "colorama-1", "socks-1", "left-1", "speedups-1"] {
        pure(&world, stem, &[]);
    }
    wheel(&world, "up/tomli-2-py3-none-any.whl", "Requires-Python: >=3.11\n");
    for tag in ["manylinux_2_28_x86_64", "manylinux_2_39_x86_64", "win_amd64"] {
        wheel(&world, &format!("up/speedups-2-py3-none-{tag}.whl"), "");
    }
    let (_upstream, line) = index(&world, Speaks::Html);
    let write = |more: &str| {
        world.manifest(format!("[pypi]\n{line}python = ['3.10', '3.12']\n[pypi.library]\nnames = ['App']\n{more}"))
    };
    write("");
    world.sealift("lock").ok();
    assert_eq!(carried_text(&world), "app 1, core 1, core 2, left 2, right 1, speedups 2, tomli 1");
    let lock = world.read("sealift.lock");
    assert!(lock.contains("manylinux_2_28") && lock.contains("manylinux_2_39") && !lock.contains("win_amd64"));
    write("extras = true");
    world.sealift("lock").ok();
    assert!(carried(&world).contains("socks 1"));
}

#[test]
fn an_sdist_comes_with_what_builds_it() {
    let world = World::new();
    let members = self_built("native", &["tool"], "import tool");
    sdist(&world, "native-1.0", &members.each_ref().map(|(path, text)| (*path, text.as_str())));
    pure(&world, "tool-1", &[]);
    let (_upstream, line) = index(&world, Speaks::Listing);
    manifest(&world, "", &line, "names = ['native']");
    world.deliver("");
    world.sandbox(prelude() + r#"pip "$HOME/env" install native"#).ok().says("Successfully installed native-1.0");
}

#[test]
fn a_yanked_version_is_marked_and_is_taken_only_by_a_pin() {
    let generated = Generated::new("pypi", Shape { packages: 1, ..Shape::default() });
    let (world, name) = (&generated.world, name(0));
    let path = format!("up/simple/{name}/index.json");
    let mut page: Value = serde_json::from_str(&world.read(&path)).unwrap();
    page["files"][2]["yanked"] = json!("it <eats> files");
    world.write(path, page.to_string());
    generated.manifest("", &format!("names = ['{name}']\nversions = 1"));
    world.sealift("lock").ok();
    assert_eq!(carried_text(world), format!("{name} 1.1.0"));
    generated.manifest("", &format!("names = ['{name}']\nversions = 'all'"));
    world.deliver("");
    let script = format!(r#"{}pip "$HOME/a" install {name}; pip "$HOME/b" install {name}==1.2.0"#, prelude());
    world
        .sandbox(script)
        .ok()
        .says(&format!("installed {name}-1.1.0"))
        .says("Reason for being yanked: it <eats> files");
    assert!(
        world
            .serve("")
            .get(&format!("/agents/pypi/simple/{name}/"))
            .text()
            .contains(r#"data-yanked="it &lt;eats&gt; files""#)
    );
}

#[test]
fn a_library_and_a_lock_file_share_one_index() {
    let world = World::new();
    let old = pure(&world, "lib-1", &[]);
    let new = pure(&world, "lib-3", &[]);
    let own = pure(&world, "own-1", &[]);
    pure(&world, "lib-2", &[]);
    let (_upstream, line) = index(&world, Speaks::Json);
    world.write("requirements.txt", format!("lib==1 --hash=sha256:{old}\nown==1 --hash=sha256:{own}\n"));
    world.write("requirements-new.txt", format!("lib==3 --hash=sha256:{new}\n"));
    manifest(&world, "locks = ['requirements*.txt']", &line, "names = ['lib']\nversions = 2");
    world.deliver("").says("4 packages");
    let script = r#"pip "$HOME/a" install --require-hashes -r requirements.txt; pip "$HOME/b" install 'lib<3'; pip "$HOME/c" install lib
        curl -fsS "${SEALIFT_URL}pypi/simple/""#;
    let said = world.sandbox(prelude() + script).ok();
    said.says("installed lib-1 own-1")
        .says("installed lib-2")
        .says("installed lib-3")
        .says(r#"href="lib/""#)
        .says(r#"href="own/""#);
}
