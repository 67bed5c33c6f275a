//! A project and a home folder, and a model that makes whatever call the prompt spells out.

use std::fs;
use std::path::PathBuf;

use agent_coder::providers::{Scripted, Step};
use agent_coder::{
    Coder, CoderBuilder, Config, Environment, Event, Request, Settings, Source, ToolResult,
};
use agent_config::Trust;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const KEY: &str = "sk-test-0123456789";

pub(crate) struct Place {
    _root: TempDir,
    pub(crate) project: PathBuf,
    pub(crate) home: PathBuf,
    /// More variables for the `Config`.
    pub(crate) variables: Vec<(&'static str, String)>,
    has_config: bool,
}

impl Place {
    pub(crate) fn new(has_config: bool) -> Self {
        Self::within(tempfile::tempdir().unwrap(), has_config)
    }

    pub(crate) fn within(root: TempDir, has_config: bool) -> Self {
        let real = root.path().canonicalize().unwrap();
        let (project, home) = (real.join("project"), real.join("home"));
        [&project, &home].into_iter().try_for_each(fs::create_dir).unwrap();
        Self { _root: root, project, home, variables: Vec::new(), has_config }
    }

    /// One place whose coder has no `Config`, and one whose coder has.
    pub(crate) fn both_ways() -> [Self; 2] {
        [false, true].map(Self::new)
    }

    pub(crate) fn put(&self, name: &str, text: &str) {
        let path = self.project.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.project.join(name)).ok()
    }

    pub(crate) fn environment(&self) -> Environment {
        let (path, home) = (std::env::var("PATH").unwrap(), self.home.to_str().unwrap());
        let more = self.variables.iter().map(|(name, value)| (*name, &**value));
        Environment::new(
            [("PATH", &*path), ("HOME", home), ("OPENAI_API_KEY", KEY)].into_iter().chain(more),
        )
    }

    pub(crate) fn builder(&self) -> CoderBuilder {
        let builder = Coder::builder(&self.project).provider(scripted());
        if !self.has_config {
            return builder;
        }
        let (environment, flags) = (self.environment(), Settings::default());
        builder.config(Config::load(&self.project, environment, flags, |_| Trust::Refused).unwrap())
    }
}

pub(crate) fn scripted() -> Scripted {
    Scripted::from_fn(model)
}

pub(crate) fn model(request: &Request) -> Step {
    let is_notice = |source: &Source| matches!(source, Source::Notice { .. });
    let last = request.messages().iter().rfind(|it| !is_notice(it.source())).unwrap();
    match serde_json::from_str::<(String, Value)>(&last.text()) {
        Ok((tool, arguments)) if *last.source() == Source::User => Step::call(tool, arguments),
        _ => Step::say("Done."),
    }
}

pub(crate) fn prompt(tool: &str, arguments: Value) -> String {
    json!([tool, arguments]).to_string()
}

/// Runs a turn of one call.
pub(crate) async fn call(coder: &Coder, tool: &str, arguments: Value) -> ToolResult {
    let (mut run, mut last) = (coder.run_turn(prompt(tool, arguments)).unwrap(), None);
    while let Some(event) = run.next().await {
        if let Event::ToolFinished { result, .. } = event {
            last = Some(result);
        }
    }
    last.unwrap()
}

pub(crate) async fn bash(coder: &Coder, command: &str) -> ToolResult {
    call(coder, "bash", json!({ "command": command })).await
}

pub(crate) async fn write(coder: &Coder, path: &str) -> ToolResult {
    call(coder, "write", json!({ "path": path, "content": "new\n" })).await
}
