//! Settings. An input is the content of a project's file, and is tried under each name. No hook,
//! server or key command that it names is started.
#![no_main]

use std::fs;
use std::path::Path;

use agent_config::{Config, ConfigError, Environment, Models, Settings, Trust};
use agent_fuzz::scratch_folder;
use agent_permissions::Mode;

const NAMES: [&str; 3] = [".agents/config.toml", ".claude/settings.json", ".mcp.json"];

libfuzzer_sys::fuzz_target!(|file: &[u8]| NAMES.iter().for_each(|name| check(name, file)));

fn check(name: &str, file: &[u8]) {
    let scratch = scratch_folder();
    let path = scratch.join("project").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, file).unwrap();

    let (refused, was_asked) = load(&scratch, Trust::Refused);
    let refused = refused.expect("a stranger's file cannot stop the agent");
    check_grants_nothing(&refused);
    assert!(!was_asked || !refused.warnings().is_empty(), "no file is skipped in silence");

    match load(&scratch, Trust::Once).0 {
        Ok(trusted) => {
            if !was_asked {
                check_grants_nothing(&trusted);
            }
            let policy = trusted.policy().build();
            assert_eq!(policy.deny_rules(), refused.policy().build().deny_rules());
            // What reads the settings must cope with any that were accepted.
            let _ = (trusted.describe(&policy), trusted.budget());
            let _ = (trusted.command_hooks(), trusted.mcp_servers(), trusted.cache_folders());
        }
        Err(error) => assert!(error.to_string().contains(name), "the file is not named: {error}"),
    }
}

/// The settings, and whether the user was asked about them.
fn load(scratch: &Path, trust: Trust) -> (Result<Config, ConfigError>, bool) {
    let (environment, mut was_asked) = (Environment::new([("HOME", scratch.join("home"))]), false);
    let config = Config::load(&scratch.join("project"), environment, Settings::default(), |_| {
        was_asked = true;
        trust
    });
    (config, was_asked)
}

fn check_grants_nothing(config: &Config) {
    let policy = config.policy().build();
    assert!(matches!(policy.mode(), Mode::ReadOnly | Mode::Plan | Mode::Ask));
    assert!(policy.allow_rules().is_empty() && config.added_folders().is_empty());
    assert!(config.mcp_servers().is_empty() && config.command_hooks().is_none());
    assert!(config.cache_folders().is_empty() && config.get(|it| &it.base_url).is_none());
    let texts = [config.get(|it| &it.system_prompt), config.get(|it| &it.append_system_prompt)];
    assert_eq!(texts, [None, None]);
    assert!(Models::none_is_set_up(config), "no provider is chosen");
}
