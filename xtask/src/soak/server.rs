//! HTTP on loopback. It hands each request to the worker, which decides what to answer and when.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::thread;

use super::agent::Sign;
use crate::http_request;

/// It listens until it is dropped.
pub(super) struct Server {
    address: SocketAddr,
    is_closed: Arc<AtomicBool>,
}

/// A request that waits for its response. The agent may have gone, so errors in writing are ignored.
pub(super) struct Exchange {
    pub(super) body: String,
    connection: TcpStream,
}

impl Server {
    pub(super) fn start(signs: Sender<Sign>) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let server = Self { address: listener.local_addr()?, is_closed: Arc::default() };
        let is_closed = server.is_closed.clone();
        thread::spawn(move || {
            let connections = listener.incoming().take_while(|_| !is_closed.load(Ordering::SeqCst));
            for connection in connections.flatten() {
                let signs = signs.clone();
                thread::spawn(move || read_requests(&connection, &signs));
            }
        });
        Ok(server)
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // Wakes the thread that waits for a connection.
        let _ = TcpStream::connect(self.address);
    }
}

fn read_requests(connection: &TcpStream, signs: &Sender<Sign>) -> Option<()> {
    connection.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(connection);
    loop {
        let body = http_request::read_body(&mut reader)?;
        // Bytes that are not UTF-8 become a body that is not JSON, and so are counted.
        let body = String::from_utf8(body).unwrap_or_default();
        signs
            .send(Sign::Request(Exchange { body, connection: connection.try_clone().ok()? }))
            .ok()?;
    }
}

impl Exchange {
    pub(super) fn refuse(mut self, status: u16, code: &str) {
        let body = format!(r#"{{"error":{{"code":"{code}","message":"{code}"}}}}"#);
        self.respond(status, "content-type: application/json", body.len(), body.as_bytes());
    }

    pub(super) fn refuse_for_an_hour(mut self) {
        self.respond(503, "retry-after: 3600", 0, b"");
    }

    pub(super) fn stream(mut self, events: &str) {
        self.stream_part(events, events.len());
    }

    /// Sends the first `length` bytes of `events`, and leaves the agent waiting for the rest.
    pub(super) fn stream_part(&mut self, events: &str, length: usize) {
        self.respond(
            200,
            "content-type: text/event-stream",
            events.len(),
            &events.as_bytes()[..length],
        );
    }

    pub(super) fn stream_rest(mut self, events: &str, sent: usize) {
        let _ = self.connection.write_all(&events.as_bytes()[sent..]);
    }

    pub(super) fn hang_up(self) {
        let _ = self.connection.shutdown(Shutdown::Both);
    }

    fn respond(&mut self, status: u16, header: &str, length: usize, body: &[u8]) {
        let head =
            format!("HTTP/1.1 {status} Soak\r\n{header}\r\ncontent-length: {length}\r\n\r\n");
        let _ = self.connection.write_all(&[head.as_bytes(), body].concat());
    }
}
