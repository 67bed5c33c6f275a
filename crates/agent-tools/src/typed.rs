//! Tools from closures, with the schema derived from the argument type.

use std::marker::PhantomData;

use agent_protocol::{CallFacts, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Effects, Timing, Tool, ToolContext, ToolError, ToolOutput, parse_arguments, schema_of,
};

/// Makes a tool from an async closure. The argument type must be a struct with named fields;
/// their doc comments become descriptions for the model.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Sum {
///     /// The numbers to add.
///     terms: Vec<f64>,
/// }
///
/// let sum = agent_tools::tool("sum", "Adds numbers.", |sum: Sum, _cx| async move {
///     Ok(sum.terms.iter().sum::<f64>().to_string())
/// })
/// .read_only();
/// ```
pub fn tool<A, F, Fut, O>(
    name: impl Into<String>,
    description: impl Into<String>,
    run: F,
) -> TypedTool<A, F>
where
    A: DeserializeOwned + JsonSchema + 'static,
    F: Fn(A, ToolContext) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<O, ToolError>> + Send,
    O: Into<ToolOutput>,
{
    TypedTool {
        spec: ToolSpec::new(name, description, schema_of::<A>()),
        run,
        effects: Box::new(|_| Effects::default()),
        facts: Box::new(|_, inferred| inferred),
        timing: Timing::default(),
        arguments: PhantomData,
    }
}

type FactsFn<A> = dyn Fn(&A, CallFacts) -> CallFacts + Send + Sync;

/// What [`tool`] returns.
pub struct TypedTool<A, F> {
    spec: ToolSpec,
    run: F,
    effects: Box<dyn Fn(&A) -> Effects + Send + Sync>,
    facts: Box<FactsFn<A>>,
    timing: Timing,
    arguments: PhantomData<fn(A)>,
}

impl<A, F> TypedTool<A, F> {
    /// Declares that calls change nothing and need no permission, so they may run side by side.
    #[must_use]
    pub fn read_only(self) -> Self {
        self.with_effects(|_| Effects::none())
    }

    /// Asks the vendor to hold the model's arguments to the schema, where it can.
    #[must_use]
    pub fn strict(mut self) -> Self {
        self.spec.strict = true;
        self
    }

    /// Declares what each call would do. Without this, its effects are unknown.
    #[must_use]
    pub fn with_effects(self, effects: impl Fn(&A) -> Effects + Send + Sync + 'static) -> Self {
        Self { effects: Box::new(effects), ..self }
    }

    /// Improves on the inferred kind, title or paths of each call. See [`Tool::facts`].
    #[must_use]
    pub fn with_facts(
        self,
        facts: impl Fn(&A, CallFacts) -> CallFacts + Send + Sync + 'static,
    ) -> Self {
        Self { facts: Box::new(facts), ..self }
    }

    /// Sets how long calls may take, and whether they are meant to be repeated.
    #[must_use]
    pub fn with_timing(self, timing: Timing) -> Self {
        Self { timing, ..self }
    }
}

#[async_trait]
impl<A, F, Fut, O> Tool for TypedTool<A, F>
where
    A: DeserializeOwned + 'static,
    F: Fn(A, ToolContext) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<O, ToolError>> + Send,
    O: Into<ToolOutput>,
{
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, arguments: &Value, cx: ToolContext) -> Result<ToolOutput, ToolError> {
        let running = (self.run)(parse_arguments(arguments)?, cx);
        running.await.map(Into::into)
    }

    fn effects(&self, arguments: &Value) -> Effects {
        A::deserialize(arguments).map_or_else(|_| Effects::none(), |typed| (self.effects)(&typed))
    }

    fn facts(&self, arguments: &Value, inferred: CallFacts) -> CallFacts {
        match A::deserialize(arguments) {
            Ok(typed) => (self.facts)(&typed, inferred),
            Err(_) => inferred,
        }
    }

    fn timing(&self) -> Timing {
        self.timing
    }
}
