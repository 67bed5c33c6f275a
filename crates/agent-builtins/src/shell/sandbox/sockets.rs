//! A seccomp filter that refuses to create network sockets.
//!
//! Landlock's network rules cover plain TCP, and UDP on recent kernels. A Multipath TCP socket
//! passes them, and then talks to any TCP server. With no socket, no protocol gets through.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// Netlink is how programs list the machine's own interfaces.
const LOCAL_FAMILIES: [libc::c_int; 2] = [libc::AF_UNIX, libc::AF_NETLINK];
/// On x86-64, each system call has a second number, with this bit set.
const X32_BIT: i64 = 0x4000_0000;

/// The network that a command has.
#[derive(Clone, Copy)]
pub(super) enum Network {
    None,
    /// That of its namespace. Only IP is allowed there, since some families, such as the one that
    /// reaches a virtual machine's host, know no namespaces.
    Own,
}

/// The filter for this processor. It kills a program that is built for another.
pub(super) fn filter(network: Network) -> Result<BpfProgram, BackendError> {
    let is_not =
        |family| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let more = match network {
        Network::None => &[][..],
        Network::Own => &[libc::AF_INET, libc::AF_INET6],
    };
    let conditions =
        LOCAL_FAMILIES.iter().chain(more).copied().map(is_not).collect::<Result<_, _>>()?;
    let is_not_local = SeccompRule::new(conditions)?;

    let mut refused = BTreeMap::new();
    // io_uring can create sockets too. No rule means "always".
    for (call, rules) in
        [(libc::SYS_socket, vec![is_not_local]), (libc::SYS_io_uring_setup, vec![])]
    {
        refused.insert(call | X32_BIT, rules.clone());
        refused.insert(call, rules);
    }
    let refusal = SeccompAction::Errno(libc::EACCES.cast_unsigned());
    let processor = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, processor)?.try_into()
}
