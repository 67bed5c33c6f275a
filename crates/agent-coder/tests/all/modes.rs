//! Moving between modes, added folders, and what is typed into a shell.

use std::sync::Arc;

use agent_builtins::Shell;
use agent_coder::{
    Approval, ApprovalRequest, Coder, Mode, Person, ResultStatus, Subject, async_trait,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::place::{Place, bash, call, write};

fn times_told(coder: &Coder, text: &str) -> usize {
    coder.session().history().messages().iter().filter(|it| it.text().contains(text)).count()
}

#[tokio::test]
async fn the_cycle_reaches_bypass_only_if_the_coder_started_there() {
    use Mode::{Ask, Auto, Bypass, Edits, Plan};
    for (first, expected) in
        [(Ask, [Edits, Auto, Plan, Ask, Edits]), (Bypass, [Ask, Edits, Auto, Plan, Bypass])]
    {
        let place = Place::new(false);
        let coder = place.builder().mode(first).start().await.unwrap();
        for mode in expected {
            coder.cycle_mode();
            assert_eq!(coder.mode(), mode);
        }
    }
}

#[tokio::test]
async fn the_model_hears_once_of_each_change() {
    let place = Place::new(false);
    let coder = place.builder().mode(Mode::Plan).start().await.unwrap();
    assert_eq!(write(&coder, "a").await.status, ResultStatus::Denied);
    coder.run_turn(coder.accept_plan(Mode::Auto)).unwrap().await;
    assert_eq!(write(&coder, "a").await.status, ResultStatus::Ok);
    coder.set_mode(Mode::Edits);
    write(&coder, "b").await;
    let has_sandbox = usize::from(Shell::check_sandbox().is_ok());
    let texts = [
        "is in plan mode",
        "Plan mode is over",
        "Commands run in a sandbox",
        "do not run in the sandbox",
    ];
    assert_eq!(texts.map(|text| times_told(&coder, text)), [1, 1, has_sandbox, has_sandbox]);
}

#[tokio::test]
async fn an_added_folder_is_named_to_the_model_and_must_exist() {
    let place = Place::new(false);
    let coder = place.builder().mode(Mode::Edits).add_folder("../home").start().await.unwrap();
    assert_eq!(write(&coder, "../home/a").await.status, ResultStatus::Ok);
    assert_eq!(times_told(&coder, &format!("too: {}", place.home.display())), 1);
    let error = place.builder().add_folder("absent").start().await.unwrap_err().to_string();
    assert!(error.contains("absent"), "{error}");
}

#[tokio::test]
async fn only_the_first_question_about_a_command_mentions_auto() {
    struct Tips(Arc<Mutex<Vec<bool>>>);

    #[async_trait]
    impl Person for Tips {
        async fn approve(&self, request: &ApprovalRequest) -> Approval {
            self.0.lock().push(request.tip.as_ref().is_some_and(|tip| tip.contains("auto")));
            Approval::Once
        }
    }

    let (place, tips) = (Place::new(false), Arc::default());
    let coder = place.builder().person(Tips(Arc::clone(&tips))).start().await.unwrap();
    write(&coder, "a").await;
    bash(&coder, "touch b").await;
    bash(&coder, "touch c").await;
    assert_eq!(*tips.lock(), [false, Shell::check_sandbox().is_ok(), false]);
}

#[tokio::test]
async fn what_is_typed_into_a_shell_is_judged_as_a_command() {
    let place = Place::new(false);
    place.put("src/kept", "text");
    let builder = place.builder().mode(Mode::Bypass).deny("bash(rm -rf *)".parse().unwrap());
    let coder = builder.start().await.unwrap();
    call(&coder, "bash", json!({"command": "sh", "tty": true})).await;
    let send = async |input: &str| {
        call(&coder, "job", json!({"id": 1, "action": "send", "input": input})).await.status
    };

    assert_eq!(send("rm -Rf src\n").await, ResultStatus::Denied);
    assert_eq!(
        [send("rm -r").await, send("f src\n").await],
        [ResultStatus::Ok, ResultStatus::Denied]
    );
    for disguised in ["x\x7ff src\n", "\t", "\x1b[A\n", " !rm\n"] {
        assert_eq!(send(disguised).await, ResultStatus::Error, "{disguised:?}");
    }
    assert_eq!(send("\x03").await, ResultStatus::Ok);
    coder.set_mode(Mode::Ask);
    assert_eq!(
        [send("ls\n").await, send("touch new\n").await],
        [ResultStatus::Ok, ResultStatus::Denied]
    );
    assert_eq!((place.read("src/kept").as_deref(), place.read("new")), (Some("text"), None));
}

#[tokio::test]
async fn typing_into_another_program_is_judged_as_starting_it_again() {
    struct Questions(Arc<Mutex<Vec<Subject>>>);

    #[async_trait]
    impl Person for Questions {
        async fn approve(&self, request: &ApprovalRequest) -> Approval {
            let mut asked = self.0.lock();
            asked.push(request.subject.clone());
            if asked.len() == 1 { Approval::No(String::new()) } else { Approval::Always }
        }
    }

    let (place, asked) = (Place::new(true), Arc::default());
    place.put("sub/repl", "print qq(> ); eval, print qq(> ) while <STDIN>");
    let builder = place.builder().mode(Mode::Bypass).person(Questions(Arc::clone(&asked)));
    let coder = builder.start().await.unwrap();
    call(&coder, "bash", json!({"command": "perl repl", "cwd": "sub", "tty": true})).await;
    let send = async |input: &str| {
        call(&coder, "job", json!({"id": 1, "action": "send", "input": input})).await.status
    };

    coder.set_mode(Mode::Ask);
    assert_eq!(send("mkdir 'a'\n").await, ResultStatus::Denied);
    assert_eq!([send("mkdir 'b'\n").await, send("mkdir 'c'\n").await], [ResultStatus::Ok; 2]);
    let folder = place.project.join("sub");
    assert_eq!(["a", "b"].map(|name| folder.join(name).exists()), [false, true]);
    let program = format!("cd '{}' && perl repl", folder.display());
    let question =
        |name| Subject::Other(format!("Into the running `{program}`:\nmkdir '{name}'\n"));
    assert_eq!(*asked.lock(), ["a", "b"].map(question));
    coder.set_mode(Mode::Plan);
    assert_eq!(send("mkdir 'd'\n").await, ResultStatus::Denied);
}
