//! Short-lived tokens, for hosts that answer 401 with `WWW-Authenticate: Bearer realm="URL"`, as image registries do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reqwest::header::{HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use serde::Deserialize;
use url::{Origin, Url};

use crate::console::{Error, Result};

/// Holds the latest token for one challenge. It stays locked while a new one is fetched, so that one is enough for all.
pub(super) type Slot = Arc<tokio::sync::Mutex<Option<HeaderValue>>>;

/// The host that asked, the realm that it named, and the login that is offered there.
type Challenge = (Origin, Url, Option<HeaderValue>);

/// A token is only ever sent to the host whose challenge it answers.
#[derive(Default)]
pub(super) struct Tokens {
    by_challenge: Mutex<HashMap<Challenge, Slot>>,
    /// What a URL was challenged with is likely to hold for those beside it.
    by_folder: Mutex<HashMap<(Origin, String), Slot>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn folder(url: &Url) -> (Origin, String) {
    (url.origin(), url.path().rsplit_once('/').unwrap_or_default().0.into())
}

impl Tokens {
    /// The token to try first. It may have expired.
    pub async fn known(&self, url: &Url) -> Option<HeaderValue> {
        let slot = locked(&self.by_folder).get(&folder(url)).cloned()?;
        slot.lock().await.clone()
    }

    pub fn slot(&self, url: &Url, realm: &Url, credential: Option<&HeaderValue>) -> Slot {
        let challenge = (url.origin(), realm.clone(), credential.cloned());
        let slot = locked(&self.by_challenge).entry(challenge).or_default().clone();
        locked(&self.by_folder).insert(folder(url), slot.clone());
        slot
    }
}

/// The repository, if the address is that of something in an image registry.
pub(super) fn repository(url: &Url) -> Option<&str> {
    let [_, kind, repository] = url.path().strip_prefix("/v2/")?.rsplitn(3, '/').collect::<Vec<_>>()[..] else {
        return None;
    };
    ["manifests", "blobs", "tags"].contains(&kind).then_some(repository)
}

/// Where to ask for a token for `url`, with the service and scopes in its query. `None` if no such place is named.
pub(super) fn realm(url: &Url, headers: &HeaderMap) -> Result<Option<Url>> {
    let values = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let parameters: Vec<_> = values.flat_map(bearer_parameters).collect();
    let named = |name| parameters.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str());
    let realm = named("realm").and_then(|realm| Url::parse(realm).ok());
    let Some(mut realm) = realm.filter(|realm| matches!(realm.scheme(), "http" | "https")) else { return Ok(None) };
    if url.scheme() == "https" && realm.scheme() != "https" {
        let [host, other] = [url, &realm].map(|url| url.origin().ascii_serialization());
        return Err(Error::failed(format!("{host} wants a login at {other}, which is not https"))
            .hint("have whoever runs it give its token service an https address"));
    }
    let service = named("service").map(|service| ("service", service));
    let to_pull = repository(url).map(|name| format!("repository:{name}:pull"));
    let scopes =
        named("scope").or(to_pull.as_deref()).unwrap_or_default().split_whitespace().map(|scope| ("scope", scope));
    realm.query_pairs_mut().extend_pairs(service.into_iter().chain(scopes));
    Ok(Some(realm))
}

/// One header may hold several challenges (RFC 9110, section 11.6.1).
fn bearer_parameters(header: &str) -> Vec<(String, String)> {
    let mut items = vec![String::new()];
    let (mut chars, mut is_quoted) = (header.chars(), false);
    while let Some(c) = chars.next() {
        match (c, items.last_mut()) {
            ('"', _) => is_quoted = !is_quoted,
            (',', _) if !is_quoted => items.push(String::new()),
            ('\\', Some(item)) if is_quoted => item.extend(chars.next()),
            (_, Some(item)) => item.push(c),
            (_, None) => {}
        }
    }
    let (mut parameters, mut is_bearer) = (Vec::new(), false);
    for (before, value) in items.iter().filter_map(|item| item.split_once('=')) {
        let mut words = before.split_whitespace().rev().map(str::to_ascii_lowercase);
        let (name, scheme) = (words.next(), words.next());
        is_bearer = scheme.map_or(is_bearer, |scheme| scheme == "bearer");
        parameters.extend(name.filter(|_| is_bearer).map(|name| (name, value.trim().to_owned())));
    }
    parameters
}

/// The `Authorization` value that a realm's answer grants.
pub(super) fn granted(answer: &[u8]) -> Option<HeaderValue> {
    #[derive(Deserialize)]
    struct Grant {
        token: Option<String>,
        access_token: Option<String>,
    }

    let Grant { token, access_token } = serde_json::from_slice(answer).ok()?;
    let token = token.into_iter().chain(access_token).find(|token| !token.is_empty())?;
    let mut value = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(header: &'static str) -> Result<Option<String>> {
        let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, HeaderValue::from_static(header))]);
        Ok(realm(&"https://registry.example.test/v2/".parse().unwrap(), &headers)?.map(String::from))
    }

    #[test]
    fn a_challenge_is_found_among_others_and_read_through_its_quotes() {
        let header = r#"Basic realm="https://no.example.test", bearer Realm = "https://auth.example.test/t?a=b",service=r,scope="x:pull,push y\"", Other scope=z"#;
        let expected = "https://auth.example.test/t?a=b&service=r&scope=x%3Apull%2Cpush&scope=y%22";
        assert_eq!(asked(header).unwrap().as_deref(), Some(expected));
        for other in
            [r#"Bearer realm="Log in first""#, r#"Basic realm="https://auth.example.test""#, "Bearer", "=,\"\\"]
        {
            assert_eq!(asked(other).unwrap(), None, "{other}");
        }
    }

    #[test]
    fn an_https_host_cannot_send_its_login_over_plain_http() {
        assert!(asked(r#"Bearer realm="http://auth.example.test/t""#).unwrap_err().to_string().contains("not https"));
    }
}
