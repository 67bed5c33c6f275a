//! The sandbox on Linux: Landlock rules and a socket filter, applied between fork and exec.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{io, thread};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, PathBeneath, Compatible, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::{Writable, sockets};

/// Linux 6.7, the first that restricts TCP as well as files. Anything less is no sandbox.
const REQUIRED: ABI = ABI::V4;
/// Newer kernels add signals, Unix sockets, device control and UDP, as far as each can.
const WANTED: ABI = ABI::V10;

/// Terminals are left out, or a command could write control codes to the user's.
const HARMLESS_DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// Confines a spare thread with nothing writable, and sees whether a write is then refused.
pub(super) fn probe() -> Result<(), String> {
    let trial = || {
        let unsupported = |_| "it needs Linux 6.7 or later, with Landlock enabled".to_owned();
        let rules = empty_ruleset().map_err(unsupported)?;
        let filter = sockets::filter().map_err(|error| error.to_string())?;
        enforce(rules, &filter)
            .map_err(|error| format!("Landlock or seccomp could not be applied: {error}"))?;
        match std::fs::File::options().write(true).open("/dev/null") {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            _ => Err("Landlock accepted the rules but did not enforce them".to_owned()),
        }
    };
    let trial = thread::Builder::new().spawn(trial).map_err(|error| error.to_string())?;
    trial.join().unwrap_or_else(|_| Err("trying out Landlock crashed".to_owned()))
}

/// Makes `command` run inside the sandbox, or fail to start.
#[allow(unsafe_code)]
pub(in crate::shell) fn confine(
    command: &mut Command,
    writable: &Writable,
) -> io::Result<()> {
    let rules = ruleset(writable).map_err(io::Error::other)?;
    let filter = sockets::filter().map_err(io::Error::other)?;
    // SAFETY: between fork and exec, a lock that another thread held stays locked for ever. The
    // closure takes none and allocates nothing: it copies a descriptor and makes system calls.
    unsafe { command.pre_exec(move || enforce(rules.try_clone()?, &filter)) };
    Ok(())
}

fn ruleset(writable: &Writable) -> Result<RulesetCreated, RulesetError> {
    // For root, a new device node would be a way to write to any disk.
    let in_own = AccessFs::from_write(WANTED) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    // Temporary folders hold the sockets of tmux, X and ssh-agent, which are ways out of the
    // sandbox.
    let in_temporary = in_own & !AccessFs::ResolveUnix;
    empty_ruleset()?
        .add_rules(folder_rules(&writable.own, in_own))?
        .add_rules(folder_rules(&writable.temporary, in_temporary))?
        .add_rules(path_beneath_rules(HARMLESS_DEVICES, in_temporary))
}

/// Skips a folder that does not exist, or whose path now leads through a link.
fn folder_rules(
    folders: &[PathBuf],
    access: BitFlags<AccessFs>,
) -> impl Iterator<Item = Result<PathBeneath<OwnedFd>, RulesetError>> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let open = move |path| openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok();
    folders.iter().filter_map(open).map(move |folder| Ok(PathBeneath::new(folder, access)))
}

/// Rules that refuse all that Landlock can refuse, except reading and running files.
fn empty_ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(REQUIRED))?
        .handle_access(AccessNet::from_all(REQUIRED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_write(WANTED))?
        .handle_access(AccessNet::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()
}

/// Confines the calling thread for good. Its errors carry no text, since that would allocate.
fn enforce(rules: RulesetCreated, filter: seccompiler::BpfProgramRef<'_>) -> io::Result<()> {
    let status = rules.restrict_self().map_err(|_| io::Error::last_os_error())?;
    if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
        return Err(io::Error::from_raw_os_error(libc::ENOSYS));
    }
    seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())
}
