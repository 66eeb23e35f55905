//! The documents that the depot serves.

use super::*;
use crate::cargo::opened_by_build;

const JSON: &str = "Accept: application/vnd.pypi.simple.v1+json";

#[test]
fn pages_come_in_both_forms_with_metadata_and_dates() {
    let world = World::new();
    let file = "alpha_b-1.0+x-py3-none-any.whl";
    let digest = wheel(
        &world,
        &format!("up/{file}"),
        "Requires-Python: >=3.8\"><b>\nLicense: MIT\nRequires-Dist: x; extra == 'y'\n",
    );
    let direct = wheel(&world, "elsewhere/direct-2.0-py3-none-any.whl", "");
    let (_upstream, line) = index(&world, Speaks::Json);
    let host = Upstream::of_folder(world.path("elsewhere"));
    world.manifest(format!(
        "[pypi]\n{line}packages = [\"Alpha.B==1.0\", \"direct @ {}/direct-2.0-py3-none-any.whl\"]",
        host.url
    ));
    world.deliver("");
    let server = world.serve("");
    let path = path_of(&file.replace('+', "%2B"), &digest);

    let metadata = server.get(&format!("/agents/pypi/{path}.metadata"));
    assert!(metadata.text().starts_with("Metadata-Version: 2.1\nName: alpha_b\n"));
    let page: Value = serde_json::from_slice(&server.ask("GET", "/agents/pypi/simple/alpha-b/", &[JSON]).body).unwrap();
    let bytes = server.get(&format!("/agents/pypi/{path}")).body;
    let listed = json!({
        "filename": file,
        "url": format!("../../{path}"),
        "hashes": { "sha256": sha256(&bytes) },
        "size": bytes.len(),
        "requires-python": ">=3.8\"><b>",
        "core-metadata": { "sha256": sha256(&metadata.body) },
        "upload-time": "2021-01-01T00:00:00Z",
    });
    assert_eq!(
        page,
        json!({ "meta": { "api-version": "1.1" }, "name": "alpha-b", "versions": ["1.0+x"], "files": [listed] })
    );
    let anchor = format!(
        "<a href=\"../../{path}#sha256={digest}\" data-requires-python=\"&gt;=3.8&quot;&gt;&lt;b&gt;\" \
         data-core-metadata=\"sha256={}\" data-upload-time=\"2021-01-01T00:00:00Z\">{file}</a>",
        sha256(&metadata.body)
    );
    assert!(server.get("/agents/pypi/simple/alpha-b/").text().contains(&anchor));

    let release: Value = serde_json::from_slice(&server.get("/agents/pypi/pypi/alpha-b/1.0+x/json").body).unwrap();
    assert_eq!(release["urls"][0]["url"], format!("http://depot/agents/pypi/{path}"));
    assert_eq!(release["info"]["requires_dist"], json!(["x; extra == 'y'"]));

    let by_url = server.get(&format!("/agents/files/{}/direct-2.0-py3-none-any.whl", &host.url["http://".len()..]));
    assert_eq!(sha256(by_url.body), direct);
    assert_eq!(server.get("/agents/pypi/simple/direct/").status, 404);
}

#[test]
fn a_mirrors_tree_is_carried_whole_at_its_own_paths() {
    let world = World::new();
    let path = path_of("alpha-1.0-cp39-cp39-win_amd64.whl", &sha256("any"));
    let digest = wheel(&world, &format!("mirror/web/{path}"), "");
    world.write("mirror/web/simple/alpha/index.html", "<html>");
    world.write("mirror/web/packages/old-1.0-py2.7.egg", "egg");
    world.write("mirror/web/packages/torn-1.0-py3-none-any.whl", "torn");
    world.manifest("[pypi]\nfolders = [\"mirror\"]");
    world.deliver("--offline").says("such as old-1.0-py2.7.egg").says("cannot read the metadata of torn-1.0");
    let server = world.serve("");
    assert_eq!(sha256(server.get(&format!("/agents/pypi/{path}")).body), digest);
    let root: Value = serde_json::from_slice(&server.ask("GET", "/agents/pypi/simple/", &[JSON]).body).unwrap();
    assert_eq!(root["projects"], json!([{ "name": "alpha" }, { "name": "torn" }]));
    assert!(!server.get("/agents/pypi/simple/torn/").text().contains("core-metadata"));

    wheel(&world, "mirror/new-1.0-py3-none-any.whl", "");
    world.build("--offline --locked").run().exits(1).says("is stale");
}

#[test]
fn the_original_addresses_of_the_index_and_its_files_are_recorded() {
    let world = World::new();
    let file = "alpha-1.0-py3-none-any.whl";
    let digest = pure(&world, "alpha-1.0", &[]);
    let url = format!("https://files.example.test/{}", path_of(file, &digest));
    world.write(
        "pylock.toml",
        format!(
            "lock-version = \"1.0\"\ncreated-by = \"test\"\n\
             [[packages]]\nname = \"alpha\"\nindex = \"https://pypi.example.test/simple\"\n\
             wheels = [{{ url = \"{url}\", hashes = {{ sha256 = \"{digest}\" }} }}]\n"
        ),
    );
    world.manifest("locks = [\"pylock.toml\"]\nfrom = [\"up\"]");
    world.deliver("--offline");
    let origins = world.sh("grep -rl origins depot/blobs | xargs jq -r '.origins[] | .url + \" \" + .prefix'").ok();
    origins
        .says("https://files.example.test/packages/ pypi/packages/\n")
        .says("https://pypi.example.test/simple/ pypi/simple/\n");
    world
        .sandbox(format!("{}uv venv -q && uv pip sync --python .venv pylock.toml", prelude()))
        .ok()
        .says("+ alpha==1.0");
}

#[test]
fn an_unchanged_file_in_a_folder_is_not_read_again() {
    let world = World::new();
    pure(&world, "old-1.0", &[]);
    sdist(&world, "old-2.0", &[("PKG-INFO", "Name: old\n")]);
    world.manifest("[pypi]\nfolders = [\"up\"]");
    assert!(opened_by_build(&world).contains("up/old-"));
    assert!(!opened_by_build(&world).contains("up/old-"));
    pure(&world, "new-1.0", &[]);
    let opened = opened_by_build(&world);
    assert!(opened.contains("up/new-") && !opened.contains("up/old-"));
}
