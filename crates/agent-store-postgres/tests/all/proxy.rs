//! A network between the store and the server that a test can break.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_postgres::config::Host;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Network {
    Up,
    /// Connections are closed as soon as they are used.
    Down,
    /// A request gets through, and the connection closes in place of the answer.
    LosesAnswers,
    /// Nothing gets through, and nobody is told.
    Silent,
}

pub(crate) struct Proxy {
    pub(crate) url: String,
    network: watch::Sender<Network>,
}

impl Proxy {
    pub(crate) async fn before(url: &str) -> Self {
        let config: tokio_postgres::Config = url.parse().unwrap();
        let Host::Tcp(host) = &config.get_hosts()[0] else { panic!("the URL must name a host") };
        let server = format!("{host}:{}", config.get_ports()[0]);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let (network, state) = watch::channel(Network::Up);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server.clone(), state.clone()));
            }
        });
        Self { url, network }
    }

    pub(crate) fn set(&self, network: Network) {
        self.network.send_replace(network);
    }
}

async fn relay(
    mut client: TcpStream,
    server: String,
    state: watch::Receiver<Network>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    loop {
        let (mut request, mut answer) = (Vec::with_capacity(4096), Vec::with_capacity(4096));
        let length = tokio::select! {
            read = client.read_buf(&mut request) => read?,
            read = server.read_buf(&mut answer) => read?,
        };
        let network = *state.borrow();
        match network {
            _ if length == 0 => return Ok(()),
            Network::Down => return Ok(()),
            Network::LosesAnswers if !answer.is_empty() => return Ok(()),
            Network::Silent => {}
            Network::Up | Network::LosesAnswers => {
                server.write_all(&request).await?;
                client.write_all(&answer).await?;
            }
        }
    }
}
