//! The address that the browser is sent back to. It arrives on a loopback port or, when the browser
//! is on another machine, is pasted by the user.

use std::future::pending;
use std::net::Ipv4Addr;

use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::Host;

const MAX_REQUEST_BYTES: u64 = 64 * 1024;
/// Browsers open spare connections and send nothing on them.
const MAX_CONNECTIONS: usize = 32;
const PAGE: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
                    You can close this page, and go back to the agent.\n";

pub(super) struct Redirect {
    listener: TcpListener,
    address: Url,
}

impl Redirect {
    /// Listens on `port`, or on any that is free.
    pub(super) async fn listen(port: Option<u16>) -> Result<Self, String> {
        let failed = |error| format!("cannot listen for the browser: {error}");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await;
        let listener = listener.map_err(failed)?;
        // Claude Code has people register a fixed port under this name.
        let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
        let port = listener.local_addr().map_err(failed)?.port();
        let address = Url::parse(&format!("http://{host}:{port}/callback"));
        Ok(Self { listener, address: address.map_err(|error| error.to_string())? })
    }

    pub(super) fn address(&self) -> &str {
        self.address.as_str()
    }

    /// Sends the user to `page`, and returns the address that they come back with.
    pub(super) async fn answer(&self, page: &str, host: &dyn Host) -> Result<Url, String> {
        let state = Url::parse(page).ok().and_then(|page| parameter(&page, "state"));
        let answer = tokio::select! {
            visited = self.visit(&state) => visited?,
            pasted = pasted(page, &state, host) => pasted?,
        };
        match parameter(&answer, "error_description").or(parameter(&answer, "error")) {
            Some(why) => Err(format!("the sign-in was refused: {why:.500}")),
            None => Ok(answer),
        }
    }

    /// Waits for the request that carries `state`. Any other is not this sign-in's, and is dropped.
    async fn visit(&self, state: &Option<String>) -> Result<Url, String> {
        let mut reading = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if reading.len() < MAX_CONNECTIONS => {
                    let (stream, _) = accepted.map_err(|error| error.to_string())?;
                    reading.spawn(read_request(stream, self.address.clone()));
                }
                Some(read) = reading.join_next() => {
                    if let Ok(Some((mut stream, url))) = read
                        && parameter(&url, "state") == *state
                    {
                        let _ = stream.write_all(PAGE.as_bytes()).await;
                        return Ok(url);
                    }
                }
            }
        }
    }
}

async fn read_request(mut stream: TcpStream, base: Url) -> Option<(TcpStream, Url)> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let url = base.join(lines.next_line().await.ok()??.split(' ').nth(1)?).ok()?;
    // Closing with the headers unread would reset the connection before the page is shown.
    while !lines.next_line().await.ok()??.is_empty() {}
    Some((stream, url))
}

async fn pasted(page: &str, state: &Option<String>, host: &dyn Host) -> Result<Url, String> {
    let question = "Waiting for the browser. If it is on another machine, it ends on a page that \
                    does not load: paste that page's address.";
    let details = format!("Open this address to sign in:\n{page}");
    let Some(typed) = host.ask(question, &details).await else {
        host.tell(&details);
        return pending().await;
    };
    if typed.trim().is_empty() {
        return Err("the sign-in was cancelled".into());
    }
    let url = Url::parse(typed.trim()).ok().filter(|url| parameter(url, "state") == *state);
    url.ok_or_else(|| "that is not the address that this sign-in ended on; try again".into())
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}
