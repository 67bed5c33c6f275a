//! The tools on offer, in a stable order.

use std::fmt;
use std::sync::{Arc, OnceLock};

use agent_protocol::{CallFacts, ResultStatus, ToolCall, ToolResult, ToolSpec};
use serde_json::Value;

use crate::{PreparedCall, Tool, repair};

const MAX_NAME_BYTES: usize = 64;

/// A list of tools with distinct, valid names. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Toolset {
    members: Arc<[Member]>,
    /// The specs that the model is told of. They are copied only when asked for, since most sets
    /// are a step on the way to a larger one.
    listed: Arc<OnceLock<Arc<[ToolSpec]>>>,
}

#[derive(Clone)]
struct Member {
    spec: Arc<ToolSpec>,
    tool: Arc<dyn Tool>,
    is_listed: bool,
}

/// Why a tool cannot be offered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolsetError {
    /// Two tools have this name.
    #[error("two tools are named `{0}`; rename one")]
    Duplicate(String),
    /// Providers would reject this name.
    #[error("`{0}` cannot name a tool; use 1 to 64 letters, digits, `_` or `-`")]
    InvalidName(String),
    /// The schema of this tool does not describe an object.
    #[error("the arguments of tool `{0}` are not an object; use a struct with named fields")]
    NotAnObject(String),
}

impl Toolset {
    /// No tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool at the end.
    pub fn add(&mut self, tool: impl Tool) -> Result<(), ToolsetError> {
        let spec = tool.spec();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=MAX_NAME_BYTES).contains(&spec.name.len()) || !spec.name.bytes().all(allowed) {
            return Err(ToolsetError::InvalidName(spec.name));
        }
        if !spec.parameters.is_object()
            || spec.parameters.get("type").is_some_and(|kind| kind != "object")
        {
            return Err(ToolsetError::NotAnObject(spec.name));
        }
        self.extend(&Self::of([Member {
            spec: spec.into(),
            tool: Arc::new(tool),
            is_listed: true,
        }]))
    }

    fn of(members: impl IntoIterator<Item = Member>) -> Self {
        Self { members: members.into_iter().collect(), listed: Arc::default() }
    }

    /// Adds all of `other` at the end, or none of it.
    pub fn extend(&mut self, other: &Self) -> Result<(), ToolsetError> {
        if let Some(twice) = other.names().find(|name| self.named(name).is_some()) {
            return Err(ToolsetError::Duplicate(twice.into()));
        }
        if self.members.is_empty() {
            *self = other.clone();
        } else if !other.members.is_empty() {
            *self = Self::of(self.members.iter().chain(&*other.members).cloned());
        }
        Ok(())
    }

    /// The tools that `keep` accepts.
    #[must_use]
    pub fn filter(&self, keep: impl Fn(&ToolSpec) -> bool) -> Self {
        Self::of(self.members.iter().filter(|it| keep(&it.spec)).cloned())
    }

    /// These tools, left out of [`Self::specs`]. They cost no tokens, and still run if a model
    /// calls them from habit.
    #[must_use]
    #[doc(hidden)]
    pub fn unlisted(self) -> Self {
        Self::of(self.members.iter().map(|it| Member { is_listed: false, ..it.clone() }))
    }

    /// What the model is told of each tool.
    pub fn specs(&self) -> &Arc<[ToolSpec]> {
        let listed = self.members.iter().filter(|it| it.is_listed);
        self.listed.get_or_init(|| listed.map(|it| ToolSpec::clone(&it.spec)).collect())
    }

    /// Finds the tool for `call`, and fits the arguments to its schema: values lose needless
    /// quotes, and another agent's names become the tool's own. If there is no such tool, or the
    /// call is malformed or has an argument that the tool would ignore, the error is the result
    /// that tells the model so. A call that only reads can do no harm without such an argument,
    /// so it runs, and its result says what was ignored.
    pub fn prepare(&self, call: &ToolCall) -> Result<PreparedCall, ToolResult> {
        self.prepare_repaired(&self.repair(call))
    }

    /// The first half of [`Self::prepare`]. The loop runs its hooks between the two.
    #[doc(hidden)]
    pub fn repair(&self, call: &ToolCall) -> ToolCall {
        if let Some(on_demand) = self.on_demand_with(&call.name) {
            return on_demand.fit(call);
        }
        let call = self.fit(call);
        self.repair_inner_call(&call).unwrap_or(call)
    }

    fn fit(&self, call: &ToolCall) -> ToolCall {
        let mut call = call.clone();
        let Some(Member { spec, tool, .. }) = self.meant_by(&call.name) else { return call };
        call.name.clone_from(&spec.name);
        match repair::arguments(spec, &call.arguments) {
            Ok(arguments) if arguments == *call.arguments => {}
            Ok(arguments) => call = ToolCall::new(call.id, call.name, arguments),
            Err(why) => call.malformed = Some(why),
        }
        if call.malformed.is_none()
            && let Some(unknown) = repair::unknown_arguments(spec, &call.arguments)
            && !PreparedCall::new(call.clone(), tool.clone()).effects().is_read_only()
        {
            call.malformed = Some(unknown.refusal());
        }
        call
    }

    /// The second half of [`Self::prepare`].
    #[doc(hidden)]
    pub fn prepare_repaired(&self, call: &ToolCall) -> Result<PreparedCall, ToolResult> {
        if let Some(on_demand) = self.on_demand_with(&call.name) {
            return on_demand.prepare_repaired(call);
        }
        let refuse =
            |text: String| ToolResult::from_text(call.id.clone(), ResultStatus::Error, text);
        let member = self.named(&call.name).ok_or_else(|| refuse(self.no_such_tool(&call.name)))?;
        if let Some(why) = &call.malformed {
            return Err(refuse(format!(
                "Invalid arguments: {why}. Call again with one JSON object."
            )));
        }
        let prepared = PreparedCall::new(call.clone(), member.tool.clone());
        let ignored = repair::unknown_arguments(&member.spec, &call.arguments)
            .filter(|_| prepared.effects().is_read_only());
        Ok(prepared.with_note(ignored.map(|unknown| unknown.note())))
    }

    /// The facts of `call`: its tool's, or what the arguments tell if it cannot be prepared.
    pub fn facts(&self, call: &ToolCall) -> Arc<CallFacts> {
        match self.prepare(call) {
            Ok(prepared) => prepared.facts().clone(),
            Err(_) => CallFacts::from_arguments(call).into(),
        }
    }

    /// Whether the tool of this name is meant to be called again and again.
    #[doc(hidden)]
    pub fn is_polled(&self, name: &str) -> bool {
        self.meant_by(name).is_some_and(|it| it.tool.timing().polled)
    }

    /// The [on-demand tools](Tool::on_demand_tools) that can be called through these.
    #[doc(hidden)]
    pub fn on_demand(&self) -> Self {
        self.members.iter().find_map(|it| it.tool.on_demand_tools()).unwrap_or_default()
    }

    /// The on-demand tools, if `name` is one of them. Models also call these by their own names.
    fn on_demand_with(&self, name: &str) -> Option<Self> {
        let on_demand = self.named(name).is_none().then(|| self.on_demand());
        on_demand.filter(|tools| tools.named(name).is_some())
    }

    /// The call of an on-demand tool that `outer` holds in its arguments.
    fn repair_inner_call(&self, outer: &ToolCall) -> Option<ToolCall> {
        let member = self.named(&outer.name).filter(|_| outer.malformed.is_none())?;
        let on_demand = member.tool.on_demand_tools()?;
        let inner = &on_demand.named(outer.arguments["name"].as_str()?)?.spec;
        // A stray argument was most likely meant for the inner tool, which must not run without it.
        if let Some(unknown) = repair::stray_arguments(&member.spec, inner, &outer.arguments) {
            let mut refused = outer.clone();
            refused.malformed = Some(unknown.refusal());
            return Some(refused);
        }
        let json = match &outer.arguments["arguments"] {
            Value::String(json) => json.clone(),
            Value::Null => "{}".into(),
            other => other.to_string(),
        };
        Some(on_demand.fit(&ToolCall::parse(outer.id.clone(), &inner.name, &json)))
    }

    /// Whether a call of the tool of this name may be made again after a crash.
    #[doc(hidden)]
    pub fn is_idempotent(&self, name: &str) -> bool {
        self.meant_by(name).is_some_and(|it| it.tool.timing().idempotent)
    }

    fn meant_by(&self, name: &str) -> Option<&Member> {
        self.named(name).or_else(|| self.named(repair::names::tool(name, self.names())?))
    }

    fn named(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|it| it.spec.name == name)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|it| it.spec.name.as_str())
    }

    fn no_such_tool(&self, name: &str) -> String {
        let names: Vec<&str> = self.specs().iter().map(|spec| spec.name.as_str()).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        format!("There is no tool named `{}`. The tools are: {names}.", crate::cap_text(name, 200))
    }
}

impl fmt::Debug for Toolset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
