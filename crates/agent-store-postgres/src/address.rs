//! Parses a connection URL into the server's address and its TLS settings.
//!
//! No error here quotes the URL, since a mistyped one can have its password anywhere.

use std::net::IpAddr;
use std::sync::Arc;

use agent_session::store::StoreError;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

const DEFAULT_PORT: u16 = 5432;

pub(crate) struct Address {
    pub(crate) config: Config,
    pub(crate) tls: MakeRustlsConnect,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, StoreError> {
        let (url, root_file) = split_driver_url(url).ok_or_else(malformed)?;
        let mut config: Config = url.parse().map_err(|_| malformed())?;
        if config.get_hosts().is_empty() {
            return Err(malformed());
        }
        // A local server's certificate is seldom one that can be checked, and protects nothing.
        let is_local = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().is_empty();
        if config.get_ssl_mode() == SslMode::Prefer {
            if root_file.is_some() {
                config.ssl_mode(SslMode::Require);
            } else if is_local {
                config.ssl_mode(SslMode::Disable);
            }
        }
        let roots = match config.get_ssl_mode() {
            SslMode::Disable => RootCertStore::empty(),
            _ => roots(root_file.as_deref())?,
        };
        Ok(Self { config, tls: tls(roots)? })
    }

    /// The server and database, fit for an error message.
    pub(crate) fn location(&self) -> String {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        };
        let port = self.config.get_ports().first().unwrap_or(&DEFAULT_PORT);
        format!("{host}:{port}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

/// The URL without the options that hosting services use and the driver does not know, and the
/// file that `sslrootcert` names.
fn split_driver_url(url: &str) -> Option<(String, Option<String>)> {
    let has_scheme = url.starts_with("postgres://") || url.starts_with("postgresql://");
    let (credentials, rest) = url.split_at(url.find('@').unwrap_or(0));
    // After an `@` in the password, the rest of it would be taken for the host, and shown as one.
    if !has_scheme || rest.matches('@').count() > 1 || credentials.contains("password=") {
        return None;
    }
    let Some((server, query)) = rest.split_once('?') else { return Some((url.into(), None)) };
    let (mut options, mut root_file) = (Vec::new(), None);
    for option in query.split('&') {
        match option.split_once('=') {
            Some(("sslmode", "verify-ca" | "verify-full")) => options.push("sslmode=require"),
            Some(("sslrootcert", path)) => {
                root_file = Some(percent_encoding::percent_decode_str(path).decode_utf8().ok()?);
            }
            _ => options.push(option),
        }
    }
    Some((format!("{credentials}{server}?{}", options.join("&")), root_file.map(Into::into)))
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

fn roots(file: Option<&str>) -> Result<RootCertStore, StoreError> {
    let mut roots = RootCertStore::empty();
    let Some(path) = file.filter(|&path| path != "system") else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(roots);
    };
    let unusable =
        |why: String| StoreError::Failed(format!("cannot use sslrootcert {path}: {why}"));
    let found = CertificateDer::pem_file_iter(path).map_err(|error| unusable(error.to_string()))?;
    roots.add_parsable_certificates(found.flatten());
    if roots.is_empty() { Err(unusable("it holds no PEM certificate".into())) } else { Ok(roots) }
}

fn tls(roots: RootCertStore) -> Result<MakeRustlsConnect, StoreError> {
    // Named outright, since the process-wide default depends on what else the program links.
    let cryptography = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ClientConfig::builder_with_provider(cryptography)
        .with_safe_default_protocol_versions()
        .map_err(|error| StoreError::Failed(format!("cannot set up TLS: {error}")))?;
    Ok(MakeRustlsConnect::new(config.with_root_certificates(roots).with_no_client_auth()))
}

fn malformed() -> StoreError {
    StoreError::Failed(
        "the Postgres URL is malformed or has an unknown option; write it as \
         postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=require, with %40 for any other `@`"
            .into(),
    )
}
