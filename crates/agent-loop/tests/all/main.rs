//! Tests of the loop, through its public API and against the strict scripted provider.
#![allow(clippy::unwrap_used)]

mod answers;
mod asking;
mod call_state;
mod control;
mod facts;
mod faults;
mod hooks;
mod limits;
mod no_answer;
mod outages;
mod pause;
mod rounds;
mod spans;
mod support;
mod take_over;
mod wedge;
