//! The full sandbox: a mount and a network namespace that all of a shell's commands share.
//!
//! | File | Job |
//! |---|---|
//! | `namespaces` | makes them, and runs code inside |
//! | `caches`, `layer` | put a layer over the user's caches |
//! | `mounts`, `missing` | hide paths and make them read-only, anew for each command |
//! | `proxy`, `outbound`, `client` | are the one way to other hosts |
//! | `ports` | joins loopback ports inside and outside |

mod caches;
mod client;
#[cfg(fuzzing)]
mod fuzzing;
mod layer;
mod missing;
mod mounts;
mod namespaces;
mod outbound;
mod ports;
mod proxy;

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use self::caches::Caches;
use self::client::{Client, Clients};
use self::missing::Among;
use self::mounts::Plan;
use self::namespaces::Namespaces;
pub(super) use self::namespaces::probe_namespaces;
use self::outbound::Outbound;
use self::ports::Ports;
use super::{Capture, Pty, SandboxRules, Shell, Streams, Writable, linux};
use crate::shell::environment::Environment;

/// No process holds the namespaces, only this and the commands inside, so nothing can outlive them.
pub(super) struct Namespaced {
    namespaces: Arc<Namespaces>,
    rules: Arc<dyn SandboxRules>,
    environment: Arc<Environment>,
    writable: Writable,
    caches: Caches,
    clients: Arc<Clients>,
    ports: Arc<Ports>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Namespaced {
    /// This blocks, and needs a tokio runtime.
    pub(super) fn start(
        shell: &Shell,
        rules: &Arc<dyn SandboxRules>,
        writable: &Writable,
    ) -> io::Result<Self> {
        let namespaces = Arc::new(Namespaces::create()?);
        let clients = Arc::new(Clients::new(rules.clone()));
        let mut writable = writable.clone();
        writable.own.extend(rules.paths().writable);
        let caches = Caches::cover(&namespaces, shell, rules.cache_layers(), &writable)?;
        writable.own.extend(caches.replacements().cloned());
        let ports = Arc::new(Ports::new(namespaces.clone(), rules.clone(), clients.clone()));
        let listener = namespaces.listen(proxy::ADDRESS)?;
        let proxy = proxy::serve(listener, clients.clone(), Outbound::new(&shell.environment));
        let tasks = [tokio::spawn(proxy), tokio::spawn(ports.clone().follow())];
        Ok(Self {
            namespaces,
            rules: rules.clone(),
            environment: shell.environment.clone(),
            writable,
            caches,
            clients,
            ports,
            _tasks: tasks.map(AbortOnDropHandle::new),
        })
    }

    pub(super) fn in_cache_layer(&self, path: &Path) -> Option<PathBuf> {
        self.caches.in_layer(path)
    }

    pub(super) fn serves(&self, address: SocketAddr) -> bool {
        self.ports.is_published(address)
    }

    /// Makes `command` run inside, or fail to start. This blocks.
    pub(super) fn admit(
        self: Arc<Self>,
        command: &mut Command,
        streams: Streams,
        capture: &Capture,
    ) -> io::Result<(Option<Pty>, Slot)> {
        let paths = self.rules.paths();
        let Plan { steps, missing } = Plan::new(paths, &self.writable, command.get_current_dir())?;
        self.namespaces.enter_before_exec(command, steps);

        let pty = match streams {
            Streams::Piped => None,
            Streams::Terminal => Some(self.namespaces.open_pty()?),
        };
        let mut writable = self.writable.clone();
        writable.own.extend(self.caches.covered().cloned());
        linux::restrict(command, &writable, pty.as_ref(), Some(self.namespaces.root()))?;

        self.caches.failures.lock().drain(..).for_each(|note| capture.note(note));
        self.ports.open_local_services();
        let client = self.clients.add(capture.clone(), missing)?;
        command.envs(self.caches.variables());
        command.envs::<_, _, OsString>(proxy::variables(client.proxy_host, &self.environment));
        Ok((pty, Slot { client, sandbox: self }))
    }
}

/// One command's place in the sandbox. Keep it until all its processes have ended.
pub(in crate::shell) struct Slot {
    client: Arc<Client>,
    sandbox: Arc<Namespaced>,
}

impl Slot {
    /// Sleeps for `time`, not counting the time that a question about a host is open.
    pub(in crate::shell) async fn sleep_except_while_asking(&self, time: Duration) {
        self.client.sleep_except_while_asking(time).await;
    }

    /// Renames each protected path that has appeared since the command started.
    pub(in crate::shell) fn set_aside_new_protected_paths(&self) {
        self.client.set_aside(Among::All);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.client.set_aside(Among::PartsOfGit);
        self.sandbox.clients.remove(&self.client);
    }
}
