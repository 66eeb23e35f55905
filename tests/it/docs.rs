//! The manual's commands work, and the paths that it names exist.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Bundle, Run, World};

pub fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A page's blocks that are marked `sh`.
pub fn commands(page: &str) -> String {
    let text = fs::read_to_string(top().join(page)).unwrap();
    let script: String = text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    assert!(!script.is_empty(), "{page}");
    script
}

#[test]
fn the_recipe_checks_a_bundle_with_four_common_tools() {
    let world = World::of_files();
    world.write("data/text", "compressible ".repeat(200));
    world.build("").ok();
    world.public_key("stranger");
    let sound = Bundle::read(&world, "out/agents.1.sealift");
    let check = |bytes: Vec<u8>| {
        world.sh("rm -rf check; mkdir check; cp -r keys/trust check/").ok();
        world.write("check/agents.1.sealift", bytes);
        world.sh(format!("cd check\n{}", commands("docs/format.md"))).run()
    };
    check(world.bytes("out/agents.1.sealift")).exits(0).says("the bundle is sound");

    let extra = (format!("blobs/{}", crate::support::sha256("extra")), "extra".into());
    let mut forgeries = vec![sound.clone().signed_by(&world, &["stranger"]), sound.clone().signed_by(&world, &[])];
    forgeries.push(Bundle { members: [sound.members.clone(), vec![extra]].concat() });
    for level in ["snapshot/", "pages/"] {
        forgeries.push_mut(forgeries[2].clone()).members.retain(|(name, _)| !name.starts_with(level));
    }
    for start in ["release.json", "snapshot/", "pages/", "blobs/"] {
        forgeries.push_mut(sound.clone()).members[sound.position(start)].1.push(b' ');
    }
    for forgery in forgeries {
        assert_ne!(check(forgery.bytes()).never_says("the bundle is sound").code, 0);
    }
}

/// Runs pages' commands in order, where the paths and the host name that they use exist.
fn follow(world: &World, pages: &[&str]) -> crate::support::Outcome {
    let script: String = pages.iter().map(|page| commands(page)).collect();
    let in_background = |line: &str| match line.starts_with("sealift-depot serve") {
        true => format!("{line} &\nuntil curl -so /dev/null http://depot:8080/; do kill -0 $!; sleep 0.05; done\n"),
        false => format!("{line}\n"),
    };
    world.write("hosts", "127.0.0.1 depot\n");
    let script = format!(
        "ip link set lo up; mount --bind hosts /etc/hosts; mount -t tmpfs none /media; mount -t tmpfs none /var/lib; mkdir /media/usb; set -x\n{}",
        script.lines().map(in_background).collect::<String>()
    );
    world.command("unshare").args(["-Urnmpf", "--kill-child", "--mount-proc", "sh", "-euc", &script]).ok()
}

fn project() -> World {
    let world = World::empty();
    world.write("Cargo.lock", "version = 4\n[[package]]\nname = \"app\"\nversion = \"0.1.0\"\n");
    world
}

#[test]
fn the_readmes_first_delivery_works() {
    let world = project();
    follow(&world, &["README.md"]).says("agents.1 is active");
    assert!(world.read("home/.cargo/config.toml").contains("sparse+http://depot:8080/agents/cargo/"));
}

#[test]
fn the_three_guides_work_one_after_another() {
    let world = project();
    follow(&world, &["docs/release-engineers.md", "docs/operators.md", "docs/agents.md"]).says("agents.2 is active");
    assert!(world.read("home/.cargo/config.toml").contains("/agents.2/cargo/"));
}

fn pages() -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(top())
        .into_iter()
        .filter_entry(|entry| !["target", ".git"].iter().any(|name| entry.file_name() == *name));
    walk.map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .collect()
}

#[test]
fn links_and_named_paths_exist() {
    let mut checked = 0;
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        let links = prose
            .split("](")
            .skip(1)
            .map(|rest| rest.split([')', '#']).next().unwrap())
            .filter(|link| !link.contains(':'));
        let is_ours = |code: &&str| {
            ["src/", "tests/", "docs/", "benches/", "appliance/", "manifests/", ".ci/"]
                .iter()
                .any(|start| code.starts_with(start))
        };
        let named = prose.split('`').skip(1).step_by(2).filter(is_ours).filter_map(|code| code.split(' ').next());
        let named =
            named.filter(|path| !path.contains(['*', '<', '{']) && !path.ends_with(".lock") && !path.contains("NAME"));
        for path in links.map(|link| page.with_file_name(link)).chain(named.map(|path| top().join(path))) {
            assert!(path.exists(), "{} names {}", page.display(), path.display());
            checked += 1;
        }
    }
    assert!(checked > 30, "{checked}");
}
