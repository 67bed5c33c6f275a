//! Data: the files that usually hold secrets, known by their names alone.

use std::path::Path;

const NAMES: &[&str] = &[
    ".env",
    ".envrc",
    ".git-credentials",
    ".htpasswd",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".vault-token",
    "credentials.json",
    "credentials.toml",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
];

const ENDINGS: &[&str] =
    &[".env", ".jks", ".kdbx", ".key", ".keystore", ".p12", ".pem", ".pfx", ".ppk", ".tfstate"];

/// `.env.local` is a secret, and `.env.example` is not.
const TEMPLATE_ENDINGS: &[&str] = &[".dist", ".example", ".sample", ".template"];

/// Folders that are secret with all that is in them, and files known by their folder.
const PLACES: &[&str] = &[
    "/.aws/",
    "/.azure/",
    "/.config/gcloud/",
    "/.config/gh/hosts.yml/",
    "/.docker/config.json/",
    "/.gnupg/",
    "/.kube/config/",
    "/.ssh/",
];

/// Where the user's keys and credentials are kept, from the home folder.
pub(crate) const CREDENTIAL_STORES: &[&str] = &[
    ".aws",
    ".azure",
    ".bash_history",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/chromium",
    ".config/containers/auth.json",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/hub",
    ".config/op",
    ".config/pypoetry/auth.toml",
    ".config/rclone",
    ".config/sops",
    ".docker/config.json",
    ".env",
    ".gem/credentials",
    ".git-credentials",
    ".gnupg",
    ".gradle/gradle.properties",
    ".kube",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/share/uv/credentials",
    ".m2/settings-security.xml",
    ".m2/settings.xml",
    ".mozilla",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".oci",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    ".yarnrc.yml",
    ".zsh_history",
];

pub(crate) fn is_secret(path: &Path) -> bool {
    let path = format!("/{}/", path.to_string_lossy().to_ascii_lowercase());
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    NAMES.contains(&name)
        || ends_in(ENDINGS)
        || name == "environ" && path.starts_with("//proc/")
        || name.starts_with(".env.") && !ends_in(TEMPLATE_ENDINGS)
        || path.contains("/.") && PLACES.iter().any(|place| path.contains(place))
}
