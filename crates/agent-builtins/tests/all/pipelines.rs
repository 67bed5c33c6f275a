//! The statuses of the stages of a pipeline.

use serde_json::json;

use crate::scratch_shell::ScratchShell;

#[tokio::test]
async fn a_failed_stage_is_named_and_the_status_stays() {
    let shell = ScratchShell::new();
    let many = "for i in {1..20}; do true | true; done; false | true";
    let cases: &[(&str, i32, &[i32], bool)] = &[
        ("(exit 3) | tail -1", 0, &[3, 0], true),
        ("true | (exit 3) | cat && echo next", 0, &[0, 3, 0], true),
        ("false | cat; true | cat; exit 4", 4, &[1, 0], true),
        ("set -eo pipefail; false | cat; echo unreached", 1, &[1, 0], true),
        ("trap : EXIT; false | cat; exec true", 0, &[1, 0], true),
        (many, 0, &[1, 0], true),
        ("yes | head -1", 0, &[141, 0], false),
        ("true | false", 1, &[0, 1], false),
        ("true | true; false", 1, &[], false),
        ("false || echo 'a|b'", 0, &[], false),
    ];
    for is_sandboxed in [false, true] {
        shell.shell.set_sandboxed(is_sandboxed);
        for &(line, status, statuses, is_named) in cases {
            let result = shell.call("bash", json!({ "command": line })).await;
            let command = result.details.as_ref().unwrap().command.clone().unwrap();
            let found = command.statuses.map(|it| it.0).unwrap_or_default();
            assert_eq!((command.status, &found[..]), (Some(status), statuses), "{line}");
            assert_eq!(result.is_error(), status != 0, "{line}");
            assert_eq!(result.text().contains("an earlier stage"), is_named, "{line}");
        }
    }
}

#[tokio::test]
async fn a_line_prints_what_it_would_in_a_plain_bash() {
    let shell = ScratchShell::new();
    for line in [
        "set -eux; true | true; : a b; echo $_ $? $LINENO $# ${BASH_ENV-unset}",
        "true | (exit 5); echo $? ${PIPESTATUS[@]}",
        "true | true\nno-such-program",
        "a | | b",
        "cat <<END | cat\nunfinished",
        "exec 3>log 4>&3 5>&3 9>&3; true | true; cat log",
    ] {
        let mut plain = std::process::Command::new("sh");
        plain.args(["-c", r#"exec bash -c -- "$0" 2>&1"#, line]).current_dir(&shell.folder);
        plain.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let expected = String::from_utf8(plain.output().unwrap().stdout).unwrap();
        let text = shell.run(line).await;
        assert_eq!(text.rsplit_once("[exit status").unwrap().0, expected, "{line}");
    }
}

#[tokio::test]
async fn a_job_names_its_failed_stage_too() {
    let shell = ScratchShell::new();
    shell.call("bash", json!({ "command": "false | cat", "background": true })).await;
    let text = shell.call("job", json!({ "action": "wait", "id": 1 })).await.text();
    assert!(text.contains("exit status 0; an earlier stage of a pipeline failed: 1 | 0"), "{text}");
}
