//! What the manual says of the sandbox's network. Every server here is the test's own, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use agent_coder::{Approval, ApprovalRequest, Ending, Mode, Person, StopReason, async_trait};
use parking_lot::Mutex;
use serde_json::json;

use crate::place::{Place, call};
use crate::sandbox::{auto, inside, place};

/// Defines `ask LINE`, which sends a request to the sandbox's proxy and prints the answer.
const CLIENT: &str = r#"at=${http_proxy#http://}
connect() { exec 3<>/dev/tcp/${at%:*}/${at#*:}; }
ask() { connect; printf '%s HTTP/1.1\r\nConnection: close\r\n\r\n' "$1" >&3; cat <&3; }
tunnel() { connect; printf 'CONNECT %s HTTP/1.1\r\n\r\n' $1 >&3; read -r status <&3; echo $status
    while read -r line <&3 && [ ${#line} -gt 1 ]; do :; done
    case $status in *200*) printf 'inner\r\n\r\n' >&3; cat <&3; esac; }
"#;

/// Answers any request with "a-package", also as a proxy, and keeps each request's head. Only
/// `/moved` redirects.
struct Server {
    port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, heads) =
            (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<_>>>::default());
        let seen = heads.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                loop {
                    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    let head = lines.take_while(|it| !it.is_empty()).collect::<Vec<_>>().join("\n");
                    seen.lock().push(head.clone());
                    if head.starts_with("GET /moved") {
                        let moved =
                            "HTTP/1.1 302 Found\r\nlocation: /\r\nconnection: close\r\n\r\n";
                        stream.write_all(moved.as_bytes()).unwrap();
                    }
                    if !head.starts_with("CONNECT") {
                        break;
                    }
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                }
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\na-package");
            }
        });
        Self { port, heads }
    }

    fn as_proxy_of(place: &mut Place) -> Self {
        let server = Self::start();
        let url = format!("http://user:word@127.0.0.1:{}", server.port);
        place.variables.extend([("HTTP_PROXY", url.clone()), ("https_proxy", url)]);
        server
    }
}

/// Gives one answer, after a while, and counts the questions.
#[derive(Clone)]
struct Answers(Approval, Duration, Arc<Mutex<usize>>);

#[async_trait]
impl Person for Answers {
    async fn approve(&self, _: &ApprovalRequest) -> Approval {
        *self.2.lock() += 1;
        tokio::time::sleep(self.1).await;
        self.0.clone()
    }
}

#[tokio::test]
async fn a_rule_opens_a_host_through_the_users_proxy() {
    let Some(mut place) = place() else { return };
    let proxy = Server::as_proxy_of(&mut place);
    let coder = auto(&place).allow("fetch(a.test)".parse().unwrap()).start().await.unwrap();
    let text =
        inside(&place, &coder, &format!("{CLIENT} ask 'GET http://a.test/x'; tunnel a.test:443"))
            .await;
    assert_eq!(text.matches("a-package").count(), 2, "{text}");
    let heads = proxy.heads.lock().clone();
    assert!(
        heads[0].starts_with("GET http://a.test/x ") && heads[1].starts_with("CONNECT a.test:443 "),
        "{heads:?}"
    );
    assert!(heads[..2].iter().all(|head| head.contains("dXNlcjp3b3Jk")), "{heads:?}");
}

#[tokio::test]
async fn a_connection_to_the_proxy_ends_with_its_first_response() {
    let Some(place) = place() else { return };
    let coder = auto(&place).start().await.unwrap();
    let requests = r"GET / HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nConnection: close\r\n\r\n";
    let script = format!("{CLIENT} connect; cat <<< $'{requests}' >&3; cat <&3");
    let text = inside(&place, &coder, &script).await;
    assert_eq!(text.matches("This is the sandbox's proxy").count(), 1, "{text}");
    assert!(text.contains("connection: close"), "{text}");
}

#[tokio::test]
async fn the_users_proxy_may_speak_socks() {
    let Some(mut place) = place() else { return };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    place.variables.push(("ALL_PROXY", format!("socks5://{}", listener.local_addr().unwrap())));
    let proxy = std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        let mut exchange = |length, answer: &[u8]| {
            let mut heard = vec![0; length];
            stream.read_exact(&mut heard).and_then(|()| stream.write_all(answer)).unwrap();
            heard
        };
        exchange(3, &[5, 0]);
        let target = exchange(13, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
        exchange(9, b"a-package");
        target
    });
    let coder = auto(&place).allow("fetch(a.test)".parse().unwrap()).start().await.unwrap();
    let text = inside(&place, &coder, &format!("{CLIENT} tunnel a.test:443")).await;
    assert!(text.contains("a-package"), "{text}");
    assert_eq!(&proxy.join().unwrap()[5..], b"a.test\x01\xbb");
}

#[tokio::test]
async fn with_nobody_to_ask_a_host_is_refused_and_named_and_blocks_the_turn() {
    let Some(mut place) = place() else { return };
    let proxy = Server::as_proxy_of(&mut place);
    let coder = auto(&place).deny("fetch(b.test)".parse().unwrap()).start().await.unwrap();
    let text = inside(&place, &coder, &format!("{CLIENT} tunnel a.test:443 > /dev/null")).await;
    assert!(text.contains("refused a connection to a.test:443"), "{text}");
    assert_eq!(coder.unapproved()[0].rules, ["fetch(a.test)".parse().unwrap()]);
    assert_eq!(coder.ending(StopReason::Completed), Ending::Blocked);

    let text = inside(&place, &coder, &format!("{CLIENT} tunnel b.test:443")).await;
    assert!(text.contains("403") && text.contains("fetch(b.test) forbids"), "{text}");
    assert!(coder.unapproved().is_empty() && proxy.heads.lock().is_empty());
}

#[tokio::test]
async fn an_answer_holds_for_one_command_or_for_good() {
    for (answer, questions, packages) in
        [(Approval::Once, 2, 3), (Approval::Always, 1, 3), (Approval::No("".into()), 2, 0)]
    {
        let Some(mut place) = place() else { return };
        Server::as_proxy_of(&mut place);
        let person = Answers(answer, Duration::ZERO, Arc::default());
        let coder = auto(&place).person(person.clone()).start().await.unwrap();
        for _ in 0..2 {
            let script =
                format!("{CLIENT} tunnel a.test:443 & tunnel a.test:443; wait; tunnel a.test:443");
            let text = inside(&place, &coder, &script).await;
            assert_eq!(text.matches("a-package").count(), packages, "{text}");
        }
        assert_eq!(*person.2.lock(), questions);
    }
}

#[tokio::test]
async fn a_commands_time_stands_still_while_the_user_thinks() {
    let Some(mut place) = place() else { return };
    Server::as_proxy_of(&mut place);
    let person = Answers(Approval::Once, Duration::from_millis(3100), Arc::default());
    let coder = auto(&place).person(person).start().await.unwrap();
    place.put("get.sh", &format!("{CLIENT} tunnel a.test:443"));
    let text = call(&coder, "bash", json!({"command": "bash get.sh", "timeout_s": 3})).await.text();
    assert!(text.ends_with("a-package\n[exit status 0]"), "{text}");
}

#[tokio::test]
async fn a_service_of_the_users_is_reached_only_by_a_rule_that_names_it() {
    let Some(place) = place() else { return };
    let service = Server::start();
    let port = service.port;
    let directly = format!("exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'hello\\n\\n' >&3; cat <&3");
    let coder = auto(&place).allow("fetch(*)".parse().unwrap()).start().await.unwrap();
    inside(&place, &coder, &directly).await;
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        let text = inside(&place, &coder, &format!("{CLIENT} tunnel {host}:{port}")).await;
        assert!(text.contains("403") && text.contains("private address"), "{text}");
    }
    assert!(service.heads.lock().is_empty());

    let coder = auto(&place)
        .allow(format!("fetch(127.0.0.1:{port})").parse().unwrap())
        .start()
        .await
        .unwrap();
    let text = inside(
        &place,
        &coder,
        &format!("{directly}\n{CLIENT} ask 'GET http://127.0.0.1:{port}/x'"),
    )
    .await;
    assert_eq!(text.matches("a-package").count(), 2, "{text}");
    assert!(service.heads.lock()[1].starts_with("GET /x "));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_is_reached_by_the_next_command_and_the_user_but_not_by_another_coder() {
    let Some(place) = place() else { return };
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    // A rule for the port must not keep the server from taking it.
    let coder = auto(&place)
        .allow(format!("fetch(localhost:{port})").parse().unwrap())
        .start()
        .await
        .unwrap();
    let serve = format!(
        "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => q(127.0.0.1:{port}), Listen => 9); print {{$s->accept}} q(page) while 1'"
    );
    call(&coder, "bash", json!({"command": serve, "background": true})).await;
    let get = format!("cat < /dev/tcp/127.0.0.1/{port}");
    let text =
        inside(&place, &coder, &format!("until {get}; do sleep .05; done 2> /dev/null")).await;
    assert!(text.starts_with("page"), "{text}");

    let mut page = String::new();
    wait_until(|| {
        TcpStream::connect(("127.0.0.1", port))
            .and_then(|mut it| it.read_to_string(&mut page))
            .is_ok()
    });
    assert_eq!(page, "page");
    let other = auto(&place).start().await.unwrap();
    assert!(inside(&place, &other, &get).await.contains("Connection refused"));
    coder.close().await.unwrap();
    wait_until(|| TcpListener::bind(("127.0.0.1", port)).is_ok());
}

#[tokio::test(flavor = "multi_thread")]
async fn fetch_reaches_a_commands_server_unasked_but_not_one_that_had_the_port_first() {
    let Some(place) = place() else { return };
    let users = Server::start();
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let coder = auto(&place).start().await.unwrap();
    let serve = format!(
        r"perl -MIO::Socket::INET -e '($t, $s) = map {{ IO::Socket::INET->new(LocalAddr => qq(127.0.0.1:$_), Listen => 9) }} {}, {free}; $t or die;
          while ($c = $s->accept) {{ 1 while length(<$c>) > 2; print $c qq(HTTP/1.0 200 OK\r\n\r\nown page); close $c }}'",
        users.port
    );
    place.put("serve.sh", &serve);
    call(&coder, "bash", json!({"command": "bash serve.sh", "background": true})).await;
    wait_until(|| TcpStream::connect(("127.0.0.1", free)).is_ok());

    let fetch = |port| call(&coder, "fetch", json!({"url": format!("http://127.0.0.1:{port}/")}));
    let text = fetch(free).await.text();
    assert!(text.contains("own page"), "{text}");
    let text = fetch(users.port).await.text();
    assert!(text.contains("needs approval") && users.heads.lock().is_empty(), "{text}");
}

#[tokio::test]
async fn a_yes_lets_one_fetch_reach_a_local_server_but_a_mode_does_not() {
    let (place, server) = (Place::new(false), Server::start());
    let url = json!({"url": format!("http://127.0.0.1:{}/moved", server.port)});
    let person = Answers(Approval::Once, Duration::ZERO, Arc::default());
    let coder = place.builder().person(person.clone()).start().await.unwrap();
    for (mode, words) in [(Mode::Ask, "a-package"), (Mode::Bypass, "Not fetched")] {
        coder.set_mode(mode);
        let text = call(&coder, "fetch", url.clone()).await.text();
        assert!(text.contains(words), "{text}");
        assert_eq!((*person.2.lock(), server.heads.lock().len()), (1, 2));
    }
}

#[tokio::test]
async fn a_hook_that_allows_fetch_does_not_open_a_local_address() {
    let (place, server) = (Place::new(true), Server::start());
    let allow = r#"echo '{"hookSpecificOutput":{"permissionDecision":"allow"}}'"#;
    let hooks = format!("hooks.PreToolUse = [{{ hooks = [{{ command = {allow:?} }}] }}]");
    place.put("../home/.config/agent/config.toml", &hooks);
    let person = Answers(Approval::Once, Duration::ZERO, Arc::default());
    let coder = place.builder().mode(Mode::Ask).person(person.clone()).start().await.unwrap();
    let url = json!({"url": format!("http://127.0.0.1:{}/", server.port)});
    let text = call(&coder, "fetch", url).await.text();
    assert!(text.contains("Not fetched"), "{text}");
    assert_eq!((*person.2.lock(), server.heads.lock().len()), (0, 0));
}

#[tokio::test]
async fn the_model_is_told_if_a_servers_port_is_taken_outside() {
    let Some(place) = place() else { return };
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let coder = auto(&place).start().await.unwrap();
    let serve = format!(
        "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => q(127.0.0.1:{port}), Listen => 9); sleep'"
    );
    call(&coder, "bash", json!({"command": serve, "background": true})).await;
    for _ in 0..300 {
        let wait = json!({"id": 1, "action": "wait", "timeout_s": 0.2});
        if call(&coder, "job", wait).await.text().contains(&format!("Port {port} is taken")) {
            return;
        }
    }
    panic!("no result said that the port is taken");
}

/// Nothing announces that a port has opened or closed.
fn wait_until(mut holds: impl FnMut() -> bool) {
    let has_held = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(20));
        holds()
    });
    assert!(has_held);
}
