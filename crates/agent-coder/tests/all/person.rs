//! Approvals, trust and warnings all reach the one `Person`.

use std::sync::Arc;

use agent_coder::{
    Approval, ApprovalRequest, Mode, Person, ResultStatus, Settings, async_trait, load_config, tool,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::place::{Place, call, write};

const ALLOWS_EDITS: &str = "allow = ['edit(src/**)']";

/// Gives one answer to all, and notes what it hears.
#[derive(Clone)]
pub(crate) struct Always {
    says_yes: bool,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Always {
    pub(crate) fn says(says_yes: bool) -> Self {
        Self { says_yes, heard: Arc::default() }
    }

    pub(crate) fn heard(&self) -> String {
        std::mem::take(&mut *self.heard.lock()).join("\n")
    }
}

#[async_trait]
impl Person for Always {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        self.heard.lock().push(format!("approve: {}", request.reason));
        if self.says_yes { Approval::Always } else { Approval::No("not today".into()) }
    }

    async fn confirm(&self, _question: &str, details: &str) -> bool {
        self.heard.lock().push(format!("confirm: {details}"));
        self.says_yes
    }

    fn warn(&self, text: &str) {
        self.heard.lock().push(format!("warn: {text}"));
    }
}

#[tokio::test]
async fn a_refusal_is_no_block_and_always_is_asked_once() {
    for place in Place::both_ways() {
        let coder = place.builder().person(Always::says(false)).start().await.unwrap();
        assert!(write(&coder, "a.txt").await.text().contains("not today"));
        assert_eq!(coder.unapproved(), []);

        let person = Always::says(true);
        let coder = place.builder().person(person.clone()).start().await.unwrap();
        write(&coder, "a.txt").await;
        assert_eq!(write(&coder, "a.txt").await.status, ResultStatus::Ok);
        assert_eq!(person.heard(), "approve: it writes to a.txt");
    }
}

#[tokio::test]
async fn a_projects_settings_need_trust_without_a_config_too() {
    let place = Place::new(false);
    place.put(".agents/config.toml", ALLOWS_EDITS);
    let nobody_there = place.builder().start().await.unwrap();
    assert_eq!(write(&nobody_there, "src/a").await.status, ResultStatus::Denied);

    let person = Always::says(false);
    place.builder().person(person.clone()).start().await.unwrap();
    assert!(person.heard().contains("warn: skipped the settings in .agents/config.toml"));

    let person = Always::says(true);
    let coder = place.builder().person(person.clone()).start().await.unwrap();
    assert!(person.heard().contains("edit(src/**)"));
    assert_eq!(write(&coder, "src/a").await.status, ResultStatus::Ok);
    assert_eq!(person.heard(), "");
}

#[tokio::test]
async fn trust_is_remembered_in_the_users_folder() {
    let (place, person) = (Place::new(true), Always::says(true));
    place.put(".agents/config.toml", ALLOWS_EDITS);
    for is_asked in [true, false] {
        let config = load_config(&place.project, place.environment(), Settings::default(), &person);
        assert_eq!(config.await.unwrap().policy().build().allow_rules().len(), 1);
        assert_eq!(person.heard().starts_with("confirm:"), is_asked);
    }
}

#[tokio::test]
async fn a_tool_can_ask_in_the_middle_of_its_call_and_nobody_says_no() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}

    let builder = |place: &Place| {
        place.builder().mode(Mode::Bypass).tool(tool("deploy", "", |_: Nothing, cx| async move {
            let person = cx.get::<Arc<dyn Person>>().ok_or("no person")?;
            Ok(person.confirm("Deploy?", "to production").await.to_string())
        }))
    };
    let place = Place::new(false);
    for (builder, answer) in
        [(builder(&place), "false"), (builder(&place).person(Always::says(true)), "true")]
    {
        let coder = builder.start().await.unwrap();
        assert_eq!(call(&coder, "deploy", json!({})).await.text(), answer);
    }
}
