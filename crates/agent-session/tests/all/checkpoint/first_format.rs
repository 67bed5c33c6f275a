//! Checkpoints as the first release stored them: a snapshot of the workspace around each run.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::Site;
use super::commands::type_in;

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Site {
    fn put_object(&self, bytes: &[u8]) -> String {
        let workspace = sha256(self.root.canonicalize().unwrap().as_os_str().as_bytes());
        let id = sha256(bytes);
        let folder = format!("storage/{}/objects/{}", &workspace[..16], &id[..2]);
        let folder = self.scratch.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(&id[2..]), bytes).unwrap();
        id
    }

    /// Stores a snapshot of files with these names and contents, and returns its id.
    fn put_snapshot(&self, files: &[(&str, &str)]) -> String {
        let record = |(name, content): &(&str, &str)| {
            self.put_object(content.as_bytes());
            let (mode, id) = (0o644_u32.to_le_bytes(), Sha256::digest(content));
            [&b"f"[..], &mode, &[0; 8], &id, name.as_bytes(), &[0]].concat()
        };
        self.put_object(&files.iter().flat_map(record).collect::<Vec<_>>())
    }
}

#[tokio::test]
async fn a_run_is_undone_whether_it_ended_or_was_killed() {
    for has_ended in [true, false] {
        let site = Site::new("printf new > a; chmod 644 a");
        let session = site.session(&["ls"]).await;
        let start = site.put_snapshot(&[("a", "old"), ("b", "deleted")]);
        session.note("checkpoint", json!({"at": "start", "snapshot": start}));
        if has_ended {
            let end = site.put_snapshot(&[("a", "new")]);
            session.note("checkpoint", json!({"at": "end", "snapshot": end, "unsaved": []}));
        }
        let report = type_in(&session, "/undo").await;
        assert_eq!(site.sh("grep -H . *"), "a:old\nb:deleted\n", "{has_ended}: {report}");
    }
}
