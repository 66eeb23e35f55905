//! The logins that podman, skopeo and docker have stored.

use std::collections::BTreeMap;
use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::Engine;
use serde::Deserialize;

use super::reference::{DOCKER_HUB, DOCKER_HUB_API, Name};
use crate::builder::model::PublicUrl;
use crate::builder::project::{InputFile, is_loopback};
use crate::builder::toolkit::tool;
use crate::console;

/// One `auth.json` or `config.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AuthFile {
    auths: BTreeMap<String, Stored>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    /// `USER:PASSWORD` in Base64.
    auth: String,
    identitytoken: String,
}

/// The files of stored logins, in the order in which they are searched.
pub struct Logins(Vec<AuthFile>);

fn paths() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let at_home = |name| Some(env::home_dir()?.join(name));
    let paths = [
        variable("REGISTRY_AUTH_FILE"),
        variable("XDG_RUNTIME_DIR").map(|dir| dir.join("containers/auth.json")),
        variable("XDG_CONFIG_HOME").or_else(|| at_home(".config")).map(|dir| dir.join("containers/auth.json")),
        variable("DOCKER_CONFIG").or_else(|| at_home(".docker")).map(|dir| dir.join("config.json")),
    ];
    paths.into_iter().flatten().filter(|path| path.exists()).collect()
}

/// Docker writes some keys as URLs, of which only the host counts.
fn scope(key: &str) -> &str {
    key.split_once("://").map_or(key, |(_, rest)| rest.split('/').next().unwrap_or(rest))
}

/// The keys whose login an image's upstream may be sent, the most specific first.
fn scopes(name: &Name, upstream: &PublicUrl) -> Vec<String> {
    // A stored login must not go in clear because some manifest says `http:`.
    if upstream.as_url().scheme() != "https" && !is_loopback(upstream.as_url()) {
        return Vec::new();
    }
    let path = format!("{}/{}", upstream.host(), name.repository);
    let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    let mut scopes: Vec<_> = ends.map(|end| path[..end].to_owned()).collect();
    scopes.reverse();
    // A registry may answer on a subdomain of its name, and docker then files the login under `index.`.
    // Its other subdomains may be anyone's.
    if matches!(upstream.host().split_once('.'), Some(("registry" | "registry-1" | "index", rest)) if rest == name.host)
    {
        scopes.extend([name.host.clone(), format!("index.{}", name.host)]);
    }
    scopes
}

impl Logins {
    pub fn read() -> Self {
        let mut files = Vec::new();
        for file in paths().iter().map(|path| InputFile::named(path)) {
            // The parser's own message could quote a password.
            let invalid = |cause: serde_json::Error| file.error(Some(cause.line()), "it is not a valid file of logins");
            match file.read().and_then(|text| serde_json::from_str(&text).map_err(invalid)) {
                Ok(logins) => files.push(logins),
                Err(error) => console::warn(format_args!("{error}; its credentials are not used")),
            }
        }
        Self(files)
    }

    /// An `Authorization` value.
    pub fn of(&self, name: &Name, upstream: &PublicUrl) -> Option<String> {
        let scopes = scopes(name, upstream);
        let listed = self.0.iter().find_map(|file| scopes.iter().find_map(|scope| file.login(scope)));
        let login = listed.or_else(|| self.0.iter().find_map(|file| file.unlisted(name, upstream, &scopes)))?;
        Some(format!("Basic {login}"))
    }
}

impl AuthFile {
    /// `credsStore` is asked about any registry. For most it has no login, which is worth no warning.
    fn unlisted(&self, name: &Name, upstream: &PublicUrl, scopes: &[String]) -> Option<String> {
        let mut keys = self.auths.keys().chain(self.cred_helpers.keys());
        if scopes.is_empty() || keys.any(|key| scopes.iter().any(|own| own == scope(key))) {
            return None;
        }
        let is_hub = name.host == DOCKER_HUB && upstream.host() == DOCKER_HUB_API;
        let key = if is_hub { "https://index.docker.io/v1/" } else { upstream.host() };
        ask_helper(self.creds_store.as_ref()?, key)
            .inspect_err(|reason| tracing::debug!("no login for {key}: {reason}"))
            .ok()
    }

    fn login(&self, wanted: &str) -> Option<String> {
        if let Some((key, helper)) = self.cred_helpers.iter().find(|(key, _)| scope(key) == wanted) {
            return ask_helper(helper, key).map_or_else(|reason| unusable(key, &reason), Some);
        }
        let (key, stored) = self.auths.iter().find(|(key, _)| scope(key) == wanted)?;
        match &self.creds_store {
            _ if !stored.identitytoken.is_empty() => unusable(key, "it is an identity token, not a password"),
            _ if !stored.auth.is_empty() => Some(stored.auth.trim().into()),
            helper => ask_helper(helper.as_ref()?, key).map_or_else(|reason| unusable(key, &reason), Some),
        }
    }
}

fn unusable(key: &str, reason: &str) -> Option<String> {
    console::warn(format_args!("the stored login for {key} is not used: {reason}"));
    None
}

fn ask_helper(helper: &str, key: &str) -> Result<String, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }

    let program = format!("docker-credential-{helper}");
    let ask = || {
        let mut helper = Command::new(&program);
        tool::log(helper.arg("get"));
        let mut child = helper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        if let Some(mut question) = child.stdin.take() {
            // A helper that does not read its question is judged by its answer.
            drop(question.write_all(key.as_bytes()));
        }
        child.wait_with_output()
    };
    match ask().map(|output| serde_json::from_slice::<Answer>(&output.stdout)) {
        Ok(Ok(Answer { username, .. })) if username == "<token>" => {
            Err("it is an identity token, not a password".into())
        }
        Ok(Ok(Answer { username, secret })) => {
            Ok(base64::engine::general_purpose::STANDARD.encode(format!("{username}:{secret}")))
        }
        Ok(Err(_)) => Err(format!("`{program}` gave none")),
        Err(cause) => Err(format!("cannot run `{program}`: {cause}")),
    }
}

#[cfg(test)]
mod tests {
    use super::Logins;

    #[test]
    fn a_login_goes_neither_in_clear_nor_to_any_subdomain() {
        let logins = Logins(vec![serde_json::from_str(r#"{"auths": {"example.test": {"auth": "x"}}}"#).unwrap()]);
        let is_sent = |url: &str| logins.of(&"example.test/a".parse().unwrap(), &url.parse().unwrap()).is_some();
        assert!(is_sent("https://example.test/v2/") && is_sent("https://registry-1.example.test/v2/"));
        assert!(!is_sent("http://example.test/v2/") && !is_sent("https://pages.example.test/v2/"));
    }
}
