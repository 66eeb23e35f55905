//! The channel's root page, `llms.txt`, and the list of packages.

mod browser;

use serde_json::json;

use self::browser::Browser;
use crate::support::{Run, Server, World};

const FILES: usize = 6000;
const MARKUP: &str = "<img src=x onerror=\"document.title='ran'\"></script>";

/// Enough packages for several shards.
fn mirror() -> World {
    let world = World::in_memory();
    (0..FILES).for_each(|number| world.write(format!("data/file-{number:04}"), "same"));
    world.write("data/<b>bold & co", "same");
    world.want_crates(&[["snake_case", "1.0.0+x", "MIT\tOR\nISC"], ["marked", "2.0.0", MARKUP]]);
    world.deliver("--offline");
    world
}

#[test]
fn a_browser_filters_the_list_and_shows_package_text_as_text() {
    let world = mirror();
    let server = world.serve("");
    let here = format!("http://{}/agents", server.address);
    let browser = Browser::open(&world, &here);
    let rows = browser.rows_when("The first 100 packages");
    assert_eq!(rows.as_array().unwrap().len(), 100);
    assert_eq!(rows[0].as_array().unwrap()[..4], ["marked", "2.0.0", "cargo", MARKUP]);
    assert_eq!(rows[2], json!(["local/data/<b>bold & co", "", "generic", "", "4 B"]));
    assert_eq!(browser.eval("document.querySelectorAll('tbody :not(tr, td)').length"), 0);
    assert_eq!(
        browser.eval("document.querySelector('pre').textContent"),
        format!("eval \"$(curl -fsS '{here}/setup.sh')\"")
    );
    let fetched = || {
        browser.eval("performance.getEntriesByType('resource').map(entry => entry.name)").as_array().unwrap().clone()
    };
    let at_first = fetched().len();

    browser.click("#more");
    browser.rows_when("The first 600 packages");
    browser.filter("FILE_5999");
    assert_eq!(browser.rows_when("1 package")[0][0], "local/data/file-5999");
    assert!(fetched().len() > at_first, "the first screen needs only some shards");
    assert!(fetched().iter().all(|url| url.as_str().unwrap().starts_with(&format!("{here}/packages/"))));
    browser.filter("(.*[");
    assert_eq!(browser.rows_when("No package here matches."), json!([]));
    browser.filter("0+x isc");
    assert_eq!(browser.rows_when("1 package")[0][0], "snake_case");
    browser.filter("e");
    browser.click("button[value=cargo]");
    browser.rows_when("2 packages");

    let emulate = |command: &str, params| browser.ask("goog/cdp/execute", json!({ "cmd": command, "params": params }));
    let background = || browser.eval("getComputedStyle(document.body).backgroundColor");
    assert_eq!(background(), "rgb(255, 255, 255)");
    emulate("Emulation.setEmulatedMedia", json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] }));
    assert_eq!(background(), "rgb(20, 24, 29)");
    browser.click("summary");
    emulate(
        "Emulation.setDeviceMetricsOverride",
        json!({ "width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": true }),
    );
    assert_eq!(browser.eval("document.documentElement.scrollWidth"), 320);

    // Errors and breaches of the content security policy would be logged.
    assert_eq!(browser.ask("se/log", json!({ "type": "browser" })), json!([]));
    let inject = "(() => { try { document.body.innerHTML = '<b>'; return 'allowed' } catch { return 'refused' } })()";
    assert_eq!(browser.eval(inject), "refused");
}

fn shards(server: &Server, release: &str) -> Vec<String> {
    let index = server.get(&format!("/{release}/packages/index.txt"));
    let paths = index.text().lines().map(|line| line.split('\t').next().unwrap());
    paths.map(|path| server.get(&format!("/{release}/{path}")).text().to_owned()).collect()
}

#[test]
fn the_list_is_whole_can_be_searched_as_llms_txt_says_and_changes_by_one_shard() {
    let world = mirror();
    world.write("data/file-3000-b", "new");
    world.deliver("--offline --since 1");
    let server = world.serve("");
    let (before, after) = (shards(&server, "agents.1"), shards(&server, "agents.2"));
    assert!(before.len() > 2, "{}", before.len());
    assert_eq!(before.concat().lines().filter(|line| line.split('\t').count() == 5).count(), FILES + 3);
    assert_eq!(after.iter().filter(|shard| !before.contains(shard)).count(), 1);

    let llms = server.ask("GET", "/agents.2/llms.txt", &[&format!("Host: {}", server.address)]);
    for part in ["- generic: 6002 packages", "- cargo: 2 packages", "/agents.2/cargo/ ", "/agents.2/files/ "] {
        assert!(llms.text().contains(part), "{part} in {}", llms.text());
    }
    assert!(!llms.text().contains("npm"));
    let commands: Vec<_> = llms.text().lines().filter_map(|line| line.strip_prefix("    ")).collect();
    world.sh(commands.join("\n").replace("NAME", "3000-B")).ok().says("generic\tlocal/data/file-3000-b\t\t3\t\n");
    assert!(world.read("home/.cargo/config.toml").contains("/agents.2/cargo/"));
}

#[test]
fn the_page_leaves_the_snapshot_independent_of_its_channel() {
    let world = World::of_files();
    let first = world.build("--json").ok().json();
    world.write("sealift.toml", world.read("sealift.toml").replace("agents", "other"));
    assert_eq!(world.build("--json --store fresh").ok().json()["snapshot"], first["snapshot"]);
}
