//! environment.yml, conda itself, and the newer parts of an index.

use serde_json::json;

use super::{BOTH, edit_index, locked, publish, two_packages};
use crate::pypi::{Speaks, index, wheel};
use crate::stand_in::STAND_IN;
use crate::support::{Run, Upstream, World};

#[test]
fn conda_and_micromamba_create_an_environment_from_its_file() {
    let world = World::new();
    let (upstream, _) = two_packages(&world);
    world.write("environment.yml", "name: e\nchannels: [tools, nodefaults]\ndependencies:\n  - app  # why\n");
    assert_eq!(world.sealift("init").ok().stdout, "environment.yml\n");
    world.manifest(format!("locks = ['environment.yml']\n[conda]\nupstream = '{}'", upstream.url));
    world.deliver("");
    world.sealift("rehearse").ok().says("passed         environment.yml with micromamba");
    let script = r#"conda env create -q -p "$HOME/one" -f environment.yml >&2; conda create -qy -p "$HOME/two" app >&2
        cat "$HOME"/one/share/* "$HOME"/two/share/*"#;
    assert_eq!(world.sandbox(script).ok().stdout, BOTH.repeat(2));
    let by_name = r#"conda create -qy -p "$HOME/env" app >&2; cat "$HOME"/env/share/*"#;
    assert_eq!(world.sandbox_serving(STAND_IN, by_name).ok().stdout, BOTH);
}

#[test]
fn the_part_for_pip_is_solved_for_the_python_that_conda_picks() {
    let world = World::new();
    for file in ["linux-64/python-3.9.1-0", "linux-64/python-3.13.0-0", "linux-64/unix-1-0"] {
        publish(&world, &format!("tools/{file}.conda"), json!({}));
    }
    publish(&world, "tools/noarch/pip-1-0.conda", json!({ "depends": ["python"] }));
    publish(&world, "tools/noarch/old-1-0.conda", json!({ "depends": ["python <3.10"] }));
    for name in ["fast-1.0-cp39-cp39", "fast-1.0-cp313-cp313", "listed-1.0-py3-none"] {
        wheel(&world, &format!("up/{name}-manylinux_2_17_x86_64.whl"), "");
    }
    let (channel, (_index, line)) = (Upstream::of_folder(world.path("up")), index(&world, Speaks::Html));
    world.write("env/more.txt", "listed");
    let specs = "- old\n- sel(unix): unix\n- sel(win): absent\n- pip:\n  - fast\n  - -r more.txt";
    world.write("env/environment.yml", format!("channels:\n- {}/tools\ndependencies:\n{specs}", channel.url));
    world.manifest(format!("locks = ['env/environment.yml']\n[pypi]\n{line}"));
    world.sealift("lock").ok().never_says("warning");
    let lock = world.read("sealift.lock");
    assert!(lock.contains("fast-1.0-cp39") && lock.contains("listed-1.0") && !lock.contains("cp313"), "{lock}");
    assert_eq!(
        locked(&world),
        ["noarch/old-1-0.conda", "noarch/pip-1-0.conda", "linux-64/python-3.9.1-0.conda", "linux-64/unix-1-0.conda"]
    );
    world.sealift("lock --locked --offline").ok();
}

#[test]
fn records_under_v3_are_solved_with_or_else_named() {
    let world = World::new();
    publish(&world, "tools/linux-64/app-1-0.conda", json!({}));
    for (version, depends) in [(2, json!([])), (3, json!(["lib[when=\"python<3.11\"]"]))] {
        let listed = json!({ "depends": depends, "timestamp": 1_800_000_000_000u64 + version * 1000 });
        publish(&world, &format!("tools/linux-64/app-{version}-0.conda"), listed);
        edit_index(&world, "tools/linux-64", |index| {
            let record = index["packages.conda"].as_object_mut().unwrap().remove(&format!("app-{version}-0.conda"));
            index["v3"]["conda"][format!("app-{version}-0")] = record.unwrap();
        });
    }
    let upstream = Upstream::of_folder(world.path("up"));
    world.manifest(format!("[conda]\nupstream = '{}/tools'\npackages = ['app']", upstream.url));
    world.sealift("lock").ok().says("took earlier builds").says("app-3-0.conda");
    assert_eq!(locked(&world), ["linux-64/app-2-0.conda"]);
}
