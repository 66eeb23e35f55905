//! The polyglot example, as it is shipped: one build, and three clients in one sandbox.

use crate::support::{Run, World};
use crate::{npm, pypi};

#[test]
fn one_build_is_enough_for_cargo_python_and_npm() {
    let (world, top) = (World::new(), env!("CARGO_MANIFEST_DIR"));
    world.sh(format!("cp '{top}/Cargo.lock' '{top}/LICENSE-MIT' .; mkdir manifests")).ok();
    let example = std::fs::read_to_string(format!("{top}/manifests/polyglot.toml")).unwrap();
    world.write("manifests/polyglot.toml", example.replace("\"polyglot\"", "\"agents\""));
    pypi::copy_real_packages(&world, "up");
    let ((index, _), registry) = (pypi::index(&world, pypi::Speaks::Json), npm::Registry::real());

    // The example names no upstream, so each is the one that its client would use.
    let mut build = world.build("manifests/polyglot.toml");
    build.env("UV_DEFAULT_INDEX", format!("{}/simple", index.url)).env("npm_config_registry", &registry.url);
    build.env("CARGO_HOME", crate::support::cargo_home()).ok();
    world.depot("import out").ok();
    let script = r#"pip venv install -q python-dateutil && venv/bin/python -c 'import dateutil.parser as p; print("year", p.parse("2001-02-03").year)'
        mkdir web && (cd web && echo '{}' >package.json && npm install is-odd && node -p '"odd " + require("is-odd")(3)')
        cargo new -q --vcs none "$HOME/app" && (cd "$HOME/app" && cargo add -q itoa && cargo check)
        curl -fsS "${SEALIFT_URL}files/local/LICENSE-MIT" | cmp - LICENSE-MIT"#;
    world.sandbox(pypi::prelude() + script).ok().says("year 2001").says("odd true").says("Checking itoa");
}
