//! One request, through its redirects, and the rules for trying it again.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use reqwest::header::{self, HeaderValue};
use reqwest::{Client, Response, StatusCode};
use url::Url;

use super::bearer::{self, Tokens};
use super::document::Reading;
use super::pace::Hosts;
use super::room::Room;
use super::status::{self, Failure, MOST_REDIRECTS, credentials_hint, endless, redirect, shown};
use super::{Guard, Options, Request};
use crate::builder::model::PublicUrl;
use crate::builder::project::Secrets;
use crate::console::{Error, Result, Upstream, units};

const TOKEN_BYTES: u64 = 1 << 20;
/// For each of `--retries`, how often one request may be told to wait while its host answers others.
const PAUSES_PER_RETRY: u32 = 10;

pub(super) struct Http {
    client: Client,
    guard: Option<Arc<Guard>>,
    secrets: Secrets,
    tokens: Tokens,
    pub options: Options,
    pub hosts: Hosts,
    pub reading: Reading,
    pub room: Room,
    /// When all that has arrived is paid for, at `--limit-rate`.
    paid_until: Mutex<Instant>,
}

/// The tries that one request has left.
pub(super) struct Tries {
    backoff: ExponentialBackoff,
    pauses: u32,
    since: Instant,
}

fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

impl Http {
    pub fn new(secrets: Secrets, options: Options, guard: Option<Arc<Guard>>) -> Result<Self> {
        // It fails only if a provider is already installed.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with only a C compiler")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let client = guard
            .iter()
            .fold(Client::builder(), |builder, guard| builder.dns_resolver(guard.clone()))
            .user_agent(concat!("sealift/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(options.timeout)
            .read_timeout(options.timeout)
            // Each download gets a connection of its own, since one TCP flow is slow on a long path.
            .http1_only()
            .build()
            .map_err(|cause| {
                Error::failed(format!("cannot set up HTTP: {}", causes(cause)))
                    .hint("check the proxy variables, and that the system's CA certificates or SSL_CERT_FILE exist")
            })?;
        let (hosts, reading, room) = (Hosts::new(options), Reading::default(), Room::default());
        let paid_until = Instant::now().into();
        Ok(Self { client, guard, secrets, tokens: Tokens::default(), options, hosts, reading, room, paid_until })
    }

    /// Waits until so many more bytes are within `--limit-rate`.
    pub async fn limit_rate(&self, bytes: usize) {
        let Some(rate) = self.options.limit_rate else { return };
        let until = {
            let mut paid_until = self.paid_until.lock().unwrap_or_else(PoisonError::into_inner);
            *paid_until = Instant::now().max(*paid_until) + Duration::from_secs_f64(bytes as f64 / rate.get() as f64);
            *paid_until
        };
        tokio::time::sleep_until(until.into()).await;
    }

    /// The request with the secret parts of its address put back.
    pub fn addressed(&self, request: &Request) -> Result<Request> {
        let mut url = request.url.clone();
        if let (None, Ok(public)) = (url.query(), PublicUrl::of(&url)) {
            url.set_query(self.secrets.query(&public).as_deref());
        }
        tracing::debug!("asking for {}", shown(&request.url));
        Ok(Request { url: if self.guard.is_some() { url } else { self.secrets.reveal(&url)? }, ..request.clone() })
    }

    /// Follows redirects to an answer, or to a 416, which only the caller can judge.
    pub async fn send(&self, request: &Request) -> Result<Response, Failure> {
        let mut hop = self.addressed(request)?;
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send_authorized(&hop).await?;
            // Only the host is named, since a redirect may have a token in its path.
            let host = hop.url.origin().ascii_serialization();
            tracing::debug!("{host} answered {} for {}", response.status(), shown(&request.url));
            match redirect(&hop.url, &response)? {
                Some(next) => hop = hop.redirected(next)?,
                None => return Ok(response),
            }
        }
        Err(endless(&request.url))
    }

    /// The secret part of the last `Authorization` value that was sent for a URL, unless the request brought its own.
    pub async fn credential_sent(&self, url: &Url) -> Option<Vec<u8>> {
        let value = self.tokens.known(url).await.or_else(|| self.secrets.authorization(url))?;
        value.as_bytes().rsplit(|b| *b == b' ').next().map(Into::into)
    }

    /// One hop, with this host's own credential, or with a token if the host asks for one.
    pub async fn send_authorized(&self, request: &Request) -> Result<Response, Failure> {
        let url = &request.url;
        let lender = request.login_of.as_ref().and_then(|index| self.secrets.reveal(index).ok());
        let lender = lender.filter(|index| index.origin() == url.origin());
        let credential = self.secrets.authorization(url).or_else(|| self.secrets.authorization(&lender?));
        // Else a host of a task's choosing could have it read what the recorder withholds, such as a token for writing.
        let is_stranger = |from| self.secrets.authorization(from).is_none();
        if self.guard.is_some() && credential.is_some() && request.led_by.iter().any(is_stranger) {
            return self.send_once(request, None).await;
        }
        let mut token = self.tokens.known(url).await;
        let (mut is_fresh, mut has_borrowed) = (false, false);
        // Some image registries answer a password that they did not ask for with an error, and no challenge.
        let is_password = credential.as_ref().is_some_and(|value| value.as_bytes().starts_with(b"Basic "));
        let mut awaits_challenge = is_password && token.is_none() && bearer::repository(url).is_some();
        loop {
            let offered = token.as_ref().or(credential.as_ref().filter(|_| !awaits_challenge));
            let response = self.send_once(request, offered).await?;
            let is_challenge = response.status() == StatusCode::UNAUTHORIZED && !is_fresh;
            let realm = if is_challenge { bearer::realm(url, response.headers())? } else { None };
            let has_waited = std::mem::take(&mut awaits_challenge);
            let Some(realm) = realm else {
                if has_waited && matches!(response.status().as_u16(), 401 | 403 | 404) {
                    continue;
                }
                return Ok(response);
            };
            let slot = self.tokens.slot(url, &realm, credential.as_ref());
            let mut latest = slot.lock().await;
            // Another request may have renewed it meanwhile, which is worth one try.
            is_fresh = latest.is_none() || *latest == token || has_borrowed;
            has_borrowed = true;
            if is_fresh {
                *latest = Some(self.log_in(url, &realm, credential.as_ref()).await?);
            }
            token = latest.clone();
        }
    }

    /// The realm gets the credential of the host that named it, and never one of its own:
    /// otherwise any host could name another's realm, and be sent a token for that other.
    async fn log_in(&self, host: &Url, realm: &Url, credential: Option<&HeaderValue>) -> Result<HeaderValue, Failure> {
        let mut url = realm.clone();
        let failed = |what: &str| {
            Error::failed(format!("{}, which gives out tokens for {}, {what}", shown(realm), host.authority()))
        };
        for _ in 0..=MOST_REDIRECTS {
            let credential = credential.filter(|_| url.origin() == realm.origin());
            let response = self.send_once(&url.clone().into(), credential).await?;
            if matches!(response.status().as_u16(), 401 | 403 | 404 | 410) {
                return Err(failed(&format!("answered {}", response.status())).hint(credentials_hint(host)).into());
            }
            match redirect(&url, &response)? {
                Some(next) => url = next,
                None => {
                    let answer = self.read_body(&url, response, TOKEN_BYTES).await?.decoded()?;
                    return Ok(bearer::granted(&answer.body).ok_or_else(|| failed("sent no token"))?);
                }
            }
        }
        Err(endless(realm))
    }

    async fn send_once(
        &self,
        Request { url, headers, body, .. }: &Request,
        authorization: Option<&HeaderValue>,
    ) -> Result<Response, Failure> {
        if let Some(guard) = &self.guard {
            tokio::task::block_in_place(|| guard.check(url))?;
        }
        let mut bare = PublicUrl::of(url).map_err(Error::failed)?.as_url().clone();
        bare.set_query(url.query());
        let mut headers = headers.clone();
        if let Some(value) = authorization {
            headers.insert(header::AUTHORIZATION, value.clone());
        }
        let request = match body {
            Some(body) => self.client.post(bare).body(body.clone()),
            None => self.client.get(bare),
        };
        let turn = self.hosts.turn(url).await?;
        let response = request.headers(headers).send().await.map_err(|cause| self.unanswered(url, cause))?;
        match status::throttle(&response) {
            Some(throttle) => Err(turn.throttled(response.status(), throttle)),
            None => {
                turn.answered();
                Ok(response)
            }
        }
    }

    fn unanswered(&self, url: &Url, cause: reqwest::Error) -> Failure {
        let host = url.origin().ascii_serialization();
        let error = if cause.is_connect() {
            let cause = causes(cause);
            let error = Error::failed(format!("cannot connect to {host}: {cause}")).because(Upstream::Unanswered);
            if cause.contains("certificate") {
                return error
                    .hint("add the issuer to the system's trust store, or name its file in SSL_CERT_FILE")
                    .into();
            }
            error.hint("check the address, the network, and HTTPS_PROXY and NO_PROXY")
        } else if cause.is_timeout() {
            Error::failed(format!("{host} stalled for {:?} before it answered", self.options.timeout))
                .hint("`--timeout` allows longer silences")
        } else {
            return self.interrupted(url, cause);
        };
        Failure::Silent(error, url.clone().into())
    }

    pub fn interrupted(&self, url: &Url, cause: reqwest::Error) -> Failure {
        let error = if cause.is_timeout() {
            Error::failed(format!("{} stalled for {:?}", shown(url), self.options.timeout))
                .hint("`--timeout` allows longer silences")
        } else {
            Error::failed(format!("{} broke off: {}", shown(url), causes(cause)))
        };
        Failure::Passing(error.hint("run the same command again: what has arrived is kept"), None)
    }

    pub fn check_deadline(&self, url: &Url) -> Result<()> {
        if self.options.deadline.is_some_and(|deadline| deadline < std::time::Instant::now()) {
            return Err(Error::failed(format!("{} had not ended by `--time-limit`", shown(url))));
        }
        Ok(())
    }

    pub fn tries(&self) -> Tries {
        let retries = self.options.retries;
        let builder = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(20));
        let backoff = builder.with_jitter().with_max_times(retries.into()).build();
        Tries { backoff, pauses: u32::from(retries) * PAUSES_PER_RETRY, since: Instant::now() }
    }

    /// Waits for the next attempt, or gives the error if there is to be none.
    pub async fn wait(&self, failure: Failure, tries: &mut Tries) -> Result<()> {
        let error = match failure {
            Failure::Final(error) => return Err(error),
            // The pause is the host's, and is waited out before the next turn.
            Failure::Throttled(_) if tries.pauses > 0 => {
                tries.pauses -= 1;
                return Ok(());
            }
            Failure::Throttled(error) => error,
            Failure::Passing(error, Some(asked)) if asked > self.options.max_wait => {
                error.detail(format_args!("it asks to be left alone for {}", units::duration(asked)))
            }
            Failure::Passing(error, asked) => match tries.backoff.next() {
                Some(delay) => return sleep(delay.max(asked.unwrap_or_default())).await,
                None => error,
            },
            Failure::Silent(error, url) => match tries.backoff.next() {
                Some(delay) => return sleep(delay).await,
                None => {
                    self.hosts.give_up_if_silent(&url, tries.since, &error);
                    error
                }
            },
        };
        Err(error.because(Upstream::Unanswered))
    }
}

async fn sleep(delay: Duration) -> Result<()> {
    tokio::time::sleep(delay).await;
    Ok(())
}
