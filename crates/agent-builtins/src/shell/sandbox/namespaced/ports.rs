//! Joins the sandbox's loopback to the user's: each port that a command listens on, and each
//! service of the user's that a rule opens.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::client::Clients;
use super::missing::Among;
use super::namespaces::Namespaces;
use super::{SandboxRules, proxy};

/// Nothing announces a new listener, so while a command runs its sockets are counted this often.
const INTERVAL: Duration = Duration::from_millis(200);
/// Reading the tables takes the kernel milliseconds, so with the same counts it is done this rarely.
const QUIET_INTERVAL: Duration = Duration::from_secs(2);
/// How many of the commands' ports are open to the user.
const MAX_PUBLISHED: usize = 32;
/// How many connections one listener serves at once. Further ones wait.
const MAX_CONNECTIONS: usize = 256;
const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// The tasks that serve one port. Dropping them closes it.
type Relay = Vec<AbortOnDropHandle<()>>;

pub(super) struct Ports {
    namespaces: Arc<Namespaces>,
    rules: Arc<dyn SandboxRules>,
    clients: Arc<Clients>,
    relays: Mutex<Relays>,
}

#[derive(Default)]
struct Relays {
    /// Those that listen outside. One is empty while another program has its port.
    published: BTreeMap<u16, Relay>,
    /// Those that listen inside.
    services: BTreeMap<u16, Relay>,
}

impl Ports {
    pub(super) fn new(
        namespaces: Arc<Namespaces>,
        rules: Arc<dyn SandboxRules>,
        clients: Arc<Clients>,
    ) -> Self {
        Self { namespaces, rules, clients, relays: Mutex::default() }
    }

    /// Keeps the relays current. While no command runs, no timer does.
    pub(super) async fn follow(self: Arc<Self>) {
        let (mut counts, mut read_at) = (self.count_sockets(), Instant::now());
        loop {
            self.clients.wait_for_any().await;
            sleep(INTERVAL).await;
            let (this, clients) = (self.clone(), self.clients.all());
            let earlier = std::mem::replace(&mut counts, self.count_sockets());
            let is_due = counts != earlier || read_at.elapsed() > QUIET_INTERVAL;
            if is_due {
                read_at = Instant::now();
            }
            let _ = spawn_blocking(move || {
                if is_due {
                    this.open_local_services();
                    this.publish();
                }
                clients.iter().for_each(|it| it.set_aside(Among::PartsOfGit));
            })
            .await;
            if self.clients.all().is_empty() {
                self.relays.lock().published.clear();
            }
        }
    }

    /// The number of TCP sockets inside, for each address family. A row is `TCP: inuse 3 ...`.
    fn count_sockets(&self) -> Vec<String> {
        let text = read_anew(&self.namespaces.socket_counts);
        let rows = text.lines().filter(|row| row.starts_with("TCP"));
        rows.filter_map(|row| row.split_whitespace().nth(2)).map(String::from).collect()
    }

    /// A port is taken inside only while its service runs, since the same rule may be meant for a
    /// server that a command starts. This blocks.
    pub(super) fn open_local_services(&self) {
        let ports = self.rules.local_ports();
        let mut relays = self.relays.lock();
        let tables =
            ["/proc/self/net/tcp", "/proc/self/net/tcp6"].into_iter().filter(|_| !ports.is_empty());
        let mut running = listeners(&tables.flat_map(File::open).collect::<Vec<_>>());
        running.retain(|port, _| ports.contains(port) && !relays.published.contains_key(port));
        relays.services.retain(|port, relay| running.contains_key(port) && !relay.is_empty());
        for (port, service) in running {
            let service = if service.ip().is_loopback() {
                service
            } else {
                (Ipv4Addr::LOCALHOST, port).into()
            };
            let listen = |address| self.namespaces.listen(address);
            relays
                .services
                .entry(port)
                .or_insert_with(|| relay(port, listen, move || TcpStream::connect(service)));
        }
    }

    /// Whether `address`, on the user's loopback, leads to a command's server.
    pub(super) fn is_published(&self, address: SocketAddr) -> bool {
        let listening = self.relays.lock().published.get(&address.port()).map_or(0, Vec::len);
        LOOPBACKS[..listening].contains(&address.ip())
    }

    fn publish(&self) {
        let mut relays = self.relays.lock();
        let mut servers = listeners(&self.namespaces.socket_tables);
        let is_ours = |port: &u16| relays.services.get(port).is_some_and(|it| !it.is_empty());
        servers.retain(|port, _| *port != proxy::ADDRESS.port() && !is_ours(port));
        relays.published.retain(|port, _| servers.contains_key(port));
        for (port, server) in servers.into_iter().take(MAX_PUBLISHED) {
            let namespaces = self.namespaces.clone();
            let open =
                || relay(port, listen_outside, move || connect_inside(namespaces.clone(), server));
            match relays.published.entry(port) {
                Entry::Occupied(entry) if entry.get().is_empty() => *entry.into_mut() = open(),
                Entry::Occupied(_) => {}
                Entry::Vacant(entry) => {
                    if entry.insert(open()).is_empty() {
                        let note = format!(
                            "[Port {port} is taken on the user's machine, so they cannot reach a server on it.]"
                        );
                        self.clients.all().iter().for_each(|it| it.capture.note(note.clone()));
                    }
                }
            }
        }
    }
}

fn listen_outside(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(MAX_CONNECTIONS as u32)
}

async fn connect_inside(namespaces: Arc<Namespaces>, server: SocketAddr) -> io::Result<TcpStream> {
    spawn_blocking(move || namespaces.socket_for(server)).await??.connect(server).await
}

/// Listens on `port` of both loopback addresses, and joins each connection to a new one. If IPv4 is
/// taken it leaves IPv6 alone, or `localhost` would lead away from the program that has it.
fn relay<F>(
    port: u16,
    listen: impl Fn(SocketAddr) -> io::Result<TcpListener>,
    connect: impl Fn() -> F + Clone + Send + 'static,
) -> Relay
where
    F: Future<Output = io::Result<TcpStream>> + Send + 'static,
{
    let join = move |mut near: TcpStream| {
        let far = connect();
        async move {
            let Ok(mut far) = far.await else { return };
            let _ = far.set_nodelay(true);
            let _ = copy_bidirectional(&mut near, &mut far).await;
        }
    };
    let listeners = LOOPBACKS.into_iter().map_while(|ip| listen((ip, port).into()).ok());
    listeners
        .map(|it| AbortOnDropHandle::new(tokio::spawn(accept_each(it, join.clone()))))
        .collect()
}

/// Serves connections until it is dropped, which ends them too.
pub(super) async fn accept_each<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut open = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = open.join_next() => {}
            accepted = listener.accept(), if open.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    open.spawn(serve(stream));
                }
                // Descriptors have run out, and trying again at once would spin.
                Err(_) => sleep(INTERVAL).await,
            },
        }
    }
}

fn read_anew(files: &[File]) -> String {
    let mut text = String::new();
    for mut file in files.iter().rev() {
        let _ = file.rewind().and_then(|()| file.read_to_string(&mut text));
    }
    text
}

/// For each port that is listened on, an address to connect to.
fn listeners(tables: &[File]) -> BTreeMap<u16, SocketAddr> {
    let text = read_anew(tables);
    text.lines().filter_map(parse_listener).map(|address| (address.port(), address)).collect()
}

/// A row is `N: ADDRESS:PORT PEER STATE ...` in hexadecimal, an address being little-endian words.
fn parse_listener(row: &str) -> Option<SocketAddr> {
    const LISTENING: &str = "0A";
    let mut fields = row.split_whitespace();
    let (address, port) = fields.nth(1)?.split_once(':')?;
    fields.nth(1).filter(|state| *state == LISTENING)?;
    let number = u128::from_str_radix(address, 16).ok()?;
    let mut bytes = number.to_be_bytes();
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    let ip = match (address.len(), number) {
        (8, 0) => LOOPBACKS[0],
        (_, 0) => LOOPBACKS[1],
        (8, _) => IpAddr::from(*bytes.last_chunk::<4>()?),
        _ => IpAddr::from(bytes).to_canonical(),
    };
    Some((ip, u16::from_str_radix(port, 16).ok()?).into())
}
