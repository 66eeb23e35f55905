//! Small images, as an OCI layout in `layout/`, and registries that hold them.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Daemon, Reply, Run, Seen, World, sha256};

pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Image {
    pub index: String,
    /// For amd64, then arm64.
    pub manifests: [String; 2],
    pub layers: [String; 2],
}

fn digest(descriptor: &Value) -> String {
    descriptor["digest"].as_str().unwrap().into()
}

pub fn add(world: &World, media_type: &str, bytes: impl AsRef<[u8]>) -> Value {
    let (bytes, sum) = (bytes.as_ref(), sha256(&bytes));
    world.write(format!("layout/blobs/sha256/{sum}"), bytes);
    json!({"mediaType": media_type, "digest": format!("sha256:{sum}"), "size": bytes.len()})
}

pub fn blob(world: &World, digest: &str) -> Vec<u8> {
    fs::read(world.path(format!("layout/blobs/{}", digest.replace(':', "/")))).unwrap()
}

/// An index for two platforms, whose one file, `hello`, holds `text` and the architecture. It is the layout's only image.
pub fn make(world: &World, text: &str) -> Image {
    let parts = ["amd64", "arm64"].map(|architecture| {
        world.write("root/hello", format!("{text} {architecture}\n"));
        world.sh("tar -cf layer.tar --owner=0 --group=0 -C root hello && gzip -knf layer.tar").ok();
        let [plain, packed] = ["layer.tar", "layer.tar.gz"].map(|name| fs::read(world.path(name)).unwrap());
        let layer = add(world, "application/vnd.oci.image.layer.v1.tar+gzip", packed);
        let config = json!({
            "architecture": architecture, "os": "linux", "created": "2026-07-01T10:00:00.5Z",
            "config": {"Labels": {"org.opencontainers.image.licenses": "MIT"}},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(plain))]},
        });
        let config = add(world, "application/vnd.oci.image.config.v1+json", config.to_string());
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let mut manifest = add(world, MANIFEST, manifest.to_string());
        manifest["platform"] = json!({"os": "linux", "architecture": architecture});
        (manifest, layer)
    });
    let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [parts[0].0, parts[1].0]});
    // Indented, so that writing it anew would change its digest.
    let index = add(world, INDEX, format!("{index:#}\n"));
    world.write("layout/index.json", json!({"schemaVersion": 2, "manifests": [index]}).to_string());
    world.write("layout/oci-layout", r#"{"imageLayoutVersion":"1.0.0"}"#);
    Image {
        index: digest(&index),
        manifests: parts.each_ref().map(|(manifest, _)| digest(manifest)),
        layers: parts.each_ref().map(|(_, layer)| digest(layer)),
    }
}

/// Answers as a registry whose every repository holds the layout, and whose every tag is `top`.
pub fn answers(world: &World, top: &str) -> impl Fn(&Seen) -> Reply + Send + Sync + use<> {
    let (blobs, top) = (world.path("layout/blobs/sha256"), top.to_owned());
    move |seen| {
        let path = seen.path();
        let digest = path.rsplit('/').next().filter(|last| last.contains(':')).unwrap_or(&top);
        let bytes = fs::read(blobs.join(digest.trim_start_matches("sha256:")));
        bytes.map_or(Reply::status(404), |bytes| Reply::ok(bytes).header("Docker-Content-Digest", digest))
    }
}

/// The real one.
pub struct Registry {
    _daemon: Daemon,
    pub address: String,
}

impl Registry {
    /// All that one world starts hold the same images. `auth` is that section of its settings, as JSON.
    pub fn start(world: &World, auth: Option<Value>) -> Self {
        let mut settings = json!({
            "version": "0.1", "http": {"addr": "127.0.0.1:0", "secret": "test"},
            "storage": {"filesystem": {"rootdirectory": world.path("registry")}},
        });
        auth.into_iter().for_each(|auth| settings["auth"] = auth);
        world.write("registry.yml", settings.to_string());
        let daemon = Daemon::start(world.command("docker-registry").args(["serve", "registry.yml"]));
        let port: String =
            daemon.wait_for("listening on 127.0.0.1:").chars().take_while(char::is_ascii_digit).collect();
        Self { _daemon: daemon, address: format!("127.0.0.1:{port}") }
    }

    pub fn push(&self, world: &World, options: &str, name: &str) {
        let to = format!("docker://{}/{name}", self.address);
        world.sh(format!("{} copy --all --dest-tls-verify=false {options} oci:layout {to}", super::SKOPEO)).ok();
    }
}
