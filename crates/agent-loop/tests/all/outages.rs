//! Waiting for a provider that is down, on tokio's paused clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use crate::support::*;

const LIMIT: Duration = Duration::from_secs(300);

/// After `answers` turns the model fails with `error` for `seconds`. Returns how the next turn
/// ends, and how many seconds it takes.
async fn outage(answers: usize, error: ProviderError, seconds: u64) -> (StopReason, u64) {
    let (requests, start) = (Arc::new(AtomicUsize::new(0)), Instant::now());
    let model = Scripted::from_fn(move |_| {
        let has_begun = requests.fetch_add(1, Ordering::Relaxed) >= answers;
        match has_begun && start.elapsed().as_secs() < seconds {
            true => Step::fail(error.clone()),
            false => Step::say("done"),
        }
    });
    let options = RunOptions::new().wait_out_outages(LIMIT);
    let agent = Agent::builder(model).options(options).build().unwrap();
    for _ in 0..answers {
        agent.run("go").unwrap().await;
    }
    (agent.run("go").unwrap().await.stop(), start.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn only_a_provider_that_is_known_to_be_there_is_waited_for() {
    use ErrorKind::{Network, RateLimit, Server};
    use StopReason::{Completed, Error};
    assert!(matches!(outage(1, fault(Network), 200).await, (Completed, 200..231)));
    assert!(matches!(outage(0, fault(RateLimit), 200).await, (Completed, 200..231)));
    assert!(matches!(outage(0, fault(Network), 200).await, (Error, 0..8)));
    assert!(matches!(outage(1, fault(Server), 999).await, (Error, 300..331)));
}

#[tokio::test(start_paused = true)]
async fn a_wait_longer_than_the_limit_is_reported_at_once() {
    for (asked, ending) in [(250, (StopReason::Completed, 250)), (301, (StopReason::Error, 0))] {
        let mut error = fault(ErrorKind::RateLimit);
        error.retry_after = Some(Duration::from_secs(asked));
        assert_eq!(outage(0, error, 1).await, ending);
    }
}
