//! What goes wrong shows in the log or in `status`.

use std::net::TcpStream;

use super::{built, channel};
use crate::support::{Bundle, Daemon, Disk, Response, Run, World, with_own_mounts};

#[test]
fn turning_clients_away_is_logged_with_the_limit_but_not_each_time() {
    let world = built(0);
    for (limit, advice) in [
        ("--max-client-connections 1", "the last from 127.0.0.1: it has 1 open"),
        ("--max-connections 1", "1 are open in all; raise `--max-connections`"),
    ] {
        let server = world.serve(limit);
        let _held = TcpStream::connect(&server.address).unwrap();
        (0..50).for_each(|_| assert_eq!(Response::read(TcpStream::connect(&server.address).unwrap()).status, 503));
        server.daemon.wait_for(advice);
        assert!(server.daemon.log().matches("turned away").count() < 10);
    }
}

#[test]
fn a_release_that_is_dated_in_the_future_is_shown_and_is_not_taken_for_a_recent_one() {
    let world = built(1);
    let ahead =
        Bundle::read(&world, "out/agents.1.sealift").edited("release.json", "\"created\":\"2", "\"created\":\"3");
    world.import_bytes(ahead.signed_by(&world, &["release"]).bytes()).exits(0).says("one of the clocks is wrong");
    world.depot("status").ok().says("in the future");
    assert_eq!(channel(&world)["active"]["dated_in_future"], true);
    world.depot("status --max-age 7d").run().exits(1).says("agents.1 is dated 3");
    world.release(2, "");
    world.depot("import out/agents.2.sealift").ok();
    world.depot("status --max-age 7d").ok().never_says("future");
}

#[test]
fn a_full_spool_shows_in_status_though_the_receiver_can_write_nothing() {
    with_own_mounts(|| {
        let world = World::empty();
        let disk = Disk::under(&world, "spool", 4);
        let receiver = Daemon::start(&mut world.depot("receive --listen 127.0.0.1:0 --spool spool"));
        receiver.wait_for("listening on");
        world.depot("status --spool spool").ok().never_says("full");
        disk.fill();
        world.depot("status --spool spool").ok().says("its disk is full").says("out of date");
        world.depot("status --spool spool --prometheus").ok().says("\nsealift_link_spool_full 1\n");
        assert_eq!(world.depot("status --spool spool --json").ok().json()["spool"]["disk_full"], true);
    });
}
