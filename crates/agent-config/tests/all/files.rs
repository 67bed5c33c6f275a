//! Finding, reading and layering files.

use agent_config::{Environment, Folders, Trust};
use agent_permissions::{Mode, Rule};

use crate::place::{PROJECT, Place, USER};

#[track_caller]
fn check_error(content: &str, expected: &str) {
    let place = Place::with(USER, content);
    let error = place.try_load(|_| Trust::Refused).unwrap_err().to_string();
    assert_eq!(error.strip_prefix(place.path(USER).to_str().unwrap()), Some(expected));
}

#[test]
fn an_unknown_key_names_its_line_and_the_nearest() {
    check_error("# mine\nmodle = 'x'", ":2: unknown key `modle`; did you mean `model`?");
    check_error("max-turns = 5", ":1: unknown key `max-turns`; did you mean `max_turns`?");
    check_error("[providers.x]\n\nurl = 'u'", ":3: unknown key `url`; did you mean `base_url`?");
    check_error("[sandbox]\nzzz = 1", ":2: unknown key `zzz`; the keys here are cache_folders");
    check_error(
        "[providers.groq.quirks]\ncache_key = true\nstream_option = false",
        ":3: unknown key `stream_option`; did you mean `stream_options`?",
    );
}

#[test]
fn a_wrong_value_names_its_line_and_what_fits() {
    check_error(
        "\nmax_turns = '5'",
        ":2: `max_turns`: expected a whole number above 0, found a string",
    );
    check_error(
        "max_turns = 0",
        ":1: `max_turns`: expected a whole number above 0, found integer `0`",
    );
    check_error(
        "[providers.groq.quirks]\ncache_key = true\nstream_options = 'no'",
        ":3: `stream_options`: expected true or false, found a string",
    );
    check_error(
        "[provider.mine]\nbase_url = 'u'",
        ":1: `provider`: expected a string, found a table; did you mean `[providers.NAME]`?",
    );
    check_error("deny = 'bash'", ":1: `deny`: expected a list in [brackets], found a string");
    check_error(
        "max_cost = nan",
        ":1: `max_cost`: give a number above 0, with no unit, such as 30 or 0.5",
    );
    check_error(
        "permission_mode = 'readonly'",
        ":1: `permission_mode`: unknown value; did you mean \"read-only\"? The values are read-only, ask, auto, bypass, edits, plan",
    );
    check_error(
        "[providers.mine]\nmodel = 'm'",
        ": [providers.mine] is not a built-in provider, so it needs `base_url` or `extends`",
    );
}

#[test]
fn no_error_quotes_a_misplaced_key() {
    for content in [
        "api_key = 'sk-secret'",
        "headers = 'sk-secret'",
        "api = 'sk-secret'",
        "model = sk-secret",
        "[providers.groq]\nkey_variable = 'sk-secret'",
    ] {
        let error = Place::with(USER, content).try_load(|_| Trust::Refused).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("sk-secret"), "{error}");
    }
}

#[test]
fn typographic_quotes_are_pointed_out() {
    let error = Place::with(USER, "model = “x”").try_load(|_| Trust::Refused).unwrap_err();
    assert!(
        error.to_string().ends_with("the line has `“` (U+201C), which is not ASCII"),
        "{error}"
    );
}

#[test]
fn files_are_read_as_people_save_them() {
    let text = "# 这是我的配置文件，请不要删除\r\nsystem_prompt = \"请用中文回答\"\r\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let gbk = b"# \xd5\xe2\xca\xc7\xce\xd2\xb5\xc4\xc5\xe4\xd6\xc3\xce\xc4\xbc\xfe\r\nsystem_prompt = \"\xc7\xeb\xd3\xc3\xd6\xd0\xce\xc4\xbb\xd8\xb4\xf0\"";
    for bytes in [format!("\u{feff}{text}").into_bytes(), utf16, gbk.to_vec()] {
        let config = Place::with(USER, bytes).load_unasked();
        assert_eq!(config.get(|it| &it.system_prompt).unwrap(), "请用中文回答");
    }
}

#[test]
fn a_file_that_is_huge_or_no_file_is_refused() {
    check_error(&"#".repeat(2 << 20), ": it is over 1 MiB, too large for a settings file");
    let place = Place::with(&format!("{USER}/inside"), "");
    assert!(place.try_load(|_| Trust::Refused).unwrap_err().to_string().contains("cannot be read"));
}

#[test]
fn flags_beat_the_project_which_beats_the_user_and_rules_add_up() {
    let mut place =
        Place::with(USER, "max_turns = 1\nmax_retries = 1\ntoken_budget = 1\ndeny = ['a']");
    place.put(PROJECT, "max_turns = 2\nmax_retries = 2\ndeny = ['b']");
    place.flags.max_retries = Some(3);
    place.flags.deny = vec!["c".parse().unwrap()];
    let config = place.load(Trust::Once);
    assert_eq!(config.get(|it| &it.token_budget).unwrap().get(), 1);
    assert_eq!((config.max_rounds(), config.get(|it| &it.max_retries)), (2, Some(3)));
    let denied: Vec<_> = config.policy().build().deny_rules().iter().map(Rule::to_string).collect();
    assert_eq!(denied, ["a", "b", "c"]);
}

#[test]
fn with_no_file_the_defaults_hold() {
    let config = Place::new().load_unasked();
    assert_eq!((config.max_rounds(), config.policy().build().mode()), (200, Mode::Ask));
    assert!(config.warnings().is_empty() && config.mcp_servers().is_empty());
}

#[test]
fn project_files_are_found_from_a_subfolder_but_not_above_the_repository() {
    let mut place = Place::with(PROJECT, "max_turns = 7");
    place.put(".mcp.json", r#"{"mcpServers": {"above": {"command": "x"}}}"#);
    place.folder = place.path("work/deep/er");
    let config = place.load(Trust::Once);
    assert_eq!((config.max_rounds(), config.mcp_servers().len()), (7, 0));
}

#[test]
fn a_projects_rules_mean_the_same_paths_from_a_subfolder() {
    let mut place =
        Place::with(PROJECT, "deny = ['read(private/**)', 'read(*.key)', 'bash(./x *)']");
    place.put("work/private/deep/notes", "");
    place.folder = place.path("work/private/deep").canonicalize().unwrap();
    let policy = place.load_unasked().policy().build();
    assert!(policy.hides(&place.folder.join("notes")));
    let denied: Vec<_> = policy.deny_rules().iter().map(Rule::to_string).collect();
    assert_eq!(denied, ["read(../../private/**)", "read(*.key)", "bash(./x *)"]);
}

#[test]
fn folders_follow_agent_home_then_xdg_then_home() {
    let find = |variables: &[(&str, &str)]| {
        let folders =
            Folders::find("/work".as_ref(), &Environment::new(variables.to_vec())).ok()?;
        Some(format!("{} {}", folders.config().display(), folders.data().display()))
    };
    let home = ("HOME", "/h");
    assert_eq!(
        find(&[home, ("AGENT_HOME", "")]).unwrap(),
        "/h/.config/agent /h/.local/share/agent"
    );
    assert_eq!(
        find(&[home, ("XDG_CONFIG_HOME", "/c"), ("XDG_DATA_HOME", "relative")]).unwrap(),
        "/c/agent /h/.local/share/agent"
    );
    assert_eq!(find(&[home, ("AGENT_HOME", "~/a"), ("XDG_DATA_HOME", "/d")]).unwrap(), "/h/a /h/a");
    assert_eq!(find(&[("AGENT_HOME", "a")]).unwrap(), "/work/a /work/a");
    assert_eq!(find(&[]), None);
}

#[test]
fn children_get_no_key_of_any_provider() {
    let mut place = Place::with(
        USER,
        "[providers.groq]\nkey_variable = 'MY_KEY'\nheaders = { x-token = 'Token ${MY_TOKEN}' }",
    );
    for name in ["GROQ_API_KEY", "ZHIPU_API_KEY", "MY_KEY", "MY_TOKEN", "EDITOR"] {
        place.set(name, "value");
    }
    let names: Vec<_> =
        place.load_unasked().child_environment().into_iter().map(|it| it.0).collect();
    assert_eq!(names, ["EDITOR", "HOME", "PATH"]);
}

#[test]
fn cache_folders_may_start_at_home() {
    let place = Place::with(USER, "[sandbox]\ncache_folders = ['~/.cargo', '/var/cache/x']");
    assert_eq!(
        place.load_unasked().cache_folders(),
        [place.path("home/.cargo"), "/var/cache/x".into()]
    );
}

#[test]
fn the_date_is_the_local_one() {
    let today = |zone| Environment::new([("TZ", zone)]).today();
    // These two are 26 hours apart, so they never share a date.
    assert!(today("WEST12") < today("EAST-14"));
}

#[test]
fn every_example_in_the_manual_loads() {
    let pages = [
        include_str!("../../../../docs/configuration.md"),
        include_str!("../../../../docs/extending.md"),
        include_str!("../../../../docs/providers.md"),
    ];
    let examples: Vec<_> = pages.iter().flat_map(|page| page.split("```toml").skip(1)).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let place = Place::with(USER, example.split_once("```").unwrap().0);
        assert_eq!(place.load_unasked().warnings(), [""; 0]);
    }
}
