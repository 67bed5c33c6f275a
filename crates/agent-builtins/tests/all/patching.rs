//! Several changes in one call: `edit` with `edits`, and `apply_patch`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use agent_protocol::ChangeKind::{Created, Deleted, Modified};
use serde_json::{Value, json};

use crate::folder::{CHINESE, Folder, encode};

fn patch(body: &str) -> Value {
    json!({"patch": format!("*** Begin Patch\n{body}\n*** End Patch")})
}

#[test]
fn edits_are_made_in_order_and_all_or_not_at_all() {
    let folder = Folder::new();
    folder.put("a", "one\r\ntwo\ntwo");
    let edits = |all| {
        json!({"path": "a", "edits": [
            {"old_string": "one", "new_string": "two"},
            {"old_string": "two", "new_string": "2", "replace_all": all},
        ]})
    };
    assert!(folder.error("edit", edits(false)).starts_with("Edit 2 of 2 failed"));
    let mut both = edits(true);
    both["old_string"] = "one".into();
    assert!(folder.error("edit", both).starts_with("Invalid arguments"));
    assert_eq!(folder.bytes("a"), b"one\r\ntwo\ntwo");
    folder.ok("edit", edits(true));
    assert_eq!(folder.bytes("a"), b"2\r\n2\n2");
}

#[test]
fn a_hunk_changes_only_its_own_lines() {
    for (before, hunks, after) in [
        ("a  \r\nb\r\nc\n", "@@\n a\n-b\n+B\n+B2\n c", "a  \r\nB\r\nB2\r\nc\n"),
        ("a\nb", " a\n-b\n+B", "a\nB"),
        ("a\nb", " b\n+c", "a\nb\nc"),
        ("", "+a", "a\n"),
        ("a\n\nb\n", "@@ -1,3 +1,2 @@\n a\n\n-b", "a\n\n"),
        ("f:\n x\ng:\n x\n y\n", "@@ g:\n- x\n+ 1\n@@ g:\n- y\n+ 2", "f:\n x\ng:\n 1\n 2\n"),
        ("f:\ng:\n", "@@ f:\n+ x", "f:\n x\ng:\n"),
        ("x\nx\n", "-x\n+y\n*** End of File", "x\ny\n"),
    ] {
        for label in ["utf-8", "gbk"] {
            let folder = Folder::new();
            folder.put("a", encode(&format!("{CHINESE}{before}"), label));
            folder.ok("apply_patch", patch(&format!("*** Update File: a\n{hunks}")));
            assert_eq!(folder.bytes("a"), encode(&format!("{CHINESE}{after}"), label), "{hunks}");
        }
    }
}

#[test]
fn a_patch_adds_moves_and_deletes() {
    let folder = Folder::new();
    folder.put("gone", "x\n");
    folder.put("kept", "x\n");
    fs::set_permissions(folder.put("run", "old\n"), fs::Permissions::from_mode(0o750)).unwrap();
    let body = "*** Delete File: gone\n*** Add File: d/new\n+hi\n\n*** Update File: kept\n+y\n\
        *** Update File: run\n*** Move to: bin/run\n-old\n+new";
    let preview = folder.runtime.block_on(folder.prepare("apply_patch", patch(body)).preview());
    assert!(preview.unwrap().contains("rename to bin/run"));

    let details = folder.call("apply_patch", patch(body)).details.unwrap();
    let changes: Vec<_> = details.files.iter().map(|it| (it.path.clone(), it.change)).collect();
    let expected = [
        ("d/new", Created),
        ("kept", Modified),
        ("run", Deleted),
        ("bin/run", Created),
        ("gone", Deleted),
    ];
    assert_eq!(changes, expected.map(|(name, change)| (folder.path(name), change)));
    assert!(!folder.path("gone").exists() && !folder.path("run").exists());
    assert_eq!([folder.bytes("d/new"), folder.bytes("bin/run")], [&b"hi\n"[..], b"new\n"]);
    assert_eq!(folder.path("bin/run").metadata().unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn a_patch_that_fails_anywhere_changes_nothing() {
    for (rest, said) in [
        ("*** Update File: b\n-absent\n+y", "not found"),
        ("*** Update File: b\n-\ttwice\n+y", "line 1 and again at line 2"),
        ("*** Update File: b\n-  twice\n+y", "starts with 1 tab, where the old text has 2 spaces"),
        ("*** Update File: b\nstray", "should start with"),
        ("*** Add File: b\n+y", "you have not read it"),
        ("*** Update File: b\n*** Move to: a", "exists already"),
        ("*** Delete File: ./a", "named twice"),
        // This fails only once `new` has been written as a file.
        ("*** Add File: new/inner\n+y", "Cannot change new/inner"),
    ] {
        let folder = Folder::new();
        folder.put("a", "x\n");
        folder.put("b", "\ttwice\n\ttwice\n");
        let body = format!("*** Update File: a\n-x\n+y\n*** Add File: new\n+y\n{rest}");
        let error = folder.error("apply_patch", patch(&body));
        assert!(error.starts_with("No file was changed.") && error.contains(said), "{error}");
        assert_eq!(folder.bytes("a"), b"x\n");
        assert!(!folder.path("new").exists());
    }
}
