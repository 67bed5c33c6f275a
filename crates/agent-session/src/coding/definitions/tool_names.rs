//! Our tools, by the names that Claude Code's files give them.

/// The tools that do what the one of this name does. There are none for a name that is not known.
#[doc(hidden)]
pub fn tools_named(name: &str) -> &'static [&'static str] {
    match name.to_ascii_lowercase().as_str() {
        "bash" => &["bash", "job"],
        "bashoutput" | "killshell" | "killbash" | "taskoutput" | "taskstop" | "job" => &["job"],
        "read" => &["read"],
        "grep" => &["grep"],
        "glob" | "ls" => &["glob"],
        "edit" | "multiedit" | "apply_patch" => &["edit", "apply_patch"],
        "write" => &["write"],
        "webfetch" | "fetch" => &["fetch"],
        "websearch" | "web_search" => &["web_search"],
        "task" | "agent" => &["task"],
        "skill" => &["skill"],
        "recall" => &["recall"],
        _ => &[],
    }
}
