//! Libraries, with the real clients.

mod apt;
mod cargo;
mod conda;
mod fetching;
#[path = "../../../benches/generate/upstreams.rs"]
mod generate;
mod limits;
mod npm;
mod pypi;
mod updates;

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use self::generate::{Shape, name};
use crate::support::{Reply, Run, Seen, Upstream, World, sha256};

type Fault = Box<dyn Fn(&Seen) -> Option<Reply> + Send>;

/// A generated upstream over `up/`, which answers as registries do: a page has an ETag, and is not sent again.
struct Generated {
    world: World,
    upstream: Upstream,
    ecosystem: &'static str,
    fault: Arc<Mutex<Fault>>,
}

impl Generated {
    fn new(ecosystem: &'static str, shape: Shape) -> Self {
        let (world, fault) = (World::new(), Arc::new(Mutex::new(Box::new(|_: &Seen| None) as Fault)));
        let (folder, planned) = (world.path("up"), fault.clone());
        let upstream = Upstream::start(move |seen| {
            let path = folder.join(&seen.path()[1..]);
            let fault = planned.lock().unwrap()(seen);
            fault.unwrap_or_else(|| match fs::read(&path).or_else(|_| fs::read(path.join("index.json"))) {
                Ok(bytes) if seen.header("if-none-match") == Some(&format!("\"{}\"", sha256(&bytes))) => {
                    Reply::status(304)
                }
                Ok(bytes) => Reply::ok(bytes.clone()).header("ETag", format!("\"{}\"", sha256(&bytes))),
                Err(_) => Reply::status(404),
            })
        });
        let generated = Self { world, upstream, ecosystem, fault };
        generated.publish(shape);
        generated
    }

    fn publish(&self, shape: Shape) {
        shape.write(self.ecosystem, &self.world.path("up"), &self.upstream.url);
        let script = match self.ecosystem {
            "cargo-git" => "git init -q --bare -b main index.git; git -C index.git fast-import --quiet <up/commit",
            "apt" => "[ -e up.gpg ] || { gpg --batch --passphrase '' --quick-generate-key a ed25519 sign never; gpg --export >up.gpg; }
                cd up/dists/stable; gpg --batch --clearsign <Release >InRelease; gpgconf --kill gpg-agent",
            _ => return,
        };
        self.world.sh(script).ok();
    }

    fn fail(&self, fault: impl Fn(&Seen) -> Option<Reply> + Send + 'static) {
        *self.fault.lock().unwrap() = Box::new(fault);
    }

    /// `top` goes before the ecosystem's section, and `library` in its library's.
    fn manifest(&self, top: &str, library: &str) {
        let url = &self.upstream.url;
        let (section, keys) = match self.ecosystem {
            "apt" => {
                self.world.write("up.list", format!("deb [signed-by=up.gpg] {url} stable main\n"));
                ("apt", "sources = 'up.list'".into())
            }
            "cargo" => ("cargo", format!("upstream = '{url}/index'")),
            "cargo-git" => ("cargo", format!("upstream = 'file://{}'", self.world.path("index.git").display())),
            "conda" => ("conda", format!("upstream = '{url}'")),
            "npm" => ("npm", format!("upstream = '{url}'")),
            _ => ("pypi", format!("upstream = '{url}/simple'\npython = ['{}']", crate::pypi::host_python(&self.world))),
        };
        self.world.manifest(format!("{top}\n[{section}]\n{keys}\n[{section}.library]\n{library}"));
    }

    /// The paths that a step asks the upstream for.
    fn asked_by<T>(&self, step: impl FnOnce() -> T) -> Vec<String> {
        let before = self.upstream.seen().len();
        step();
        self.upstream.seen()[before..].iter().map(Seen::path).collect()
    }
}

fn lines(world: &World, key: &str) -> Vec<Value> {
    let lock = world.read("sealift.lock");
    lock.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|line| line[key].is_string()).collect()
}

fn id(line: &Value) -> String {
    format!("{} {}", line["name"].as_str().unwrap(), line["version"].as_str().unwrap())
}

/// `NAME VERSION` of each version that has a file in the lock's libraries.
fn carried(world: &World) -> BTreeSet<String> {
    lines(world, "library").iter().filter(|line| line["files"][0].is_object()).map(id).collect()
}

fn carried_text(world: &World) -> String {
    Vec::from_iter(carried(world)).join(", ")
}

/// `NAME VERSION: KIND` of all that was left out.
fn left_out(world: &World) -> String {
    let each =
        lines(world, "left-out").into_iter().map(|line| format!("{}: {}", id(&line), line["kind"].as_str().unwrap()));
    Vec::from_iter(each).join(", ")
}

/// Makes a library of the last packages of a tangled upstream, and has a client try each version that it carries, as
/// `$name` and `$version`. Gives the versions that it reported as not installable.
fn all_install(
    ecosystem: &'static str,
    most: usize,
    try_all: impl Fn(&World, &dyn Fn(&str) -> String),
) -> (Generated, Vec<String>) {
    let generated = Generated::new(ecosystem, Shape { packages: 60, versions: 6, tangle: 40, ..Shape::default() });
    generated.manifest("", &format!("names = {:?}\nversions = 2", Vec::from_iter((30..60).map(name))));
    let world = &generated.world;
    world.deliver("");
    let all = carried(world);
    assert!((70..300).contains(&all.len()), "{}", all.len());
    let mut drawn = Vec::from_iter(all);
    drawn.sort_by_key(|id| sha256(id));
    drawn.truncate(most);
    world.write("drawn", drawn.join("\n") + "\n");
    try_all(world, &|install| format!("while read -r name version; do {{ {install}; }} </dev/null >&2; done <drawn"));
    let reported: Vec<_> = lines(world, "left-out").iter().map(id).collect();
    assert!(reported.len() > 3, "{reported:?}");
    (generated, reported)
}
