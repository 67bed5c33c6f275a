//! Every item of release 0.1.0 can still be imported by the path that it had then.
//!
//! `api/rust.txt` records no paths. This test passes by compiling, and no name may leave it.

#![allow(unused_imports)]

mod from_builtins {
    use agent_builtins::process::{Child, Finished, Pipes, run};
    use agent_builtins::{
        FetchCheck, FileText, SandboxUnavailable, Shell, Workspace, bash, decode_text, echo, edit,
        fetch, glob, grep, job, read, read_text, write,
    };
}

mod from_config {
    use agent_config::{
        Amount, Config, ConfigError, Environment, Folders, ModelSwitch, Models, ParseAmountError,
        Settings, Trust, TrustRequest,
    };
}

mod from_loop {
    use agent_loop::providers::{
        self, Api, CallIds, ConcurrencyLimit, Demo, Fallback, HttpProvider, HttpProviderBuilder,
        Preset, Quirks, ReasoningReplay, Recorder, Recording, Scripted, SetupError, Step, Thinking,
        from_env, key_variables,
    };
    use agent_loop::{
        Agent, AgentBuilder, AnswerError, AnswerFormat, Block, Budget, Busy, CallEnd, CallId,
        Caller, CancellationToken, Content, Decision, Edit, Effect, Effects, EncodingCache, Entry,
        ErrorKind, Event, EventSender, Events, Extensions, Finish, History, Hook, HookError, Idle,
        Image, Inbox, Incomplete, Input, InvalidRequest, MAX_OUTPUT_BYTES, Message, MessageId,
        Meter, Model, ModelId, NoPrice, Outcome, PendingCall, PreparedCall, Prices, Provider,
        ProviderError, Reasoning, Rebase, Recovery, Reply, ReplyStream, Request, ResultStatus,
        Role, Run, RunError, RunOptions, Source, Start, StopReason, StreamEvent, Text, Timestamp,
        Timing, Tool, ToolCall, ToolContext, ToolError, ToolOutput, ToolResult, ToolSpec, Toolset,
        ToolsetError, Turn, TypedTool, Usage, Verdict, async_trait, cap_text, event_channel,
        parse_arguments, query, schema_of, tool,
    };
}

mod from_mcp {
    use agent_mcp::{
        McpError, Prompt, PromptArgument, ServerConfig, ServerState, ServerStatus, Servers,
    };
}

mod from_permissions {
    use agent_permissions::{
        Mode, ParseModeError, ParseRuleError, Policy, PolicyBuilder, Rule, Ruling,
    };
}

mod from_protocol {
    use agent_protocol::{
        Block, CallId, Content, Edit, EncodingCache, Entry, ErrorKind, Finish, History, Image,
        Input, InvalidRequest, Message, MessageId, Model, ModelId, PendingCall, Prices, Provider,
        ProviderError, Reasoning, Rebase, Reply, ReplyStream, Request, ResultStatus, Role, Source,
        StreamEvent, Text, Timestamp, ToolCall, ToolResult, ToolSpec, Usage,
    };
}

mod from_providers {
    use agent_providers::{
        Api, CallIds, ConcurrencyLimit, Demo, Fallback, HttpProvider, HttpProviderBuilder, Preset,
        Quirks, ReasoningReplay, Recorder, Recording, Scripted, SetupError, Step, Thinking,
        from_env, key_variables,
    };
}

mod from_session {
    use agent_session::approval::{
        Approval, ApprovalRequest, Approver, Mark, Mode, Permissions, Policy, Rule, Subject,
        Unapproved,
    };
    use agent_session::checkpoint::{Checkpoints, Restore, Snapshot, prune};
    use agent_session::command_hooks::{CommandHooks, HookConfig};
    use agent_session::commands::{
        Action, Command, CommandError, Commands, Invocation, Picked, Ui, Unattended, list_line,
    };
    use agent_session::mcp::{Mcp, ServerConfig, ServerState, Servers};
    use agent_session::skills::{Skills, init_command, remember_command};
    use agent_session::store::{
        Body, FileStore, Header, InvalidSessionId, Lease, ListQuery, Log, MemoryStore, Record,
        SessionId, Store, StoreError, Summary,
        conformance::run,
        export::{jsonl, markdown},
        find,
    };
    use agent_session::sub_agent::{Task, owner_of_children};
    use agent_session::{
        Context, JobNotices, Session, SessionBuilder, SessionError, TurnInfo, WindowUse, recall,
    };
}

mod from_store_postgres {
    use agent_store_postgres::{PostgresStore, PostgresStoreBuilder};
}

mod from_terminal {
    use agent_terminal::{
        App, Exit, Output, ParseOutputError, StdinError, Terminal, read_stdin, stdin_has_data,
    };
}

mod from_tools {
    use agent_tools::{
        CallEnd, Effect, Effects, Extensions, MAX_OUTPUT_BYTES, Meter, PreparedCall, Timing, Tool,
        ToolContext, ToolError, ToolOutput, Toolset, ToolsetError, TypedTool, cap_text,
        panic_message, parse_arguments, schema_of, tool,
    };
}
