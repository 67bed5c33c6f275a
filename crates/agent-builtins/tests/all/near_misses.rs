//! Names and texts that are nearly right, and searches that find nothing.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::folder::Folder;

#[test]
fn a_name_that_looks_the_same_is_found() {
    let folder = Folder::new();
    folder.put("re\u{301}sume\u{301}/9.15\u{202f}AM.txt", "content");
    assert!(folder.read("résumé/9.15 AM.txt").contains("content"));
    for pattern in ["résumé/* AM.txt", "rés*/*"] {
        assert!(folder.ok("glob", json!({"pattern": pattern})).contains("AM.txt"));
    }
    folder.put("résumé/9.15 AM.txt", "its own");
    assert!(folder.read("résumé/9.15 AM.txt").contains("its own"));
}

#[test]
fn brackets_are_a_class_or_stand_for_themselves() {
    let folder = Folder::new();
    for name in ["app/[id]/a.ts", "app/[[...slug]]/[b].js"] {
        folder.put(name, "word");
        assert_eq!(folder.ok("glob", json!({"pattern": name})), format!("{name}\n"));
        assert!(folder.ok("grep", json!({"pattern": "word", "glob": name})).starts_with(name));
    }
    assert_eq!(folder.ok("glob", json!({"pattern": "app/[id]/*.[jt]s"})), "app/[id]/a.ts\n");
}

#[test]
fn a_search_that_finds_nothing_says_what_it_passed_over() {
    let folder = Folder::new();
    folder.put(".gitignore", "build/\nsecret*\n");
    for name in ["site/build/a.md", "site/secret.md", "store/b.md"] {
        folder.put(name, "word");
    }
    symlink("../store", folder.path("site/docs")).unwrap();
    for (tool, pattern) in [("grep", "word"), ("glob", "**/*.md")] {
        let text = folder.ok(tool, json!({"pattern": pattern, "path": "site"}));
        assert!(
            text.contains("ignored: site/build.") && text.contains("links: site/docs."),
            "{text}"
        );
    }
}

#[test]
fn an_edit_that_differs_in_indentation_is_told_how() {
    let folder = Folder::new();
    folder.put("a", "func f() {\n\t\treturn 1\n}\n");
    let arguments = json!({"path": "a", "old_string": "    return 1", "new_string": "x"});
    let error = folder.error("edit", arguments);
    assert!(error.contains("line 2 starts with 2 tabs, where old_string has 4 spaces"), "{error}");
}
