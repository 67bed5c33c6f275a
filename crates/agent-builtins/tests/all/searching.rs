use std::os::unix::fs::symlink;

use agent_protocol::ResultStatus;
use agent_tools::{Effect, MAX_OUTPUT_BYTES, ToolContext};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::folder::{CHINESE, Folder, encode};

const PASSED_OVER: &str = "[Not searched, being ignored: target, x.log. Give one as `path` to search \
    it.]\n[Not searched, being links: src/loop. Give one as `path` to search it.]\n";

fn project() -> Folder {
    let folder = Folder::new();
    folder.put(".gitignore", "target/\n*.log\n");
    for name in
        ["b.rs", "src/a.rs", "src/deep/c.txt", ".ci/run", "target/x.rs", "x.log", "secret.rs"]
    {
        folder.put(name, "one\nNeedle\nthree\n");
    }
    folder.put("image.bin", b"\0\x01\x02Needle\0\0");
    folder.put_pipe("src/pipe");
    symlink("secret.rs", folder.path("alias.rs")).unwrap();
    symlink(".", folder.path("src/loop")).unwrap();
    folder
}

#[test]
fn grep_skips_what_is_ignored_hidden_or_binary() {
    let folder = project();
    let expected = ".ci/run:2:Needle\nb.rs:2:Needle\nsrc/a.rs:2:Needle\nsrc/deep/c.txt:2:Needle\n";
    assert_eq!(folder.ok("grep", json!({"pattern": "Needle"})), expected);
    folder.put(".git/config", "Needle");
    assert_eq!(folder.ok("grep", json!({"pattern": "Needle", "path": "."})), expected);
}

#[test]
fn grep_takes_its_options() {
    let folder = project();
    for (arguments, expected) in [
        (json!({"pattern": "needle"}), &*format!("No matches.\n{PASSED_OVER}")),
        (json!({"pattern": "^needle$", "ignore_case": true, "path": "b.rs"}), "b.rs:2:Needle\n"),
        (json!({"pattern": "N", "glob": "*.rs", "files_only": true}), "b.rs\nsrc/a.rs\n"),
        (json!({"pattern": "N", "glob": "!*.rs", "path": "src"}), "src/deep/c.txt:2:Needle\n"),
        (json!({"pattern": "N", "glob": "src/*", "path": "src"}), "src/a.rs:2:Needle\n"),
        (
            json!({"pattern": "N", "path": "b.rs", "context": 1}),
            "b.rs-1-one\nb.rs:2:Needle\nb.rs-3-three\n",
        ),
        (json!({"pattern": "N", "path": "target"}), "target/x.rs:2:Needle\n"),
        (json!({"pattern": "N", "path": "secret.rs"}), "secret.rs:2:Needle\n"),
    ] {
        assert_eq!(folder.ok("grep", arguments), expected);
    }
}

#[test]
fn a_bad_search_says_what_is_wrong() {
    let folder = project();
    assert!(folder.error("grep", json!({"pattern": "f("})).starts_with("Invalid pattern"));
    assert!(
        folder.error("grep", json!({"pattern": "x", "path": "src/pipe"})).contains("named pipe")
    );
    assert!(
        folder.error("grep", json!({"pattern": "x", "path": "nope"})).contains("nope does not")
    );
    assert!(folder.error("glob", json!({"pattern": "{a"})).contains("unclosed"));
}

#[test]
fn grep_sees_the_same_text_as_read() {
    let folder = Folder::new();
    for label in ["gbk", "utf-16le", "utf-8"] {
        folder.put(label, encode(&CHINESE.replace('\n', "\r\n"), label));
    }
    let expected = format!("gbk:1:{CHINESE}utf-16le:1:{CHINESE}utf-8:1:{CHINESE}");
    assert_eq!(folder.ok("grep", json!({"pattern": "整数.*。$"})), expected);
}

#[test]
fn a_match_inside_a_very_long_line_is_shown() {
    let folder = Folder::new();
    folder.put("min.js", format!("{0}needle{0}", "字".repeat(200_000)));
    let found = folder.ok("grep", json!({"pattern": "needle"}));
    assert!(found.starts_with("min.js:1:[...]字") && found.contains("字needle字"), "{found}");
    assert!(found.len() < 600);
}

#[test]
fn too_many_results_give_the_first_page_in_order() {
    let folder = Folder::new();
    let names: Vec<_> = (0..600).map(|n| format!("{:02}/{n:0100}", n / 20)).collect();
    names.iter().for_each(|name| _ = folder.put(name, "hit\n"));
    for (tool, pattern) in [("grep", "hit"), ("glob", "**")] {
        let found = folder.ok(tool, json!({"pattern": pattern}));
        let mut lines: Vec<_> = found.lines().collect();
        let note = lines.pop().unwrap();
        assert!(found.len() < MAX_OUTPUT_BYTES && lines.len() > 400);
        assert!(lines.iter().zip(&names).all(|(line, name)| line.starts_with(name)));
        assert!(note.contains(&format!("from {} files", 600 - lines.len())), "{note}");
    }
}

#[test]
fn glob_matches_paths() {
    let folder = project();
    for (arguments, expected) in [
        (json!({"pattern": "**/*.rs"}), "b.rs\nsrc/a.rs\n"),
        (json!({"pattern": "*.rs"}), "b.rs\n"),
        (json!({"pattern": "./src/*.{rs,txt}"}), "src/a.rs\n"),
        (json!({"pattern": "*/*.txt", "path": "src"}), "src/deep/c.txt\n"),
        (json!({"pattern": folder.path("src/*.rs")}), "src/a.rs\n"),
        (
            json!({"pattern": "*.txt"}),
            "src/deep/c.txt\n[None at the top level; these are further down.]\n",
        ),
        (json!({"pattern": "*.py"}), &*format!("No files match.\n{PASSED_OVER}")),
    ] {
        assert_eq!(folder.ok("glob", arguments), expected);
    }
}

#[test]
fn glob_declares_the_folder_that_its_pattern_leads_to() {
    let folder = Folder::new();
    let call = folder.prepare("glob", json!({"pattern": "../other/*.rs"}));
    assert_eq!(*call.effects(), Effect::Read(folder.path("../other")).into());
}

#[test]
fn a_cancelled_search_is_not_taken_for_a_complete_one() {
    let cancel = CancellationToken::new();
    cancel.cancel();
    let cx = ToolContext::new("call").with_cancellation(cancel);
    let result = project().call_in(cx, "grep", json!({"pattern": "Needle"}));
    assert_eq!(result.status, ResultStatus::Interrupted);
}

#[test]
fn an_ignore_file_that_is_a_pipe_is_not_waited_for() {
    let folder = Folder::new();
    folder.put("a", "x");
    folder.put("odd/b", "x");
    folder.put_pipe("odd/.gitignore");
    let expected = "a:1:x\n[1 files or folders could not be read in full.]\n";
    assert_eq!(folder.ok("grep", json!({"pattern": "x"})), expected);
    assert_eq!(folder.ok("grep", json!({"pattern": "x", "path": "odd"})), "odd/b:1:x\n");
}

#[test]
fn a_line_that_is_too_long_to_search_is_named_as_the_cause() {
    let folder = Folder::new();
    folder.put("dump", "x".repeat(65 << 20));
    let error = folder.error("grep", json!({"pattern": "y", "path": "dump"}));
    assert!(error.contains("a line of over 64 MiB"), "{error}");
}
