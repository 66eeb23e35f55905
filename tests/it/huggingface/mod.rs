//! Hugging Face, with the real client.

pub mod hub;

use std::process::Command;

use serde_json::json;

use self::hub::{Hub, NEW, OLD, files};
use crate::support::{Reply, Run, World, noise, sha256, tools_dir};

const TOKEN: &str = "hf_secret";
const MODEL: &str = "[[huggingface]]\nrepo = \"acme/tiny\"\n";

fn with_client(world: &World, script: &str) -> Command {
    world.sandbox(format!("PATH='{}':$PATH\n{script}", tools_dir().join("huggingface/venv/bin").display()))
}

#[test]
fn a_real_tokenizer_and_config_go_from_the_clients_cache_to_transformers() {
    let world = World::new();
    let repo = "sentence-transformers/all-MiniLM-L6-v2";
    world.manifest(format!(
        "[[huggingface]]\nrepo = \"{repo}\"\ninclude = [\"config.json\", \"*token*.json\", \"vocab.txt\"]"
    ));
    world.build("--offline").run().exits(1).says("fill the cache with `hf download`");
    world.build("--offline").env("HF_HUB_CACHE", tools_dir().join("huggingface/cache")).ok();
    world.depot("import out").ok();
    world.write(
        "load.py",
        format!(
            "from transformers import AutoConfig, AutoTokenizer\n\
             print(AutoConfig.from_pretrained('{repo}').hidden_size, AutoTokenizer.from_pretrained('{repo}').encode('hello world'))"
        ),
    );
    with_client(&world, "python load.py").ok().says("384 [101, 7592, 2088, 102]");
}

#[test]
fn the_client_downloads_models_and_data_sets_by_branch_and_by_commit() {
    let (world, hub) = (World::new(), Hub::start());
    world.manifest(format!(
        "{MODEL}exclude = [\"onnx/\"]\n{MODEL}revision = \"refs/pr/1\"\ninclude = [\"*.json\"]\n\
         [[huggingface]]\nrepo = \"acme/rows\"\nkind = \"dataset\"\nrevision = \"{OLD}\"\ninclude = [\"data/\"]"
    ));
    hub.used_by(world.build("")).ok();
    world.depot("import out").ok();
    world.write(
        "use.py",
        format!(
            r#"import huggingface_hub as hub
hub.snapshot_download("acme/tiny", local_dir="got/main")
hub.snapshot_download("acme/tiny", revision="{OLD}", local_dir="got/old")
hub.snapshot_download("acme/tiny", revision="refs/pr/1", local_dir="got/pr")
hub.snapshot_download("acme/rows", repo_type="dataset", local_dir="got/rows")
assert not hub.file_exists("acme/tiny", "onnx/model.onnx") and not hub.repo_exists("acme/other")
assert not hub.revision_exists("acme/tiny", "v9")
print(hub.HfFileSystem().read_text("datasets/acme/rows/data/a b+é#1.csv"))
"#
        ),
    );
    let script = format!(
        "python use.py\nhf download acme/tiny\nhf cache verify acme/tiny --fail-on-missing-files\n\
         hf download acme/tiny --revision {NEW} --local-dir got/new\n! hf download acme/tiny absent.txt"
    );
    with_client(&world, &script).ok().says("x,y\n1,2").says("File not found in repository");
    for (folder, commit, taken) in
        [("main", NEW, 0..4), ("new", NEW, 0..4), ("old", OLD, 0..1), ("pr", OLD, 0..1), ("rows", OLD, 1..3)]
    {
        for (index, (path, bytes)) in files(commit).into_iter().enumerate() {
            let got = std::fs::read(world.path(format!("got/{folder}/{path}"))).ok();
            assert!(got == taken.contains(&index).then_some(bytes), "{folder}/{path}");
        }
    }
}

#[test]
fn the_token_reaches_the_clients_endpoint_and_nothing_else() {
    let world = World::new();
    let hub = Hub::altered(|seen, reply| match seen.header("authorization") == Some(&format!("Bearer {TOKEN}")) {
        true => reply,
        false => Reply::status(401).header("WWW-Authenticate", "Bearer realm=\"Authentication required\""),
    });
    world.manifest(MODEL);
    hub.used_by(world.build("")).run().exits(1).says("sealift.toml:2").says("401").says("hf auth login");
    hub.used_by(world.sealift("lock")).env("HF_TOKEN", TOKEN).ok().never_says(TOKEN);
    world.write("home/.cache/huggingface/token", format!("{TOKEN}\n"));
    hub.used_by(world.build("--locked")).ok();
    assert_eq!(hub.cdn.seen().iter().map(|seen| seen.header("authorization")).collect::<Vec<_>>(), [None, None]);
    let lock = world.read("sealift.lock");
    assert!(!lock.contains(TOKEN) && !lock.contains("127.0.0."), "{lock}");

    let other = Hub::start();
    world.manifest(format!("{MODEL}upstream = \"{}\"", other.api.url));
    hub.used_by(world.sealift("lock")).ok();
    assert!(!other.api.seen().is_empty() && other.api.seen().iter().all(|seen| seen.header("authorization").is_none()));
}

#[test]
fn a_branch_stays_at_its_commit_until_an_upgrade() {
    let world = World::new();
    let (before, after) = (Hub::replacing(format!("\"sha\":\"{NEW}"), format!("\"sha\":\"{OLD}")), Hub::start());
    world.manifest(format!("{MODEL}include = [\"*.json\"]"));
    before.used_by(world.sealift("lock")).ok();
    world.manifest(format!("{MODEL}include = [\"*.json\", \"onnx/\", \"*.bin\"]"));
    after.used_by(world.sealift("lock")).ok().says("`*.bin` matches no file of acme/tiny@main");
    let lock = world.read("sealift.lock");
    assert!(lock.contains("model.onnx") && lock.contains(OLD) && !lock.contains(NEW), "{lock}");

    // An entry that has not changed needs no hub when the rest of the manifest does.
    world.write("sealift.toml", format!("platforms = [\"linux-aarch64\"]\n{}", world.read("sealift.toml")));
    world.sealift("lock --offline").ok().says("pinned 2 files").says("`*.bin` matches no file");
    after.used_by(world.sealift("lock --upgrade")).ok();
    assert!(!world.read("sealift.lock").contains(OLD));
}

#[test]
fn the_policy_steers_an_entry_without_a_revision_and_refuses_the_others() {
    let (world, hub) = (World::new(), Hub::start());
    let lock = |manifest: String| {
        world.manifest(manifest);
        hub.used_by(world.sealift("lock --upgrade")).run()
    };
    let before = "[policy]\nreleased-before = 2026-06-01";
    lock(format!("{MODEL}revision = \"main\"\n{before}")).exits(3).says("released at 2026-07-01T10:00:00Z");
    lock("[[huggingface]]\nrepo = \"tiny\"\n[policy]\ndeny = [\"pkg:huggingface/acme/tiny\"]".into())
        .exits(3)
        .says("denies");
    assert!(hub.api.seen().iter().all(|seen| !seen.target.contains("/resolve/")));
    lock(format!("{MODEL}{before}")).exits(0);
    assert!(world.read("sealift.lock").contains(&format!("pkg:huggingface/acme/tiny@{OLD}")));
}

#[test]
fn files_and_listings_that_are_not_what_they_should_be_are_turned_away() {
    let weights = sha256(noise(1, 300_000));
    let circle =
        Hub::altered(|_, reply| Reply { headers: Vec::new(), ..reply }.header("Link", "<?recursive=true>; rel=next"));
    let endless = Hub::altered(|seen, reply| match seen.target.split_once("/tree/") {
        Some(_) => {
            let page = seen.target.split_once("&page=").map_or(0, |(_, page)| page.parse().unwrap());
            Reply::ok("[]").header("Link", format!("<?recursive=true&page={}>; rel=next", page + 1))
        }
        None => reply,
    });
    for (hub, revision, code, said) in [
        (Hub::replacing("1,2", "6,6"), "main", 3, "does not match its git id"),
        (Hub::replacing(&weights, sha256("other")), "main", 3, "does not match its digest"),
        (Hub::replacing(&weights, "*".repeat(64)), "main", 1, "withholds the digest of model.safetensors"),
        (Hub::replacing("data/deep", "../.."), "main", 1, "`../../empty.txt` cannot be served"),
        (Hub::replacing(NEW, OLD), NEW, 3, "answers for this commit with another"),
        (Hub::replacing("{", "<html>"), "main", 1, "does not answer as a hub does"),
        (Hub::replacing("data/deep", "a/".repeat(64) + "b"), "main", 1, "b/empty.txt` cannot be served"),
        (endless, "main", 1, "are more than 5000"),
        (circle, "main", 1, "go round in a circle"),
        (Hub::start(), "v9", 1, "no such repository or revision"),
    ] {
        let world = World::new();
        world.manifest(format!("{MODEL}revision = \"{revision}\""));
        hub.used_by(world.build("")).run().exits(code).says(said);
        assert!(world.list("out").is_empty());
    }
}

#[test]
fn files_on_this_machine_are_used_unless_they_are_damaged() {
    let (world, hub) = (World::new(), Hub::start());
    let cached = format!("home/.cache/huggingface/hub/models--acme--tiny/snapshots/{NEW}");
    world.write(format!("{cached}/config.json"), "damaged");
    world.write(format!("{cached}/model.safetensors"), noise(1, 300_000));
    world.write(format!("local/{}", files(NEW)[1].0), &files(NEW)[1].1);
    world.manifest(format!("from = [\"local\"]\n{MODEL}include = [\"config.json\", \"*.safetensors\", \"*.csv\"]"));
    hub.used_by(world.build("")).ok();
    world.depot("import out").ok();
    assert_eq!(world.serve("").get("/agents/hf/acme/tiny/resolve/main/config.json").body, files(NEW)[0].1);
    let fetched: Vec<_> =
        hub.api.seen().iter().map(|seen| seen.path()).filter(|path| path.contains("/resolve/")).collect();
    assert_eq!(fetched, [format!("/acme/tiny/resolve/{NEW}/config.json")]);
}

#[test]
fn a_file_over_the_clients_limit_is_warned_of_before_it_is_fetched() {
    let (world, hub) = (World::new(), Hub::replacing("300000", "50000000001"));
    world.manifest(MODEL);
    hub.used_by(world.sealift("plan")).ok().says("model.safetensors of acme/tiny@main").says("over 50 GB");
    assert!(hub.cdn.seen().is_empty());
}

#[test]
fn a_further_hub_has_a_prefix_of_its_own() {
    let (world, first, second) = (World::new(), Hub::start(), Hub::start());
    let (one, two) = (&first.api.url, &second.api.url);
    world.manifest(format!("{MODEL}upstream = \"{one}\"\n{MODEL}upstream = \"{two}\"\nrevision = \"{OLD}\""));
    let prefix = format!("hf/-/{}", two.trim_start_matches("http://"));
    world.deliver("").says(&format!("HF_ENDPOINT=${{SEALIFT_URL}}{prefix}"));
    let depot = world.serve("");
    for (prefix, commit) in [("hf", NEW), (&prefix, OLD)] {
        let answer = depot.get(&format!("/agents/{prefix}/acme/tiny/resolve/main/config.json"));
        assert_eq!((answer.header("x-repo-commit"), &answer.body), (Some(commit), &files(commit)[0].1));
    }
    let id = depot.get("/agents/setup.sh").header("sealift-snapshot").unwrap().to_owned();
    let snapshot = world.sh(format!("cat depot/blobs/sha256/*/{id}")).ok().json();
    for (url, prefix) in [("https://huggingface.co", "hf"), (one, "hf"), (two, &prefix)] {
        let origin = json!({"url": format!("{url}/"), "prefix": format!("{prefix}/")});
        assert!(snapshot["origins"].as_array().unwrap().contains(&origin), "{origin}");
    }
}

#[test]
fn a_faulty_entry_is_named_with_its_line() {
    let world = World::new();
    for (entry, said) in [
        ("repo = \"acme/tiny@main\"", "not a repository like OWNER/NAME"),
        ("repo = \"../tiny\"", "not a repository like OWNER/NAME"),
        ("repo = \"datasets/acme/rows\"", "add `kind = \"dataset\"`"),
        ("repo = \"acme/tiny\"\nrevision = \"../x\"", "not a branch, a tag or a commit"),
        ("repo = \"acme/tiny\"\nkind = \"datasets\"", "did you mean `dataset`?"),
        ("repo = \"acme/tiny\"\ninclude = [\"[a\"]", "not a valid pattern"),
    ] {
        world.manifest(format!("[[huggingface]]\n{entry}"));
        world.sealift("lock --offline").run().exits(2).says("sealift.toml:").says(said);
    }
}

#[test]
fn a_rehearsal_downloads_each_entry_and_names_a_missing_data_set() {
    let (world, hub) = (World::new(), Hub::start());
    world.manifest(format!("{MODEL}[[rehearse]]\nrun = \"hf download acme/rows --repo-type dataset\""));
    let bin = tools_dir().join("huggingface/venv/bin");
    let rehearse = world.sh(format!("PATH='{}':$PATH sealift rehearse --store builder --stand-in", bin.display()));
    let ran = hub.used_by(rehearse).run().exits(1).says("passed         model acme/tiny@main with hf");
    ran.says("[[huggingface]]\nrepo = \"acme/rows\"\nkind = \"dataset\"\n");
}

#[test]
fn a_row_of_an_unknown_type_is_passed_over() {
    let (world, hub) = (World::new(), Hub::replacing("\"directory\"", "\"unknown\""));
    world.manifest(MODEL);
    hub.used_by(world.sealift("lock")).ok().says("pinned 5 files");
}
