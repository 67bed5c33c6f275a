//! Connecting to a host for a command, once that is approved: directly, or through the user's proxy.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};
use tower_service::Service;
use url::Host;

use super::Environment;
use super::client::Client;
use crate::address::{is_private, is_private_answer};
use crate::shell::sandbox::Connection;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one of a name's addresses is tried before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) struct Outbound {
    user_proxies: Matcher,
}

pub(super) struct Route {
    pub(super) stream: TcpStream,
    /// Set if the stream leads to the user's proxy, and not yet to the host.
    pub(super) http_proxy: Option<Intercept>,
}

pub(super) enum Failure {
    Refused(String),
    Broken(Box<dyn Error + Send + Sync>),
}

impl<E: Error + Send + Sync + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}

impl Outbound {
    pub(super) fn new(environment: &Environment) -> Self {
        let setting = |name: &str| {
            let value = environment.get(name).or(environment.get(&name.to_uppercase()));
            value.unwrap_or_default().to_string_lossy().into_owned()
        };
        let builder = Matcher::builder().all(setting("all_proxy")).no(setting("no_proxy"));
        Self {
            user_proxies: builder.http(setting("http_proxy")).https(setting("https_proxy")).build(),
        }
    }

    /// A name is looked up only once it is approved, since a look-up can itself carry data out.
    pub(super) async fn connect(
        &self,
        client: &Arc<Client>,
        host: &str,
        port: u16,
        is_tunnel: bool,
    ) -> Result<Route, Failure> {
        let approve = async |host: String, private_name| {
            client.approve(Connection { host, port, private_name }).await.map_err(Failure::Refused)
        };
        // Parsing gives an address its one spelling: `2130706433` is 127.0.0.1.
        let parsed = Host::parse(host.trim_end_matches('.'))?;
        let host = parsed.to_string();
        let address: Option<IpAddr> = match parsed {
            Host::Domain(name) => (name == "localhost").then(|| [127, 0, 0, 1].into()),
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        };
        approve(host.clone(), address.is_some_and(is_private).then(|| host.clone())).await?;

        let scheme = if is_tunnel { "https" } else { "http" };
        let target: Uri = format!("{scheme}://{host}:{port}").parse()?;
        let is_this_machine = address.is_some_and(|it| it.is_loopback());
        if let Some(proxy) = self.user_proxies.intercept(&target).filter(|_| !is_this_machine) {
            return timeout(CONNECT_TIMEOUT, through(proxy, target, is_tunnel)).await?;
        }
        if let Some(address) = address {
            return directly(vec![(address, port).into()]).await;
        }
        let found = timeout(CONNECT_TIMEOUT, lookup_host((&*host, port))).await??;
        let (addresses, private_host) = choose(found);
        if let Some(private_host) = private_host {
            approve(private_host, Some(host)).await?;
        }
        directly(addresses).await
    }
}

/// The public ones among a name's addresses. If it has none: a private one, and that as a host,
/// which needs an approval of its own.
fn choose(found: impl Iterator<Item = SocketAddr>) -> (Vec<SocketAddr>, Option<String>) {
    let (private, public): (Vec<_>, Vec<_>) = found.partition(|it| is_private_answer(it.ip()));
    let Some(address) = private.into_iter().min().filter(|_| public.is_empty()) else {
        return (public, None);
    };
    let host = match address.ip() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("[{address}]"),
    };
    (vec![address], Some(host))
}

async fn directly(addresses: Vec<SocketAddr>) -> Result<Route, Failure> {
    if addresses.is_empty() {
        return Err(Failure::Broken("the name has no address".into()));
    }
    let attempts = addresses.into_iter().zip(0..).map(|(address, place)| {
        Box::pin(async move {
            sleep(HEAD_START * place).await;
            TcpStream::connect(address).await
        })
    });
    let (stream, _) = timeout(CONNECT_TIMEOUT, select_ok(attempts)).await??;
    stream.set_nodelay(true)?;
    Ok(Route { stream, http_proxy: None })
}

async fn through(proxy: Intercept, target: Uri, is_tunnel: bool) -> Result<Route, Failure> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    let address = proxy.uri().clone();
    let stream = match address.scheme_str() {
        Some("http") if !is_tunnel => {
            let stream = connector.call(address).await?.into_inner();
            return Ok(Route { stream, http_proxy: Some(proxy) });
        }
        Some("http") => {
            let tunnel = Tunnel::new(address, connector);
            let mut tunnel =
                proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
            tunnel.call(target).await?
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(address, connector);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.call(target).await?
        }
        _ => {
            let why = "the user's proxy is neither http:// nor socks5://, which are the kinds that it can use";
            return Err(Failure::Broken(why.into()));
        }
    };
    Ok(Route { stream: stream.into_inner(), http_proxy: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_spares_a_host_the_users_proxy() {
        let variables = [("HTTPS_PROXY", "http://proxy.test:3128"), ("NO_PROXY", "near.test")];
        let proxies = Outbound::new(&Environment::new(variables)).user_proxies;
        let goes_through = |url| proxies.intercept(&Uri::from_static(url)).is_some();
        assert_eq!(["https://far.test", "https://near.test"].map(goes_through), [true, false]);
    }

    #[test]
    fn a_name_does_not_open_its_private_addresses() {
        let parse =
            |list: &str| list.split(' ').map(|it| it.parse().unwrap()).collect::<Vec<SocketAddr>>();
        for (found, chosen, private_host) in [
            ("10.0.0.1:80 11.0.0.1:80 [::1]:80", "11.0.0.1:80", None),
            ("[::1]:80 127.0.0.1:80", "127.0.0.1:80", Some("127.0.0.1")),
            ("[fd00::1]:80", "[fd00::1]:80", Some("[fd00::1]")),
            ("198.18.0.7:80", "198.18.0.7:80", None),
        ] {
            assert_eq!(
                choose(parse(found).into_iter()),
                (parse(chosen), private_host.map(String::from))
            );
        }
    }
}
