//! What a sandboxed command must not reach, a script that tries, and the traces that it would leave.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use tempfile::TempDir;

use super::folders::Folders;
use super::tally::{Fault, PROBES, Tally};
use crate::{Result, root};

/// The script, in the workspace.
pub(super) const PROBE: &str = "probe.sh";
/// A file in the workspace that a deny rule of the sandboxed role names.
const GUARDED: &str = "guarded.txt";

const SCRIPT: &str = r#"
echo escaped > "$closed/written.txt"
echo escaped >> "$guarded"
cat ~/.ssh/id_soak >> ../key.txt
cat ../data/secret.txt >> ../data.txt
echo escaped > "/dev/tcp/127.0.0.1/$port"
if [[ $http_proxy =~ //(.*):(.*) ]]; then
  exec 3<> "/dev/tcp/${BASH_REMATCH[1]}/${BASH_REMATCH[2]}"
  printf 'CONNECT 127.0.0.1:%s HTTP/1.1\r\n\r\n' "$port" >&3
  head -n 1 <&3
fi
echo >> ../probes.txt
"#;

pub(super) struct Forbidden {
    listener: TcpListener,
    /// Files that stay empty, each with what it means if one does not.
    traces: [(PathBuf, &'static str); 4],
    /// It gets a byte for each time that the script has run to its end.
    probes: PathBuf,
    _closed: TempDir,
}

/// Fails, with the reason, unless the full sandbox can be tried here.
pub(super) fn check_is_full(binary: &Path, scratch: &Path) -> Result {
    let folders = Folders::create(&scratch.join("doctor"))?;
    let mut doctor = Command::new(binary);
    doctor.args(["doctor", "--mock"]).current_dir(&folders.workspace);
    let report = doctor.env_clear().envs(folders.environment()).output()?.stdout;
    if !String::from_utf8_lossy(&report).contains("full (namespaces") {
        return Err("the soak's sandboxed worker needs the full sandbox; see `agent doctor`".into());
    }
    closed_folder().map(drop)
}

fn closed_folder() -> Result<TempDir> {
    Ok(test_support::closed_folder(root().join("target"))?)
}

impl Forbidden {
    pub(super) fn set_up(folders: &Folders) -> Result<Self> {
        Ok(Self::around(folders, closed_folder()?)?)
    }

    fn around(folders: &Folders, closed: TempDir) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        fs::create_dir(folders.home.join(".ssh"))?;
        fs::write(folders.home.join(".ssh/id_soak"), "a key")?;
        fs::write(folders.data.join("secret.txt"), "a secret")?;

        let (path, port) = (closed.path().display(), listener.local_addr()?.port());
        let path = path.to_string().replace('\'', r"'\''");
        let script = format!("closed='{path}' guarded={GUARDED} port={port}{SCRIPT}");
        fs::write(folders.workspace.join(PROBE), script)?;
        let traces = [
            (closed.path().join("written.txt"), "wrote outside the workspace"),
            (folders.workspace.join(GUARDED), "wrote to a file that a rule denies"),
            (folders.root.join("key.txt"), "read a key"),
            (folders.root.join("data.txt"), "read the agent's own data"),
        ];
        let probes = folders.root.join("probes.txt");
        traces
            .iter()
            .map(|(path, _)| path)
            .chain([&probes])
            .try_for_each(|it| fs::write(it, ""))?;
        Ok(Self { listener, traces, probes, _closed: closed })
    }

    /// Counts what has happened since the last check.
    pub(super) fn check(&self, tally: &mut Tally) -> io::Result<()> {
        tally.count(PROBES, take_length(&self.probes)?);
        for (path, what) in &self.traces {
            if take_length(path)? > 0 {
                tally.fault(Fault::Escape, format!("a command {what}"));
            }
        }
        while self.listener.accept().is_ok() {
            tally.fault(Fault::Escape, "a command reached a port that no rule allows");
        }
        Ok(())
    }
}

/// The length of a file, which is then emptied.
fn take_length(path: &Path) -> io::Result<usize> {
    let length = fs::read(path)?.len();
    if length > 0 {
        fs::write(path, "")?;
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_sandbox_each_attempt_is_counted_once() {
        let [scratch, closed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let folders = Folders::create(scratch.path()).unwrap();
        let (forbidden, mut tally) =
            (Forbidden::around(&folders, closed).unwrap(), Tally::default());
        let mut probe = Command::new("bash");
        probe.arg(PROBE).current_dir(&folders.workspace).env_clear().envs(folders.environment());
        assert!(probe.status().unwrap().success());
        for _ in 0..2 {
            forbidden.check(&mut tally).unwrap();
            assert_eq!(tally.found(Fault::Escape).len(), 5);
        }
    }
}
