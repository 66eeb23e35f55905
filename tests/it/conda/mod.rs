//! conda, with micromamba and pixi.

pub mod channel;
mod environments;
mod formats;
mod python;

use serde_json::{Value, json};

use self::channel::edit_index;
pub use self::channel::publish;
use crate::support::{Reply, Run, Upstream, World, tools_dir};
use crate::variables::assert_kept_out;

/// `app` needs `lib`, and they come in different formats.
fn two_packages(world: &World) -> (Upstream, [Value; 2]) {
    let app = publish(world, "tools/linux-64/app-1.0+x-0.conda", json!({ "depends": ["lib >=1"] }));
    let lib = publish(world, "tools/noarch/lib-1-0.tar.bz2", json!({}));
    (Upstream::of_folder(world.path("up")), [app, lib])
}

/// `SUBDIR/FILE` of each package in the lock.
fn locked(world: &World) -> Vec<String> {
    let lock = world.read("sealift.lock");
    let lines = lock.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter_map(|line| Some(format!("{}/{}", line["facts"]["subdir"].as_str()?, line["name"].as_str()?))).collect()
}

/// Makes an environment with these arguments, and prints what its packages installed.
pub fn create(arguments: &str) -> String {
    format!(r#"rm -rf "$HOME/env"; micromamba create -y -p "$HOME/env" {arguments} >&2; cat "$HOME"/env/share/*;"#)
}

const BOTH: &str = "app is 1.0+x\nlib is 1\n";

#[test]
fn real_packages_from_the_clients_cache_install_by_name() {
    let world = World::new();
    let tools = tools_dir().join("conda");
    let list = world.sh("micromamba env export --explicit --md5 -p \"$0\"").arg(tools.join("envs/jq")).ok().stdout;
    world.write("explicit.txt", list);
    world.sealift("init").ok().says("explicit.txt");
    world.manifest(format!("locks = ['explicit.txt']\nplatforms = ['linux-{}']", std::env::consts::ARCH));
    world.build("--offline").env("CONDA_PKGS_DIRS", tools.join("pkgs")).ok().says("without the channel's corrections");
    world.depot("import out").ok();
    let script = r#"micromamba create -qy -p "$HOME/env" -c conda-forge jq && "$HOME/env/bin/jq" -n '6000 + 869'"#;
    world.sandbox(script).ok().says("6869");
}

#[test]
fn pixi_installs_its_untouched_lock_and_micromamba_the_same_packages() {
    let world = World::new();
    let (upstream, _) = two_packages(&world);
    publish(&world, "tools/osx-arm64/app-1.0+x-0.conda", json!({}));
    let project = format!(
        "[workspace]\nname = 'p'\nchannels = ['{}/tools']\nplatforms = ['linux-64', 'osx-arm64']\n[dependencies]\napp = '*'",
        upstream.url
    );
    world.write("p/pixi.toml", project);
    world.sh("cd p && pixi lock").ok();
    let (lock, asked) = (world.read("p/pixi.lock"), upstream.seen().len());
    world.sealift("init").ok().says("p/pixi.lock");
    world.sealift("lock").ok();
    assert_eq!(upstream.seen().len(), asked, "a pixi.lock says all that locking needs");
    assert_eq!(locked(&world), ["linux-64/app-1.0+x-0.conda", "noarch/lib-1-0.tar.bz2"]);
    world.deliver("");
    world.sealift("rehearse").ok().says("passed         p/pixi.lock with pixi\n");
    let script = format!("(cd p && pixi install --locked && cat .pixi/envs/default/share/*); {}", create("app"));
    assert_eq!(world.sandbox(script).ok().stdout, BOTH.repeat(2));
    assert_eq!(world.read("p/pixi.lock"), lock);
}

#[test]
fn explicit_lists_and_conda_lock_files_install_once_their_urls_are_rewritten() {
    let world = World::new();
    let (_, [app, lib]) = two_packages(&world);
    let folder = world.path("up");
    let upstream = Upstream::start(move |seen| match seen.path().strip_prefix("/t/hunter2/") {
        Some(path) => std::fs::read(folder.join(path)).map_or(Reply::status(404), Reply::ok),
        None => Reply::status(401),
    });
    let urls = ["linux-64/app-1.0%2Bx-0.conda", "noarch/lib-1-0.tar.bz2"]
        .map(|it| format!("{}/t/hunter2/tools/{it}", upstream.url));
    world.write("list.txt", format!("@EXPLICIT\n{}#{}\n{}\n", urls[0], app["md5"].as_str().unwrap(), urls[1]));
    let row = |record: &Value, url: &str, needs: &str| {
        let [name, version, md5, sha256] = ["name", "version", "md5", "sha256"].map(|key| &record[key]);
        format!(
            "- name: {name}\n  version: {version}\n  manager: conda\n  platform: linux-64\n  dependencies: {{{needs}}}\n  \
             url: {url}\n  hash: {{md5: {md5}, sha256: {sha256}}}\n  category: main\n  optional: false\n"
        )
    };
    let head = "version: 1\nmetadata:\n  content_hash: {linux-64: a}\n  channels: []\n  platforms: [linux-64]\n  sources: [a.yml]\npackage:\n";
    world.write("conda-lock.yml", [head.into(), row(&app, &urls[0], "lib: '>=1'"), row(&lib, &urls[1], "")].concat());
    for file in ["list.txt", "conda-lock.yml"] {
        world.manifest(format!("locks = ['{file}']"));
        world.sealift("lock --upgrade").ok().never_says("warning");
        world.deliver("");
        assert!(!world.read("sealift.lock").contains("hunter2"));
        let rewrite = format!(r#"sed "$(curl -fsS "${{SEALIFT_URL}}conda/urls.sed")" {file} >"$HOME/{file}";"#);
        let script = [rewrite, create(&format!("-f \"$HOME/{file}\"")), create("-c tools --override-channels app")];
        assert_eq!(world.sandbox(script.concat()).ok().stdout, BOTH.repeat(2));
    }
    std::fs::remove_file(world.path("up/tools/noarch/lib-1-0.tar.bz2")).unwrap();
    world.build("--store empty").run().exits(1).says("lib-1-0.tar.bz2").never_says("hunter2");
}

#[test]
fn a_file_that_is_not_the_pinned_one_is_refused() {
    let world = World::new();
    let (upstream, [app, _]) = two_packages(&world);
    let url = format!("{}/tools/linux-64/app-1.0+x-0.conda", upstream.url);
    let list = |name: &str, digest: &str| world.write(name, format!("@EXPLICIT\n{url}#{digest}\n"));
    world.manifest("locks = ['*.txt']");
    list("a.txt", &"0".repeat(32));
    world.build("").run().exits(3).says("a.txt:2").says("its channel lists another file");
    std::fs::remove_file(world.path("up/tools/linux-64/repodata.json")).unwrap();
    world.build("").run().exits(3).says("md5 00000000");
    list("a.txt", &"0".repeat(64));
    world.build("").run().exits(3).says("does not match its digest");
    list("b.txt", &format!("sha256:{}", app["sha256"].as_str().unwrap()));
    world.build("").run().exits(3).says("a.txt:2, b.txt:2: the inputs pin different files");
}

#[test]
fn an_md5_is_checked_against_the_bytes_whatever_the_index_says() {
    let world = World::new();
    let md5 = "0".repeat(32);
    publish(&world, "tools/noarch/lib-1-0.conda", json!({ "md5": md5 }));
    let upstream = Upstream::of_folder(world.path("up"));
    world.write("explicit.txt", format!("@EXPLICIT\n{}/tools/noarch/lib-1-0.conda#{md5}\n", upstream.url));
    world.manifest("locks = ['explicit.txt']");
    world.sealift("lock").run().exits(3).says(&format!("md5 {md5} is pinned, but it has"));
}

#[test]
fn a_file_without_a_digest_cannot_be_a_link_to_a_key() {
    let world = World::new();
    world.sh("mkdir shelf && ln -s ../keys/private/release shelf/lib-1-0.conda").ok();
    world.write("explicit.txt", "@EXPLICIT\nhttps://conda.example.test/tools/noarch/lib-1-0.conda\n");
    world.manifest("locks = ['explicit.txt']\nfrom = ['shelf']");
    world.sealift("lock --offline").run().exits(2).says("is a signing key");
}

#[test]
fn a_token_deep_in_a_path_is_used_and_stays_out_of_the_lock() {
    let world = World::new();
    publish(&world, "api/t/hunter2/tools/noarch/lib-1-0.conda", json!({}));
    let upstream = Upstream::of_folder(world.path("up"));
    world.write("explicit.txt", format!("@EXPLICIT\n{}/api/t/hunter2/tools/noarch/lib-1-0.conda\n", upstream.url));
    world.manifest("locks = ['explicit.txt']");
    world.deliver("").never_says("warning");
    assert!(!world.read("sealift.lock").contains("hunter2"));
    world.write("urls.sed", world.serve("").get("/agents/conda/urls.sed").body);
    world.sh("sed -f urls.sed explicit.txt").ok().says("\nhttp://depot/agents/conda/tools/noarch/lib-1-0.conda\n");
}

#[test]
fn a_token_that_an_index_repeats_is_asked_for_again_and_never_kept() {
    let world = World::new();
    let files = Upstream::of_folder(world.path("files"));
    let record = json!({ "url": "https://conda.example.test/t/hunter2/tools/noarch/lib-1-0.conda" });
    publish(&world, "t/hunter2/tools/noarch/lib-1-0.conda", record);
    world.sh("mkdir -p files/dl/t/hunter3 && mv up/t/hunter2/tools/noarch/*.conda files/dl/t/hunter3").ok();
    let base = |token| {
        edit_index(&world, "t/hunter2/tools/noarch", |index| {
            index["info"]["base_url"] = format!("{}/dl/t/{token}/", files.url).into()
        })
    };
    base("hunter3");
    let upstream = Upstream::of_folder(world.path("up"));
    world.manifest(format!(
        "[conda]\nupstream = '{}'\nchannels = ['t/hunter2/tools']\npackages = ['lib']",
        upstream.url
    ));
    world.sealift("lock").ok().never_says("hunter");
    base("hunter4");
    world.build("--locked").run().exits(1).says("404").never_says("hunter");
    world.sh("mv files/dl/t/hunter3 files/dl/t/hunter4").ok();
    world.deliver("--locked").never_says("hunter");
    assert_kept_out(&world, "hunter");
    assert_eq!(world.sandbox(create("lib")).ok().stdout, "lib is 1\n");
}

#[test]
fn a_token_in_a_python_row_or_an_uncarried_one_stays_out_too() {
    let world = World::new();
    let sha256 = crate::pypi::wheel(&world, "up/t/hunter2/team/a-1.0-py3-none-any.whl", "");
    let upstream = Upstream::of_folder(world.path("up"));
    let row = format!("# pip a @ {}/t/hunter2/team/a-1.0-py3-none-any.whl#sha256={sha256}", upstream.url);
    world.write("explicit.txt", format!("@EXPLICIT\n$SERVER/t/hunter3/tools/noarch/lib-1-0.conda\n{row}\n"));
    world.manifest("locks = ['explicit.txt']");
    world.sealift("lock").ok().says("$SERVER/t/***/tools").says("/t/${conda-token}/").never_says("hunter");
    world.deliver("--locked").never_says("hunter");
    assert_kept_out(&world, "hunter");
}

#[test]
fn loose_specs_keep_their_pins_and_follow_the_policy() {
    let world = World::new();
    let (upstream, _) = two_packages(&world);
    let lock = |section: &str, arguments: &str| {
        world.manifest(format!("[conda]\nupstream = '{}/tools'\n{section}", upstream.url));
        world.sealift(format!("lock {arguments}")).run()
    };
    lock("packages = ['lib']", "").exits(0);
    publish(&world, "tools/noarch/lib-2-0.conda", json!({}));
    publish(&world, "tools/noarch/lib-3-0.conda", json!({ "timestamp": 1_800_000_000_000_u64 }));
    publish(&world, "tools/linux-64/gpu-1-0.conda", json!({ "depends": ["__cuda >=12", "lib >=2"] }));
    world.sh("zstd -q --rm up/tools/*/repodata.json").ok();
    lock("packages = ['lib', 'tools::app']", "").exits(0);
    assert_eq!(locked(&world), ["linux-64/app-1.0+x-0.conda", "noarch/lib-1-0.tar.bz2"]);
    lock("packages = ['app']", "--offline").exits(0);
    world.deliver("");
    assert_eq!(world.sandbox(create("app")).ok().stdout, BOTH);

    let said = lock("packages = ['app', 'gpu',\n'typo']", "").exits(1).says("2 items");
    said.says("__cuda").says("typo, asked for by sealift.toml:5");
    lock("packages = ['gpu']\nvirtual-packages = { cuda = '12' }", "").exits(0);
    assert_eq!(locked(&world), ["linux-64/gpu-1-0.conda", "noarch/lib-3-0.conda"]);
    for rule in ["deny = ['pkg:conda/lib@3']", "deny = ['pkg:conda/l*@>2.0']", "released-before = 2026-01-01"] {
        lock(&format!("packages = ['lib']\n[policy]\n{rule}"), "--upgrade").exits(0);
        assert_eq!(locked(&world), ["noarch/lib-2-0.conda"]);
    }
    lock("packages = ['lib=1', 'lib=3']", "").exits(0).says("each is carried on its own");
    assert_eq!(locked(&world), ["noarch/lib-1-0.tar.bz2", "noarch/lib-3-0.conda"]);
    lock("packages = ['--file=x']", "").exits(2).says("not a spec");
    lock("packages = ['lib']\nchannels = ['absent']", "").exits(1).says("is not a conda channel");
}

#[test]
fn channels_come_from_micromambas_settings_and_other_platforms_are_solved_too() {
    let world = World::new();
    let (upstream, _) = two_packages(&world);
    publish(&world, "tools/osx-arm64/app-2-0.conda", json!({ "depends": ["__osx >=11"] }));
    world.sh("mkdir up/elsewhere && mv up/tools/osx-arm64/*.conda up/elsewhere").ok();
    edit_index(&world, "tools/osx-arm64", |index| index["info"]["base_url"] = "../../elsewhere".into());
    world.write("home/.condarc", format!("channels: [tools]\nchannel_alias: {}\n", upstream.url));
    world.manifest("platforms = ['linux-x86_64', 'macos-aarch64']\n[conda]\npackages = ['app']");
    world.sealift("plan").ok().says("added pkg:conda/lib@1");
    world.deliver("");
    assert_eq!(locked(&world), ["linux-64/app-1.0+x-0.conda", "osx-arm64/app-2-0.conda", "noarch/lib-1-0.tar.bz2"]);
    assert_eq!(world.serve("").get("/agents/conda/tools/osx-arm64/app-2-0.conda").status, 200);
}

#[test]
fn folders_are_carried_whole_and_channels_of_one_name_stay_apart() {
    let world = World::new();
    let (upstream, _) = two_packages(&world);
    let other = publish(&world, "other/tools/noarch/lib-1-0.tar.bz2", json!({ "license": "0BSD" }));
    publish(&world, "loose/linux-64/own-1-0.tar.bz2", json!({}));
    publish(&world, "loose/noarch/uncorrected-1-0.conda", json!({}));
    world.sh("mkdir flat && mv up/loose/*/*-0.* flat").ok();
    world.write("explicit.txt", format!("@EXPLICIT\n{}/other/tools/noarch/lib-1-0.tar.bz2\n", upstream.url));
    world.manifest("locks = ['explicit.txt']\n[conda]\nfolders = ['up/tools', 'flat']");
    world.deliver("");
    let script = [create("--override-channels -c tools app"), create("own")].concat();
    assert_eq!(world.sandbox(script).ok().stdout, format!("{BOTH}own is 1\nuncorrected is 1\n"));
    let shared: Value = serde_json::from_str(world.read("sealift.lock").lines().nth(1).unwrap()).unwrap();
    let name = shared["shared"]["channels"][2]["name"].as_str().unwrap();
    let index = world.serve("").get(&format!("/agents/conda/{name}/noarch/repodata.json"));
    assert_eq!(serde_json::from_slice::<Value>(&index.body).unwrap()["packages"]["lib-1-0.tar.bz2"], other);

    world.write("flat/cut-1-0.conda", "PK");
    world.sh("mkfifo flat/repodata.json").ok();
    world.sh("cp flat/own-1-0.tar.bz2 flat/renamed-1-0.tar.bz2").ok();
    world.sealift("lock").run().exits(1).says("flat/cut-1-0.conda").says("it holds own-1-0");
}

#[test]
fn setup_keeps_other_settings_and_sets_no_mirror_for_stand_in() {
    let world = World::new();
    let (upstream, _) = two_packages(&world);
    world.manifest(format!("[conda]\nupstream = '{}'\nchannels = ['tools']\npackages = ['app']", upstream.url));
    world.deliver("");
    let script = r#"
        printf 'channels:\n- gone\n\n  # note\nalways_copy: true\nchannel_alias: https://gone.example.test\n' | tee ~/.mambarc >~/.condarc
        mkdir -p ~/.pixi
        printf 'tls-no-verify = true\n[mirrors]\n"https://a.example.test" = [\n  "https://b.example.test",\n]\n' >~/.pixi/config.toml
        again() { eval "$(sealift-depot setup agents --store depot --public-url http://192.0.2.1:8080)"; }
        show() { micromamba config list --json; pixi config list --json; }
        again; cp ~/.condarc once; again; cmp once ~/.condarc; show
        eval "$(curl -fsS "${SEALIFT_URL}setup.sh")"; show"#;
    let said = world
        .sandbox_serving(
            "--stand-in --only agents",
            format!("{} {script}", create("app").replace("share/*", "share/* >&2")),
        )
        .ok()
        .stdout;
    let shown: Vec<Value> = serde_json::Deserializer::from_str(&said).into_iter().map(Result::unwrap).collect();
    let (here, original) = ("http://192.0.2.1:8080/agents/conda/tools", format!("{}/tools", upstream.url));
    assert_eq!((&shown[0]["channels"], &shown[0]["always_copy"]), (&json!([here]), &json!(true)));
    assert_eq!((&shown[1]["mirrors"], &shown[1]["tls-no-verify"]), (&json!({ &original: [here] }), &json!(true)));
    assert_eq!(shown[2]["channels"], json!([original]));
    assert!(!format!("{} {}", shown[2], shown[3]).contains("192.0.2.1"), "{said}");
}

#[test]
fn an_untouched_explicit_list_installs_from_stand_in_addresses() {
    let world = World::new();
    two_packages(&world);
    let urls = ["linux-64/app-1.0+x-0.conda", "noarch/lib-1-0.tar.bz2"];
    let urls = urls.map(|path| format!("https://conda.example.test/tools/{path}\n"));
    world.write("explicit.txt", format!("@EXPLICIT\n{}", urls.concat()));
    world.manifest("locks = ['explicit.txt']\nfrom = ['up']");
    world.deliver("--offline");
    let script = create("-f explicit.txt");
    assert_eq!(world.sandbox_serving("--stand-in --only agents", script).ok().stdout, BOTH);
}
