//! Where each client is pointed, for a reader who cannot run `setup.sh`.

use crate::format::Route;

pub struct Client {
    pub names: &'static str,
    pub prefix: &'static str,
    /// What to do with the prefix's URL.
    pub usage: &'static str,
}

const ALL: &[Client] = &[
    Client {
        names: "pip, uv",
        prefix: "pypi/simple/",
        usage: "the index URL; over plain http, pip also needs --trusted-host",
    },
    Client { names: "npm, pnpm, yarn, bun", prefix: "npm/", usage: "the registry" },
    Client { names: "cargo", prefix: "cargo/", usage: "a replacement source, with sparse+ in front" },
    Client {
        names: "apt",
        prefix: "apt/",
        usage: "a source with suite sealift and component main; setup.sh has its key",
    },
    Client { names: "conda, mamba, pixi", prefix: "conda/", usage: "add a channel's name" },
    Client { names: "go", prefix: "go/", usage: "GOPROXY, with GOSUMDB=off" },
    Client { names: "Maven, Gradle", prefix: "maven/", usage: "the mirror of every repository" },
    Client { names: "Hugging Face", prefix: "hf/", usage: "HF_ENDPOINT, without the final slash" },
    Client {
        names: "Container images",
        prefix: "oci/",
        usage: "drop the scheme and oci/, then add HOST/REPOSITORY:TAG",
    },
    Client { names: "git", prefix: "git/", usage: "add HOST/PATH of the original URL" },
    Client { names: "curl, wget", prefix: "files/", usage: "add HOST/PATH of the original URL, or local/PATH" },
];

/// The clients that have something to fetch.
pub fn served_by(routes: &[Route]) -> Vec<&'static Client> {
    ALL.iter().filter(|client| routes.iter().any(|route| route.path.as_str().starts_with(client.prefix))).collect()
}
