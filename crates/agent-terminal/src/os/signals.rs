//! The signals that ask the program to stop.

use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::task::Poll;

use libc::c_int;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Exit;

/// Receives a set of signals, in place of their default actions.
pub(crate) struct Signals(Vec<(c_int, Signal)>);

impl Signals {
    /// Interrupt, terminate and hang up. Under `nohup` a hang-up stays ignored.
    pub(crate) fn stopping() -> Self {
        let mut signals = Self::of(&[libc::SIGINT, libc::SIGTERM]);
        if sigaction(libc::SIGHUP, None).sa_sigaction != libc::SIG_IGN {
            signals.add(libc::SIGHUP);
        }
        signals
    }

    pub(crate) fn of(numbers: &[c_int]) -> Self {
        let mut signals = Self(Vec::new());
        numbers.iter().for_each(|&number| signals.add(number));
        signals
    }

    /// A signal that cannot be caught keeps its default action.
    pub(crate) fn add(&mut self, number: c_int) {
        self.0.extend(signal(SignalKind::from_raw(number)).map(|stream| (number, stream)));
    }

    /// The number of the next signal. This is cancel-safe.
    pub(crate) async fn next_number(&mut self) -> c_int {
        poll_fn(|cx| {
            let mut all = self.0.iter_mut();
            let received =
                all.find_map(|(number, it)| it.poll_recv(cx).is_ready().then_some(*number));
            received.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// The next signal, as the status that it leads to. This is cancel-safe.
    pub(crate) async fn next(&mut self) -> Exit {
        Exit::Signal(self.next_number().await as u8)
    }

    /// The next signal that may cut clean-up short.
    pub(crate) async fn next_forcing(&mut self) -> Exit {
        loop {
            let signal = self.next().await;
            if signal.can_force() {
                return signal;
            }
        }
    }
}

/// Returns what a signal does now, and makes it do `new` if that is given.
#[allow(unsafe_code)]
pub(super) fn sigaction(number: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = MaybeUninit::zeroed();
    // SAFETY: both pointers are valid or null, and all zeros is a valid `sigaction`. Callers pass
    // only an action that this function returned, or the default or ignoring one.
    unsafe {
        libc::sigaction(number, new.map_or(std::ptr::null(), std::ptr::from_ref), old.as_mut_ptr());
        old.assume_init()
    }
}
