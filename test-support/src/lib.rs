//! What the tests of several crates share: the one way to say that a test cannot run here.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::{env, thread};

use tempfile::TempDir;

/// The variable that makes every [`skip`] a failure. `.ci/run` sets it.
const NO_SKIPS: &str = "AGENT_TEST_NO_SKIPS";

/// Says that the running test lacks something on this system. The caller then returns.
///
/// # Panics
/// If `AGENT_TEST_NO_SKIPS` is set.
#[track_caller]
pub fn skip(why: impl Display) {
    let thread = thread::current();
    let line = format!("SKIPPED {}: {why}\n", thread.name().unwrap_or("a test"));
    assert!(env::var_os(NO_SKIPS).is_none(), "{line}{NO_SKIPS} is set, so that is a failure");
    // Unlike `eprintln!`, this is shown for a test that passes.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// What a test needs, or `None` after a [`skip`].
#[track_caller]
pub fn needs<T>(found: Result<T, impl Display>) -> Option<T> {
    match found {
        Ok(found) => return Some(found),
        Err(why) => skip(why),
    }
    None
}

/// A scratch folder that the sandbox keeps commands out of, under `preferred` or the home folder.
/// It cannot be under a temporary folder, since those are always writable.
pub fn closed_folder(preferred: impl AsRef<Path>) -> Result<TempDir, &'static str> {
    let is_temporary =
        |path: &Path| ["/tmp", "/var/tmp", "/dev/shm"].iter().any(|it| path.starts_with(it));
    let parents = [Some(preferred.as_ref().into()), env::home_dir()];
    let parents = parents.into_iter().flatten().filter_map(|path| path.canonicalize().ok());
    (parents.filter(|path| !is_temporary(path)).find_map(|path| tempfile::tempdir_in(path).ok()))
        .ok_or("it needs a checkout or a home folder outside the temporary folders")
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// The test runs itself again, as one that lacks something.
    #[test]
    fn a_skip_is_shown_and_can_be_made_a_failure() {
        const ROLE: &str = "LACKS";
        if let Ok(what) = env::var(ROLE) {
            return assert_eq!(needs(Err::<(), _>(what)), None);
        }
        let mut again = Command::new(env::current_exe().unwrap());
        again.arg("a_skip_is_shown").env(ROLE, "no moon");
        let lenient = again.env_remove(NO_SKIPS).output().unwrap();
        let said = String::from_utf8(lenient.stderr).unwrap();
        assert!(lenient.status.success());
        assert_eq!(said, "SKIPPED tests::a_skip_is_shown_and_can_be_made_a_failure: no moon\n");
        assert!(!again.env(NO_SKIPS, "1").output().unwrap().status.success());
    }
}
