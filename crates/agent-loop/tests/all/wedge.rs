//! A conversation cannot be wedged: seeded scripts, each disturbed in every way at every event.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Disturbance {
    Abort,
    Drop,
    Steer,
    FollowUp,
    SteerThenAbort,
    FailToSave,
    PanicInHook,
}
use Disturbance::*;

fn script(seed: u64) -> Vec<Step> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut step = |round| {
        let mut step = Step::say(["", "some words here"][rng.usize(..2)]);
        for call in 0..rng.usize(1..4) {
            let name = ["look", "look", "act", "missing"][rng.usize(..4)];
            step = step.and_call(name, job(&format!("job-{round}-{call}"), rng.u64(..3)));
        }
        match rng.usize(..10) {
            0 => step.then_fail(fault(ErrorKind::Network)),
            1 => step.then_fail(fault(ErrorKind::Auth)),
            _ => step,
        }
    };
    (0..3).map(&mut step).collect()
}

/// Once armed, it fails or panics at one entry. It also slows the run to one event a step, so that
/// the test's disturbances land in between.
#[derive(Clone, Default)]
struct Saboteur(Arc<AtomicUsize>);

#[async_trait]
impl Hook for Saboteur {
    async fn on_entry(&self, _: &Turn, _: &Entry) -> Result<(), HookError> {
        tokio::task::yield_now().await;
        match self.0.swap(0, Ordering::SeqCst) {
            0 => Ok(()),
            1 => Err("cannot save".into()),
            // Unlike `panic!`, this prints nothing.
            _ => std::panic::resume_unwind(Box::new("sabotage")),
        }
    }
}

/// Hands out a provider's events one at a time, as a network does.
struct Trickle(Scripted);

impl Provider for Trickle {
    fn model(&self) -> &Model {
        self.0.model()
    }

    fn stream(&self, request: Request) -> ReplyStream {
        use futures_util::StreamExt;
        let slowly = |event| async {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            event
        };
        self.0.stream(request).then(slowly).boxed()
    }
}

/// Returns whether the run had as many events as `at`.
async fn check(seed: u64, disturbance: Disturbance, at: usize) -> bool {
    let model =
        Scripted::new(script(seed).into_iter().chain(std::iter::repeat_n(Step::say("the end"), 3)));
    let (trace, saboteur) = (Trace::default(), Saboteur::default());
    let agent = builder(&model, &trace).hook(saboteur.clone()).build().unwrap();
    agent.set_provider(Trickle(model.clone()));
    let case = format!("seed {seed}, {disturbance:?} at event {at}");

    let mut run = agent.run("prompt").unwrap();
    for _ in 0..at {
        if run.next().await.is_none() {
            return false;
        }
    }
    let mut accepted = vec!["prompt"];
    match disturbance {
        Steer | SteerThenAbort => accepted.extend(agent.steer("extra").map(|()| "extra")),
        FollowUp => accepted.extend(agent.follow_up("extra").map(|()| "extra")),
        FailToSave => saboteur.0.store(1, Ordering::SeqCst),
        PanicInHook => saboteur.0.store(2, Ordering::SeqCst),
        Abort | Drop => {}
    }
    if matches!(disturbance, Abort | SteerThenAbort) {
        agent.abort();
    }
    match disturbance {
        Drop => drop(run),
        _ => drop(run.await),
    }
    let outcome = agent.idle().await.unwrap();
    saboteur.0.store(0, Ordering::SeqCst);

    let mut kept = transcript(&agent.messages());
    kept.extend(outcome.undelivered().iter().map(Input::text));
    let finished =
        trace.all().into_iter().filter_map(|mark| Some(format!("Ok:{}", mark.strip_prefix('-')?)));
    for wanted in finished.chain(accepted.into_iter().map(String::from)) {
        assert_eq!(
            kept.iter().filter(|line| **line == wanted).count(),
            1,
            "{case}: {wanted} in {kept:#?}"
        );
    }
    let ran = statuses(&agent)
        .iter()
        .filter(|status| matches!(status, ResultStatus::Ok | ResultStatus::Interrupted))
        .count();
    assert_eq!(
        ran,
        trace.all().iter().filter(|mark| mark.starts_with('+')).count(),
        "{case}: {kept:#?}"
    );

    let sent = model.requests().len();
    agent.run("again").unwrap().await;
    let requests = model.requests();
    assert!(requests.len() > sent, "{case}");
    for request in &requests {
        assert_eq!(request.validate(), Ok(()), "{case}");
    }
    assert!(
        requests.windows(2).all(|pair| pair[1].messages().starts_with(pair[0].messages())),
        "{case}"
    );
    true
}

#[tokio::test(start_paused = true)]
async fn no_disturbance_at_any_event_loses_work_or_spoils_the_next_request() {
    let mut cases = 0;
    for seed in 0..20 {
        for disturbance in [Abort, Drop, Steer, FollowUp, SteerThenAbort, FailToSave, PanicInHook] {
            let mut at = 0;
            while check(seed, disturbance, at).await {
                at += 1;
            }
            cases += at;
        }
    }
    assert!(cases > 2000, "only {cases} cases ran");
}
