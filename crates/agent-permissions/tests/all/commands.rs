//! Command lines against modes, rules and paths.

use agent_permissions::Mode;

use crate::fixture::Level::{Allow, Ask, Deny};
use crate::fixture::{Project, check, check_with, judge, judge_sandboxed, offered};

#[test]
fn read_only_mode_runs_no_command_whatever_the_rules() {
    let policy = Project::new().policy(Mode::ReadOnly, &["bash"], &[]);
    check(&policy, Deny, &["ls", "touch x"]);
    assert!(format!("{:?}", judge(&policy, "ls")).contains("Propose a plan"));
}

#[test]
fn reading_commands_are_judged_on_what_they_read() {
    let project = Project::new();
    project.put(".env", "");
    project.put(".env.example", "");
    project.link("door", "../outside");
    for name in ["docs/plain.txt", "tests/é", "docs/a b", "docs/a\\b"] {
        project.link(name, "../.env");
    }
    let policy = project.policy(Mode::Ask, &[], &[]);
    check(
        &policy,
        Ask,
        &[
            "cat ../outside/notes.txt",
            "cat door/notes.txt",
            "cat door/../home/.bashrc",
            "cat d*/notes.txt",
            "cat ~/.bashrc",
            "cat $HOME/.bashrc",
            "cat ~root/.bashrc",
            "cat < ../outside/notes.txt",
            "ls ..",
            "echo ../outside/*",
            "cd .. && ls",
            "cd door; cat notes.txt",
            "cd; ls",
            "cd $somewhere; ls",
            "cd src | cat ../outside/notes.txt",
            "false && cd src; cat ../outside/notes.txt",
            "git -C ../outside status",
            "find / -name x",
            "cat $file",
            "cat /proc/self/cwd/README.md",
            "cat .env",
            "cat .e*",
            "cat .en?",
            "cat .[e]nv",
            "cat .{env,gitignore}",
            "cat '.e'nv",
            "cat .{d..f}nv",
            "cat {x,{.env,y}}",
            "cat {a}{,/../.env}",
            "cat .*/outside/notes.txt",
            "cat tests/?",
            "cat \"docs/a b\"",
            "cat \"docs/a\\b\"",
            "cat \".e\\\nnv\"",
            "cat <(ls)x",
            "cd src/net && while ls; do cd ..; done",
            "cat docs/plain.txt",
            "cd docs && cat plain.txt",
            "grep -f.env README.md",
            "grep --file=.env README.md",
            "grep -e x .env",
            "grep --reg=x .env",
            "git show HEAD:.env",
            "for f in .env; do cat $f; done",
            "echo .env | xargs cat",
            "ps eww",
            "ps -axe",
            "ps -e x",
            "ps -o environ",
            "ls -RL",
            "du -L",
            "wc --files0-from=README.md",
            "md5sum -c README.md",
            "strings @README.md",
            "jq -f README.md",
            "jq 'include \"x\"; .'",
        ],
    );
    check(
        &policy,
        Allow,
        &[
            "cat .env.example",
            "ps -eo pid,etime",
            "cat *.md",
            "ls -la .env",
            "grep .env .gitignore",
            "grep ../outside README.md",
            "cat ~/agent/output/1.txt",
            "cd src && cat ../README.md",
        ],
    );
}

#[test]
fn the_harmless_forms_of_syntax_and_programs_that_can_write_do_not_ask() {
    check(
        &Project::new().policy(Mode::Ask, &[], &[]),
        Allow,
        &[
            "echo \"a; \\\"b\\\" `ls`\" $? $((1 + 2)) ${x:-a} # note",
            "x=1; ls $PWD $(pwd)",
            "diff <(ls src) <(ls docs)",
            "{ ls; } 2>/dev/null",
            "while false; do ls; done",
            "cat <<'E' | wc -l\n$(x)\nE",
            "cat <<E && ls\ntext\nE",
            "set -eu -o pipefail; export NO_COLOR=1; printf '%5s' a",
            "sed -n '/^fn/,/^}/p' README.md",
            "sed 's/[a-z]\\/[[:space:]]/b/g' README.md",
            "sort README.md | uniq -c",
            "sed 's/\\[.*\\] [^][]*\\[//' README.md",
            "xxd -l 8 README.md",
            "jq .include package.json",
            "command -v cargo && cargo -V && node -v && git version",
            "git log @{u}..HEAD",
            "git config user.name",
            "git reflog -n 5 HEAD",
            "git stash list",
        ],
    );
}

#[test]
fn searches_are_judged_on_the_files_that_they_reach() {
    let project = Project::new();
    project.put(".env", "KEY=1\n");
    project.put(".gitignore", ".env\n");
    project.link("tests/door", "../../outside");
    let policy = project.policy(Mode::Ask, &[], &[]);
    check(
        &policy,
        Ask,
        &[
            "grep -r KEY",
            "grep -rn KEY .",
            "grep -d recurse KEY .",
            "grep -r --label x src",
            "grep -rf README.md",
            "grep -r KEY --unknown src",
            "grep -R KEY tests",
            "rg -L KEY tests",
            "diff tests src",
            "rg -uu KEY",
            "rg -g .env KEY",
            "diff -r . src",
            "find . -type f | xargs cat",
            "find -type f | xargs cat",
            "find . -exec cat {} +",
            "find . -not -name '*.rs' -exec cat {} +",
            "find . -name '*.rs' -o -type f | xargs cat",
        ],
    );
    check(
        &policy,
        Allow,
        &[
            "grep -r KEY src tests",
            "grep -r KEY --color=never src",
            "grep -r KEY -- src",
            "grep -r KEY -n src",
            "grep -r --include='*.rs' KEY .",
            "grep -r --exclude=.env KEY .",
            "rg KEY",
            "rg --hidden KEY",
            "git grep KEY",
            "find . -name '*.rs' | xargs cat",
        ],
    );

    let policy = project.policy(Mode::Bypass, &[], &["read(src/net/**)"]);
    check(&policy, Deny, &["grep -r x src", "rg x", "cd src && git grep x", "ls src/net"]);
    check(&policy, Allow, &["grep -r x docs", "git log | rg x", "ls src"]);
}

#[test]
fn a_search_asks_about_a_secret_only_if_it_may_print_from_it() {
    let project = Project::new();
    project.put(".env", "API_KEY=hunter2\n");
    let policy = project.policy(Mode::Ask, &[], &[]);
    check(
        &policy,
        Allow,
        &[
            "grep -rn TODO .",
            "grep -rn api_key .",
            "grep -rn -A3 'fn main\\|struct .*Config' .",
            "grep -rE -e '^use' -e '\\bparse\\(' .",
            "rg --hidden -i todo",
            "grep -rl TODO . | xargs cat",
        ],
    );
    check(
        &policy,
        Ask,
        &[
            "grep -r API .",
            "grep -ri api_key .",
            "grep -r '' .",
            "grep -r . .",
            "grep -r 'z*' .",
            "grep -r 'KEYz\\?' .",
            "grep -rE 'zz|' .",
            "grep -rE '(zz)?' .",
            "grep -r 'zz\\|KEY' .",
            "grep -r 'zz\nKEY' .",
            "grep -r -e zz -e KEY .",
            "grep -r zz --reg=KEY .",
            "grep -rP 'zz(?i)|key' .",
            "grep -rv zz .",
            "grep -r --invert zz .",
            "grep -r -e zz -f README.md .",
            "grep -r --color zz KEY . -e ''",
            "rg --hidden --passthru zz",
            "rg --hidden -E utf-16le zz",
            "grep -rl API . | xargs cat",
            "rg --files --hidden src . | xargs cat",
            "grep zz .env",
        ],
    );
    project.put(".env", "z\0z\0");
    check(&policy, Ask, &["rg --hidden zz"]);
    project.put(".env", &format!("{}zz", "\n".repeat(1 << 20)));
    check(&policy, Ask, &["rg --hidden zz"]);
    check(&project.policy(Mode::Ask, &[], &["read(.env)"]), Deny, &["grep -r TODO ."]);
}

#[test]
fn after_cd_and_and_only_the_new_folder_counts() {
    let project = Project::new();
    project.put(".env", "KEY=1\n");
    project.put("src/outside/notes.txt", "");
    let policy = project.policy(Mode::Ask, &[], &[]);
    check(
        &policy,
        Allow,
        &[
            "cd src && ls && cd ..",
            "cd src && grep -r KEY .",
            "cd src 2>/dev/null && grep -r KEY . 2>/dev/null | head",
            "ls; cd src && cat lib.rs | head && cd ../docs && ls ..",
            "cd src/net && for f in *; do cat $f ../lib.rs; done && ls ..",
        ],
    );
    let may_not_have_moved = [
        "cd src && ls; X",
        "cd src && ls || X",
        "cd src || X",
        "cd src && ls & X",
        "false && cd src; X",
        "true || cd src && X",
        "true || cd src && X 2>/dev/null",
        "true || true 2>/dev/null && true || cd src >/dev/null && X",
        "true | cd src && X 2>/dev/null",
        "cd src | true && X",
        "cd src && true || true && X",
        "! cd src && X",
        "(cd src) && X",
        "echo $(cd src) && X",
        "x=$(cd src) && X",
        "bash -c 'cd src' && X",
        "env cd src && X",
        "if false; then cd src; fi && X",
        "false && cd src && cat <<E || X\nE",
        "cd src && cd .. && X",
    ];
    for line in may_not_have_moved {
        check(&policy, Ask, &[&line.replace('X', "cat ../outside/notes.txt")]);
    }
}

#[test]
fn names_are_followed_through_filters_to_xargs() {
    let project = Project::new();
    project.put(".env", "KEY=1\n");
    project.put("docs/a b.txt", "");
    project.put("tests/key.pem", "");
    let policy = project.policy(Mode::Ask, &[], &[]);
    check(
        &policy,
        Allow,
        &[
            "find . -name '*.rs' | grep -v net | sort | head -3 | xargs cat",
            "find . -name '*.rs' -o -name '*.md' | xargs cat",
            "find . -type f '(' -name '*.rs' -o -name '*.md' ')' -exec cat {} +",
            "find . ! '(' -type d -o -empty ')' -name '*.rs' -exec cat {} +",
            "find . '(' '(' -name '*.rs' ')' -o -name '*.md' ')' -exec cat {} +",
            "rg --files src | xargs wc -l",
            "rg -l x src | xargs cat",
            "find src | xargs -I {} cat {}",
            "git ls-files '*.rs' | xargs wc -l",
            "find docs -type f -exec cat {} +",
            "find docs -type f -print0 | xargs -0 cat",
        ],
    );
    check(
        &policy,
        Ask,
        &[
            "find . -name '.e*' | sort | xargs cat",
            "find src | sort README.md | xargs cat",
            "find src | grep -o c | xargs cat",
            "find src | grep x README.md | xargs cat",
            "find src | head -c 3 | xargs cat",
            "find src | sed s/a/b/ | xargs cat",
            "find . -name '*.rs' -o -name '.e*' -exec cat {} +",
            "find . ! '(' -name '*.rs' -o -name '*.md' ')' -exec cat {} +",
            "find . '(' -name '*.rs' -o -type f ')' -exec cat {} +",
            "find . ! '(' -type d -name '*.rs' ')' -exec cat {} +",
            "find . '(' '(' -name '*.rs' ')' -o -type f ')' -exec cat {} +",
            "find . '(' -name '*.rs' ')' -o -exec cat {} +",
            "find . -exec cat {} + -name '*.rs'",
            "find . -name '*.rs' , -exec cat {} +",
            "grep -r x src | xargs cat",
            "rg x src | xargs cat",
            "grep -rl *.md src | xargs cat",
            "git log '*.rs' | xargs cat",
            "git ls-files -o '*.rs' | xargs cat",
            "git ls-files tests | xargs cat",
            "git ls-files '*.txt' | xargs cat",
            "find src -printf '.env' | xargs cat",
            "find src -exec cat {}/../../.env ';'",
            "find src | xargs -I@ cat {}",
            "find src | xargs -n 1 -I@ cat @",
            "rg -l -e x src docs | xargs cat",
            "rg --files docs | xargs cat",
        ],
    );
}

#[test]
fn names_that_would_be_taken_for_arguments_ask() {
    let project = Project::new();
    project.put("-oREADME.md", "");
    project.put("docs/a b.md", "");
    project.put("src/-n", "");
    project.put("a -delete/b", "");
    let lines = [
        "sort *",
        "find docs | xargs cat",
        "find src -exec cat {} +",
        "cd 'a -delete' && find $(pwd)",
    ];
    check(&project.policy(Mode::Ask, &[], &[]), Ask, &lines);
}

#[test]
fn a_denied_command_is_seen_through_its_disguises_in_every_mode() {
    let project = Project::new();
    for mode in [Mode::Ask, Mode::Auto, Mode::Bypass] {
        let policy = project.policy(mode, &["bash"], &["bash(rm -rf *)", "bash(git push *)"]);
        check_with(
            |line| judge_sandboxed(&policy, line),
            Deny,
            &[
                "rm -rf x",
                "rm -fr x",
                "rm x -r -f",
                "/bin/rm -rf x",
                "./rm -rf x",
                "\\rm '-rf' x",
                "r''m -r\"f\" x",
                "r\\\nm -rf x",
                "$'rm' -rf x",
                "{rm,-rf,x}",
                "ls; rm -rf x",
                "ls\n\\rm -rf x",
                "echo $(rm -rf x)",
                "echo \"`rm -rf x`\"",
                "echo ${x:-$(rm -rf x)}",
                "cat <(rm -rf x)",
                "cat <<E\n$(rm -rf x)\nE",
                "A=1 rm -rf x",
                "env -i A=1 rm -rf x",
                "env -S 'rm -rf x'",
                "sudo -u root rm -rf x",
                "c='rm -rf x'; sudo $c",
                "timeout -s KILL 5 nice rm -rf x",
                "command rm -rf x",
                "time { rm -rf x; }",
                "bash -c 'rm -rf x'",
                "bash -o pipefail -ec \"sh -c 'rm -rf x'\"",
                "zsh -c 'rm -rf x'",
                "eval rm -rf x",
                "trap 'rm -rf x' EXIT",
                "echo 'rm -rf x' | sh",
                "bash <<E\nrm -rf x\nE",
                "ls | xargs rm -rf",
                "ls | xargs -I{} sh -c 'rm -rf {}'",
                "find . -exec rm -rf {} +",
                "f() { rm -rf x; }; f",
                "for c in rm; do $c -rf x; done",
                "rm -rf x 'unclosed",
                "git push",
                "git -C src -c a=b push origin",
                "git >/dev/null push",
            ],
        );
        check(
            &policy,
            Ask,
            &[
                "$(printf r%s m) -rf x",
                "$'\\x72m' -rf x",
                "git $action",
                "rm $options x",
                "base64 -d README.md | sh",
                "base64 -d README.md | sh -x",
                "base64 -d README.md | sh /dev/stdin",
                "base64 -d README.md | sh -o errexit",
            ],
        );
        check(
            &policy,
            Allow,
            &[
                "rm x",
                "echo rm -rf x",
                "ls | sh build.sh",
                "sh",
                "git log --grep push",
                "git commit -m \"$(cat <<'E'\nDo not git push\nE\n)\"",
            ],
        );
    }
}

#[test]
fn a_denied_path_is_denied_to_commands() {
    let project = Project::new();
    project.put("private.txt", "");
    project.link("alias", "private.txt");
    let policy = project.policy(Mode::Bypass, &[], &["read(private.txt)", "edit(docs/**)"]);
    check(
        &policy,
        Deny,
        &[
            "cat private.txt",
            "cat priv*",
            "cat alias",
            "cd src; cat ../private.txt",
            "cp private.txt x",
            "python3 x.py --input=private.txt",
            "wc < private.txt",
            "cat $(echo private.txt)",
            "f=private.txt; cat $f",
            "sudo cat private.txt",
            "git show HEAD:private.txt",
            "echo x > docs/new.md",
            "cd docs && touch new.md",
            "cd src; touch docs/new.md",
            "cd src && cd ../docs; touch new.md",
            "echo x >& docs/new.md",
            "rm -r docs",
            "mv docs old",
            "cp README.md docs",
            "sed -i s/a/b/ docs/guide.md",
        ],
    );
    check(&policy, Allow, &["cat docs/guide.md", "cp docs/guide.md x", "ls *", "echo private.txt"]);
}

#[test]
fn an_allow_rule_covers_its_command_and_no_more() {
    let project = Project::new();
    let policy =
        project.policy(Mode::Ask, &["bash(cargo test *)", "bash(make)", "bash(find *)"], &[]);
    check(
        &policy,
        Allow,
        &[
            "cargo test",
            "cargo  'test' --lib 2>&1 | tail",
            "cd src && RUST_BACKTRACE=1 timeout 60 cargo test",
            "bash -c 'cargo test'",
            "cargo test $(cat README.md)",
            "/usr/bin/make",
        ],
    );
    check(
        &policy,
        Ask,
        &[
            "cargo testify",
            "cargo 'test x'",
            "cargo $x test",
            "make install",
            "make $target",
            "./make",
            "cargo test; rm x",
            "cargo test\nrm x",
            "cargo test | sh",
            "cargo test $(rm x)",
            "cargo test > x",
            "cargo test < ../outside/notes.txt",
            "RUSTC_WRAPPER=./x cargo test",
            "sudo cargo test",
            "cd ../outside && cargo test",
            "find . -exec rm {} +",
        ],
    );
}

#[test]
fn the_sandbox_lets_any_command_run_in_auto_mode_only() {
    let project = Project::new();
    project.put(".env", "");
    project.put("../outside/.env", "KEY=1\n");
    let auto = project.policy(Mode::Auto, &[], &[]);
    check_with(
        |line| judge_sandboxed(&auto, line),
        Allow,
        &[
            "cargo test > log",
            "cp README.md ../outside/x",
            "exec 3<>/dev/tcp/127.0.0.1/1",
            "cat .git/config",
            "bash ~/agent/output/run.sh",
            "git commit -am 'Ignore .env'",
            "tar --exclude .git -cf x.tar src",
            "cat > notes.md <<'E'\nCopy .env into .git/hooks\nE",
        ],
    );
    check_with(
        |line| judge_sandboxed(&auto, line),
        Ask,
        &[
            "cat .env",
            "cp .env x",
            "grep -r KEY ../outside",
            "cat ~/.ssh/id_rsa",
            "cat /proc/self/environ",
            "tee ~/agent/output/run.sh",
            "echo x > .git/hooks/pre-commit",
            "cd .git && echo x >> config",
            "cp README.md .git/hooks/",
            "cp docs/.mcp.json .",
            "f=.git/config; echo x > $f",
            "tee .mcp.json",
            "rm -rf .git",
            "mkdir .agents",
            "git config core.hooksPath x",
            "python3 x.py ~/agent/config.toml",
        ],
    );
    check(&auto, Ask, &["touch x", "echo x > y"]);
    let ask = project.policy(Mode::Ask, &[], &[]);
    check_with(|line| judge_sandboxed(&ask, line), Ask, &["touch x"]);
}

#[test]
fn questions_offer_narrow_rules() {
    let project = Project::new();
    let policy = project.policy(Mode::Ask, &[], &[]);
    let cases: &[(&str, &[&str])] = &[
        ("touch made", &["bash(touch *)"]),
        ("timeout 9 cargo test -p x | tail", &["bash(cargo test *)"]),
        ("npm run build && cargo fmt", &["bash(npm run build *)", "bash(cargo fmt *)"]),
        ("PYTHONPATH=src pytest -q", &["bash(PYTHONPATH=src pytest *)"]),
        ("A=1 B=2 cargo test -p x | tail", &["bash(A=1 B=2 cargo test *)"]),
        ("A='1 2' pytest", &["bash(A='1 2' pytest)"]),
        ("npm run --silent build", &["bash(npm run --silent build)"]),
        ("ls /", &["bash(ls /)"]),
        ("rm -r docs", &["bash(rm -r docs)"]),
        ("git push origin main", &["bash(git push origin main)"]),
        ("python3 -c 'print(2 * 3)'", &["bash(python3 -c 'print(2 \\* 3)')"]),
        ("ls > out.txt", &["edit(./out.txt)"]),
        ("echo x > .git/config", &[]),
        ("rm 'a\nb'", &[]),
    ];
    for (line, rules) in cases {
        assert_eq!(offered(judge(&policy, line)), *rules, "{line}");
    }
}

#[test]
fn a_redirect_to_the_network_is_no_path_that_a_rule_could_allow() {
    let project = Project::new();
    let policy = project.policy(Mode::Ask, &["read(/dev/**)", "edit(/dev/**)"], &[]);
    check(&policy, Allow, &["cat < /dev/other/a.test/1"]);
    check(&policy, Ask, &["cat < /dev/tcp/a.test/1", "echo x > /dev/udp/a.test/1"]);
}
