//! The floor: it sends a growing body, copies the reply out, and reads the next file. It parses no
//! JSON, saves nothing and checks nothing.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

/// When this is set, the benchmark's own binary runs as the floor.
pub(crate) const ADDRESS_VARIABLE: &str = "BENCH_FLOOR_ADDRESS";

pub(crate) fn run(address: &str) {
    let mut server = TcpStream::connect(address).unwrap();
    server.set_nodelay(true).unwrap();
    let mut lines =
        BufReader::with_capacity(1 << 16, server.try_clone().unwrap()).lines().map(Result::unwrap);
    let (mut body, mut answer) = (b"Go.".to_vec(), String::new());
    let mut files_read = 0;
    while answer.is_empty() {
        server
            .write_all(
                format!("POST / HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(),
            )
            .unwrap();
        server.write_all(&body).unwrap();
        for line in lines.by_ref().take_while(|line| line != "0") {
            if let Some((_, text)) = line.split_once("\"content\":") {
                answer += text.trim_end_matches(['}', ']']);
            } else if let Some((_, fragment)) = line.split_once("\"arguments\":") {
                body.extend(fragment.trim_end_matches(['}', ']']).as_bytes());
            }
        }
        if answer.is_empty() {
            body.extend(std::fs::read(format!("{files_read}.txt")).unwrap());
            files_read += 1;
        }
    }
    print!("{answer}");
}
