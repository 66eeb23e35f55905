//! The git entries of other ecosystems' locks, installed by their own clients with the locks untouched.

use super::Forge;
use crate::support::{Run, tools_dir};

#[test]
fn cargo_builds_dependencies_by_branch_tag_and_short_id_with_a_submodule() {
    let forge = Forge::new();
    let world = &forge.world;
    let data = forge.change("data", "save data");
    world.write(
        "work/lib/src/lib.rs",
        r#"pub const NOTE: &str = concat!(include_str!("../note"), include_str!("../data/note"));"#,
    );
    let release = |version: u8| {
        world.write(
            "work/lib/Cargo.toml",
            format!("[package]\nname = \"lib\"\nversion = \"{version}.0.0\"\nedition = \"2021\""),
        );
        forge.change("lib", &format!("save {version}; git tag -am {version} v{version}"))
    };
    forge.link("lib", "data", "../data.git", &data);
    release(1);
    let second = release(2);
    forge.change("lib", "git checkout -qb dev");
    release(3);
    forge.change("lib", "git checkout -q trunk");
    release(4);
    let keys =
        ["tag = \"v1\",".into(), format!("rev = \"{}\",", &second[..8]), "branch = \"dev\",".into(), String::new()];
    let line = |(name, key)| format!("{name} = {{ {key} git = \"{}\", package = \"lib\" }}\n", forge.url("lib"));
    let dependencies: String = ["a", "b", "c", "d"].into_iter().zip(keys).map(line).collect();
    world.write(
        "app/Cargo.toml",
        format!("[package]\nname = \"app\"\nedition = \"2021\"\n[dependencies]\n{dependencies}"),
    );
    world.write("app/src/main.rs", r#"fn main() { print!("{}", [a::NOTE, b::NOTE, c::NOTE, d::NOTE].concat()); }"#);
    world.sh("cd app && cargo generate-lockfile").env("CARGO_NET_GIT_FETCH_WITH_CLI", "true").ok();
    release(5);

    world.manifest("locks = [\"app/Cargo.lock\"]");
    world.deliver("").never_says("warning");
    let ran = world.sandbox("cd app && cargo run -q --locked").ok();
    assert_eq!(ran.stdout.replace('\n', " "), "1 data 2 data 3 data 4 data ");
}

#[test]
fn pip_and_uv_build_a_dependency_once_its_backend_is_carried() {
    let forge = Forge::new();
    let world = &forge.world;
    let release = |version: u8| {
        let project = format!("[project]\nname = \"lib\"\nversion = \"{version}\"\n");
        world.write("work/lib/pyproject.toml", project + "[build-system]\nrequires = [\"setuptools>=61\"]\n");
        world.write("work/lib/lib.py", format!("print('lib', {version})"));
        forge.change("lib", &format!("save {version}; git tag -am {version} v{version}"))
    };
    release(1);
    release(2);
    let url = forge.url("lib");
    world.write("requirements.txt", format!("lib @ git+{url}@v1\n"));
    let needs = format!("requires-python = \">=3.9\"\ndependencies = [\"lib @ git+{url}@trunk\"]");
    world.write("app/pyproject.toml", format!("[project]\nname = \"app\"\nversion = \"1\"\n{needs}"));
    world.sh("cd app && uv lock").env("UV_DEFAULT_INDEX", &forge.server.url).ok();
    let lock = world.read("app/uv.lock");
    release(3);

    let manifest =
        format!("locks = [\"requirements.txt\", \"app/uv.lock\"]\n[pypi]\nupstream = \"{}\"", forge.server.url);
    world.manifest(&manifest);
    let locked = world.sealift("lock").ok().says("add `packages = [\"setuptools>=61\"]` under [pypi]");
    assert_eq!(locked.stderr.matches("warning:").count(), 1, "{}", locked.stderr);
    world.sh("mkdir wheels; cp \"$TOOLS\"/pypi-packages/files/setuptools-* wheels").env("TOOLS", tools_dir()).ok();
    world.manifest(manifest + "\nfolders = [\"wheels\"]");
    world.deliver("");
    let script = r#""$TOOLS/pypi-clients/bin/python" -m pip install -q --target ~/site -r requirements.txt; python3 ~/site/lib.py
        cd app; uv run -q --locked python -m lib"#;
    assert_eq!(world.sandbox(script).env("TOOLS", tools_dir()).ok().stdout, "lib 1\nlib 2\n");
    assert_eq!(world.read("app/uv.lock"), lock);
}

#[test]
fn npm_installs_a_dependency_and_one_that_needs_building_is_warned_of() {
    let forge = Forge::new();
    let world = &forge.world;
    let release = |version: u8, rest: &str| {
        world.write("work/lib/package.json", format!(r#"{{"name":"lib","version":"{version}.0.0"{rest}}}"#));
        world.write("work/lib/index.js", format!("console.log('lib {version}')"));
        forge.change("lib", &format!("save {version}"))
    };
    let first = release(1, "");
    let second = release(2, "");
    let (url, by_ssh) = (forge.url("lib"), "ssh://git@git.example.test/team/lib.git");
    world.sh("mkdir up/team && ln -s ../lib.git up/team").ok();
    world.write(
        "app/package.json",
        format!(r#"{{"dependencies":{{"a":"git+{url}#{first}","b":"git+{by_ssh}#trunk"}}}}"#),
    );
    let mut install =
        forge.with_ssh(world.sh("cd app && npm install --package-lock-only --no-audit --no-update-notifier"));
    install.env("npm_config_registry", &forge.server.url).ok();
    let lock = world.read("app/package-lock.json");
    let third = release(3, r#","scripts":{"prepare":"tsc"},"devDependencies":{"typescript":"^5"}"#);

    world.manifest(format!("locks = [\"app/package-lock.json\"]\n[npm]\nupstream = \"{}\"", forge.server.url));
    forge.with_ssh(world.sealift("lock")).ok().never_says("typescript");
    world.deliver("");
    let script = "cd app; npm ci --loglevel=error >&2; node -r a -r b -e ''";
    assert_eq!(world.sandbox(script).ok().stdout, "lib 1\nlib 2\n");
    assert_eq!(world.read("app/package-lock.json"), lock);

    world.write("app/package-lock.json", lock.replace(&second, &third));
    forge.with_ssh(world.sealift("lock")).ok().says("add `packages = [\"typescript@^5\"]` under [npm]");
}

#[test]
fn a_variable_in_a_repositorys_path_stays_a_placeholder_and_rules_see_its_value() {
    let forge = Forge::new();
    let world = &forge.world;
    forge.change("hunter2/lib", "save text");
    let url = forge.url("${TEAM}/lib");
    world.write("requirements.txt", format!("git+{url}@${{BRANCH}}\n"));
    let run = |mut command: std::process::Command, team: &str| command.env("TEAM", team).env("BRANCH", "trunk").run();
    world.manifest("locks = ['requirements.txt']");
    run(world.sealift("lock"), "hunter3").exits(1).says("${TEAM}/lib").never_says("hunter");
    run(world.build(""), "hunter2").exits(0).never_says("hunter");
    world.depot("import out").ok();
    crate::variables::assert_kept_out(world, "hunter");
    assert_eq!(world.sandbox(format!("git clone -q '{url}' && cat lib/note")).ok().stdout, "text\n");
    world.manifest("locks = ['requirements.txt']\n[policy]\ndeny = ['pkg:git/*/hunter2/lib']");
    world.sealift("lock --locked").env("BRANCH", "trunk").run().exits(1).says("cannot be checked against `[policy]`");
    for command in ["lock --locked", "lock --upgrade"] {
        run(world.sealift(command), "hunter2").exits(3).says("the policy denies");
    }
}
