//! A certificate authority that certifies any host, and the TLS that uses it. A depot under stand-in makes its own on the
//! isolated side, and the recorder one for each run.

mod certificate;

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING as P256, EcdsaKeyPair, KeyPair};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::{CertifiedKey, SigningKey};
use tokio_rustls::TlsAcceptor;

use crate::console::{Error, Result};

pub struct Authority {
    /// In PEM.
    pub certificate: String,
    keys: Arc<Keys>,
    config: ServerConfig,
}

#[derive(Debug)]
struct Keys {
    authority: EcdsaKeyPair,
    server: EcdsaKeyPair,
    /// The server's key again, as rustls wants it.
    handshakes: Arc<dyn SigningKey>,
}

/// Certifies whichever host a client asks for, since only then does a miss show its whole URL.
/// Nothing is kept, so no client can tell what another asked for.
#[derive(Debug)]
struct Issuer {
    keys: Arc<Keys>,
    /// For a client that sends no name, as when it wants an IP address.
    tunnel_host: Option<String>,
    certified: Arc<OnceLock<String>>,
}

impl ResolvesServerCert for Issuer {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let host = hello.server_name().or(self.tunnel_host.as_deref())?;
        self.certified.get_or_init(|| host.into());
        let issued = certificate::server(&self.keys.authority, &self.keys.server, host).ok()?;
        Some(Arc::new(CertifiedKey::new(vec![issued.into()], self.keys.handshakes.clone())))
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, and the depot's traffic stays behind the gap")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn server_config(certificates: Arc<dyn ResolvesServerCert>) -> Result<ServerConfig, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_cert_resolver(certificates);
    // A store of sessions would be state that one client fills and another can probe.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config)
}

fn cannot_make(cause: impl Display) -> Error {
    Error::failed(format!("cannot make the stand-in's keys: {cause}"))
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

fn new_key() -> Result<(EcdsaKeyPair, PrivatePkcs8KeyDer<'static>)> {
    let encoded = EcdsaKeyPair::generate_pkcs8(&P256, &SystemRandom::new()).map_err(cannot_make)?;
    let key = EcdsaKeyPair::from_pkcs8(&P256, encoded.as_ref(), &SystemRandom::new()).map_err(cannot_make)?;
    Ok((key, encoded.as_ref().to_vec().into()))
}

/// A new authority, as the text of its file.
pub fn generate() -> Result<Vec<u8>> {
    let (key, encoded) = new_key()?;
    let own = certificate::authority(&key).map_err(cannot_make)?;
    Ok((pem("PRIVATE KEY", encoded.secret_pkcs8_der()) + &pem("CERTIFICATE", &own)).into())
}

fn parse(text: &[u8]) -> Option<(EcdsaKeyPair, String)> {
    let encoded = PrivatePkcs8KeyDer::from_pem_slice(text).ok()?;
    let key = EcdsaKeyPair::from_pkcs8(&P256, encoded.secret_pkcs8_der(), &SystemRandom::new()).ok()?;
    let own = CertificateDer::from_pem_slice(text).ok()?;
    let holds = |part: &[u8]| own.windows(part.len()).any(|window| window == part);
    (holds(key.public_key().as_ref()) && holds(&certificate::name_of(&key))).then(|| (key, pem("CERTIFICATE", &own)))
}

impl Authority {
    /// Its key is only ever in this process's memory.
    pub fn new() -> Result<Self> {
        Self::read(&generate()?)
    }

    pub fn read(text: &[u8]) -> Result<Self> {
        let (authority, certificate) =
            parse(text).ok_or_else(|| Error::bad_input("is not an authority that `serve` made"))?;
        let (server, encoded) = new_key()?;
        let handshakes = provider().key_provider.load_private_key(encoded.into()).map_err(cannot_make)?;
        let keys = Arc::new(Keys { authority, server, handshakes });
        let issuer = Issuer { keys: keys.clone(), tunnel_host: None, certified: Arc::default() };
        let config = server_config(Arc::new(issuer)).map_err(cannot_make)?;
        Ok(Self { certificate, keys, config })
    }

    /// For one connection. `certified` learns which host the client asked for.
    pub fn acceptor(&self, tunnel_host: Option<&str>, certified: Arc<OnceLock<String>>) -> TlsAcceptor {
        let mut config = self.config.clone();
        config.cert_resolver =
            Arc::new(Issuer { keys: self.keys.clone(), tunnel_host: tunnel_host.map(Into::into), certified });
        Arc::new(config).into()
    }
}
