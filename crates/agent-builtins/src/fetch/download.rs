//! Getting a URL's bytes, judging each hop on the way.

use std::io::Read;
use std::net::SocketAddr;
use std::time::Duration;

use agent_tools::ToolError;
use flate2::read::MultiGzDecoder;
use reqwest::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION,
};
use reqwest::{Client, Response, StatusCode, redirect};
use tokio::net::lookup_host;
use tokio::time::{Instant, timeout_at};
use url::{Host, Url};

use super::{FetchCheck, Gate, fetchable};
use crate::address::is_private;

/// The most of a body that is read, and again the most that it is unpacked to.
const MAX_BODY_BYTES: usize = 5 << 20;
/// The time for all of it: look-ups, redirects and the body.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

const USER_AGENT: &str = concat!("agent-loop/", env!("CARGO_PKG_VERSION"));
const ACCEPTED: &str = "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5";
const NO_PROXY: &str = "This tool uses no proxy; if the network needs one, use a command.";

pub(super) struct Download {
    /// Where the redirects ended.
    pub(super) url: Url,
    pub(super) status: StatusCode,
    /// In lower case. Empty if the server named none.
    pub(super) content_type: String,
    pub(super) body: Vec<u8>,
    /// Why the body is not all there.
    pub(super) cut_because: Option<String>,
}

pub(super) async fn get(url: Url, gate: &Gate) -> Result<Download, ToolError> {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut response = timeout_at(deadline, follow_redirects(url, gate))
        .await
        .map_err(|_| format!("No answer came within {} s. {NO_PROXY}", TIME_LIMIT.as_secs()))??;
    let encoding = header(&response, CONTENT_ENCODING).to_ascii_lowercase();
    if matches!(encoding.as_str(), "deflate" | "br" | "zstd") {
        return Err(format!("The server sent {encoding} data, which was not asked for.").into());
    }
    let mut body = Vec::new();
    let mut cut_because = match timeout_at(deadline, read_body(&mut response, &mut body)).await {
        Ok(read) => read.err(),
        Err(_) => Some(format!("it took longer than {} s", TIME_LIMIT.as_secs())),
    };
    if matches!(encoding.as_str(), "gzip" | "x-gzip") {
        let (unpacked, why) = tokio::task::spawn_blocking(move || unpack(&body)).await?;
        (body, cut_because) = (unpacked, cut_because.or(why));
    }
    let content_type = header(&response, CONTENT_TYPE).to_ascii_lowercase();
    let (url, status) = (response.url().clone(), response.status());
    Ok(Download { url, status, content_type, body, cut_because })
}

async fn follow_redirects(asked: Url, gate: &Gate) -> Result<Response, ToolError> {
    let mut url = asked.clone();
    for _ in 0..=MAX_REDIRECTS {
        let response = request(&url, gate).await?;
        let location = header(&response, LOCATION);
        if !response.status().is_redirection() || location.is_empty() {
            return Ok(response);
        }
        let target = url.join(&location).map_err(|error| error.to_string()).and_then(fetchable);
        let target = target.map_err(|why| format!("{url} has an unusable redirect: {why}"))?;
        if !is_same_site(&asked, &target) && !gate(target.as_str(), FetchCheck::Redirect) {
            let advice = "To follow it, fetch that URL, which asks for permission";
            return Err(format!("{url} redirects to another host: {target}\n{advice}.").into());
        }
        url = target;
    }
    Err(format!("Gave up after {MAX_REDIRECTS} redirects; the last was to {url}").into())
}

/// The same host and port, where the usual ports of http and https count as one.
fn is_same_site(one: &Url, other: &Url) -> bool {
    (one.host(), one.port()) == (other.host(), other.port())
}

async fn request(url: &Url, gate: &Gate) -> Result<Response, ToolError> {
    let host = url.host_str().unwrap_or_default();
    let addresses =
        resolve(url).await.map_err(|error| format!("Cannot find {host}: {error}. {NO_PROXY}"))?;
    if let Some(private) = addresses.iter().map(SocketAddr::ip).find(|&ip| is_private(ip))
        && !gate(url.as_str(), FetchCheck::PrivateAddress)
    {
        let advice = format!("The user can allow it with a rule that names it: fetch({host})");
        return Err(
            format!("Not fetched: {url} is at {private}, a private address. {advice}").into()
        );
    }
    // The client connects only to the addresses just judged: a second look-up could give others,
    // and so could a proxy. That takes a client for each hop.
    let mut builder = Client::builder()
        .resolve_to_addrs(host, &addresses)
        .no_proxy()
        .redirect(redirect::Policy::none())
        .user_agent(USER_AGENT);
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    // For https this reads the system's certificates from disk.
    let client = tokio::task::spawn_blocking(|| builder.build()).await??;
    Ok(client
        .get(url.clone())
        .header(ACCEPT, ACCEPTED)
        .header(ACCEPT_ENCODING, "gzip")
        .send()
        .await?)
}

async fn resolve(url: &Url) -> std::io::Result<Vec<SocketAddr>> {
    let port = url.port_or_known_default().unwrap_or_default();
    Ok(match url.host() {
        Some(Host::Domain(name)) => lookup_host((name, port)).await?.collect(),
        Some(Host::Ipv4(address)) => vec![(address, port).into()],
        Some(Host::Ipv6(address)) => vec![(address, port).into()],
        None => Vec::new(),
    })
}

/// Fills `body`. The error says why that is not all of it.
async fn read_body(response: &mut Response, body: &mut Vec<u8>) -> Result<(), String> {
    while let Some(chunk) = response.chunk().await.map_err(|_| "the connection broke")? {
        let room = MAX_BODY_BYTES - body.len();
        body.extend(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Err(too_large());
        }
    }
    Ok(())
}

/// As much as can be unpacked, and why that is not all.
fn unpack(packed: &[u8]) -> (Vec<u8>, Option<String>) {
    let mut body = Vec::new();
    let why = match MultiGzDecoder::new(packed).take(MAX_BODY_BYTES as u64).read_to_end(&mut body) {
        Ok(MAX_BODY_BYTES) => Some(too_large()),
        Ok(_) => None,
        Err(_) => Some("its gzip data is damaged".into()),
    };
    (body, why)
}

fn too_large() -> String {
    format!("it is larger than {} MiB", MAX_BODY_BYTES >> 20)
}

fn header(response: &Response, name: HeaderName) -> String {
    let value = response.headers().get(name).map(|value| value.as_bytes());
    String::from_utf8_lossy(value.unwrap_or_default()).into_owned()
}
