//! Registries that behave as some real ones do.

use serde_json::json;

use super::{Registry, integrity, package, pinned, project};
use crate::stand_in::STAND_IN;
use crate::support::{Reply, Run, Upstream, World};

/// A registry at `/a/` whose one tarball is under `/b/`, as GitLab has them.
fn gitlab(token: &'static str) -> Upstream {
    Upstream::start(move |seen| match seen.path().as_str() {
        _ if seen.header("authorization") != Some(&format!("Bearer {token}")) => Reply::status(404),
        "/a/lib" => {
            let url = format!("http://{}/b/lib.tgz", seen.header("host").unwrap());
            let dist = json!({ "tarball": url, "integrity": integrity(&package("lib", "1.0.0")) });
            Reply::ok(json!({ "versions": { "1.0.0": { "dist": dist } } }).to_string())
        }
        "/b/lib.tgz" => Reply::ok(package("lib", "1.0.0")),
        _ => Reply::status(404),
    })
}

const BERRY_LOCK: &str =
    "__metadata:\n  version: 8\n\"lib@npm:1\":\n  version: 1.0.0\n  resolution: \"lib@npm:1.0.0\"\n";

#[test]
fn a_registrys_token_goes_to_its_tarballs_anywhere_on_its_host() {
    let upstream = gitlab("a#b;c");
    let npmrc =
        format!("registry={0}/a/\n{1}/a/:_authToken=\"a#b;c\" ; why", upstream.url, &upstream.url["http:".len()..]);
    let checksum = integrity(&package("lib", "1.0.0"));
    for resolved in [json!(format!("{}/b/lib.tgz", upstream.url)), json!(null)] {
        let world = World::new();
        project(
            &world,
            "app",
            json!({ "lib": "1" }),
            json!({ "lib": { "version": "1.0.0", "resolved": resolved, "integrity": checksum } }),
        );
        world.write("app/.npmrc", &npmrc);
        world.manifest("locks = ['app/package-lock.json']");
        world.build("").ok();
    }
}

#[test]
fn berrys_token_needs_no_registry_beside_it() {
    let (world, upstream) = (World::new(), gitlab("secret"));
    world.write("yarn.lock", BERRY_LOCK);
    world.manifest("locks = ['yarn.lock']");
    let (server, token) = (format!("npmRegistryServer: {}/a", upstream.url), "npmAuthToken: secret".to_owned());
    // A project cannot have the user's token sent where it likes.
    for (project, user, status) in [(&server, &token, 1), (&token, &server, 0)] {
        world.write(".yarnrc.yml", project);
        world.write("home/.yarnrc.yml", user);
        world.build("").run().exits(status);
    }
}

#[test]
fn yarns_name_for_the_default_registry_gets_that_registrys_token() {
    let (world, alias) = (World::new(), gitlab("secret"));
    world.write("bin/npm", "#!/bin/sh\necho https://npm.example.test/");
    world.write("bin/yarn", format!("#!/bin/sh\necho {}", alias.url));
    world.write("home/.npmrc", "//npm.example.test/:_authToken=secret");
    let (url, checksum) = (&alias.url, integrity(&package("lib", "1.0.0")));
    world.write(
        "yarn.lock",
        format!(
            "# yarn lockfile v1\nlib@1:\n  version \"1.0.0\"\n  resolved \"{url}/b/lib.tgz\"\n  integrity {checksum}\n"
        ),
    );
    world.manifest("locks = ['yarn.lock']");
    world.sh("chmod +x bin/*; PATH=$PWD/bin:$PATH sealift build --store builder --keys keys --out out").ok();
}

#[test]
fn berry_may_use_plain_http_for_the_hosts_that_the_depot_stands_in_for() {
    let world = World::new();
    let upstream = gitlab("secret");
    let archive = format!("{}/b/lib.tgz", upstream.url).replace(':', "%3A").replace('/', "%2F");
    world.write("app/yarn.lock", BERRY_LOCK.replace("npm:1.0.0\"", &format!("npm:1.0.0::__archiveUrl={archive}\"")));
    world.write("app/package.json", r#"{"dependencies":{"lib":"1"}}"#);
    world.manifest(format!("locks = ['app/yarn.lock']\n[npm]\nupstream = '{}/a/'", upstream.url));
    world.build("").env("SEALIFT_AUTH", "127.0.0.1=secret").ok();
    world.depot("import out").ok();
    let allowed = "cd app; berry config get unsafeHttpWhitelist";
    world.sandbox_serving(STAND_IN, allowed).ok().says("127.0.0.1").says("192.0.2.1");
    world.sandbox(allowed).ok().never_says("127.0.0.1");
}

#[test]
fn a_registry_that_is_down_leaves_no_date_unchecked() {
    let (world, down) = (World::new(), Upstream::start(|_| Reply::status(503)));
    project(
        &world,
        "app",
        json!({ "lib": "1" }),
        json!({ "lib": { "version": "1.0.0", "integrity": integrity(b"") } }),
    );
    world.manifest(format!(
        "locks = ['app/package-lock.json']\n[policy]\nreleased-before = 2020-01-01\n[npm]\nupstream = '{}'",
        down.url
    ));
    world.sealift("lock --retries 0").run().exits(1).says("cannot be checked against `released-before`");
}

#[test]
fn pnpms_workspace_file_names_registries_and_packages_of_its_own() {
    let (world, registry, scoped) = (World::new(), Registry::start(), Registry::start());
    let [config, own] = [(&registry, "config"), (&scoped, "@corp/lib")]
        .map(|(registry, name)| registry.publish(package(name, "1.0.0")));
    let settings = format!(
        "registries: {{ default: '{}', '@corp': '{}' }}\nconfigDependencies: {{ config: '1.0.0+{}' }}\nuseNodeVersion: 22.1.0",
        registry.url,
        scoped.url,
        config["integrity"].as_str().unwrap()
    );
    world.write("pnpm-workspace.yaml", settings);
    world.write(
        "pnpm-lock.yaml",
        format!(
            "lockfileVersion: '9.0'\npackages:\n  '@corp/lib@1.0.0':\n    resolution: {{integrity: {}}}",
            own["integrity"]
        ),
    );
    world.manifest("locks = ['pnpm-lock.yaml']");
    world.build("").ok().says("`useNodeVersion`");
    assert_eq!(pinned(&world), ["%40corp/lib@1.0.0", "config@1.0.0"]);
}
