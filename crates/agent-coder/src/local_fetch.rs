//! When `fetch` may reach this machine or its network, which it otherwise refuses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use agent_builtins::{FetchCheck, Shell};
use agent_loop::{Effect, Hook, HookError, PreparedCall, Turn, Verdict, async_trait};
use agent_permissions::Mode;
use agent_session::approval::{Mark, Permissions};
use url::{Host, Url};

/// The tool's gate. As a hook, it spares the question about a server that a sandboxed command
/// runs, which `curl` reaches unasked too.
#[derive(Clone)]
pub(crate) struct LocalFetch {
    pub(crate) permissions: Permissions,
    pub(crate) shell: Shell,
}

impl LocalFetch {
    pub(crate) fn allows(&self, url: &str, check: FetchCheck) -> bool {
        let policy = self.permissions.policy();
        match check {
            FetchCheck::Redirect => policy.allows_url(url),
            _ => policy.names_host_of(url) || self.is_own_server(url) || self.was_approved(url),
        }
    }

    /// A yes counts only if the question showed where the call leads, which a name that resolves to
    /// a private address does not. It covers the call's redirects to the same host and port.
    fn was_approved(&self, url: &str) -> bool {
        let Ok(url) = Url::parse(url) else { return false };
        let is_plainly_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback() || address.is_private(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let is_same_server =
            |it: &String| Url::parse(it).is_ok_and(|it| it.origin() == url.origin());
        is_plainly_local && self.permissions.approved_urls().iter().any(is_same_server)
    }

    fn is_own_server(&self, url: &str) -> bool {
        let Ok(url) = Url::parse(url) else { return false };
        let port = url.port_or_known_default().unwrap_or_default();
        let is_served = |ip: IpAddr| self.shell.serves((ip, port).into());
        self.permissions.policy().mode() == Mode::Auto
            && match url.host() {
                Some(Host::Ipv4(ip)) => is_served(ip.into()),
                Some(Host::Ipv6(ip)) => is_served(ip.into()),
                Some(Host::Domain("localhost")) => {
                    is_served(Ipv4Addr::LOCALHOST.into()) && is_served(Ipv6Addr::LOCALHOST.into())
                }
                _ => false,
            }
    }
}

#[async_trait]
impl Hook for LocalFetch {
    async fn before_tool(&self, _: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        let is_own = |it: &Effect| matches!(it, Effect::Network(url) if self.is_own_server(url));
        if call.call().name == "fetch" && call.effects().iter().next().is_some_and(is_own) {
            self.permissions.mark(call.call(), Mark::Approved);
        }
        Ok(Verdict::Allow)
    }
}
