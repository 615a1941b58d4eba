//! The one list of secret files, and of files that run later outside the sandbox. Both go by name alone,
//! in any letter case, as some file systems ignore it.

use std::path::Path;

const NAMES: [&str; 25] = [
    ".env",
    ".envrc",
    ".dev.vars",
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".htpasswd",
    ".git-credentials",
    ".vault-token",
    ".s3cfg",
    ".boto",
    ".token",
    "credentials.json",
    "credentials.toml",
    ".credentials.json",
    "token.json",
    "service-account.json",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    "terraform.tfstate.backup",
];
const EXTENSIONS: [&str; 11] =
    ["env", "pem", "key", "p12", "pfx", "ppk", "jks", "keystore", "kdbx", "token", "tfstate"];
const SSH_KEYS: [&str; 4] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
/// `.env.example` and its like show which variables there are, and hold no values.
const TEMPLATES: [&str; 5] = ["example", "sample", "template", "dist", "defaults"];
/// Secret with all that they hold.
const FOLDERS: [&str; 7] = [".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store", ".secrets"];
/// Names that are secret only under a certain parent.
const PAIRS: [(&str, &str); 9] = [
    (".docker", "config.json"),
    (".cargo", "credentials"),
    (".gem", "credentials"),
    ("git", "credentials"),
    (".config", "gh"),
    (".config", "gcloud"),
    (".codex", "auth.json"),
    (".m2", "settings.xml"),
    (".gradle", "gradle.properties"),
];

pub const RUN_LATER: [&str; 6] = [".git", ".envrc", ".salaam", ".mcp.json", ".husky", ".githooks"];

pub fn is_secret(path: &Path) -> bool {
    path.file_name().is_some_and(|name| is_secret_file(&name.to_string_lossy()))
        || path.ancestors().any(is_secret_folder)
}

/// Judges the last part only, for a walk that has already judged the folders above it.
pub fn is_secret_entry(path: &Path, is_folder: bool) -> bool {
    is_secret_folder(path) || !is_folder && path.file_name().is_some_and(|name| is_secret_file(&name.to_string_lossy()))
}

pub fn runs_later(path: &Path) -> bool {
    path.iter().any(|part| RUN_LATER.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

fn is_secret_file(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    NAMES.contains(&name.as_str())
        || EXTENSIONS.contains(&extension)
        || name.starts_with(".env.") && !TEMPLATES.contains(&extension)
        || extension.is_empty() && SSH_KEYS.iter().any(|key| name.starts_with(key))
}

fn is_secret_folder(path: &Path) -> bool {
    let mut parts = path.iter().rev();
    let Some(name) = parts.next() else {
        return false;
    };
    let parent = parts.next().unwrap_or_default();
    FOLDERS.iter().any(|folder| name.eq_ignore_ascii_case(folder))
        || PAIRS.iter().any(|(above, below)| name.eq_ignore_ascii_case(below) && parent.eq_ignore_ascii_case(above))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_token_files_are_secret_in_any_case() {
        for path in [
            ".env",
            "api/.ENV.Local",
            "prod.env",
            "tls/server.key",
            "id_ed25519_work",
            "/h/.ssh/config",
            "/h/.config/gh/hosts.yml",
            "/h/.cargo/credentials.toml",
        ] {
            assert!(is_secret(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn source_files_and_templates_are_not_secret() {
        for path in [
            ".env.example",
            "src/env.rs",
            "src/token.rs",
            "id_rsa.pub",
            "src/credentials/mod.rs",
            ".env/bin/python",
            "config.json",
        ] {
            assert!(!is_secret(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn only_whole_names_run_later() {
        assert!(runs_later(Path::new("vendor/x/.GIT/hooks/pre-commit")));
        assert!(!runs_later(Path::new(".github/.gitignore")));
    }
}
