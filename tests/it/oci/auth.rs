//! Logins, and the tokens that they are traded for.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::json;

use super::image::{self, Registry};
use super::{APP, entry};
use crate::support::{Reply, Run, Seen, Upstream, World};

/// `me:hunter2`.
const LOGIN: &str = "bWU6aHVudGVyMg==";

fn is_logged_in(seen: &Seen) -> bool {
    seen.header("authorization") == Some(&format!("Basic {LOGIN}"))
}

fn challenge(realm: &str) -> Reply {
    Reply::status(401).header("WWW-Authenticate", format!("Bearer realm=\"{realm}/token\",scope=\"repository:a:pull\""))
}

/// A token that lets its bearer pull `team/app` from a registry that trusts `issuer.pem`.
fn signed_token(world: &World) -> String {
    world.sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=issuer -keyout issuer.key -out issuer.pem").ok();
    let certificate: String = world.read("issuer.pem").lines().filter(|line| !line.starts_with("-----")).collect();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let head = json!({"typ": "JWT", "alg": "RS256", "x5c": [certificate]});
    let access = json!([{"type": "repository", "name": "team/app", "actions": ["pull"]}]);
    let claims =
        json!({"iss": "issuer", "aud": "images", "sub": "me", "nbf": now - 60, "exp": now + 3600, "access": access});
    let signed = [head, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    world.write("claims", &signed);
    let signature = world.sh("openssl dgst -sha256 -sign issuer.key claims | base64 -w0").ok().stdout;
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(STANDARD.decode(signature).unwrap()))
}

#[test]
fn a_real_registrys_challenge_is_met_with_a_login_from_wherever_clients_keep_it() {
    let world = World::new();
    image::make(&world, "one");
    Registry::start(&world, None).push(&world, "", "team/app:1");
    let token = signed_token(&world);
    let realm = Upstream::start_at("127.0.0.2", move |seen| {
        let is_asked = seen.target == "/token?service=images&scope=repository%3Ateam%2Fapp%3Apull";
        if is_asked && is_logged_in(seen) { Reply::ok(json!({"token": token}).to_string()) } else { Reply::status(401) }
    });
    let auth = json!({"token": {
        "realm": format!("{}/token", realm.url), "service": "images", "issuer": "issuer", "rootcertbundle": "issuer.pem",
    }});
    let registry = Registry::start(&world, Some(auth));
    let host = &registry.address;
    world.manifest(entry(&format!("{APP}:1"), &format!("http://{host}")));
    world.build("").run().exits(1).says("gives out tokens for").says("401").says("podman login");

    world.write(
        "bin/docker-credential-test",
        format!(
            "#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{}'",
            json!({"Username": "me", "Secret": "hunter2"})
        ),
    );
    world.sh("chmod +x bin/*").ok();
    let (right, wrong) = (json!({"auth": LOGIN}), json!({"auth": STANDARD.encode("me:wrong")}));
    let (containers, docker) = ("home/.config/containers/auth.json", "home/.docker/config.json");
    for (number, (file, logins)) in [
        (containers, json!({"auths": {host: wrong, format!("{host}/team"): right, format!("{host}/team/ap"): wrong}})),
        (docker, json!({"auths": {format!("https://{host}/v1/"): right}})),
        (docker, json!({"credHelpers": {host: "test"}})),
        (docker, json!({"auths": {host: {}}, "credsStore": "test"})),
        (docker, json!({"credsStore": "test"})),
    ]
    .into_iter()
    .enumerate()
    {
        world.write(file, logins.to_string());
        // The first locks. The others need their login with a lock that is fresh.
        let build = format!("PATH=$PWD/bin:$PATH sealift build --keys keys --out out-{number} --store store-{number}");
        world.sh(build).ok().never_says("hunter2").never_says("warning");
        std::fs::remove_file(world.path(file)).unwrap();
    }
    // One refusal, then one token for each whole build.
    assert_eq!(realm.seen().len(), 6);
    assert!(!world.read("sealift.lock").contains(LOGIN));
}

#[test]
fn tokens_are_renewed_as_they_expire_and_follow_no_redirect() {
    let world = World::new();
    let image = image::make(&world, "one");
    let unused = Arc::new(Mutex::new(Vec::new()));
    let (issued, count) = (unused.clone(), AtomicUsize::new(0));
    let realm = Upstream::start_at("127.0.0.2", move |_| {
        let token = count.fetch_add(1, Ordering::Relaxed).to_string();
        issued.lock().unwrap().push(format!("Bearer {token}"));
        Reply::ok(json!({"access_token": token}).to_string())
    });
    let cdn = Upstream::start_at("127.0.0.3", image::answers(&world, ""));
    let (realm_url, cdn_url, answer) = (realm.url.clone(), cdn.url.clone(), image::answers(&world, &image.index));
    // Each token is good for one request.
    let registry = Upstream::start(move |seen| {
        let mut unused = unused.lock().unwrap();
        match unused
            .iter()
            .position(|token| Some(token.as_str()) == seen.header("authorization"))
            .map(|at| unused.remove(at))
        {
            None => challenge(&realm_url),
            Some(_) if seen.target.contains("/blobs/") => {
                Reply::status(307).header("Location", cdn_url.clone() + &seen.target)
            }
            Some(_) => answer(seen),
        }
    });
    world.manifest(entry(&format!("{APP}:1"), &registry.url));
    world.build("").env("SEALIFT_AUTH", "127.0.0.1=me:hunter2").ok();
    assert_eq!(realm.seen().iter().map(is_logged_in).collect::<Vec<_>>(), [true; 4]);
    assert_eq!(cdn.seen().iter().map(|seen| seen.header("authorization")).collect::<Vec<_>>(), [None, None]);
}

#[test]
fn a_login_reaches_no_host_but_its_registry_and_that_registrys_realm() {
    let world = World::new();
    let elsewhere = Upstream::start_at("127.0.0.3", |_| Reply::ok(r#"{"token":"useless"}"#));
    let onward = elsewhere.url.clone();
    let realm = Upstream::start_at("127.0.0.2", move |_| Reply::status(302).header("Location", &onward));
    let realm_url = realm.url.clone();
    let registry = Upstream::start(move |_| challenge(&realm_url));
    world.manifest(entry(&format!("{APP}:1"), &registry.url));

    // Neither the realm's own login nor that of the host in the image's name is this registry's to use.
    world.write("home/.docker/config.json", json!({"auths": {"registry.example.test": {"auth": LOGIN}}}).to_string());
    world.sealift("lock").env("SEALIFT_AUTH", "127.0.0.2=me:hunter2").run().exits(1).says("401");
    world.sealift("lock").env("SEALIFT_AUTH", "127.0.0.1=me:hunter2").run().exits(1).says("401");
    let logins = |upstream: &Upstream| upstream.seen().iter().map(is_logged_in).collect::<Vec<_>>();
    assert_eq!(logins(&registry), [false; 4]);
    assert_eq!(logins(&realm), [false, true]);
    assert_eq!(logins(&elsewhere), [false, false]);
}

#[test]
fn a_login_waits_for_a_challenge_of_either_kind() {
    for wants_token in [true, false] {
        let world = World::new();
        let image = image::make(&world, "one");
        let realm =
            Upstream::start(|seen| if is_logged_in(seen) { Reply::ok(r#"{"token":"t"}"#) } else { Reply::status(401) });
        let answer = image::answers(&world, &image.index);
        let registry = Upstream::start(move |seen| match (seen.header("authorization"), wants_token) {
            (None, true) => challenge(&realm.url),
            (None, false) => Reply::status(401).header("WWW-Authenticate", "Basic realm=\"images\""),
            // As ECR Public does.
            (Some(_), true) if is_logged_in(seen) => Reply::status(400),
            (Some(_), _) => answer(seen),
        });
        world.manifest(entry(&format!("{APP}:1"), &registry.url));
        world.build("").env("SEALIFT_AUTH", "127.0.0.1=me:hunter2").ok();
    }
}
