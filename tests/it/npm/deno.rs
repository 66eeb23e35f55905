//! deno.lock, with the real client.

use serde_json::json;

use super::{Registry, package};
use crate::stand_in::STAND_IN;
use crate::support::{Run, Upstream, World, sha256};

#[test]
fn deno_runs_npm_and_jsr_packages_and_modules_by_url_from_its_lock() {
    let (world, registry) = (World::new(), Registry::start());
    registry.publish(package("lib", "1.0.0"));
    let module = "export const name: string = 'from jsr';";
    let listed = json!({ "/src/mod.ts": { "size": module.len(), "checksum": format!("sha256-{}", sha256(module)) } });
    world.write("web/jsr/@team/tool/1.2.0/src/mod.ts", module);
    world.write(
        "web/jsr/@team/tool/1.2.0_meta.json",
        json!({ "manifest": listed, "exports": { ".": "./src/mod.ts" } }).to_string(),
    );
    world.write(
        "web/jsr/@team/tool/meta.json",
        json!({ "scope": "team", "name": "tool", "versions": { "1.2.0": {} } }).to_string(),
    );
    world.write("web/x/remote.ts", "export const remote: string = 'by url';");
    let web = Upstream::of_folder(world.path("web"));
    let imports =
        json!({ "lib": "npm:lib@1", "tool": "jsr:@team/tool@1", "remote": format!("{}/x/remote.ts", web.url) });
    world.write("app/deno.json", json!({ "imports": imports }).to_string());
    world.write("app/main.ts", "import lib from 'lib'; import { name } from 'tool'; import { remote } from 'remote'; console.log(lib, name, remote)");
    let run = "cd app; export DENO_NO_UPDATE_CHECK=1; deno run --allow-import --allow-read";
    let mut author = world.sh(format!("{run} main.ts"));
    author.env("NPM_CONFIG_REGISTRY", &registry.url).env("JSR_URL", format!("{}/jsr/", web.url)).ok();
    assert_eq!(world.sealift("init").ok().never_says("warning").stdout, "app/deno.lock\n");
    world
        .sealift("pins app/deno.lock")
        .ok()
        .says("pkg:npm/lib@1.0.0")
        .says("pkg:jsr/%40team/tool@1.2.0")
        .says("remote.ts");
    world.manifest(format!("locks = ['app/deno.lock']\n{}\njsr = '{}/jsr'", registry.as_upstream(), web.url));
    world.deliver("");
    world.sandbox_serving(STAND_IN, format!("{run} --frozen main.ts")).ok().says("lib@1.0.0 from jsr by url");

    world.write("web/jsr/@team/tool/1.2.0/src/mod.ts", module.replace("jsr", "JSR"));
    world.build("--sequence 9").env("SEALIFT_STORE", "second").run().exits(3).says("does not match its digest");
}
