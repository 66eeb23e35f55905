//! The admin listener, `status --check`, and the alert rules.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::docs::top;
use crate::support::{DATA, Daemon, Disk, Response, Run, Server, World, eventually, rot, with_own_mounts};

/// A depot, and the address of its admin listener.
fn serve(world: &World, more: &str) -> (Server, String) {
    let server = world.serve(&format!("--admin-listen 127.0.0.1:0 {more}"));
    let admin = server.daemon.wait_for("health and metrics are at http://");
    (server, admin)
}

fn get(address: &str, path: &str) -> Response {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes()).unwrap();
    Response::read(stream)
}

fn metric(admin: &str, name: &str) -> u64 {
    let all = get(admin, "/metrics");
    let line = all.text().lines().find_map(|line| line.strip_prefix(&format!("sealift_serve_{name} ")));
    line.unwrap_or_else(|| panic!("{name} in {}", all.text())).parse().unwrap()
}

#[test]
fn health_and_metrics_are_on_the_admin_listener_alone_and_count_what_happens() {
    let world = World::of_files();
    for name in ["lost", "bad"] {
        world.write(format!("data/{name}"), name);
    }
    world.deliver("");
    std::fs::remove_file(world.blob_path("depot", "lost")).unwrap();
    world.depot("block pkg:generic/local/data/bad --reason x").ok();
    let (server, admin) = serve(&world, "--max-connections 8");
    let paths = [
        "/healthz".into(),
        "/metrics".into(),
        format!("{DATA}/version"),
        format!("{DATA}/lost"),
        format!("{DATA}/bad"),
    ];
    let answers = paths.map(|path| server.get(&path));
    assert_eq!(answers.each_ref().map(|answer| answer.status), [404, 404, 200, 500, 403]);
    assert_eq!((get(&admin, "/healthz").status, get(&admin, "/agents/setup.sh").status), (200, 404));
    for (name, expected) in [
        (r#"requests_total{code="404"}"#, 2),
        (r#"requests_total{code="500"}"#, 1),
        ("response_bytes_total", answers.iter().map(|answer| answer.body.len() as u64).sum()),
        ("errors_total", 1),
        (r#"refusals_total{reason="blocked"}"#, 1),
        ("connections_total", 5),
        (r#"active_sequence{channel="agents"}"#, 1),
    ] {
        assert_eq!(metric(&admin, name), expected, "{name}");
    }

    eventually("all are closed", || metric(&admin, "open_connections") == 0);
    let _open = [(); 4].map(|()| server.connect());
    server.connect().read_to_end(&mut Vec::new()).unwrap();
    assert_eq!([metric(&admin, "open_connections"), metric(&admin, r#"refusals_total{reason="limit"}"#)], [4, 1]);

    rot(&world.path("depot/controls"), 70);
    eventually("it is unhealthy", || get(&admin, "/healthz").status == 503);
}

#[test]
fn a_socket_that_systemd_names_admin_serves_no_package() {
    let world = World::of_files();
    world.deliver("");
    let activate =
        r#"systemd-socket-activate -l "$PWD/a" -l "$PWD/b" --fdname admin:other sealift-depot serve --store depot"#;
    let daemon = Daemon::start(&mut world.sh(format!("exec {activate}")));
    daemon.wait_for("/b as 4");
    let script = "for socket in a b; do for path in healthz agents/setup.sh; do
        curl -so /dev/null -w '%{http_code} ' --unix-socket $socket http://depot/$path; done; done";
    assert_eq!(world.sh(script).ok().stdout, "200 404 404 200 ");
}

#[test]
fn promtool_accepts_the_metrics_and_the_rules_which_name_only_those() {
    let world = World::of_files();
    world.deliver("--expires 30d");
    let (_server, admin) = serve(&world, "");
    let status = world.depot("status --check --min-free 1MB --prometheus").ok().stdout;
    let all = format!("{}{status}", get(&admin, "/metrics").text());
    world.write("metrics", &all);
    world.sh("promtool check metrics <metrics").ok();

    let folder = top().join("appliance/monitoring");
    world.command("promtool").args(["check", "rules"]).arg(folder.join("alerts.yml")).ok();
    world.command("promtool").args(["test", "rules"]).arg(folder.join("alerts.test.yml")).ok();
    let [rules, tests] =
        ["alerts.yml", "alerts.test.yml"].map(|name| std::fs::read_to_string(folder.join(name)).unwrap());
    let names = Vec::from_iter(rules.split([' ', '(', ')', '[']).filter(|word| word.starts_with("sealift_")));
    assert!(names.len() > 7 && names.iter().all(|name| all.lines().any(|line| line.starts_with(name))), "{names:?}");
    assert!(rules.lines().filter_map(|line| line.split_once("alert: ")).all(|(_, alert)| tests.contains(alert)));
}

/// The causes that the check names, which must make it fail.
fn causes(world: &World, more: &str) -> String {
    let checked = world.depot(format!("status --check --min-free 100kB --json {more}")).run();
    let problems = checked.json()["problems"].take();
    let mut causes = Vec::from_iter(problems.as_array().unwrap().iter().map(|one| one["cause"].as_str().unwrap()));
    assert_eq!(checked.code, i32::from(!causes.is_empty()));
    assert!(causes.iter().all(|cause| checked.stderr.contains(&format!("{cause}: "))));
    causes.dedup();
    causes.join(" ")
}

#[test]
fn the_check_names_damage_that_no_fsck_has_seen() {
    let world = World::of_files();
    assert_eq!(causes(&world, ""), "stale");
    world.deliver("");
    assert_eq!(causes(&world, ""), "");
    let blob = world.blob_path("depot", "1");
    for damage in [&|| rot(&blob, 0), &|| std::fs::remove_file(&blob).unwrap()] as [&dyn Fn(); 2] {
        damage();
        assert_eq!(causes(&world, ""), "damage");
        world.depot("fsck").run().exits(1);
        world.depot("import out").ok();
        world.depot("fsck").ok();
        assert_eq!(causes(&world, ""), "");
    }
    rot(&world.ledger_path("depot", "agents"), 50);
    assert_eq!(causes(&world, ""), "damage");
    world.depot("status").ok();
}

#[test]
fn the_check_names_a_dead_importer_a_backlog_and_a_refusal() {
    let world = World::of_files();
    world.deliver("");
    world.sh("mkdir spool").ok();
    let check = || causes(&world, "--spool spool");
    assert_eq!([check(), causes(&world, "--spool spool --store unmounted")], ["", "damage"]);
    world.sh("cp out/* spool").ok();
    assert_eq!(check(), "backlog");
    let mut importer = Daemon::start(&mut world.depot("import --watch spool"));
    eventually("the spool is cleared", || check().is_empty());

    world.write("spool/junk.sealift", "junk");
    importer.wait_for("moved it to");
    assert_eq!([check(), causes(&world, "")], ["refused", "refused"]);
    world.deliver("");
    assert_eq!([check(), causes(&world, "")], ["refused", ""]);
    world.sh("rm spool/refused/*").ok();

    // An importer that hangs is as bad as one that has ended.
    importer.signal(rustix::process::Signal::STOP);
    world.sh("cp out/* spool").ok();
    assert_eq!(check(), "");
    eventually("it has waited too long", || causes(&world, "--spool spool --max-wait 1s") == "backlog");
    world.sh("rm spool/*.sealift").ok();
    importer.signal(rustix::process::Signal::KILL);
    importer.exit_code();
    world.depot("status --check --spool spool").run().exits(1).says("the importer of spool is not running");
}

#[test]
fn the_check_names_an_expired_release_a_stale_one_and_a_full_disk() {
    with_own_mounts(|| {
        let world = World::of_files();
        world.build("--expires 2s").ok();
        world.depot("import out --now 2020-01-01").ok();
        eventually("it has expired", || causes(&world, "") == "expired");
        assert_eq!(causes(&world, "--max-age 1s"), "expired stale");
        world.deliver("");
        let disk = Disk::under(&world, "depot", 8);
        world.depot("status --check").ok();
        disk.fill();
        world.depot("status --check").run().exits(1).says("disk: depot is nearly full");
    });
}

#[test]
fn the_root_links_to_the_channels_and_a_channels_page_names_its_release() {
    let world = World::of_files();
    world.deliver("");
    world.deliver("");
    let server = world.serve("");
    assert!(server.ask("GET", "/", &["Accept: text/html"]).text().contains(r#"<a href="agents/">agents</a>"#));
    assert!(server.get("/").text().ends_with("\n/agents/setup.sh\n"));
    let tags = ["agents", "agents.1"]
        .map(|reference| server.get(&format!("/{reference}/")).header("etag").unwrap().to_owned());
    assert_ne!(tags[0], tags[1]);
    for (path, release) in [("agents/", 2), ("agents.1/", 1), ("agents/llms.txt", 2)] {
        assert!(
            server.get(&format!("/{path}")).text().contains(&format!("This is release agents.{release}.")),
            "{path}"
        );
    }
}
