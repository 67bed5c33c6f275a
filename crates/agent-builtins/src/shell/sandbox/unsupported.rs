//! Systems for which there is no sandbox.

use std::io;
use std::process::Command;

use super::Writable;

const REASON: &str = "it needs Linux on x86-64, ARM64 or RISC-V 64";

pub(super) fn probe() -> Result<(), String> {
    Err(REASON.to_owned())
}

pub(in crate::shell) fn confine(
    _command: &mut Command,
    _writable: &Writable,
) -> io::Result<()> {
    Err(io::Error::other(REASON))
}
