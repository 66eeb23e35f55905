//! A target stands for every patch release of its Python, and for every kernel.

use super::*;

fn lock(world: &World, requirements: &str) -> crate::support::Outcome {
    let (_upstream, line) = index(world, Speaks::Html);
    world.write("requirements.txt", requirements);
    world.manifest(format!("locks = ['requirements.txt']\n[pypi]\npython = ['3.11']\n{line}"));
    world.sealift("lock --upgrade").ok()
}

#[test]
fn markers_of_any_patch_release_or_kernel_are_followed_at_any_depth() {
    let world = World::new();
    pure(
        &world,
        "top-1.0",
        &["middle", "late; python_full_version >= '3.11.1'", "never; python_full_version < '3.11'"],
    );
    pure(&world, "middle-1.0", &["between; python_full_version == '3.11.4'", "board; 'tegra' in platform_release"]);
    pure(&world, "board-1.0", &["kernel; platform_release >= '7'", "absent; platform_release == '1'"]);
    for name in ["late", "never", "between", "kernel"] {
        pure(&world, &format!("{name}-1.0"), &[]);
    }
    for top in ["top==1.0", "top"] {
        lock(&world, top).says("is carried for the kernels that need absent");
        assert_eq!(locked_stems(&world), "between-1.0 board-1.0 kernel-1.0 late-1.0 middle-1.0 top-1.0");
    }
    lock(&world, "late==1.0; 'tegra' in platform_release\nabsent==1.0; platform_release == '1'")
        .says("may need absent");
    assert_eq!(locked_stems(&world), "late-1.0");
}

#[test]
fn each_patch_release_gets_the_newest_version_that_it_can_have() {
    let world = World::new();
    for (version, python) in [("0.5", "3"), ("1.0", "3.9"), ("2.0", "3.11.2"), ("3.0", "3.11.5"), ("4.0", "3.12")] {
        wheel(&world, &format!("up/a-{version}-py3-none-any.whl"), &format!("Requires-Python: >={python}\n"));
    }
    lock(&world, "a").never_says("warning");
    assert_eq!(locked_stems(&world), "a-1.0 a-2.0 a-3.0");
    lock(&world, "a>=2").never_says("warning");
    assert_eq!(locked_stems(&world), "a-2.0 a-3.0");
    lock(&world, "a<1; python_full_version < '3.11.7'\na>2; python_full_version >= '3.11.7'");
    assert_eq!(locked_stems(&world), "a-0.5 a-3.0");
}

/// A condition that never holds gives the lock that 0.1.0 gave for one on an unusual kernel.
#[test]
fn a_lock_that_left_out_what_an_unusual_kernel_needs_still_does_for_locked_builds() {
    let world = World::new();
    let [a, b] = ["a", "b"].map(|name| wheel(&world, &format!("up/{name}-1.0-py3-none-any.whl"), ""));
    let (_upstream, line) = index(&world, Speaks::Html);
    let package = |name, hash| {
        format!(
            "[[package]]\nname = '{name}'\nversion = '1.0'\npython-versions = '*'\n\
             files = [{{ file = '{name}-1.0-py3-none-any.whl', hash = 'sha256:{hash}' }}]\n"
        )
    };
    let poetry = package("a", a) + "dependencies.b = { version = '*', markers = \"WHEN\" }\n" + &package("b", b);
    let poetry = poetry + "[metadata]\nlock-version = '2.0'\npython-versions = '*'\ncontent-hash = ''";
    world.write("old/pyproject.toml", "[tool.poetry]\npackage-mode = false\ndependencies.a = '*'");
    for (file, text) in [("requirements.txt", "a\nb; WHEN"), ("old/poetry.lock", &poetry)] {
        world.manifest(format!("locks = ['{file}']\n[pypi]\npython = ['3.11']\n{line}"));
        world.write(file, text.replace("WHEN", "python_version < '3'"));
        world.sealift("lock --upgrade").ok();
        world.write(file, text.replace("WHEN", "'tegra' in platform_release"));
        world.sealift("lock --locked").ok().says("does not take in all of the project's settings for pypi");
        assert_eq!(locked_stems(&world), "a-1.0");
        world.sealift("lock").ok();
        assert_eq!(locked_stems(&world), "a-1.0 b-1.0");
    }
}
