//! The protocol's methods, and the table of open sessions that they act on.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use agent_coder::CoderError;
use agent_session::SessionError;
use agent_session::store::{StoreError, Summary};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, ready};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::params::{self, Capabilities};
use crate::rpc::{Code, Error, Peer, Unparsed};
use crate::session::Session;
use crate::{Server, controls};

const PROTOCOL_VERSION: u16 = 1;
const MAX_OPEN_SESSIONS: usize = 256;
const SESSIONS_PER_PAGE: usize = 100;
const HOW_TO_LOG_IN: &str = "Run `agent --login` in a terminal, then try again";

pub(crate) struct Methods {
    server: Arc<Server>,
    peer: Peer,
    capabilities: Mutex<Capabilities>,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    /// Each session holds a permit, from before it opens until it is dropped.
    places: Arc<Semaphore>,
}

pub(crate) struct Answer {
    pub(crate) result: Value,
    /// An editor takes updates about a new session only once it has the result.
    pub(crate) opened: Option<Arc<Session>>,
}

/// What is left to do before a request has its answer.
type Work = BoxFuture<'static, Result<Answer, Error>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Opening {
    New,
    /// With its history replayed.
    Load,
    Resume,
}

impl Methods {
    pub(crate) fn new(server: Server, peer: Peer) -> Self {
        Self {
            server: server.into(),
            peer,
            capabilities: Mutex::default(),
            sessions: Mutex::default(),
            places: Semaphore::new(MAX_OPEN_SESSIONS).into(),
        }
    }

    /// This does at once what the next message may rely on: a cancel must find the prompt before it.
    pub(crate) fn on_request(
        self: &Arc<Self>,
        id: &Value,
        method: &str,
        params: Unparsed,
    ) -> Result<Work, Error> {
        let this = self.clone();
        Ok(match method {
            "initialize" => work(ready(Ok(self.initialize(params.parse()?)))),
            // The key is saved by another process, and each new session looks for it afresh.
            "authenticate" => work(ready(Ok(json!({})))),
            "session/new" => this.open(params.parse()?, Opening::New).boxed(),
            "session/load" => this.open(params.parse()?, Opening::Load).boxed(),
            "session/resume" => this.open(params.parse()?, Opening::Resume).boxed(),
            "session/list" => work(this.list(params.parse()?)),
            "session/close" => {
                let params::InSession { session_id } = params.parse()?;
                let session = self.session(&session_id)?;
                self.sessions.lock().remove(&session_id);
                work(async move { Ok(session.close().await.map(|()| json!({}))?) })
            }
            "session/prompt" => {
                let params::Prompt { session_id, prompt } = params.parse()?;
                work(self.session(&session_id)?.prompt(id.clone(), prompt)?)
            }
            "session/set_mode" => {
                let params::SetMode { session_id, mode_id } = params.parse()?;
                let setting = self.session(&session_id)?.set_option(controls::MODE.into(), mode_id);
                work(async { setting.await.map(|_| json!({})) })
            }
            "session/set_config_option" => {
                let params::SetOption { session_id, config_id, value } = params.parse()?;
                work(self.session(&session_id)?.set_option(config_id, value))
            }
            _ => return Err(Code::UnknownMethod.because(format!("there is no method `{method}`"))),
        })
    }

    /// A notification has no response, so its error goes unreported.
    pub(crate) fn on_notification(&self, method: &str, params: Unparsed) -> Result<(), Error> {
        match method {
            "session/cancel" => {
                self.session(&params.parse::<params::InSession>()?.session_id)?.cancel()
            }
            "$/cancel_request" => {
                let params::CancelRequest { request_id } = params.parse()?;
                self.sessions
                    .lock()
                    .values()
                    .for_each(|session| session.cancel_request(&request_id));
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) async fn close_sessions(&self) -> Vec<CoderError> {
        let sessions = std::mem::take(&mut *self.sessions.lock());
        let closed = join_all(sessions.values().map(|session| session.close())).await;
        closed.into_iter().filter_map(Result::err).collect()
    }

    fn initialize(&self, params: params::Initialize) -> Value {
        let capabilities = Capabilities::from(params);
        *self.capabilities.lock() = capabilities;
        let mut login =
            json!({ "id": "login", "name": "Save an API key", "description": HOW_TO_LOG_IN });
        if capabilities.logs_in_by_terminal {
            (login["type"], login["args"]) = (json!("terminal"), json!(["--login"]));
        }
        json!({
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": { "name": "agent", "version": env!("CARGO_PKG_VERSION") },
            "authMethods": [login],
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": { "image": true, "embeddedContext": true },
                "mcpCapabilities": { "http": true, "sse": true },
                "sessionCapabilities": { "list": {}, "resume": {}, "close": {}, "additionalDirectories": {} },
            },
        })
    }

    async fn open(
        self: Arc<Self>,
        mut params: params::Open,
        opening: Opening,
    ) -> Result<Answer, Error> {
        check_is_absolute(&params.cwd)?;
        match (opening, &params.session_id) {
            (Opening::New, _) => params.session_id = None,
            (_, None) => return Err(Code::InvalidParams.because("give the `sessionId`")),
            _ => {}
        }
        let session = match params.session_id.as_deref().and_then(|id| self.session(id).ok()) {
            Some(open) => open,
            None => {
                let full = |_| {
                    Code::Failed
                        .because(format!("{MAX_OPEN_SESSIONS} sessions are open; close one"))
                };
                let place = self.places.clone().try_acquire_owned().map_err(full)?;
                let (server, capabilities) = (self.server.clone(), *self.capabilities.lock());
                let session =
                    Session::open(server, self.peer.clone(), capabilities, params, place).await?;
                self.sessions.lock().insert(session.id().into(), session.clone());
                session
            }
        };
        let mut result = session.controls();
        match opening {
            Opening::New => result["sessionId"] = session.id().into(),
            Opening::Load => session.replay().await?,
            Opening::Resume => {}
        }
        Ok(Answer { result, opened: Some(session) })
    }

    /// The cursor is the number of sessions on the pages before.
    async fn list(self: Arc<Self>, params: params::List) -> Result<Value, Error> {
        let bad_cursor =
            |_| Code::InvalidParams.because("the cursor is not one that was given out");
        let start =
            params.cursor.map_or(Ok(0), |it| it.parse::<u32>()).map_err(bad_cursor)? as usize;
        let mut all = match &params.cwd {
            Some(folder) => {
                check_is_absolute(folder)?;
                self.server.saved_sessions(folder)?.list(start + SESSIONS_PER_PAGE + 1).await?
            }
            None => self.server.saved_sessions("/".as_ref())?.list_all(usize::MAX).await?,
        };
        // A sub-agent's log belongs to a session, not to a folder.
        all.retain(|summary| Path::new(&summary.header.owner).is_absolute());
        let describe = |Summary { header, updated, .. }: &Summary| {
            let updated = jiff::Timestamp::from_millisecond(updated.as_millis() as i64).ok();
            json!({
                "sessionId": header.id,
                "cwd": header.owner,
                "title": header.title,
                "updatedAt": updated.map(|time| time.to_string()),
            })
        };
        let page: Vec<_> = all.iter().skip(start).take(SESSIONS_PER_PAGE).map(describe).collect();
        let mut result = json!({ "sessions": page });
        if all.len() > start + SESSIONS_PER_PAGE {
            result["nextCursor"] = (start + SESSIONS_PER_PAGE).to_string().into();
        }
        Ok(result)
    }

    fn session(&self, id: &str) -> Result<Arc<Session>, Error> {
        let unknown = || {
            Code::NotFound
                .because(format!("no session `{id}` is open; load it, or start a new one"))
        };
        self.sessions.lock().get(id).cloned().ok_or_else(unknown)
    }
}

fn work(result: impl Future<Output = Result<Value, Error>> + Send + 'static) -> Work {
    async { Ok(Answer { result: result.await?, opened: None }) }.boxed()
}

fn check_is_absolute(folder: &Path) -> Result<(), Error> {
    match folder.is_absolute() {
        true => Ok(()),
        false => Err(Code::InvalidParams.because("`cwd` must be an absolute path")),
    }
}

impl From<CoderError> for Error {
    fn from(error: CoderError) -> Self {
        match error {
            _ if error.needs_login() => {
                Code::NeedsLogin.because(format!("{HOW_TO_LOG_IN}: {error}"))
            }
            CoderError::Session(SessionError::Store(StoreError::NotFound(_))) => {
                Code::NotFound.because(error)
            }
            CoderError::Folder { .. } => Code::InvalidParams.because(error),
            _ => Code::Failed.because(error),
        }
    }
}
