//! What the server answers, and how it treats its clients.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::support::{Bundle, DATA, Daemon, Response, Run, Server, World, blob_ref, eventually, noise, route, sha256};

/// A release that uses every part of a route.
fn every_feature() -> World {
    let world = World::new();
    let big = noise(1, 600_000);
    let page = [
        route("big", "application/octet-stream", &big, r#","insert":[{"at":300000,"prefix":"npm/"}]}"#),
        route("config", "application/json", "<|>", r#","insert":[{"at":1,"prefix":""},{"at":3,"prefix":"npm/"}]}"#),
        route("oci/image/tags/list", "application/json", "0123456789", "}"),
        route("plain a+b/%41", "text/plain", "0123456789", r#"},"headers":{"x-repo-commit":"abc"}"#),
        route(
            "simple/",
            "text/html",
            "html",
            &format!(r#"}},"variants":[{{"type":"application/x+json","blob":{}}}]"#, blob_ref("json")),
        ),
    ];
    let misses = r#","misses":[{"prefix":"hf/","headers":{"x-error-code":"EntryNotFound"}}]"#;
    world
        .import_bytes(
            Bundle::forge(&world, 1, &page.concat(), misses, &[&big, b"<|>", b"0123456789", b"html", b"json"]).bytes(),
        )
        .exits(0);
    world
}

const PLAIN: &str = "/agents/plain%20a+b/%2541";

#[test]
fn paths_are_decoded_once_and_matched_exactly() {
    let world = every_feature();
    let server = world.serve("");
    for path in [
        PLAIN,
        "/agents.1/plain%20a%2Bb%2f%2541?query=ignored",
        "/v2/agents/image/tags/list",
        "/v2/agents.1/image/tags/list",
    ] {
        assert_eq!(server.get(path).text(), "0123456789", "{path}");
    }
    let by_digest = format!("/agents/blobs/sha256/{}", sha256("html"));
    for path in [
        "/agents/plain%20a+b/A",
        "/agents/simple",
        "/agents/Simple/",
        "/agents//config",
        "/agents/x/../config",
        "/agents/../store.json",
        "/agents.2/config",
        "/agents.01/config",
        "/other/config",
        "/agents/%ff",
        &by_digest,
    ] {
        let miss = server.get(path);
        assert!(
            miss.status == 404 && miss.text().contains("offline") && miss.text().contains("a retry will not help"),
            "{path}"
        );
    }
    assert_eq!(server.get("/agents/hf/absent").header("x-error-code"), Some("EntryNotFound"));
    assert_eq!(server.get("/agents/absent").header("x-error-code"), None);
    assert_eq!(server.get("/v2/").text(), "{}");
    assert_eq!(server.get("/agents").header("location"), Some("agents/"));
    assert!(server.get("/").text().contains("/agents/setup.sh"));
}

#[test]
fn head_has_gets_headers_and_other_methods_are_refused() {
    let world = every_feature();
    let server = world.serve("");
    for path in [PLAIN, "/agents/big", "/agents/absent"] {
        let (got, head) = (server.get(path), server.ask("HEAD", path, &[]));
        assert_eq!((head.headers, head.body.len()), (got.headers.clone(), 0));
        assert_eq!(got.header("content-length"), Some(got.body.len().to_string().as_str()));
    }
    assert_eq!(server.get(PLAIN).header("x-repo-commit"), Some("abc"));
    for method in ["POST", "PUT", "DELETE", "OPTIONS", "PATCH", "TRACE"] {
        assert_eq!(server.ask(method, PLAIN, &[]).status, 405);
    }
}

#[test]
fn etags_and_single_ranges_work_and_dates_are_ignored() {
    let world = every_feature();
    let server = world.serve("");
    let etag = format!("\"{}\"", sha256("0123456789"));
    assert_eq!(server.get(PLAIN).header("etag"), Some(etag.as_str()));
    for (headers, status, body) in [
        (vec![format!("If-None-Match: \"other\", W/{etag}")], 304, ""),
        (vec!["If-None-Match: \"other\"".into()], 200, "0123456789"),
        (vec!["If-Modified-Since: Fri, 31 Dec 2100 23:59:59 GMT".into()], 200, "0123456789"),
        (vec!["Range: bytes=2-4".into()], 206, "234"),
        (vec!["Range: bytes=-2".into(), format!("If-Range: {etag}")], 206, "89"),
        (vec!["Range: bytes=-2".into(), "If-Range: \"other\"".into()], 200, "0123456789"),
        (vec!["Range: bytes=10-".into()], 416, ""),
    ] {
        let response = server.ask("GET", PLAIN, &headers.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!((response.status, response.text()), (status, body), "{headers:?}");
    }
}

#[test]
fn accept_chooses_a_variant() {
    let world = every_feature();
    let server = world.serve("");
    for (accept, body) in [
        ("*/*", "html"),
        ("application/x+json, text/html; q=0.01", "json"),
        ("application/x+json;q=0.1, text/html", "html"),
        ("image/png", "html"),
    ] {
        let response = server.ask("GET", "/agents/simple/", &[&format!("Accept: {accept}")]);
        assert_eq!((response.text(), response.header("vary")), (body, Some("Accept")));
        assert_eq!(response.header("etag").unwrap().trim_matches('"'), sha256(body));
    }
}

#[test]
fn inserted_urls_come_from_host_or_the_flag_and_count_in_length_etag_and_ranges() {
    let world = every_feature();
    let server = world.serve("");
    let (usual, other) = (server.get("/agents/config"), server.ask("GET", "/agents.1/config", &["Host: [::1]:80"]));
    assert_eq!(usual.text(), "<http://depot/agents/|>http://depot/agents/npm/");
    assert_eq!(other.text(), "<http://[::1]:80/agents.1/|>http://[::1]:80/agents.1/npm/");
    assert_ne!(usual.header("etag"), other.header("etag"));
    for host in ["a'b", "a\"b", "$(id)", "a/b", "a b", "<b>", ""] {
        assert_eq!(server.ask("GET", "/agents/config", &[&format!("Host: {host}")]).status, 400, "{host}");
    }
    let big = noise(1, 600_000);
    let whole = [&big[..300_000], b"http://depot/agents/npm/", &big[300_000..]].concat();
    for (first, last) in [(0, 600_023), (299_990, 300_004), (300_010, 300_012), (300_020, 500_000), (600_023, 600_023)]
    {
        assert!(
            server.ask("GET", "/agents/big", &[&format!("Range: bytes={first}-{last}")]).body == whole[first..=last],
            "{first}"
        );
    }
    let fixed = world.serve("--public-url https://mirror.example.test/sub/");
    assert!(
        fixed
            .ask("GET", "/agents/config", &["Host: a'b"])
            .text()
            .starts_with("<https://mirror.example.test/sub/agents/|")
    );
    world.depot("serve --public-url http://a'b").run().exits(2);
}

#[test]
fn a_snapshot_cannot_set_framing_redirect_or_cookie_headers() {
    let world = World::new();
    for header in [r#""location":"x""#, r#""set-cookie":"x""#, r#""content-length":"1""#, r#""x-a":"b\r\nlocation: x""#]
    {
        let line = route("file", "text/plain", "", &format!("}},\"headers\":{{{header}}}"));
        world.import_bytes(Bundle::forge(&world, 1, &line, "", &[b""]).bytes()).exits(3).says("header");
    }
}

#[test]
fn the_setup_command_prints_what_is_served() {
    let world = World::of_files();
    world.deliver("");
    let served = world.serve("").ask("GET", "/agents.1/setup.sh", &["Host: mirror:81"]);
    assert_eq!(world.depot("setup agents.1 --public-url http://mirror:81").ok().stdout, served.text());
    world.write("setup.sh", served.text());
    world
        .sh("shellcheck --severity warning setup.sh; for shell in sh bash; do $shell -euc '. ./setup.sh; echo $SEALIFT_URL'; done")
        .ok()
        .says("http://mirror:81/agents.1/");
    world.depot("setup agents.2").run().exits(2).says("agents.1");
}

/// Release 1 has a file far larger than a socket's buffers.
fn with_large_file() -> (World, Vec<u8>) {
    let (world, large) = (World::of_files(), noise(1, 24 << 20));
    world.write("data/large", &large);
    world.deliver("");
    (world, large)
}

/// Starts a download, and reads only its first byte.
fn begun(server: &Server) -> impl Read + use<> {
    let (mut stream, mut first) = (server.begin("GET", &format!("{DATA}/large"), &[]), [0]);
    stream.read_exact(&mut first).unwrap();
    std::io::Cursor::new(first).chain(stream)
}

#[test]
fn an_import_and_a_gc_break_no_download_and_show_without_a_restart() {
    let (world, large) = with_large_file();
    let server = world.serve("");
    let downloads: Vec<_> = (0..3).map(|_| begun(&server)).collect();
    world.write("data/large", "small now");
    world.release(2, "");
    world.depot("import out").ok();
    eventually("release 2", || server.get(&format!("{DATA}/version")).text() == "2");
    assert_eq!(server.get("/agents.1/files/local/data/version").text(), "1");
    world.depot("gc --keep 1").ok().says("forgot agents.1");
    assert!(!world.blob_path("depot", &large).exists());
    assert!(downloads.into_iter().all(|download| Response::read(download).body == large));
}

#[test]
fn sigterm_finishes_downloads_and_takes_no_new_ones() {
    let (world, large) = with_large_file();
    let mut server = world.serve("");
    let (_idle, download) = (TcpStream::connect(&server.address).unwrap(), begun(&server));
    server.daemon.terminate();
    server.daemon.wait_for("stopping");
    assert!(TcpStream::connect(&server.address).is_err());
    assert!(Response::read(download).body == large);
    assert_eq!(server.daemon.exit_code(), 0);
    assert!(!server.daemon.log().contains("cut off"));
}

#[test]
fn one_client_cannot_take_every_connection() {
    let (world, _) = with_large_file();
    let server = world.serve("--max-connections 6 --max-client-connections 3");
    let status = |from: &str| {
        world
            .sh(format!("curl -s -o /dev/null -w '%{{http_code}}' --interface {from} http://{}/", server.address))
            .run()
            .stdout
    };
    let held: Vec<_> = (0..3).map(|_| begun(&server)).collect();
    assert_eq!(Response::read(TcpStream::connect(&server.address).unwrap()).status, 503);
    assert_eq!(status("127.0.0.2"), "200");

    let url = format!("http://{}{DATA}/large", server.address);
    let hog = |from| {
        Daemon::start(world.command("curl").args([
            "-sv",
            "--retry",
            "9",
            "--retry-all-errors",
            "--limit-rate",
            "1k",
            "-o",
            "/dev/null",
            "--interface",
            from,
            &url,
        ]))
    };
    let others = ["127.0.0.3", "127.0.0.4", "127.0.0.5"].map(hog);
    others.iter().for_each(|other| drop(other.wait_for("200 OK")));
    assert_ne!(status("127.0.0.2"), "200");
    drop(held);
    eventually("a place", || status("127.0.0.1") == "200");
}

#[test]
fn slow_heads_and_slow_readers_are_cut_off() {
    let (world, large) = with_large_file();
    let server = world.serve("--timeout 0.5s --max-client-connections 1");
    let mut dawdler = TcpStream::connect(&server.address).unwrap();
    dawdler.write_all(b"GET / HTTP/1.1\r\nX: ").unwrap();
    eventually("the connection to close", || dawdler.write_all(b"x").is_err());

    let is_free = || {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        let mut answer = Vec::new();
        drop(stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_end(&mut answer)));
        answer.starts_with(b"HTTP/1.0 200")
    };
    eventually("the place to be free", is_free);
    std::thread::sleep(Duration::from_millis(100));
    let stalled = begun(&server);
    eventually("the reader to be cut off", is_free);
    let cut = Response::read(stalled);
    assert!(cut.status == 200 && cut.body.len() < large.len());
}

#[test]
fn a_unix_socket_is_served_and_taken_over_after_a_crash() {
    let world = World::of_files();
    world.deliver("");
    for _ in 0..2 {
        let server = Daemon::start(&mut world.depot("serve --listen unix:depot.sock --threads 1"));
        server.wait_for("listening on unix:");
        assert_eq!(world.sh(format!("curl -fsS --unix-socket depot.sock http://depot{DATA}/version")).ok().stdout, "1");
        world.depot("serve --listen unix:depot.sock").run().exits(1).says("in use");
    }
    world.depot("serve").run().exits(2).says("--listen");
    world.depot("serve --listen depot.example.test:80").run().exits(2).says("names are not resolved");
}

#[test]
fn an_inherited_socket_is_served() {
    let world = World::of_files();
    world.deliver("");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    // As systemd passes it: descriptor 3, and two variables.
    let mut command = world.sh("LISTEN_FDS=1 LISTEN_PID=$$ exec timeout 60 sh -c 'LISTEN_PID=$$ exec sealift-depot serve --store depot' 3<&0 0</dev/null");
    let mut child =
        command.stdin(std::os::fd::OwnedFd::from(listener)).stderr(std::process::Stdio::null()).spawn().unwrap();
    let fetched = world.sh(format!("curl -fsS --max-time 50 http://{address}{DATA}/version")).run();
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
    child.wait().unwrap();
    assert_eq!(fetched.exits(0).stdout, "1");
    world
        .sh("LISTEN_FDS=1 LISTEN_PID=$$ exec sealift-depot serve --store depot 3</dev/null")
        .run()
        .exits(2)
        .says("not a listening stream socket");
}

#[test]
fn clients_that_miss_one_blob_together_share_one_read() {
    let world = World::of_files();
    world.deliver("");
    // The slow disk lets every request arrive while the first still waits.
    let mut serve = world.command("strace");
    serve.args(["-Dfo", "trace", "-e", "trace=openat", "-e", "inject=openat:delay_enter=500ms", "-P"]);
    serve.arg(world.blob_path("depot", "1")).args(["sealift-depot", "serve", "--store"]).arg(world.path("depot"));
    let server = Server::start(&mut serve);
    let asked: Vec<_> = (0..20).map(|_| server.begin("GET", &format!("{DATA}/version"), &[])).collect();
    asked.into_iter().for_each(|stream| assert_eq!(Response::read(stream).text(), "1"));
    assert_eq!(world.read("trace").matches("openat(").count(), 1);
}

#[test]
fn a_page_that_is_altered_after_its_first_use_is_not_believed() {
    let world = World::new();
    let page: String = (1000..2000).map(|number| route(&number.to_string(), "text/plain", "body", "}")).collect();
    world.import_bytes(Bundle::forge(&world, 1, &page, "", &[b"body"]).bytes()).exits(0);
    let (server, witness) = (world.serve(""), world.serve(""));
    assert!((1000..2000).all(|number| witness.get(&format!("/agents/{number}")).text() == "body"));
    assert_eq!(server.get("/agents/1000").text(), "body");

    std::fs::remove_file(world.blob_path("depot", &page)).unwrap();
    world.write(world.blob_path("depot", &page), page.replace("text/plain", "text/other"));
    assert_eq!(server.get("/agents/1001").text(), "body");
    assert_eq!(server.get("/agents/1999").status, 500);
    server.daemon.wait_for("is missing or damaged");
}
