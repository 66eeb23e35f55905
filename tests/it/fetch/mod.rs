//! The shared fetcher, against upstreams that misbehave.

mod answers;
mod pacing;

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::support::{Daemon, Reply, Run, Seen, Upstream, World, noise, sha256};

fn want(world: &World, url: &str, body: &[u8]) {
    world.manifest(format!("[[file]]\nurl = \"{url}\"\nsha256 = \"{}\"", sha256(body)));
}

/// Unpinned files at `/0`, `/1` and so on.
fn want_many(world: &World, upstream: &Upstream, count: usize) {
    world.manifest(
        (0..count).map(|number| format!("[[file]]\nurl = \"{}/{number}\"\n", upstream.url)).collect::<String>(),
    );
}

fn from_offset(seen: &Seen, body: &[u8]) -> Reply {
    match seen.header("range").map(|range| range["bytes=".len()..].trim_end_matches('-').parse::<usize>().unwrap()) {
        Some(start) => Reply { status: 206, ..Reply::ok(&body[start..]) }
            .header("Content-Range", format!("bytes {start}-{}/{}", body.len() - 1, body.len())),
        None => Reply::ok(body),
    }
}

fn ranges(upstream: &Upstream) -> Vec<String> {
    upstream.seen().iter().map(|seen| seen.header("range").unwrap_or("all").into()).collect()
}

#[test]
fn a_broken_or_stalled_download_resumes_by_range() {
    let world = World::new();
    let upstream = Upstream::start(|seen| Reply {
        cut_at: (seen.repeats < 2).then_some(30_000),
        stalls: seen.repeats == 1,
        ..from_offset(seen, &noise(1, 100_000))
    });
    want(&world, &format!("{}/big", upstream.url), &noise(1, 100_000));
    // Progress earns a new try, so one retry is enough for two faults.
    world.build("--timeout 2s --retries 1").ok();
    assert_eq!(ranges(&upstream), ["all", "bytes=30000-", "bytes=60000-"]);
}

#[test]
fn a_later_run_resumes_and_starts_over_if_what_it_had_was_wrong() {
    for (first_seed, expected) in [(1, &["all", "bytes=500-"][..]), (2, &["all", "bytes=500-", "all"])] {
        let world = World::new();
        let upstream = Upstream::start(move |seen| match seen.repeats {
            0 => Reply { cut_at: Some(500), ..Reply::ok(noise(first_seed, 900)) },
            _ => from_offset(seen, &noise(1, 900)),
        });
        want(&world, &format!("{}/big", upstream.url), &noise(1, 900));
        world.build("--retries 0").run().exits(1).says("broke off");
        world.build("").ok();
        assert_eq!(ranges(&upstream), expected);
    }
}

#[test]
fn an_unpinned_file_is_never_joined_from_two_versions() {
    for etag in [None, Some("\"one\"")] {
        let world = World::new();
        let upstream = Upstream::start(move |seen| match seen.repeats {
            0 => etag
                .into_iter()
                .fold(Reply { cut_at: Some(500), ..Reply::ok(noise(1, 900)) }, |reply, tag| reply.header("ETag", tag)),
            _ if seen.header("if-range").is_some() => Reply::ok(noise(2, 900)),
            _ => from_offset(seen, &noise(2, 900)),
        });
        world.manifest(format!("[[file]]\nurl = \"{}/moving\"", upstream.url));
        world.sealift("lock").ok();
        assert!(world.read("sealift.lock").contains(&sha256(noise(2, 900))));
    }
}

#[test]
fn passing_faults_are_retried_no_sooner_than_the_upstream_asks() {
    let world = World::new();
    let times = Arc::new(Mutex::new(Vec::new()));
    let noted = times.clone();
    let upstream = Upstream::start(move |seen| {
        noted.lock().unwrap().push(Instant::now());
        [Reply::status(429).header("Retry-After", 2), Reply::status(503), Reply::ok("at last")][seen.repeats].clone()
    });
    want(&world, &format!("{}/busy", upstream.url), b"at last");
    world.build("").ok().says("fetching 1 file: ");
    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= Duration::from_secs(2));
}

#[test]
fn lasting_faults_say_what_to_do() {
    let world = World::new();
    let upstream = Upstream::start(|seen| match seen.path().as_str() {
        "/loop" => Reply::status(302).header("Location", "loop"),
        "/local" => Reply::status(302).header("Location", "file:///etc/hostname"),
        "/silent" => Reply { cut_at: Some(0), stalls: true, ..Reply::ok("x") },
        "/later" => Reply::status(503).header("Retry-After", "Fri, 31 Dec 2100 23:59:59 GMT"),
        path => Reply::status(path[1..].parse().unwrap()),
    });
    for (path, message) in [
        ("404", "put a copy in a `from` folder"),
        ("403", "SEALIFT_AUTH"),
        ("500", "answered 500"),
        ("loop", "redirects more than 10 times"),
        ("local", "only http and https"),
        ("silent", "stalled for 500ms"),
        ("later", "asks to be left alone"),
    ] {
        want(&world, &format!("{}/{path}", upstream.url), b"x");
        world.build("--retries 1 --timeout 0.5s").run().exits(1).says(message);
    }
    let tries = |path| upstream.seen().iter().filter(|seen| seen.target == path).count();
    assert_eq!([tries("/404"), tries("/403"), tries("/500")], [1, 1, 2]);
}

#[test]
fn downloads_run_side_by_side() {
    let world = World::new();
    let waiting = Arc::new((Mutex::new(0), Condvar::new()));
    // Nobody is answered until all sixteen have asked.
    let upstream = Upstream::start(move |seen| {
        let (count, changed) = &*waiting;
        *count.lock().unwrap() += 1;
        changed.notify_all();
        let gave_up = changed
            .wait_timeout_while(count.lock().unwrap(), Duration::from_secs(20), |count| *count < 16)
            .unwrap()
            .1
            .timed_out();
        if gave_up { Reply::status(404) } else { Reply::ok(seen.path()) }
    });
    want_many(&world, &upstream, 16);
    world.build("").ok();
    assert_eq!(upstream.seen().len(), 16);
}

#[test]
fn credentials_reach_their_own_host_and_nothing_else() {
    for way in ["netrc", "variable", "url"] {
        let world = World::new();
        let elsewhere = Upstream::start_at("127.0.0.2", |_| Reply::ok("payload"));
        let target = format!("{}/cdn?signature=hunter2", elsewhere.url);
        let home = Upstream::start(move |seen| match (seen.header("authorization"), seen.target.as_str()) {
            (Some("Basic bWU6aHVudGVyMg=="), "/file?token=hunter2") => Reply::status(302).header("Location", &target),
            _ => Reply::status(401),
        });
        let url = if way == "url" { home.url.replace("//", "//me:hunter2@") } else { home.url.clone() };
        let netrc = if way == "netrc" { "machine 127.0.0.1 login me password hunter2\n" } else { "" };
        world.write("home/.netrc", format!("{netrc}default login any password hunter2\n"));
        let variable = if way == "variable" { "other.example.test=token 127.0.0.1=me:hunter2" } else { "" };

        world.manifest(format!("[[file]]\nurl = \"{url}/wrong?token=hunter2\""));
        world.build("").env("SEALIFT_AUTH", variable).run().exits(1).never_says("hunter2");
        world.manifest(format!("[[file]]\nurl = \"{url}/file?token=hunter2\""));
        world.build("").env("SEALIFT_AUTH", variable).ok().never_says("hunter2");
        assert!(matches!(&elsewhere.seen()[..], [only] if only.header("authorization").is_none()), "{way}");
        world.depot("import out").ok();
        world.sh("grep -r -e hunter2 -e bWU6aHVudGVyMg sealift.lock builder depot out").run().exits(1);
    }
}

#[test]
fn proxy_variables_are_obeyed() {
    let world = World::new();
    let (origin, proxy) = (Upstream::start(|_| Reply::ok("same")), Upstream::start(|_| Reply::ok("same")));
    world.manifest(format!("[[file]]\nurl = \"{}/x\"", origin.url));
    world.sealift("lock").env("HTTP_PROXY", &proxy.url).ok();
    assert_eq!((proxy.seen()[0].target.clone(), origin.seen().len()), (format!("{}/x", origin.url), 0));
    world.sealift("lock --upgrade").env("HTTP_PROXY", &proxy.url).env("NO_PROXY", "127.0.0.1").ok();
    assert_eq!((proxy.seen().len(), origin.seen().len()), (1, 1));
}

#[test]
fn https_is_checked_against_the_trust_store_and_never_downgraded() {
    let world = World::new();
    let plain = Upstream::start(|_| Reply::ok("secure"));
    world.write("direct", "HTTP/1.0 200 OK\r\nContent-Length: 6\r\n\r\nsecure");
    world.write("down", format!("HTTP/1.0 302 Found\r\nContent-Length: 0\r\nLocation: {}/\r\n\r\n", plain.url));
    world
        .sh("new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
            $new -subj /CN=authority -keyout ca.key -out ca.pem
            $new -subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE")
        .ok();
    let server =
        Daemon::start(&mut world.sh("exec openssl s_server -accept 127.0.0.1:0 -HTTP -cert cert.pem -key key.pem"));
    let address = server.wait_for("ACCEPT ");
    want(&world, &format!("https://{address}/down"), b"secure");
    world.build("").env("SSL_CERT_FILE", "ca.pem").run().exits(1).says("which is not https");
    want(&world, &format!("https://{address}/direct"), b"secure");
    world.build("").run().exits(1).says("certificate").says("SSL_CERT_FILE");
    world.build("").env("SSL_CERT_FILE", "ca.pem").ok();
}

#[test]
fn offline_uses_from_folders_by_digest_and_then_the_store() {
    let world = World::new();
    let upstream = Upstream::start(|_| Reply::ok("right"));
    world.write("wheelhouse/tool.tgz", "same name, wrong bytes");
    world.manifest(format!(
        "from = [\"wheelhouse\"]\n[[file]]\nurl = \"{}/tool.tgz\"\nsha256 = \"{}\"",
        upstream.url,
        sha256("right").to_uppercase()
    ));
    world.build("--offline").run().exits(1).says("`--offline` forbids");
    world.write("wheelhouse/deep/renamed", "right");
    world.build("--offline").ok();
    world.sh("rm -r wheelhouse/deep builder/rendered").ok();
    world.build("").ok();
    assert!(upstream.seen().is_empty());
}

#[test]
fn a_terminal_gets_a_bar_and_a_pipe_gets_plain_lines() {
    let upstream = Upstream::start(|seen| match seen.header("range") {
        None => Reply { cut_at: Some(500), stalls: true, ..Reply::ok(noise(1, 900)) },
        Some(_) => from_offset(seen, &noise(1, 900)),
    });
    let world = World::new();
    want(&world, &format!("{}/slow", upstream.url), &noise(1, 900));
    world.build("--timeout 2s").ok().says("fetching 1 file: 900 B of 900 B, ").says("/s, 0s left").never_says("\u{1b}");
    let on_terminal =
        "script -qec 'stty cols 100; sealift build --store other --keys keys --out other-out --timeout 1s' /dev/null";
    world.sh(on_terminal).env("TERM", "xterm").ok().says("fetching 1 file [").says(" left").says("\u{1b}[");
}
