//! The sandbox's proxy, on Linux. An input is all that a command sends it. Every connection is
//! refused, so nothing reaches a network.
#![no_main]

use std::net::IpAddr;
use std::sync::LazyLock;

use agent_builtins::{Connection, Shell};
use agent_fuzz::{block_on, scratch_folder};

static SHELL: LazyLock<Shell> = LazyLock::new(|| Shell::new(scratch_folder(), [("PATH", "")]));

libfuzzer_sys::fuzz_target!(|requests: &[u8]| {
    let (responses, connections) = block_on(SHELL.ask_proxy(requests));
    let responses = String::from_utf8(responses).unwrap();
    let status_lines = responses.lines().filter(|line| line.starts_with("HTTP/1."));
    let statuses: Vec<&str> = status_lines.filter_map(|line| line.split(' ').nth(1)).collect();
    assert!(!statuses.iter().any(|it| it.starts_with('2')), "nothing may succeed: {responses}");
    let refusals = statuses.iter().filter(|it| **it == "403").count();
    assert_eq!(refusals, connections.len(), "each refusal is passed on: {responses}");

    connections.iter().for_each(check_has_one_spelling);
    if let (Some(&"403"), Some(port)) = (statuses.first(), first_tunnels_port(requests)) {
        assert_eq!(u64::from(connections[0].port), port, "the port is the one that was asked for");
    }
});

/// A rule names a host in one way, so no other may reach the rules.
fn check_has_one_spelling(connection: &Connection) {
    let Connection { host, port, private_name, .. } = connection;
    assert!(host.bytes().all(|it| it.is_ascii_graphic() && !it.is_ascii_uppercase()), "{host:?}");
    assert!(!host.is_empty() && !host.ends_with('.'), "{host:?}");
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    if host == "localhost" || address.is_ok_and(|it| it.to_canonical().is_loopback()) {
        assert!(private_name.is_some(), "{host} is this machine");
    }
    let again = format!("CONNECT {host}:{port} HTTP/1.1\r\n\r\n");
    let (_, judged) = block_on(SHELL.ask_proxy(again.as_bytes()));
    assert!(judged.iter().all(|it| it == connection), "{connection:?} became {judged:?}");
}

fn first_tunnels_port(requests: &[u8]) -> Option<u64> {
    let target = requests.strip_prefix(b"CONNECT ")?.split(|byte| *byte == b' ').next()?;
    let target = str::from_utf8(target).ok().filter(|it| !it.contains(['/', '?', '#']))?;
    target.rsplit_once(':')?.1.parse().ok()
}
