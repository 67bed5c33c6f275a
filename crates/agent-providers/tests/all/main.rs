//! The providers, tried from outside against servers that the tests start on loopback.

#![allow(clippy::unwrap_used)]

mod offline;
mod support;
mod wrappers;

#[cfg(feature = "http")]
mod http {
    mod asking;
    mod catalogue;
    mod clouds;
    mod connection;
    mod endings;
    mod errors;
    mod gateways;
    mod moves;
    mod quirks;
    mod replies;
    mod requests;
    mod server;
    mod setup;
    mod snapshots;
    mod vendor_tools;
    mod workarounds;
}
