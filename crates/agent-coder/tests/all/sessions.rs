//! Saving, finding and deleting sessions.

use agent_coder::{CoderBuilder, CoderError, Mode, SavedSessions, SessionId, WhichSession};

use crate::person::Always;
use crate::place::{Place, write};

async fn one_turn(builder: CoderBuilder) -> (SessionId, u32) {
    let coder = builder.start().await.unwrap();
    coder.run_turn("Hello.").unwrap().await.into_result().unwrap();
    coder.close().await.unwrap();
    (coder.session().id(), coder.session().current_turn())
}

#[tokio::test]
async fn a_saved_session_is_resumed_forked_and_deleted() {
    let place = Place::new(false);
    let builder = place.builder().save_in(&place.home);
    let none = builder.clone().resume(WhichSession::Latest).start().await;
    assert!(matches!(none, Err(CoderError::NoSavedSession)));

    let (id, _) = one_turn(builder.clone()).await;
    assert_eq!(one_turn(builder.clone().resume(WhichSession::Latest)).await, (id.clone(), 2));
    let (copy, turns) = one_turn(builder.fork(WhichSession::Prefix(id.clone()))).await;
    assert_eq!((copy != id, turns), (true, 3));

    let (saved, mut deleted) = (SavedSessions::new(&place.project, &place.home).unwrap(), vec![]);
    saved.delete(std::slice::from_ref(&id), |id| deleted.push(id.clone())).await.unwrap();
    let left: Vec<_> = saved.list(9).await.unwrap().into_iter().map(|it| it.header.id).collect();
    assert_eq!((deleted, left), (vec![id], vec![copy]));
}

#[tokio::test]
async fn a_config_saves_among_the_users_sessions_unless_told_not_to() {
    let place = Place::new(true);
    let saved = SavedSessions::new(&place.project, &place.home.join(".local/share/agent")).unwrap();
    one_turn(place.builder().unsaved()).await;
    assert_eq!(place.home.read_dir().unwrap().count(), 0);
    let (id, _) = one_turn(place.builder()).await;
    assert_eq!(saved.read(&WhichSession::Latest).await.unwrap().header.id, id);

    let (elsewhere, person) = (Place::new(false), Always::says(true));
    let builder = elsewhere.builder().save_in(place.home.join(".local/share/agent"));
    one_turn(builder.person(person.clone()).resume(WhichSession::Prefix(id))).await;
    assert!(person.heard().contains("began elsewhere"));
}

#[tokio::test]
async fn a_turn_is_undone_after_a_restart_and_sessions_in_the_workspace_stay() {
    let place = Place::new(false);
    let builder = place.builder().mode(Mode::Auto).save_in("data");
    let coder = builder.clone().start().await.unwrap();
    write(&coder, "a.txt").await;
    coder.close().await.unwrap();

    let coder = builder.resume(WhichSession::Latest).start().await.unwrap();
    assert_eq!(coder.undo().await.unwrap().unwrap().changed().count(), 1);
    assert_eq!(place.read("a.txt"), None);
}
