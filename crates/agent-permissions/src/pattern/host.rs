//! The pattern in `fetch(...)`.

use url::{Host, Url};

pub(crate) const LOOPBACK_HOSTS: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

#[derive(Clone, Debug)]
pub(crate) struct HostPattern {
    host: String,
    port: Option<u16>,
    /// Matches all that ends in `host`, which is then empty or starts with a dot.
    is_wildcard: bool,
}

impl HostPattern {
    pub(crate) fn parse(pattern: &str) -> Result<Self, String> {
        const ADVICE: &str = "write a host, perhaps with a port, and no scheme or path";
        let (host, port) = match pattern.rsplit_once(':') {
            Some((host, port)) if !pattern.ends_with(']') => {
                (host, Some(port.parse().map_err(|_| ADVICE)?))
            }
            _ => (pattern, None),
        };
        // Parsing gives a name or address the one spelling that a URL's host has.
        let normal = |host: &str| match Host::parse(host.trim_end_matches('.')) {
            Ok(parsed) if !host.contains('*') => Ok(parsed.to_string()),
            _ => Err(ADVICE),
        };
        let is_wildcard = host.starts_with('*');
        let host = match host.strip_prefix("*.") {
            Some(domain) => format!(".{}", normal(domain)?),
            None if host == "*" => String::new(),
            None => normal(host)?,
        };
        Ok(Self { host, port, is_wildcard })
    }

    pub(crate) fn is_wildcard(&self) -> bool {
        self.is_wildcard
    }

    /// The port, if the pattern names one of this machine's loopback.
    pub(crate) fn loopback_port(&self) -> Option<u16> {
        self.port.filter(|_| LOOPBACK_HOSTS.contains(&self.host.as_str()))
    }

    pub(crate) fn matches(&self, url: &Url) -> bool {
        let Some(host) = url.host_str().map(|host| host.trim_end_matches('.')) else {
            return false;
        };
        let host_fits =
            if self.is_wildcard { host.ends_with(&self.host) } else { host == self.host };
        host_fits && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}
