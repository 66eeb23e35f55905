//! The registries and credentials in a folder's .npmrc, .yarnrc.yml, bunfig.toml and pnpm-workspace.yaml.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::entry::is_name;
use super::workspace::Workspace;
use crate::builder::model::{Place, PublicUrl};
use crate::builder::project::{Asker, Dialect, Filled, InputFile, Secrets, is_loopback};
use crate::builder::toolkit::yaml;
use crate::console::{Error, Result};

/// Each URL has its final slash.
#[derive(Default)]
pub struct Settings {
    pub registry: Option<PublicUrl>,
    /// The registry of each `@scope`.
    pub scopes: BTreeMap<String, PublicUrl>,
    /// Those two as they would be without pnpm-workspace.yaml, if that names any. Locks hold a digest of that.
    pub without_pnpms: Option<(Option<PublicUrl>, BTreeMap<String, PublicUrl>)>,
    pub unplaced: Vec<Unplaced>,
    /// Whether .npmrc has any.
    pub has_credentials: bool,
}

/// Credentials in .yarnrc.yml with no registry beside them.
pub struct Unplaced {
    pub scope: Option<String>,
    credentials: Vec<Credential>,
    owner: Owner,
    place: Place,
}

impl Unplaced {
    pub fn authorize(&self, registry: &PublicUrl, secrets: &Secrets) {
        let reader = Reader { settings: Settings::default(), secrets, owner: self.owner };
        reader.add_credentials(registry, &self.credentials, &self.place);
    }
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
    /// Reads those files in a project's folder.
    pub fn beside(file: &InputFile, secrets: &Secrets) -> Result<Self> {
        Self::read(&file.sibling(".npmrc"), Owner::Project, secrets)
    }

    pub fn of_user(npmrc: &InputFile, secrets: &Secrets) -> Result<Self> {
        Self::read(npmrc, Owner::User, secrets)
    }

    /// Reads the files in the folder of `npmrc`. Later ones win.
    fn read(npmrc: &InputFile, owner: Owner, secrets: &Secrets) -> Result<Self> {
        let mut reader = Reader { settings: Self::default(), secrets, owner };
        let (yarnrc, bunfig) = (npmrc.sibling(".yarnrc.yml"), npmrc.sibling("bunfig.toml"));
        if yarnrc.path.is_file() {
            for document in yaml::documents::<Yarnrc>(&yarnrc, &yarnrc.read()?)? {
                reader.yarnrc(&document, &yarnrc.place(None)).map_err(|error| error.context(yarnrc.place(None)))?;
            }
        }
        if bunfig.path.is_file() {
            let text = bunfig.read()?;
            let table = toml::from_str(&text).map_err(|cause| bunfig.toml_error(&text, &cause))?;
            reader.bunfig(&table, &bunfig.place(None)).map_err(|error| error.context(bunfig.place(None)))?;
        }
        if npmrc.path.is_file() {
            reader.npmrc(npmrc)?;
        }
        if let Owner::Project = owner {
            let (Workspace { registry, registries, .. }, file) = Workspace::of_pnpm(npmrc)?;
            let before = (reader.settings.registry.clone(), reader.settings.scopes.clone());
            reader.settings.without_pnpms = (registry.is_some() || !registries.is_empty()).then_some(before);
            let listed = registries.iter().filter_map(|(key, url)| Some((key.as_str(), url.as_str()?)));
            for (key, address) in listed.chain(registry.as_deref().map(|url| ("default", url))) {
                let scope = Some(key).filter(|key| *key != "default");
                reader
                    .registry(scope, address, &[], &file.place(None))
                    .map_err(|error| error.context(file.place(None)))?;
            }
        }
        Ok(reader.settings)
    }
}

const VARIABLES: Dialect = Dialect { split: name_and_fallback, is_public_ending: |_| false };

/// For `${NAME}`, `${NAME?}` and `${NAME:-fallback}`.
fn name_and_fallback(inside: &str) -> (&str, Option<&str>) {
    match inside.split_once('-') {
        Some((name, fallback)) => (name.trim_end_matches(':'), Some(fallback)),
        None => inside.strip_suffix('?').map_or((inside, None), |name| (name, Some(""))),
    }
}

/// A key or a value of .npmrc, without its quotes or its comment.
fn ini_word(text: &str) -> &str {
    let text = text.trim();
    let quoted = ['"', '\''].into_iter().find_map(|quote| Some(text.strip_prefix(quote)?.split_once(quote)?.0));
    quoted.unwrap_or_else(|| text.split([';', '#']).next().unwrap_or_default().trim())
}

/// A credential as a file has it, before its variables are filled in.
enum Credential {
    Token(String),
    /// `user:password`, or its Base64.
    Ident(String),
    /// A user, and a password in Base64.
    Encoded(String, String),
}

#[derive(Clone, Copy)]
enum Owner {
    Project,
    User,
}

struct Reader<'a> {
    settings: Settings,
    secrets: &'a Secrets,
    owner: Owner,
}

impl Reader<'_> {
    fn asker<'p>(&self, place: &'p Place) -> Asker<'p> {
        match self.owner {
            Owner::Project => Asker::Project(place),
            Owner::User => Asker::User,
        }
    }

    /// The `Authorization` value for a registry. `None` if it is empty, or needs a variable that is not set.
    fn authorization(&self, credential: &Credential, registry: &PublicUrl, place: &Place) -> Option<String> {
        let fill = |text: &str| self.secrets.fill_credential(text, registry, &VARIABLES, self.asker(place));
        let (scheme, value) = match credential {
            Credential::Token(token) => ("Bearer", fill(token)?),
            Credential::Ident(ident) => {
                let ident = fill(ident)?;
                ("Basic", if ident.contains(':') { STANDARD.encode(ident) } else { ident })
            }
            Credential::Encoded(user, password) => {
                let (user, password) = (fill(user), fill(password));
                let password = String::from_utf8(STANDARD.decode(password?).ok()?).ok()?;
                ("Basic", STANDARD.encode(format!("{}:{password}", user?)))
            }
        };
        (!value.is_empty()).then(|| format!("{scheme} {value}"))
    }

    /// The first of the credentials that has a value is used.
    fn add_credentials(&self, registry: &PublicUrl, credentials: &[Credential], place: &Place) {
        for credential in credentials {
            if let Some(value) = self.authorization(credential, registry, place) {
                return self.secrets.authorize(registry, value, &place.file);
            }
        }
    }

    fn registry(
        &mut self,
        scope: Option<&str>,
        address: &str,
        credentials: &[Credential],
        place: &Place,
    ) -> Result<()> {
        let Filled { text, lacking } = self.secrets.fill(address, &VARIABLES, self.asker(place));
        if let Some(name) = lacking.first() {
            return Err(Error::bad_input(format!("a registry's address needs the variable {name}, which is not set"))
                .hint("set each `${NAME}` that the address has"));
        }
        let url = self.secrets.admit(&text)?.below("");
        self.add_credentials(&url, credentials, place);
        match scope.map(|scope| format!("@{}", scope.trim_start_matches('@'))) {
            Some(scope) if is_name(&format!("{scope}/name")) => drop(self.settings.scopes.insert(scope, url)),
            Some(scope) => return Err(Error::bad_input(format!("`{scope}` is not a scope"))),
            None => self.settings.registry = Some(url),
        }
        Ok(())
    }

    /// The clients name a registry as `//HOST/PATH` here, for either scheme.
    fn authorize(&self, registry: &str, credentials: &[Credential], place: &Place) {
        // A lock file that says `http:` must not make a token travel in clear.
        let is_meant = |url: &PublicUrl| {
            let mut named = self.settings.registry.iter().chain(self.settings.scopes.values());
            url.as_url().scheme() == "https"
                || !registry.starts_with("//")
                || is_loopback(url.as_url())
                || named.any(|own| own.root() == url.root())
        };
        let scheme = if registry.starts_with("//") { "https:" } else { "" };
        let Filled { text, lacking } = self.secrets.fill(&format!("{scheme}{registry}"), &VARIABLES, self.asker(place));
        let plain = text.strip_prefix("https:").filter(|_| !scheme.is_empty()).map(|rest| format!("http:{rest}"));
        for spelling in [text].into_iter().chain(plain).filter(|_| lacking.is_empty()) {
            if let Some(url) = spelling.parse().ok().filter(is_meant) {
                self.add_credentials(&url, credentials, place);
            }
        }
    }

    fn npmrc(&mut self, file: &InputFile) -> Result<()> {
        let text = file.read()?;
        let mut values = BTreeMap::new();
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().starts_with(['#', ';'])) {
            let Some((key, value)) = line.split_once('=') else { continue };
            let [key, value] = [key, value].map(ini_word);
            let scope = key.strip_suffix(":registry").filter(|scope| scope.starts_with('@'));
            let place = file.place(Some(number));
            if key == "registry" || scope.is_some() {
                self.registry(scope, value, &[], &place).map_err(|error| error.context(&place))?;
            } else if let Some(key) = key.rsplit_once(':').filter(|_| key.starts_with("//")) {
                values.insert(key, (value, place));
            }
        }
        for (&(registry, field), &(value, ref place)) in &values {
            let credential = match (field, values.get(&(registry, "username"))) {
                ("_authToken", _) => Credential::Token(value.into()),
                ("_auth", _) => Credential::Ident(value.into()),
                ("_password", Some(&(user, _))) => Credential::Encoded(user.into(), value.into()),
                _ => continue,
            };
            self.authorize(registry, &[credential], place);
            self.settings.has_credentials = true;
        }
        Ok(())
    }

    fn yarnrc(&mut self, top: &Yarnrc, place: &Place) -> Result<()> {
        let credentials = |one: &Yarnrc| -> Vec<_> {
            let token = one.npm_auth_token.clone().map(Credential::Token);
            token.into_iter().chain(one.npm_auth_ident.clone().map(Credential::Ident)).collect()
        };
        let scopes = top.npm_scopes.iter().map(|(scope, one)| (Some(scope.as_str()), one));
        for (scope, one) in scopes.chain([(None, top)]) {
            let own = Some(credentials(one)).filter(|own| !own.is_empty());
            match (&one.npm_registry_server, own) {
                (Some(address), own) => self.registry(scope, address, &own.unwrap_or_default(), place)?,
                (None, Some(credentials)) => {
                    let scope = scope.map(|scope| format!("@{}", scope.trim_start_matches('@')));
                    self.settings.unplaced.push(Unplaced {
                        scope,
                        credentials,
                        owner: self.owner,
                        place: place.clone(),
                    });
                }
                (None, None) => {}
            }
        }
        for (registry, one) in &top.npm_registries {
            self.authorize(registry, &credentials(one), place);
        }
        Ok(())
    }

    fn bunfig(&mut self, table: &toml::Table, place: &Place) -> Result<()> {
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
            let ident = field("username").zip(field("password")).map(|(user, password)| format!("{user}:{password}"));
            let credentials =
                Vec::from_iter(field("token").map(Credential::Token).into_iter().chain(ident.map(Credential::Ident)));
            if let Some(address) = one.as_str().map(braced).or_else(|| field("url")) {
                self.registry(scope, &address, &credentials, place)?;
            }
        }
        Ok(())
    }
}
