//! Systems for which there is no sandbox.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use super::{Capture, Pty, SandboxRules, Shell, Streams, Writable};

const REASON: &str = "it needs Linux on x86-64, ARM64 or RISC-V 64";

pub(super) use probe as probe_namespaces;

pub(super) fn probe() -> Result<(), String> {
    Err(REASON.to_owned())
}

pub(super) fn confine(_: &mut Command, _: &Writable, _: Option<&Pty>) -> io::Result<()> {
    Err(io::Error::other(REASON))
}

pub(super) enum Namespaced {}

impl Namespaced {
    pub(super) fn start(_: &Shell, _: &Arc<dyn SandboxRules>, _: &Writable) -> io::Result<Self> {
        Err(io::Error::other(REASON))
    }

    pub(super) fn in_cache_layer(&self, _: &Path) -> Option<PathBuf> {
        match *self {}
    }

    pub(super) fn serves(&self, _: SocketAddr) -> bool {
        match *self {}
    }

    pub(super) fn admit(
        &self,
        _: &mut Command,
        _: Streams,
        _: &Capture,
    ) -> io::Result<(Option<Pty>, Slot)> {
        match *self {}
    }
}

pub(in crate::shell) enum Slot {}

impl Slot {
    pub(in crate::shell) async fn sleep_except_while_asking(&self, _: Duration) {
        match *self {}
    }

    pub(in crate::shell) fn set_aside_new_protected_paths(&self) {
        match *self {}
    }
}
