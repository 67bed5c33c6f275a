//! The sandbox on Linux: Landlock rules and a socket filter, applied between fork and exec.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{io, thread};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
    path_beneath_rules,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::sockets::{self, Network};
use super::{Pty, Writable};

/// Linux 6.7, the first that restricts TCP as well as files. Anything less is no sandbox.
const REQUIRED: ABI = ABI::V4;
/// Newer kernels add signals, Unix sockets, device control and UDP, as far as each can.
const WANTED: ABI = ABI::V10;

/// Other programs' terminals are left out, or a command could write control codes to the user's.
const HARMLESS_DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// Confines a spare thread with nothing writable, and sees whether a write is then refused.
pub(super) fn probe() -> Result<(), String> {
    let trial = || {
        let unsupported = |_| "it needs Linux 6.7 or later, with Landlock enabled".to_owned();
        let rules = empty_ruleset(Network::None).map_err(unsupported)?;
        let filter = sockets::filter(Network::None).map_err(|error| error.to_string())?;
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

/// Makes `command` run inside the basic sandbox, or fail to start.
pub(super) fn confine(
    command: &mut Command,
    writable: &Writable,
    pty: Option<&Pty>,
) -> io::Result<()> {
    restrict(command, writable, pty, None)
}

/// Adds Landlock and seccomp to `command`, after all else that it does before exec. With
/// `namespace_root`, the root folder of its namespaces, it has a network and terminals of its own.
#[allow(unsafe_code)]
pub(super) fn restrict(
    command: &mut Command,
    writable: &Writable,
    pty: Option<&Pty>,
    namespace_root: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let network = if namespace_root.is_some() { Network::Own } else { Network::None };
    let rules = ruleset(writable, pty, namespace_root, network).map_err(io::Error::other)?;
    let filter = sockets::filter(network).map_err(io::Error::other)?;
    // SAFETY: between fork and exec, a lock that another thread held stays locked for ever. The
    // closure takes none and allocates nothing: it copies a descriptor and makes system calls.
    unsafe { command.pre_exec(move || enforce(rules.try_clone()?, &filter)) };
    Ok(())
}

fn ruleset(
    writable: &Writable,
    pty: Option<&Pty>,
    namespace_root: Option<BorrowedFd<'_>>,
    network: Network,
) -> Result<RulesetCreated, RulesetError> {
    // For root, a new device node would be a way to write to any disk.
    let in_own = AccessFs::from_write(WANTED) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    // Temporary folders hold the sockets of tmux, X and ssh-agent, which are ways out of the
    // sandbox.
    let in_temporary = in_own & !AccessFs::ResolveUnix;
    let for_terminal = AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    let terminals = match namespace_root {
        Some(_) => &["/dev/tty", "/dev/ptmx", "/dev/pts"][..],
        None if pty.is_some() => &["/dev/tty"],
        None => &[],
    };
    let own_terminal = pty.map(|pty| Ok(PathBeneath::new(pty.program_end(), for_terminal)));
    empty_ruleset(network)?
        .add_rules(rules_for(&writable.own, namespace_root, in_own))?
        .add_rules(rules_for(&writable.temporary, namespace_root, in_temporary))?
        .add_rules(rules_for(terminals, namespace_root, for_terminal))?
        .add_rules::<_, _, _, RulesetError>(own_terminal)?
        .add_rules(path_beneath_rules(HARMLESS_DEVICES, in_temporary))
}

/// Skips a path that does not exist, or that now leads through a link.
fn rules_for(
    paths: &[impl AsRef<Path>],
    root: Option<BorrowedFd<'_>>,
    access: BitFlags<AccessFs>,
) -> impl Iterator<Item = Result<PathBeneath<OwnedFd>, RulesetError>> {
    let (start, resolve) = match root {
        Some(root) => (root, ResolveFlags::NO_SYMLINKS | ResolveFlags::IN_ROOT),
        None => (CWD, ResolveFlags::NO_SYMLINKS),
    };
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let opened =
        paths.iter().map(move |path| openat2(start, path.as_ref(), flags, Mode::empty(), resolve));
    opened.flatten().map(move |place| Ok(PathBeneath::new(place, access)))
}

/// Rules that refuse all that Landlock can refuse, except reading and running files, and a network
/// that is the sandbox's own.
fn empty_ruleset(network: Network) -> Result<RulesetCreated, RulesetError> {
    let rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(REQUIRED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_write(WANTED))?;
    match network {
        Network::Own => rules.scope(Scope::Signal)?.create(),
        Network::None => rules
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessNet::from_all(REQUIRED))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessNet::from_all(WANTED))?
            .scope(Scope::from_all(WANTED))?
            .create(),
    }
}

/// Confines the calling thread for good. Its errors carry no text, since that would allocate.
fn enforce(rules: RulesetCreated, filter: seccompiler::BpfProgramRef<'_>) -> io::Result<()> {
    let status = rules.restrict_self().map_err(|_| io::Error::last_os_error())?;
    if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
        return Err(io::Error::from_raw_os_error(libc::ENOSYS));
    }
    seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())
}
