//! TLS under the depot's own name, with the site's certificate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::TlsAcceptor;

use crate::authority::{provider, server_config};
use crate::console::{Error, IoContext, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "TLS")]
#[group(id = "tls")]
pub struct Options {
    /// The certificate and then its issuers, in PEM. Every TCP listener then speaks TLS, unless it is written http://ADDR
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// Its private key, in PEM, without a passphrase
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).cannot_use("read", path)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

impl Options {
    pub fn open(&self) -> Result<Option<TlsAcceptor>> {
        let Some((chain_file, key_file)) = self.tls_cert.as_deref().zip(self.tls_key.as_deref()) else {
            return Ok(None);
        };
        let chain = CertificateDer::pem_slice_iter(&read(chain_file)?).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| {
            Error::bad_input(format!("{} is not a list of certificates in PEM, saved as ASCII", chain_file.display()))
                .hint("`openssl x509 -inform der -in FILE` converts one from DER")
        })?;
        let key = PrivateKeyDer::from_pem_slice(&read(key_file)?).map_err(|_| {
            Error::bad_input(format!("{} has no unencrypted private key in PEM, saved as ASCII", key_file.display()))
                .hint("`openssl pkey -in FILE` converts one, and takes off its passphrase")
        })?;
        let certified = CertifiedKey::from_der(chain, key, &provider()).map_err(|cause| {
            Error::bad_input(format!(
                "{} and {} do not work together: {cause}",
                chain_file.display(),
                key_file.display()
            ))
            .hint("the key must be that of the first certificate, which must be of X.509 version 3")
        })?;
        let config = server_config(Arc::new(SingleCertAndKey::from(certified))).map_err(Error::failed)?;
        Ok(Some(Arc::new(config).into()))
    }
}
