//! A deny rule names a deed, however the command spells it.

use agent_permissions::Mode;

use crate::fixture::{Level, Project, check};

#[track_caller]
fn check_rule(rule: &str, denied: &[&str], allowed: &[&str]) {
    let project = Project::new();
    project.put("src/net/tcp.rs", "listen");
    let policy = project.policy(Mode::Bypass, &[], &[rule]);
    check(&policy, Level::Deny, denied);
    check(&policy, Level::Allow, allowed);
}

#[test]
fn an_option_is_denied_under_each_of_its_names() {
    let forced = ["rm -Rf src", "rm -fR src", "rm --recursive --force src", "rm --rec -f src"];
    check_rule("bash(rm -rf *)", &forced, &["rm -r src", "rm -f -- a", "rm --force a"]);
    check_rule("bash(rm --recursive *)", &["rm -R src", "rm -vr src"], &["rm a"]);
    let pushes = ["git push -f", "git push --force-with-lease", "git push origin +main"];
    check_rule(
        "bash(git push --force *)",
        &pushes,
        &["git push -u origin main", "git push --follow-tags"],
    );
    check_rule("bash(git branch -D *)", &["git branch --delete --force x"], &["git branch -d x"]);
    check_rule("bash(git commit --no-verify *)", &["git commit -nm x"], &["git commit -m x"]);
    check_rule("bash(kill -9 *)", &["kill -KILL 1234"], &["kill -TERM 1234"]);
}

#[test]
fn a_program_subcommand_or_path_is_denied_under_each_of_its_names() {
    check_rule(
        "bash(pip install *)",
        &["pip3 install x", "python3 -m pip install x"],
        &["pip3 list"],
    );
    check_rule("bash(echo *secret*)", &["/bin/echo a secret"], &["/bin/echo a"]);
    check_rule("bash(rm 'a b' *)", &["rm a\\ b c"], &["rm a b"]);
    check_rule("bash(npm install *)", &["npm i x"], &["npm test"]);
    check_rule("bash(rm -r src)", &["rm -R ./src/"], &["rm -r docs"]);
}

#[test]
fn an_edit_rule_covers_commands_that_change_whole_folders() {
    let denied = [
        "find src -delete",
        "find . -name '*.rs' -delete",
        "find -L . -delete -name '*.md'",
        "find . -name net -exec rm -r {} +",
        "find src -name '*.rs' -exec sed -i s/x/y/ {} +",
        "find . -type f -execdir sh -c 'rm \"$1\"' _ {} ';'",
        "find . -name '*.rs' | xargs perl -pi -e s/x/y/",
        "find . -print0 | xargs -0 -I{} mv {} /tmp",
        "rm -r .",
        "find src -name src -exec rm -r {} +",
        "find src | xargs -I{} sh -c 'rm \"{}\"'",
        "grep -rl listen src | xargs rm",
        "mv src old",
        "chmod -R a-w src",
        "git checkout -- src",
        "git rm -r src",
        "git clean -fd src",
        "awk -i inplace 1 src/net/tcp.rs",
        "dd of=src/net/tcp.rs",
        "cp -t src/net README.md",
        "sort -o src/net/tcp.rs README.md",
        "tar -xf a.tar -C src/net",
    ];
    let allowed = [
        "find . -name '*.md' -delete",
        "find src -exec cp {} /tmp ';'",
        "find src | xargs sed -n 1p",
        "rm -r docs",
        "cp README.md .",
        "grep -rl other src | xargs rm",
        "git clean -n src",
        "git checkout src -- README.md",
        "cp -r src /tmp/copy",
    ];
    check_rule("edit(src/net/**)", &denied, &allowed);
}

#[test]
fn a_read_rule_covers_commands_that_take_whole_folders() {
    check_rule(
        "read(tcp.rs)",
        &["cp -r src /tmp/copy", "tar -czf a.tgz ."],
        &["tar -czf a.tgz docs"],
    );
}
