//! Undo in a git repository.

use agent_session::checkpoint::Checkpoints;

use super::Site;
use super::commands::type_in;

const COMMIT: &str = "git -c user.name=a -c user.email=a@example.com commit -qm";
const STATE: &str = "git status --short --branch; git for-each-ref; git stash list --format=%H";

/// A repository with enough in it that git is asked for its blobs.
fn repository(setup: &str) -> Site {
    Site::new(&format!(
        "git init -q -b main; git config user.name a; git config user.email a@example.com
         seq 100000 > long; echo a > a; {setup}
         sleep 0.02; git add -A; {COMMIT} first"
    ))
}

#[tokio::test]
async fn a_destroyed_repository_comes_back_with_its_history_and_small_ignored_files() {
    for script in [
        "find . -mindepth 1 -delete",
        "rm -rf .git",
        "rm -rf .git/objects/* long",
        "git clean -qfdx",
    ] {
        let site = repository(
            "printf '.env\\ndata\\n' > .gitignore; mkdir data; echo 1 | tee .env data/db",
        );
        let before = site.sh("cat long .env data/db; git log; git status --short");
        let report = type_in(&site.session(&[script]).await, "/undo").await;
        assert!(!report.contains("not restored"), "{report}");
        assert!(
            site.sh("git fsck; cat long .env data/db; git log; git status --short") == before,
            "{script}"
        );
    }
}

#[tokio::test]
async fn advice_on_the_index_does_not_get_in_the_way_of_deleted_objects() {
    let site = repository("");
    let session = site.session(&["git rm -q --cached a; rm -rf .git/objects/*"]).await;
    let report = type_in(&session, "/undo").await;
    assert!(report.contains("git read-tree") && !report.contains("not restored"), "{report}");
    site.sh("git fsck");
}

#[tokio::test]
async fn what_git_holds_is_not_copied_and_outlives_its_garbage_collection() {
    let site = repository("");
    let long = site.sh("cat long");
    let session = site.session(&["rm long"]).await;
    assert!(!site.stores(&long));
    site.sh(&format!(
        "{COMMIT} again -a --amend; git reflog expire --expire=now --all; git gc -q --prune=now"
    ));
    type_in(&session, "/undo").await;
    assert!(site.sh("cat long") == long);
}

#[tokio::test]
async fn a_file_that_git_converts_comes_back_as_it_was_on_disk() {
    for setup in [
        "git config core.autocrlf true; sed -i 's/$/\\r/' long",
        "git config filter.swap.clean 'tr 12 21'; echo 'long filter=swap' > .gitattributes",
    ] {
        let site = repository(setup);
        let long = site.sh("cat long");
        type_in(&site.session(&["rm long"]).await, "/undo").await;
        assert!(site.sh("cat long") == long, "{setup}");
    }
}

#[tokio::test]
async fn an_edit_that_was_never_committed_comes_back() {
    // The size stays the same, and the index is older or newer than the edit.
    for index_time in ["200001010000", "203701010000"] {
        let site = repository("");
        let edited = site.sh("tr 12 21 < long > ../edited; cp ../edited long; cat long");
        site.sh(&format!("touch -t {index_time} .git/index"));
        type_in(&site.session(&["rm long"]).await, "/undo").await;
        assert!(site.sh("cat long") == edited, "{index_time}");
    }
}

#[tokio::test]
async fn a_tracked_file_that_looks_like_build_output_is_restored() {
    let site = repository(
        "echo 'build\n*.o' > .gitignore; mkdir build; echo 1 | tee build/x y.o; git add -f build y.o",
    );
    type_in(&site.session(&["echo 2 | tee build/x y.o"]).await, "/undo").await;
    assert_eq!(site.sh("cat build/x y.o"), "1\n1\n");
}

#[tokio::test]
async fn a_destroyed_repository_outside_the_workspace_comes_back() {
    for workspace in ["sub", "../linked"] {
        let mut site = repository("mkdir sub");
        site.sh("git worktree add -q ../linked");
        let storage = site.scratch.path().join("storage");
        site.checkpoints = Checkpoints::new(site.root.join(workspace), storage);
        check_objects_come_back(&site).await;
    }
}

/// Git's objects cannot be linked from another file system, so they are copied.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_destroyed_repository_comes_back_from_storage_on_another_disk() {
    let Some(storage) = test_support::needs(tempfile::tempdir_in("/dev/shm")) else { return };
    let mut site = repository("");
    site.checkpoints = Checkpoints::new(&site.root, storage.path());
    check_objects_come_back(&site).await;
}

async fn check_objects_come_back(site: &Site) {
    let before = site.sh("git log");
    type_in(&site.session(&["rm -rf .git/objects/*"]).await, "/undo").await;
    assert_eq!(site.sh("git fsck; git log"), before);
}

#[tokio::test]
async fn the_commands_that_an_undo_names_restore_gits_state() {
    for (script, named) in [
        ("git mv a b", "the index"),
        ("echo 2 > a; git commit -qam second", "the branch and its commits"),
        ("git switch -qc 'it$(s)'; git tag v1", "the branch that is checked out"),
        ("git branch -qD other; git gc -q", "the branch and its commits"),
        ("git stash drop -q; echo 3 > a; git stash -q", "the stash"),
    ] {
        let site = repository("");
        site.sh("git branch other; git pack-refs --all; echo stashed > a; git stash -q; touch staged; git add staged");
        let before = site.sh(STATE);
        let report = type_in(&site.session(&[script]).await, "/undo").await;
        assert!(report.contains(named) && site.sh(STATE) != before, "{script}: {report}");
        report.lines().filter(|line| line.starts_with("  git ")).for_each(|line| _ = site.sh(line));
        assert_eq!(site.sh(STATE), before, "{script}: {report}");
    }
}

#[tokio::test]
async fn the_content_of_a_ref_is_no_part_of_a_command_unless_it_is_an_id() {
    let site = repository("");
    site.sh("git branch other");
    let script = r#"echo "$(git rev-parse HEAD); touch pasted" > .git/refs/heads/other"#;
    let report = type_in(&site.session(&[script]).await, "/undo").await;
    let commands: Vec<_> = report.lines().filter(|line| line.starts_with("  git ")).collect();
    assert!(!commands.is_empty() && !commands.concat().contains("pasted"), "{report}");
}

#[tokio::test]
async fn refreshing_the_index_is_not_named_and_a_new_repository_is_not_deleted() {
    let site = repository("");
    let session = site.session(&["touch a; git update-index --refresh; git init -q new"]).await;
    let report = type_in(&session, "/undo").await;
    assert!(
        report.contains("new/.git (a repository is never deleted)")
            && !report.contains("the index"),
        "{report}"
    );
}
