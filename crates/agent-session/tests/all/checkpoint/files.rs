//! Saving and restoring, with no conversation.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use agent_session::checkpoint::{Checkpoints, Restore, Snapshot};

use super::Site;

impl Site {
    /// Runs `script` as a turn would, and returns the step that takes it back.
    async fn turn(&self, script: &str) -> [(Snapshot, Snapshot); 1] {
        let before = self.checkpoints.snapshot(None).await.unwrap();
        self.sh(script);
        [(self.checkpoints.snapshot(Some(before)).await.unwrap(), before)]
    }

    async fn restore(&self, steps: &[(Snapshot, Snapshot)]) -> Restore {
        let plan = self.checkpoints.plan(steps).await.unwrap();
        self.checkpoints.apply(plan).await.unwrap()
    }

    fn damage_copy_of(&self, text: &str) {
        let mut stored = self.stored().into_iter();
        let (copy, _) = stored.find(|(_, (_, content))| content == text.as_bytes()).unwrap();
        fs::write(copy, "wrong\n").unwrap();
    }
}

fn left_alone(restore: &Restore) -> Vec<String> {
    restore.left_alone().map(|(path, why)| format!("{}: {why}", path.display())).collect()
}

#[tokio::test]
async fn every_kind_of_change_is_taken_back_and_made_again() {
    let setup = "mkdir -p d/e empty; echo 1 > a; echo 2 > d/e/b; chmod 750 a d; ln -s a link";
    for script in [
        "echo 9 > a",
        "echo 9 > Cargo.lock",
        "rm a link; rm -r d empty",
        "mkdir -p new/deep; touch new/deep/x 'new/a\nb' new/字",
        "chmod 600 a; chmod 500 d/e",
        "echo 9 > d/e/b; chmod 500 d/e",
        "rm a; mkdir a; echo x > a/x; rm -r d; echo y > d",
        "rm -r d; ln -s ../outside d; ln -sf d link",
        "rm link; cp a link; mv d moved",
        "ln -f d/e/b a",
    ] {
        let site = Site::new(setup);
        let before = site.picture();
        let [(end, start)] = site.turn(script).await;
        let after = site.picture();

        let undone = site.restore(&[(end, start)]).await;
        assert_eq!((site.picture(), left_alone(&undone)), (before, vec![]), "{script}");
        site.restore(&[(start, end)]).await;
        assert_eq!(site.picture(), after, "{script}");
        assert_eq!(site.sh("chmod -R u+w .; ls ../outside"), "");
    }
}

#[tokio::test]
async fn an_edit_that_keeps_size_and_time_is_noticed() {
    // Only a file that is older than a tick of the clock enters the stat cache.
    for setup in ["echo 1 > a", "echo 1 > a; sleep 0.2"] {
        let site = Site::new(setup);
        let undo = site.turn("cp -p a ../copy; echo 2 > a; touch -r ../copy a").await;
        site.restore(&undo).await;
        assert_eq!(site.sh("cat a"), "1\n");
    }
}

/// Makes a random change. Those that make no sense in the tree as it is simply fail.
fn change_at_random(root: &Path, random: &mut fastrand::Rng) {
    let names = (0..random.usize(1..4)).map(|_| random.choice(["a", "b", "a.b"]).unwrap());
    let path = names.fold(root.to_owned(), |path, name| path.join(name));
    let mode = fs::Permissions::from_mode(random.choice([0o700, 0o755]).unwrap());
    _ = match random.u8(0..7) {
        0 | 1 => fs::write(&path, [random.u8(0..4)]),
        2 | 3 => fs::create_dir_all(&path),
        4 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        5 => symlink(random.choice(["a", "b", "gone"]).unwrap(), &path),
        _ => fs::set_permissions(&path, mode),
    };
}

#[tokio::test]
async fn random_histories_can_be_walked_both_ways() {
    for seed in 0..30 {
        let (site, mut random) = (Site::new(""), fastrand::Rng::with_seed(seed));
        let mut history = Vec::new();
        for _ in 0..5 {
            (0..6).for_each(|_| change_at_random(&site.root, &mut random));
            history.push((site.checkpoints.snapshot(None).await.unwrap(), site.picture()));
        }
        for _ in 0..2 {
            history.reverse();
            let steps: Vec<_> = history.windows(2).map(|pair| (pair[0].0, pair[1].0)).collect();
            let done = site.restore(&steps).await;
            assert_eq!(
                (&site.picture(), left_alone(&done)),
                (&history[4].1, vec![]),
                "seed {seed}"
            );
        }
    }
}

#[tokio::test]
async fn what_the_user_changed_since_is_left_alone_and_named() {
    let site = Site::new("echo 1 > a; echo 1 > b; echo 1 > c");
    let undo = site.turn("echo 2 | tee a b c; mkdir new; touch new/x").await;
    site.sh("echo mine | tee a new/mine");
    let plan = site.checkpoints.plan(&undo).await.unwrap();
    site.sh("echo late > b");
    let done = site.checkpoints.apply(plan).await.unwrap();
    assert_eq!(site.sh("cat a b c; ls new"), "mine\nlate\n1\nmine\n");
    assert_eq!(
        left_alone(&done),
        ["a: changed since", "b: changed since", "new: it holds other files"]
    );
    assert!(!done.has_failed());
}

#[tokio::test]
async fn a_moved_file_stays_if_its_old_place_is_taken_after_the_plan() {
    for meanwhile in ["echo mine > d/a", "rmdir d; echo mine > d"] {
        let site = Site::new("mkdir d; echo only > d/a");
        let undo = site.turn("mkdir new; mv d/a new/a").await;
        let plan = site.checkpoints.plan(&undo).await.unwrap();
        site.sh(meanwhile);
        let before = site.picture();
        site.checkpoints.apply(plan).await.unwrap();
        assert_eq!(site.picture(), before, "{meanwhile}");
    }
}

#[tokio::test]
async fn nothing_is_written_or_deleted_through_a_link() {
    let site = Site::new("mkdir d; echo 1 | tee d/changed d/deleted");
    let undo = site.turn("echo 2 | tee d/changed d/created; rm d/deleted").await;
    site.sh("mv d/* ../outside; rmdir d; ln -s ../outside d");
    let done = site.restore(&undo).await;
    assert_eq!(site.sh("cd ../outside; ls; cat changed"), "changed\ncreated\n2\n");
    assert_eq!(
        left_alone(&done),
        ["d/changed: changed since", "d/deleted: d is no longer a folder"]
    );
}

#[tokio::test]
async fn hard_links_still_share_the_restored_content() {
    let site = Site::new("echo 1 > a; ln a b");
    site.restore(&site.turn("echo 2 > a").await).await;
    assert_eq!(site.sh("cat b; echo 3 > a; cat b"), "1\n3\n");
}

#[tokio::test]
async fn nothing_is_written_through_a_hard_link_to_another_file() {
    let site = Site::new("echo 1 > a; ln a b; echo other > ../outside/c");
    site.restore(&site.turn("ln -f ../outside/c a").await).await;
    assert_eq!(site.sh("cat a ../outside/c"), "1\nother\n");
}

#[tokio::test]
async fn what_was_left_out_is_named_and_never_destroyed() {
    let site = Site::new(
        "printf 'build/\\r\\n*.o\\r\\n' > .gitignore; mkdir -p build/deep .hg; mkfifo pipe
         echo 1 | tee build/deep/out x.o same.o small; dd of=big bs=1 seek=20000000 count=0",
    );
    let done = site
        .restore(&site.turn("echo 22 | tee build/deep/out x.o .hg/store; mv big small").await)
        .await;
    let expected = [
        "big: too large to save",
        "build: build output, so not saved",
        "small: too large to save",
        "x.o: build output, so not saved",
    ];
    assert_eq!((done.changed().count(), left_alone(&done)), (0, expected.map(String::from).into()));
}

#[tokio::test]
async fn a_change_to_the_ignore_rules_deletes_nothing() {
    for (rules, script) in [
        ("echo 'data\nkey' > .gitignore", "rm .gitignore"),
        ("", "echo 'data\nkey' > .gitignore; echo 2 | tee key data/x"),
        ("mv data build", "echo build > .gitignore; echo 2 > build/x"),
    ] {
        let site = Site::new(&format!("mkdir data; echo 1 | tee key data/x; {rules}"));
        let before = site.picture();
        let done = site.restore(&site.turn(script).await).await;
        assert_eq!((site.picture(), left_alone(&done)), (before, vec![]), "{script}");
    }
}

#[tokio::test]
async fn a_repository_is_obeyed_and_not_touched() {
    let mut site =
        Site::new("mkdir -p .git/info sub; echo x.o > .git/info/exclude; echo 1 > sub/a");
    let undo = site.turn("echo 2 | tee .git/index sub/a").await;
    assert_eq!(site.restore(&undo).await.to_string(), "  restore      sub/a\n");

    site.checkpoints = Checkpoints::new(site.root.join("sub"), site.scratch.path().join("storage"));
    let done = site.restore(&site.turn("touch sub/x.o").await).await;
    assert_eq!(left_alone(&done), ["x.o: build output, so not saved"]);

    // A workspace that the repository ignores as a whole is no part of it.
    site.sh("echo '*' > .gitignore");
    let done = site.restore(&site.turn("echo 3 > sub/a").await).await;
    assert_eq!(done.to_string(), "  restore      a\n");
}

#[tokio::test]
async fn storage_is_private_and_grows_with_the_change() {
    let site = Site::new("");
    (0..3000).for_each(|n| fs::write(site.root.join(format!("file-{n}")), "same").unwrap());
    let object_bytes = || -> usize {
        let objects = site
            .stored()
            .into_iter()
            .filter(|(path, _)| !path.iter().any(|name| name == "stat-caches"));
        objects.map(|(_, (_, content))| content.len()).sum()
    };
    site.checkpoints.snapshot(None).await.unwrap();
    let first = object_bytes();
    let done = site.restore(&site.turn("echo 1 > file-7").await).await;
    assert_eq!(done.changed().collect::<Vec<_>>(), ["file-7"]);
    assert!(object_bytes() - first < first / 4, "{first} bytes became {}", object_bytes());
    assert!(site.stored().values().all(|(mode, _)| mode & 0o077 == 0));
}

#[tokio::test]
async fn the_agents_own_folders_are_no_part_of_the_workspace() {
    let mut site = Site::new("mkdir -p home/sessions");
    site.checkpoints = Checkpoints::new(&site.root, site.root.join("home/checkpoints"))
        .excluding(site.root.join("home/sessions"));
    let [(after, before)] = site.turn("touch home/sessions/log").await;
    assert_eq!(after, before);
}

#[tokio::test]
async fn a_damaged_copy_is_never_restored() {
    let site = Site::new("echo first > a; echo other > b");
    let undo = site.turn("echo 2 | tee a b").await;
    site.damage_copy_of("first\n");
    let done = site.restore(&undo).await;
    assert!(left_alone(&done)[0].ends_with("is missing or damaged") && done.has_failed());
    assert_eq!(site.sh("cat a b"), "2\nother\n");
}

#[tokio::test]
async fn what_a_restore_replaces_is_saved_again_if_its_copy_is_damaged() {
    let site = Site::new("echo first > a");
    let [(end, start)] = site.turn("echo second > a").await;
    site.damage_copy_of("second\n");
    site.restore(&[(end, start)]).await;
    assert_eq!(site.sh("cat a"), "first\n");
    site.restore(&[(start, end)]).await;
    assert_eq!(site.sh("cat a"), "second\n");
}

#[tokio::test]
async fn a_copy_that_was_cut_short_is_stored_again() {
    let site = Site::new("echo a longer line > a");
    site.checkpoints.snapshot(None).await.unwrap();
    site.damage_copy_of("a longer line\n");
    site.sh("mv a b");
    site.restore(&site.turn("rm b").await).await;
    assert_eq!(site.sh("cat b"), "a longer line\n");
}

#[tokio::test]
async fn two_writers_share_the_storage() {
    let site = Site::new("for n in $(seq 200); do echo $n > $n; done");
    let (a, b) = tokio::join!(site.checkpoints.snapshot(None), site.checkpoints.snapshot(None));
    assert_eq!(a.unwrap(), b.unwrap());
}
