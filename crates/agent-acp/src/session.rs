//! One of the editor's sessions: its coder, and the prompt that may be running in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use agent_coder::{
    CancellationToken, Coder, CoderBuilder, CoderError, Person, SessionId, WhichSession,
    async_trait,
};
use agent_session::SessionError;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use crate::files::EditorFiles;
use crate::params::{self, Block, Capabilities};
use crate::person::EditorUser;
use crate::rpc::{Code, Error, Peer};
use crate::turn::{self, Turn};
use crate::view::View;
use crate::{Server, content, controls};

pub(crate) struct Session {
    server: Arc<Server>,
    params: params::Open,
    view: Arc<View>,
    user: EditorUser,
    coder: Mutex<Coder>,
    /// The id of the latest prompt's request.
    request: Mutex<Value>,
    /// What the editor has chosen, by the id of the option.
    choices: Mutex<BTreeMap<String, String>>,
    /// Held by a prompt while it runs.
    between_prompts: tokio::sync::Mutex<BetweenPrompts>,
    _place: OwnedSemaphorePermit,
}

struct BetweenPrompts {
    /// An editor shows no question about a session that it has not been told of. So the coder starts
    /// without a folder's untrusted settings, and the first prompt asks.
    must_ask_about_trust: bool,
    warnings: mpsc::Receiver<String>,
}

/// Answers the question about trust with no, and notes that it came up.
#[derive(Default)]
struct NotYet(Mutex<bool>);

#[async_trait]
impl Person for NotYet {
    async fn confirm(&self, _question: &str, _details: &str) -> bool {
        *self.0.lock() = true;
        false
    }
}

/// Opening and closing.
impl Session {
    pub(crate) async fn open(
        server: Arc<Server>,
        peer: Peer,
        capabilities: Capabilities,
        params: params::Open,
        place: OwnedSemaphorePermit,
    ) -> Result<Arc<Self>, Error> {
        let earlier = params.session_id.as_deref().map(str::parse::<SessionId>).transpose();
        let earlier = earlier.map_err(|why| Code::NotFound.because(why))?;
        let view = Arc::new(View::new(peer, capabilities, params.cwd.clone()));
        let ((user, warnings), not_yet) = (EditorUser::new(view.clone()), NotYet::default());
        let recipe = server.recipe(&params.cwd, &not_yet).await?;
        let coder = start(recipe, earlier, &params, &user, &view).await?;
        view.set_session_id(
            params.session_id.clone().unwrap_or_else(|| coder.session().id().to_string()),
        );
        view.count_earlier_cost(&coder);
        let must_ask_about_trust = not_yet.0.into_inner();
        Ok(Arc::new(Self {
            server,
            params,
            view,
            user,
            coder: coder.into(),
            request: Mutex::default(),
            choices: Mutex::default(),
            between_prompts: BetweenPrompts { must_ask_about_trust, warnings }.into(),
            _place: place,
        }))
    }

    /// Asks about the folder's settings, and starts the coder again with what the answer allows.
    async fn ask_about_trust(
        &self,
        state: &mut BetweenPrompts,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        let asking = self.server.recipe(&self.params.cwd, &self.user);
        let Some(recipe) =
            cancel.run_until_cancelled(asking).await.filter(|_| !cancel.is_cancelled())
        else {
            return Ok(());
        };
        let (recipe, old) = (recipe?, self.coder());
        // Saving keeps the id that the editor knows. If it fails, so does the resume, which says why.
        _ = old.session().save().await;
        _ = old.close().await;
        // The new coder repeats the warnings that still hold.
        while state.warnings.try_recv().is_ok() {}
        let start = |earlier| start(recipe.clone(), earlier, &self.params, &self.user, &self.view);
        let coder = match start(Some(old.session().id())).await {
            Err(CoderError::Session(SessionError::NoStore)) => start(None).await?,
            started => started?,
        };
        *self.coder.lock() = coder.clone();
        let choices = self.choices.lock().clone();
        for (option, value) in choices {
            controls::set(&coder, &option, &value).await?;
        }
        state.must_ask_about_trust = false;
        Ok(())
    }

    pub(crate) async fn close(&self) -> Result<(), CoderError> {
        self.cancel();
        self.coder().close().await
    }

    pub(crate) fn id(&self) -> &str {
        self.view.session_id()
    }

    fn coder(&self) -> Coder {
        self.coder.lock().clone()
    }
}

async fn start(
    mut recipe: CoderBuilder,
    earlier: Option<SessionId>,
    params: &params::Open,
    user: &EditorUser,
    view: &Arc<View>,
) -> Result<Coder, CoderError> {
    for folder in &params.additional_directories {
        recipe = recipe.add_folder(folder);
    }
    for server in &params.mcp_servers {
        recipe = recipe.mcp_server(&server.name, server.entry());
    }
    if let Some(id) = earlier {
        recipe = recipe.resume(WhichSession::Prefix(id));
    }
    if view.capabilities.reads_files {
        recipe = recipe.editor(EditorFiles(view.clone()));
    }
    let coder = recipe.person(user.clone()).start().await?;
    controls::remove_terminal_commands(&coder);
    Ok(coder)
}

/// Prompts.
impl Session {
    /// Fails at once if another prompt is running. One that is cancelled is waited for.
    pub(crate) fn prompt(
        self: Arc<Self>,
        request: Value,
        blocks: Vec<Block>,
    ) -> Result<impl Future<Output = Result<Value, Error>> + use<>, Error> {
        let (text, attached) = content::of_prompt(blocks, &self.params.cwd)?;
        let cancel = self.user.begin_prompt().ok_or_else(busy)?;
        *self.request.lock() = request;
        let ends_prompt = cancel.clone().drop_guard();
        Ok(async move {
            let _ends_prompt = ends_prompt;
            let Some(mut state) = cancel.run_until_cancelled(self.between_prompts.lock()).await
            else {
                return Ok(turn::cancelled());
            };
            let before = (self.controls(), controls::commands(&self.coder()));
            if state.must_ask_about_trust {
                self.ask_about_trust(&mut state, &cancel).await?;
            }
            let (coder, warnings) = (self.coder(), &mut state.warnings);
            let turn = Turn {
                coder: &coder,
                view: &self.view,
                user: &self.user,
                cancel: &cancel,
                warnings,
            };
            let result = turn.run(&text, attached).await;
            self.send_changed_controls(&before.0).await;
            if controls::commands(&coder) != before.1 {
                self.send_commands().await;
            }
            if cancel.is_cancelled() && result.is_err() { Ok(turn::cancelled()) } else { result }
        })
    }

    pub(crate) fn cancel(&self) {
        self.user.cancel_prompt();
    }

    pub(crate) fn cancel_request(&self, request: &Value) {
        if *self.request.lock() == *request {
            self.cancel();
        }
    }

    pub(crate) async fn replay(&self) -> Result<(), Error> {
        let _no_prompt_meanwhile = self.between_prompts.try_lock().map_err(|_| busy())?;
        self.view.replay(&self.coder()).await.map_err(|error| Code::Failed.because(error))
    }
}

fn busy() -> Error {
    Code::InvalidRequest.because("a prompt is running in this session; wait for it, or cancel it")
}

/// Modes, options and commands.
impl Session {
    pub(crate) fn controls(&self) -> Value {
        let coder = self.coder();
        json!({ "modes": controls::modes(&coder), "configOptions": controls::options(&coder) })
    }

    pub(crate) async fn set_option(
        self: Arc<Self>,
        option: String,
        value: String,
    ) -> Result<Value, Error> {
        let before = self.controls();
        controls::set(&self.coder(), &option, &value).await?;
        self.choices.lock().insert(option, value);
        self.send_changed_controls(&before).await;
        Ok(json!({ "configOptions": controls::options(&self.coder()) }))
    }

    pub(crate) async fn send_commands(&self) {
        let commands = json!({ "availableCommands": controls::commands(&self.coder()) });
        self.view.update("available_commands_update", commands).await;
    }

    async fn send_changed_controls(&self, before: &Value) {
        let now = self.controls();
        if now["modes"] != before["modes"] {
            let mode = json!({ "currentModeId": now["modes"]["currentModeId"] });
            self.view.update("current_mode_update", mode).await;
        }
        if now["configOptions"] != before["configOptions"] {
            let options = json!({ "configOptions": now["configOptions"] });
            self.view.update("config_option_update", options).await;
        }
    }
}
