//! Carries text of any length to every copy of a service, by `NOTIFY` and `LISTEN`.
//!
//! A text goes in pieces, each of them `NUMBER/COUNT TEXT`. They are sent in one transaction, so
//! they arrive together and in order. The number also keeps Postgres from merging equal pieces.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use agent_session::store::StoreError;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_postgres::AsyncMessage;
use tokio_postgres::types::Type;

use crate::address::Address;
use crate::database::Database;

/// A notification must be shorter than 8,000 bytes.
const PIECE_BYTES: usize = 7900;
/// How many texts may wait unread. Later ones are lost.
const BACKLOG: usize = 256;
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// How often the listening connection is tested, and how long it has to answer.
const CHECK_TIME: Duration = Duration::from_secs(10);

/// Postgres lets any role listen and notify on a channel whose name it knows. So the name is random,
/// and is kept in a table, which only the service's role can read.
const NAME: &str = "SELECT name FROM agent_channel";
const NOTIFY: &str = "SELECT count(pg_notify($1, piece)) FROM unnest($2) AS piece";

#[derive(Clone)]
pub(crate) struct Channel {
    database: Database,
    /// Where to listen.
    pub(crate) address: Arc<Address>,
    name: String,
}

impl Channel {
    pub(crate) async fn new(database: Database, address: Arc<Address>) -> Result<Self, StoreError> {
        let name =
            database.query(NAME, &[]).await?.iter().map(|row| row.get::<_, &str>(0)).collect();
        Ok(Self { database, address, name })
    }

    pub(crate) async fn publish(&self, text: &str) -> Result<(), StoreError> {
        let pieces = split(text);
        self.database
            .query(NOTIFY, &[(&self.name, Type::TEXT), (&pieces, Type::TEXT_ARRAY)])
            .await?;
        Ok(())
    }

    /// Listens on a connection of its own, until the stream is dropped.
    pub(crate) fn listen(&self) -> BoxStream<'static, String> {
        let (channel, (texts, mut unread)) = (self.clone(), mpsc::channel(BACKLOG));
        tokio::spawn(async move {
            let keep_listening = async {
                loop {
                    if let Err(error) = channel.listen_once(&texts).await {
                        tracing::warn!(%error, "not listening to the other copies");
                    }
                    sleep(RECONNECT_PAUSE).await;
                }
            };
            tokio::select! {
                () = keep_listening => {}
                () = texts.closed() => {}
            }
        });
        stream::poll_fn(move |cx| unread.poll_recv(cx)).boxed()
    }

    async fn listen_once(
        &self,
        texts: &mpsc::Sender<String>,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let connecting = self.address.config.connect(self.address.tls.clone());
        let (client, mut connection) = timeout(CHECK_TIME, connecting).await??;
        let receive = async {
            let mut text = String::new();
            while let Some(message) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message?
                    && join(&mut text, notification.payload())
                {
                    let _lost_if_full = texts.try_send(std::mem::take(&mut text));
                }
            }
            Ok(())
        };
        let listen = format!("LISTEN {}", self.name);
        let check = async {
            timeout(CHECK_TIME, client.batch_execute(&listen)).await??;
            let _lost_if_full = texts.try_send(String::new());
            // Listening again changes nothing, and finds out a connection that has died in silence.
            loop {
                sleep(CHECK_TIME).await;
                timeout(CHECK_TIME, client.batch_execute(&listen)).await??;
            }
        };
        tokio::select! {
            ended = receive => ended,
            failed = check => failed,
        }
    }
}

fn split(mut text: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        pieces.push(piece);
        text = rest;
    }
    (1..).zip(&pieces).map(|(number, piece)| format!("{number}/{} {piece}", pieces.len())).collect()
}

/// Adds a piece to `text`, and returns whether that is now whole.
fn join(text: &mut String, piece: &str) -> bool {
    let Some((place, piece)) = piece.split_once(' ') else { return false };
    let Some((number, count)) = place.split_once('/') else { return false };
    if number == "1" {
        text.clear();
    }
    text.push_str(piece);
    number == count
}
