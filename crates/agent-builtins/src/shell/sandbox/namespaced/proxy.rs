//! The HTTP proxy that commands reach other hosts through. It passes TLS on without looking inside.

use std::convert::Infallible;
use std::error::Error;
use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, CONTENT_TYPE, HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::Environment;
use super::client::{Client, Clients};
use super::outbound::{Failure, Outbound, Route};
use super::ports::accept_each;

/// The port lies above those that the kernel hands out, and is not one that programs favour.
pub(super) const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 61080);

const PROXY_VARIABLES: [&str; 11] = [
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    // These outrank a proxy in the tool's own settings, which cannot be reached from inside.
    "CARGO_HTTP_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];

type Body = Either<Incoming, String>;

/// The two ends to join, once a CONNECT has been answered.
type Tunnel = Mutex<Option<(OnUpgrade, TcpStream)>>;

/// The variables that lead a command's programs to the proxy.
pub(super) fn variables(
    host: Ipv4Addr,
    environment: &Environment,
) -> Vec<(&'static str, OsString)> {
    let port = ADDRESS.port();
    let mut all =
        Vec::from(PROXY_VARIABLES.map(|name| (name, format!("http://{host}:{port}").into())));
    all.extend(
        ["no_proxy", "NO_PROXY"].map(|name| (name, "localhost,127.0.0.1,::1,0.0.0.0".into())),
    );
    all.push(("NODE_USE_ENV_PROXY", "1".into()));
    for name in ["GRADLE_OPTS", "MAVEN_OPTS"] {
        let mut options = environment.get(name).unwrap_or_default().to_owned();
        for scheme in ["http", "https"] {
            options.push(format!(" -D{scheme}.proxyHost={host} -D{scheme}.proxyPort={port}"));
        }
        all.push((name, options));
    }
    all
}

pub(super) async fn serve(listener: TcpListener, clients: Arc<Clients>, outbound: Outbound) {
    let outbound = Arc::new(outbound);
    accept_each(listener, move |stream| {
        let client = stream.local_addr().ok().and_then(|own| clients.calling(own.ip()));
        serve_client(stream, client, outbound.clone())
    })
    .await;
}

pub(super) async fn serve_client(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    client: Option<Arc<Client>>,
    outbound: Arc<Outbound>,
) {
    let Some(client) = client else { return };
    let tunnel = Tunnel::default();
    let service = service_fn(|request| async {
        let response = answer(request, &client, &outbound, &tunnel).await;
        let mut response = response.unwrap_or_else(|failure| match failure {
            Failure::Refused(why) => plain(StatusCode::FORBIDDEN, why),
            Failure::Broken(error) => plain(StatusCode::BAD_GATEWAY, explain(&*error)),
        });
        // One request for each connection. hyper 1.13 mixes up its responses if a malformed request
        // waits behind one that it has not finished answering.
        if tunnel.lock().is_none() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    let connection = server.half_close(true).serve_connection(TokioIo::new(stream), service);
    let serve = async {
        connection.with_upgrades().await.ok()?;
        let (upgrade, mut server) = tunnel.lock().take()?;
        copy_bidirectional(&mut TokioIo::new(upgrade.await.ok()?), &mut server).await.ok()
    };
    client.ended.run_until_cancelled(serve).await;
}

async fn answer(
    request: Request<Incoming>,
    client: &Arc<Client>,
    outbound: &Outbound,
    tunnel: &Tunnel,
) -> Result<Response<Body>, Failure> {
    let is_tunnel = request.method() == Method::CONNECT;
    let Some((host, port)) = destination(request.uri(), is_tunnel) else {
        let advice =
            "This is the sandbox's proxy. It takes CONNECT, and requests for http:// URLs.";
        return Ok(plain(StatusCode::BAD_REQUEST, advice.into()));
    };
    let route = outbound.connect(client, host, port, is_tunnel).await?;
    if !is_tunnel {
        return pass_on(request, route).await;
    }
    *tunnel.lock() = Some((hyper::upgrade::on(request), route.stream));
    Ok(Response::new(Either::Right(String::new())))
}

fn destination(uri: &Uri, is_tunnel: bool) -> Option<(&str, u16)> {
    let host = uri.host().filter(|_| is_tunnel || uri.scheme_str() == Some("http"))?;
    // `Uri::port` cannot tell a port that is out of range from none.
    let port = match uri.authority()?.as_str().rsplit('@').next()?.strip_prefix(host)? {
        "" | ":" if is_tunnel => 443,
        "" | ":" => 80,
        rest => rest.strip_prefix(':')?.parse().ok()?,
    };
    Some((host, port))
}

/// Each request has a connection of its own, so none can follow another to a host that was not judged.
async fn pass_on(mut request: Request<Incoming>, route: Route) -> Result<Response<Body>, Failure> {
    let uri = request.uri().clone();
    let host = uri.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
    let headers = request.headers_mut();
    headers.insert(HOST, host.parse()?);
    headers.remove("proxy-connection");
    headers.remove(PROXY_AUTHORIZATION);
    match route.http_proxy {
        Some(proxy) => {
            headers.extend(proxy.basic_auth().map(|it| (PROXY_AUTHORIZATION, it.clone())))
        }
        None => {
            *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default()
        }
    }
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(route.stream)).await?;
    // It ends when the response has been read or dropped.
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Either::Left))
}

fn plain(status: StatusCode, text: String) -> Response<Body> {
    let mut response = Response::new(Either::Right(text + "\n"));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}

fn explain(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.fold("The sandbox's proxy could not connect".into(), |text, cause| {
        format!("{text}: {cause}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_port_is_the_default() {
        for (target, is_tunnel, expected) in [
            ("a.test", true, Some(("a.test", 443))),
            ("[::1]:22", true, Some(("[::1]", 22))),
            ("http://me:80@a.test/", false, Some(("a.test", 80))),
            ("a.test:65536", true, None),
            ("http://a.test:x/", false, None),
            ("https://a.test/", false, None),
        ] {
            assert_eq!(destination(&Uri::from_static(target), is_tunnel), expected, "{target}");
        }
    }
}
