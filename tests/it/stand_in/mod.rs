//! `serve --stand-in`: original URLs, by proxy and by hosts file.

mod clients;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

pub use self::clients::integrity;
use crate::support::{Response, Run, Server, World, noise, sha256};

pub const STAND_IN: &str = "--stand-in --only agents";

/// Releases files under URLs that are never fetched from.
pub fn deliver_files(world: &World, files: &[(&str, &[u8])]) {
    let mut manifest = String::from("from = [\"downloads\"]\n");
    for (url, bytes) in files {
        world.write(format!("downloads/{}", sha256(bytes)), bytes);
        manifest += &format!("[[file]]\nurl = \"{url}\"\nsha256 = \"{}\"\n", sha256(bytes));
    }
    world.manifest(manifest);
    world.deliver("--offline");
}

fn with_installer() -> World {
    let world = World::new();
    deliver_files(
        &world,
        &[
            (
                "https://get.example.test/install.sh",
                b"curl -fsS 'https://cdn.example.test:8443/a%20tool?v=1' | sha256sum",
            ),
            ("https://cdn.example.test:8443/a%20tool", &noise(1, 3 << 20)),
            ("http://plain.example.test/note", b"plain note\n"),
            ("https://198.51.100.7/note", b"by address\n"),
        ],
    );
    world
}

/// curl through the depot as its proxy, trusting `ca.pem` alone.
fn curl(world: &World, server: &Server, arguments: &str) -> std::process::Command {
    world.sh(format!("curl -sS --cacert ca.pem --proxy http://{} {arguments}", server.address))
}

#[test]
fn an_install_script_runs_from_its_original_url_after_nothing_but_setup() {
    let script = r#"curl -fsS https://get.example.test/install.sh | sh
        curl -fsS http://plain.example.test/note https://198.51.100.7/note
        curl -fsS --proxytunnel http://plain.example.test/note | tr a-z A-Z
        curl -fsS --tls-max 1.2 https://get.example.test/install.sh >by-curl
        wget -qO- https://get.example.test/install.sh | cmp - by-curl
        python3 -c 'import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen(sys.argv[1]).read())' \
            https://get.example.test/install.sh | cmp - by-curl"#;
    let ran = with_installer().sandbox_serving(STAND_IN, script).ok();
    assert_eq!(ran.stdout, format!("{}  -\nplain note\nby address\nPLAIN NOTE\n", sha256(noise(1, 3 << 20))));
}

#[test]
fn the_printed_hosts_file_works_with_no_proxy() {
    let script = format!(
        r#"ip link set lo up; ip address add 192.0.2.1/32 dev lo
        sealift-depot serve --store depot {STAND_IN} --listen 192.0.2.1:80 --listen 192.0.2.1:443 >hosts &
        until curl -fs -o ca.pem http://192.0.2.1/agents/.depot/ca.pem; do kill -0 $!; sleep 0.02; done
        curl -fsS http://192.0.2.1/agents/.depot/hosts | cmp - hosts
        mount --bind hosts /etc/hosts
        curl -fsS --cacert ca.pem https://get.example.test/install.sh http://plain.example.test/note
        openssl s_client -connect get.example.test:443 -CAfile ca.pem -x509_strict -check_ss_sig -purpose sslserver \
            -verify_hostname get.example.test -verify_return_error </dev/null"#
    );
    let world = with_installer();
    let mut unshare = world.command("unshare");
    unshare.args(["--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "sh", "-euc", &script]);
    unshare.ok().says("| sha256sum").says("plain note").says("Verification: OK");
    let names: Vec<_> = world.read("hosts").lines().skip(1).map(String::from).collect();
    assert_eq!(names, ["cdn", "get", "plain"].map(|name| format!("192.0.2.1 {name}.example.test")));
}

#[test]
fn any_other_host_or_path_is_a_logged_miss_and_is_never_dialled() {
    let world = with_installer();
    let bystander = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let server = world.serve(&format!("{STAND_IN} --miss-log missed"));
    world.write("ca.pem", server.get("/agents/.depot/ca.pem").body);
    let urls = [
        "https://get.example.test/".into(),
        "https://get.example.test/install.sh.sig".into(),
        "https://cdn.example.test/a%20tool".into(),
        "https://other.example.test/agents/setup.sh".into(),
        "https://other.example.test/v2/".into(),
        "http://other.example.test/".into(),
        format!("http://{}/", bystander.local_addr().unwrap()),
        format!("https://{}/", bystander.local_addr().unwrap()),
    ];
    for url in &urls {
        let asked = curl(&world, &server, &format!("-i '{url}?token=secret'")).ok().says("404 Not Found");
        assert_eq!(
            asked.says("a retry will not help").stdout.matches("sealift-snapshot").count(),
            1 + usize::from(url.starts_with("https"))
        );
    }
    curl(&world, &server, "-d x https://other.example.test/upload").ok().says("read-only");
    assert_eq!(server.ask("GET", "/by-name", &["Host: other.example.test"]).status, 404);
    // A client that does not trust the authority never says what it wanted.
    world.sh(format!("curl -sS --proxy http://{} https://wary.example.test/x", server.address)).run().exits(60);
    crate::support::eventually("the tunnel to be logged", || world.read("missed").contains("wary"));

    let ranked = world.depot("misses missed").ok().never_says("secret");
    let mut logged: Vec<_> =
        ranked.stdout.lines().skip(1).map(|line| line.split_once("agents   ").unwrap().1).collect();
    let mut expected: Vec<_> = urls.iter().map(String::as_str).collect();
    expected.extend(["POST https://other.example.test/upload", "CONNECT https://wary.example.test/"]);
    expected.push("http://other.example.test/by-name");
    logged.sort_unstable();
    expected.sort_unstable();
    assert_eq!(logged, expected);
    bystander.set_nonblocking(true).unwrap();
    assert!(bystander.accept().is_err());
}

#[test]
fn it_is_off_by_default_and_needs_one_release() {
    let world = with_installer();
    let server = world.serve("--only agents");
    assert_eq!(server.ask("CONNECT", "get.example.test:443", &[]).status, 405);
    assert_eq!(server.get("http://plain.example.test/note").status, 404);
    assert_eq!(server.get("/agents/.depot/ca.pem").status, 404);
    assert_eq!(world.sandbox("env | grep -iE 'proxy|stand_in|cert' || echo none").ok().stdout, "none\n");
    world.depot("serve --listen 127.0.0.1:0 --stand-in").run().exits(2).says("add `--only REF`");
}

#[test]
fn a_kept_authority_outlives_the_server_and_its_key_is_never_served() {
    let world = with_installer();
    let authority = |flags: &str| world.serve(&format!("{STAND_IN} {flags}")).get("/agents/.depot/ca.pem").body;
    assert_ne!(authority(""), authority(""));
    world.write("ca.pem", authority("--stand-in-key authority"));
    assert_eq!(std::fs::metadata(world.path("authority")).unwrap().permissions().mode() & 0o777, 0o600);
    let server = world.serve(&format!("{STAND_IN} --stand-in-key authority"));
    curl(&world, &server, "https://198.51.100.7/note").ok().says("by address");
    let secret = world.read("authority").lines().nth(1).unwrap().to_owned();
    assert!(!world.read("ca.pem").contains(&secret) && !server.get("/agents/setup.sh").text().contains(&secret));

    let start = format!("serve --listen 127.0.0.1:0 {STAND_IN} --stand-in-key ca.pem");
    world.depot(start).run().exits(2).says("ca.pem is not an authority");
}

#[test]
fn setup_keeps_the_users_trust_and_exemptions_and_can_be_run_twice() {
    let script = r#"again() { eval "$(curl -fsS "${SEALIFT_URL}setup.sh")"; }
        echo '# my own authority' >mine.pem
        export SSL_CERT_FILE="$PWD/mine.pem" no_proxy=intranet.example.test NO_PROXY=
        again; env >once; cp "$SSL_CERT_FILE" once.pem
        again; env | cmp - once; cmp "$SSL_CERT_FILE" once.pem
        head -n 1 "$SSL_CERT_FILE"; echo "$SEALIFT_STAND_IN $NO_PROXY"
        curl -fsS https://198.51.100.7/note"#;
    assert_eq!(
        with_installer().sandbox_serving(STAND_IN, script).ok().stdout,
        "# my own authority\n1 intranet.example.test,localhost,127.0.0.1,::1,192.0.2.1\nby address\n"
    );
}

#[test]
fn a_tunnel_holds_no_further_tunnel_and_a_silent_one_is_closed() {
    let world = with_installer();
    let server = world.serve(&format!("{STAND_IN} --timeout 0.3s"));
    let connect = "CONNECT get.example.test:443 HTTP/1.1\r\nHost: get.example.test:443\r\n\r\n";
    let send = |bytes: &[u8]| {
        let mut stream = std::net::TcpStream::connect(&server.address).unwrap();
        stream.write_all(&[connect.as_bytes(), bytes].concat()).unwrap();
        Response::read(stream)
    };
    let nested = send(connect.as_bytes());
    assert_eq!((nested.status, Response::read(&nested.body[..]).status), (200, 405));
    // Nothing at all, and the start of a handshake.
    assert!(send(b"").body.is_empty() && send(&[22, 3, 1]).body.is_empty());
}
