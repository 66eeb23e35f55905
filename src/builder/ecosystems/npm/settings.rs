//! The registries and credentials in a folder's .npmrc, .yarnrc.yml and bunfig.toml. Nothing else in them is used.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::entry::is_name;
use super::lockfile::yaml;
use crate::builder::fetch::{Secrets, is_loopback, project_variable};
use crate::builder::input::InputFile;
use crate::builder::model::PublicUrl;
use crate::console::{Error, Result};

/// Each URL has its final slash.
#[derive(Default, Serialize)]
pub struct Settings {
    pub registry: Option<PublicUrl>,
    /// By `@scope`.
    pub scopes: BTreeMap<String, PublicUrl>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Yarnrc {
    npm_registry_server: Option<String>,
    npm_auth_token: Option<String>,
    npm_auth_ident: Option<String>,
    npm_scopes: BTreeMap<String, Yarnrc>,
    npm_registries: BTreeMap<String, Yarnrc>,
}

impl Settings {
    /// Reads the three files in the folder of `npmrc`, whose own settings win.
    pub fn read(npmrc: &InputFile, secrets: &Secrets) -> Result<Self> {
        let mut reader = Reader { settings: Self::default(), secrets };
        let (yarnrc, bunfig) = (npmrc.sibling(".yarnrc.yml"), npmrc.sibling("bunfig.toml"));
        if yarnrc.path.is_file() {
            for document in yaml::<Yarnrc>(&yarnrc, &yarnrc.read()?)? {
                reader.yarnrc(&document).map_err(|error| error.context(yarnrc.place(None)))?;
            }
        }
        if bunfig.path.is_file() {
            let text = bunfig.read()?;
            let table = toml::from_str(&text).map_err(|cause| bunfig.toml_error(&text, &cause))?;
            reader.bunfig(&table).map_err(|error| error.context(bunfig.place(None)))?;
        }
        if npmrc.path.is_file() {
            reader.npmrc(npmrc)?;
        }
        Ok(reader.settings)
    }
}

/// Fills in `${NAME}`, `${NAME?}` and `${NAME:-fallback}`. `None` if a variable that must be set is not.
fn expand(text: &str) -> Option<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, (inside, after))) = rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        let (name, fallback) = match inside.split_once('-') {
            Some((name, fallback)) => (name.trim_end_matches(':'), Some(fallback)),
            None => inside.strip_suffix('?').map_or((inside, None), |name| (name, Some(""))),
        };
        expanded.extend([before, &project_variable(name).or(fallback.map(Into::into))?]);
        rest = after;
    }
    Some(expanded + rest)
}

fn bearer(token: &str) -> Option<String> {
    expand(token).filter(|token| !token.is_empty()).map(|token| format!("Bearer {token}"))
}

/// From `user:password`, or from its Base64.
fn basic(ident: &str) -> Option<String> {
    let ident = expand(ident).filter(|ident| !ident.is_empty())?;
    Some(format!("Basic {}", if ident.contains(':') { STANDARD.encode(ident) } else { ident }))
}

struct Reader<'a> {
    settings: Settings,
    secrets: &'a Secrets,
}

impl Reader<'_> {
    fn registry(&mut self, scope: Option<&str>, address: &str, credential: Option<String>) -> Result<()> {
        let unset = || {
            Error::bad_input("a registry's address needs a variable that is not set")
                .hint("set each `${NAME}` that the address has")
        };
        let url = self.secrets.admit(&expand(address).ok_or_else(unset)?)?.below("");
        credential.into_iter().for_each(|value| self.secrets.authorize(&url, value));
        match scope.map(|scope| format!("@{}", scope.trim_start_matches('@'))) {
            Some(scope) if is_name(&format!("{scope}/name")) => drop(self.settings.scopes.insert(scope, url)),
            Some(scope) => return Err(Error::bad_input(format!("`{scope}` is not a scope"))),
            None => self.settings.registry = Some(url),
        }
        Ok(())
    }

    /// The clients name a registry as `//HOST/PATH` here, for either scheme.
    fn authorize(&self, registry: &str, credential: Option<String>) {
        let spellings = ["https:", "http:", ""].map(|scheme| format!("{scheme}{registry}").parse::<PublicUrl>().ok());
        // A lock file that says `http:` must not make a token travel in clear.
        let is_meant = |url: &PublicUrl| {
            let mut named = self.settings.registry.iter().chain(self.settings.scopes.values());
            url.as_url().scheme() == "https"
                || registry.starts_with("http://")
                || is_loopback(url.as_url())
                || named.any(|own| own.root() == url.root())
        };
        for (url, value) in spellings.into_iter().filter_map(|url| url.filter(is_meant).zip(credential.clone())) {
            self.secrets.authorize(&url, value);
        }
    }

    fn npmrc(&mut self, file: &InputFile) -> Result<()> {
        let text = file.read()?;
        let mut values = BTreeMap::new();
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().starts_with(['#', ';'])) {
            let Some((key, value)) = line.split_once('=') else { continue };
            let value = value.split([';', '#']).next().unwrap_or_default();
            let [key, value] = [key, value].map(|word| word.trim().trim_matches(['"', '\'']));
            let scope = key.strip_suffix(":registry").filter(|scope| scope.starts_with('@'));
            if key == "registry" || scope.is_some() {
                self.registry(scope, value, None).map_err(|error| error.context(file.place(Some(number))))?;
            } else if let Some(key) = key.rsplit_once(':').filter(|_| key.starts_with("//")) {
                values.insert(key, value);
            }
        }
        for (&(registry, field), value) in &values {
            let with_user = || {
                let password = String::from_utf8(STANDARD.decode(expand(value)?).ok()?).ok()?;
                let user = expand(values.get(&(registry, "username"))?)?;
                Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
            };
            match field {
                "_authToken" => self.authorize(registry, bearer(value)),
                "_auth" => self.authorize(registry, basic(value)),
                "_password" => self.authorize(registry, with_user()),
                _ => {}
            }
        }
        Ok(())
    }

    fn yarnrc(&mut self, top: &Yarnrc) -> Result<()> {
        let credential = |one: &Yarnrc| {
            one.npm_auth_token.as_deref().and_then(bearer).or_else(|| basic(one.npm_auth_ident.as_deref()?))
        };
        let scopes = top.npm_scopes.iter().map(|(scope, one)| (Some(scope.as_str()), one));
        for (scope, one) in scopes.chain([(None, top)]) {
            one.npm_registry_server.iter().try_for_each(|address| self.registry(scope, address, credential(one)))?;
        }
        top.npm_registries.iter().for_each(|(registry, one)| self.authorize(registry, credential(one)));
        Ok(())
    }

    fn bunfig(&mut self, table: &toml::Table) -> Result<()> {
        let Some(install) = table.get("install") else { return Ok(()) };
        let scopes = install.get("scopes").and_then(toml::Value::as_table).into_iter().flatten();
        let scopes = scopes.map(|(scope, one)| (Some(scope.as_str()), one));
        for (scope, one) in scopes.chain(install.get("registry").map(|one| (None, one))) {
            // Bun writes a variable as `$NAME`.
            let braced = |text: &str| match text.strip_prefix('$') {
                Some(name) if !name.starts_with('{') => format!("${{{name}}}"),
                _ => text.to_owned(),
            };
            let field = |name| one.get(name).and_then(toml::Value::as_str).map(braced);
            let with_user = || basic(&format!("{}:{}", field("username")?, field("password")?));
            let credential = field("token").and_then(|token| bearer(&token)).or_else(with_user);
            if let Some(address) = one.as_str().map(braced).or_else(|| field("url")) {
                self.registry(scope, &address, credential)?;
            }
        }
        Ok(())
    }
}
