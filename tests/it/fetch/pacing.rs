//! Hosts that limit requests, or fall silent.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use super::want_many;
use crate::support::{Reply, Run, Upstream, World};

#[test]
fn a_host_is_left_alone_for_as_long_as_it_asks_in_any_of_the_usual_ways() {
    let in_three_seconds = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3;
    let ways: [Box<dyn Fn() -> Reply + Send + Sync>; 3] = [
        Box::new(|| Reply::status(429).header("Retry-After", 2)),
        Box::new(|| Reply::status(429).header("RateLimit", "\"resolvers\";r=0;t=2")),
        Box::new(move || {
            Reply::status(403).header("X-RateLimit-Remaining", 0).header("X-RateLimit-Reset", in_three_seconds())
        }),
    ];
    for refusal in ways {
        let (world, first) = (World::new(), OnceLock::new());
        let upstream = Upstream::start(move |seen| match first.get_or_init(Instant::now).elapsed() {
            elapsed if elapsed < Duration::from_secs(2) => refusal(),
            _ => Reply::ok(seen.path()),
        });
        want_many(&world, &upstream, 40);
        let locked = world.sealift("lock --jobs 8 --retries 1").ok();
        assert_eq!(locked.stderr.matches("limits requests").count(), 1, "{locked:?}");
        // Only those that were under way are asked twice.
        assert!(upstream.seen().len() <= 48, "{}", upstream.seen().len());
    }
}

#[test]
fn a_long_block_ends_the_run_at_once_and_the_next_run_goes_on_from_there() {
    let (world, left) = (World::new(), Arc::new(AtomicUsize::new(0)));
    let quota = left.clone();
    let upstream =
        Upstream::start(move |seen| match quota.try_update(Ordering::SeqCst, Ordering::SeqCst, |n| n.checked_sub(1)) {
            Ok(_) => Reply::ok(seen.path()),
            Err(_) => Reply::status(429).header("Retry-After", 1800),
        });
    want_many(&world, &upstream, 200);
    left.store(110, Ordering::SeqCst);
    let stopped = world.sealift("lock --jobs 8").run().exits(1).says("90 items").says("and 89 more").says("--max-wait");
    assert_eq!(stopped.stderr.matches("limits requests").count(), 1, "{stopped:?}");
    assert!(upstream.seen().len() <= 118);

    left.store(90, Ordering::SeqCst);
    world.sealift("lock").ok().says("using 110 downloads");
    // Once they are in a lock, only the lock remembers them.
    left.store(200, Ordering::SeqCst);
    world.sealift("lock --upgrade").ok();
    assert_eq!(left.load(Ordering::SeqCst), 0);
}

#[test]
fn a_host_that_only_ever_refuses_or_never_answers_is_given_up_once() {
    let refusing = Upstream::start(|_| Reply::status(429).header("Retry-After", 0));
    let silent = Upstream::start(|_| {
        std::thread::sleep(Duration::from_secs(5));
        Reply::status(500)
    });
    for (upstream, said) in [(refusing, "limits requests"), (silent, "stalled for 300ms")] {
        let world = World::new();
        want_many(&world, &upstream, 100);
        world.sealift("lock --jobs 4 --retries 1 --timeout 0.3s").run().exits(1).says(said).says("and 99 more");
        assert!(upstream.seen().len() <= 12, "{}", upstream.seen().len());
    }
}
