//! Making the namespaces, and running code inside them.
//!
//! A process with several threads can neither make a user namespace nor enter one. So each such
//! step runs in a forked child, which passes back the descriptors that it opened there. Between
//! fork and exec, a lock that another thread held stays locked for ever: all code that runs there
//! makes system calls on values prepared beforehand, takes no lock and allocates nothing.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags, open, openat};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socket_with,
};
use rustix::process::{getegid, geteuid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, unlockpt};
use rustix::thread::{
    CapabilitySet, UnshareFlags, capabilities, move_into_link_name_space,
    remove_capability_from_bounding_set, set_capabilities,
};
use tokio::net::{TcpListener, TcpSocket};

use super::Pty;
use super::mounts::Step;

const BACKLOG: u32 = 1024;

/// What root keeps: enough to work on any user's files, and nothing that could undo a mount.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE);

pub(super) struct Namespaces {
    /// In the order in which to enter them.
    handles: Arc<[OwnedFd]>,
    /// The root folder, as it is seen inside.
    root: OwnedFd,
    /// The kernel's tables of the TCP sockets inside.
    pub(super) socket_tables: Vec<File>,
    /// Its counts of them, which are far cheaper to read.
    pub(super) socket_counts: Vec<File>,
}

pub(in crate::shell::sandbox) fn probe_namespaces() -> Result<(), String> {
    Namespaces::create().map(drop).map_err(|error| {
        format!(
            "this system refuses namespaces ({error}). To allow them, set the sysctls \
             user.max_user_namespaces above 0 and, on Ubuntu, \
             kernel.apparmor_restrict_unprivileged_userns to 0; in a container, use a seccomp \
             profile that allows unshare and mount"
        )
    })
}

impl Namespaces {
    pub(super) fn create() -> io::Result<Self> {
        // Root goes without a user namespace if it can, since other users' files are closed in one.
        let needs_user = !capabilities(None)?
            .effective
            .contains(CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN);
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        let (user_map, group_map) = (format!("{user} {user} 1"), format!("{group} {group} 1"));
        let mut opened = in_child(move |parent| {
            if needs_user {
                unshare(UnshareFlags::NEWUSER)?;
                write_to(c"/proc/self/setgroups", "deny")?;
                write_to(c"/proc/self/uid_map", &user_map)?;
                write_to(c"/proc/self/gid_map", &group_map)?;
                parent.send_opened(c"/proc/self/ns/user")?;
            }
            unshare(UnshareFlags::NEWNS | UnshareFlags::NEWNET)?;
            mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
            let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
            mount(c"devpts", c"/dev/pts", c"devpts", flags, c"ptmxmode=0666,mode=0600")?;
            bring_up_loopback()?;
            for path in [c"/proc/self/ns/net", c"/proc/self/ns/mnt", c"/"] {
                parent.send_opened(path)?;
            }
            parent.send_opened(c"/proc/self/net/tcp")?;
            parent.send_opened(c"/proc/self/net/sockstat")?;
            // A kernel without IPv6 has neither.
            let _ = parent.send_opened(c"/proc/self/net/tcp6");
            let _ = parent.send_opened(c"/proc/self/net/sockstat6");
            Ok(())
        })?
        .into_iter();
        let handles = opened.by_ref().take(2 + usize::from(needs_user)).collect();
        let root = opened.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut files = opened.map(File::from);
        let (socket_tables, socket_counts) =
            std::iter::from_fn(|| files.next().zip(files.next())).unzip();
        Ok(Self { handles, root, socket_tables, socket_counts })
    }

    pub(super) fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    /// Changes the mounts that all later commands start from.
    pub(super) fn apply(&self, steps: Vec<Step>) -> io::Result<()> {
        let handles = self.handles.clone();
        let work = move |_: &Parent| {
            enter(&handles)?;
            steps.iter().try_for_each(Step::take)
        };
        in_child(work).map(drop)
    }

    /// Makes `command` start inside, with a copy of the mounts to which `steps` are applied.
    #[allow(unsafe_code)]
    pub(super) fn enter_before_exec(&self, command: &mut Command, steps: Vec<Step>) {
        let handles = self.handles.clone();
        let before_exec = move || {
            enter(&handles)?;
            unshare(UnshareFlags::NEWNS)?;
            steps.iter().try_for_each(Step::take)?;
            drop_capabilities()
        };
        // SAFETY: the closure keeps to the rule at the top of this file.
        unsafe { command.pre_exec(before_exec) };
    }

    /// A socket for an address inside. It belongs to that network wherever it is used. This blocks.
    pub(super) fn socket_for(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let handles = self.handles.clone();
        let mut opened = in_child(move |parent| {
            enter(&handles)?;
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            parent.send(socket_with(family, SocketType::STREAM, flags, None)?)
        })?;
        Ok(TcpSocket::from_std_stream(opened.pop().ok_or(io::ErrorKind::UnexpectedEof)?.into()))
    }

    /// Listens inside. This blocks.
    pub(super) fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.socket_for(address)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    }

    /// A terminal that has a name inside.
    pub(super) fn open_pty(&self) -> io::Result<Pty> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let our_end = openat(&self.root, "dev/pts/ptmx", flags.into(), Mode::empty())?;
        unlockpt(&our_end)?;
        let program_end = ioctl_tiocgptpeer(&our_end, flags)?;
        Pty::from_ends(our_end, program_end)
    }
}

/// A forked child's way to pass descriptors back.
struct Parent(UnixDatagram);

impl Parent {
    fn send(&self, descriptor: OwnedFd) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (descriptors, mut control) =
            ([descriptor.as_fd()], SendAncillaryBuffer::new(&mut space));
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(&self.0, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT)?;
        Ok(())
    }

    fn send_opened(&self, path: &CStr) -> io::Result<()> {
        self.send(open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?)
    }
}

/// Does `work` in a forked child, and returns the descriptors that it sent.
#[allow(unsafe_code)]
fn in_child(
    work: impl Fn(&Parent) -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Vec<OwnedFd>> {
    let (ours, theirs) = UnixDatagram::pair()?;
    let parent = Parent(theirs);
    // `Command` forks, and brings back an error. The child leaves before any program is run.
    let mut command = Command::new("/");
    // SAFETY: `work` keeps to the rule at the top of this file, and `_exit` runs no handlers.
    unsafe { command.pre_exec(move || work(&parent).and_then(|()| libc::_exit(0))) };
    // Waiting fails if the host program reaps every child itself, which does as well.
    if let Ok(status) = command.spawn()?.wait()
        && !status.success()
    {
        return Err(io::Error::other(format!("the process that sets it up ended with {status}")));
    }

    let receive = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut control, flags).ok()?;
        control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        })
    };
    Ok(std::iter::from_fn(receive).collect())
}

fn enter(handles: &[OwnedFd]) -> io::Result<()> {
    Ok(handles.iter().try_for_each(|handle| move_into_link_name_space(handle.as_fd(), None))?)
}

#[allow(unsafe_code)]
fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors is unsafe, and no caller does.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

fn write_to(path: &CStr, text: &str) -> io::Result<()> {
    let file = open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, text.as_bytes())?;
    Ok(())
}

#[allow(unsafe_code)]
fn bring_up_loopback() -> io::Result<()> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, and the call only reads it.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// An ordinary user loses all capabilities at exec anyway. Root gets those of the bounding set back.
fn drop_capabilities() -> io::Result<()> {
    let every = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    for capability in every.filter(|it| !KEPT_CAPABILITIES.contains(*it)) {
        match remove_capability_from_bounding_set(capability) {
            // This kernel knows no further ones.
            Err(rustix::io::Errno::INVAL) => break,
            result => result?,
        }
    }
    let mut sets = capabilities(None)?;
    sets.permitted &= KEPT_CAPABILITIES;
    (sets.effective, sets.inheritable) = (sets.permitted, CapabilitySet::empty());
    Ok(set_capabilities(None, sets)?)
}
