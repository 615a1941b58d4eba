//! What a sandboxed command may read beside its folder: the system, and the user's toolchains.

use std::path::{Path, PathBuf};

use crate::protocol::Env;

pub const SYSTEM: [&str; 24] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/sys",
    "/snap",
    "/nix",
    "/gnu",
    "/run/current-system",
    "/var/lib/dpkg",
    "/var/lib/rpm",
    "/var/cache/fontconfig",
    "/home/linuxbrew",
    "/System/Library",
    "/System/Cryptexes",
    "/Library",
    "/Applications",
    "/var/db",
    "/var/select",
];
/// Often a link into `/run`.
pub const RESOLVER: &str = "/etc/resolv.conf";
/// What a service that runs as root could otherwise read.
pub const SYSTEM_SECRETS: [&str; 7] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/krb5.keytab",
];

const IN_HOME: [&str; 37] = [
    ".gitconfig",
    ".gitignore",
    ".gitignore_global",
    ".config/git",
    ".tool-versions",
    ".config/mise",
    ".rustup",
    ".pyenv",
    ".virtualenvs",
    ".nvm",
    ".volta",
    ".bun",
    ".deno",
    ".rbenv",
    ".rvm",
    ".gem",
    ".asdf",
    ".sdkman",
    ".ghcup",
    ".opam",
    ".dotnet",
    ".nuget/packages",
    ".nix-profile",
    ".local/bin",
    ".local/lib",
    ".local/pipx",
    ".local/share/pipx",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/mise",
    ".local/share/fnm",
    ".local/share/pnpm",
    ".local/share/virtualenvs",
    ".cache/pypoetry/virtualenvs",
    ".cache/ms-playwright",
    ".cache/node/corepack",
    ".julia",
];
const ROOT_VARIABLES: [&str; 12] = [
    "RUSTUP_HOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_ROOT",
    "NVM_DIR",
    "JAVA_HOME",
    "GOROOT",
    "GEM_HOME",
    "DOTNET_ROOT",
    "ANDROID_HOME",
    "ASDF_DATA_DIR",
    "MISE_DATA_DIR",
];
const LIST_VARIABLES: [&str; 15] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "PKG_CONFIG_PATH",
    "PYTHONPATH",
    "NODE_PATH",
    "GIT_CONFIG_GLOBAL",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
    "PIP_FIND_LINKS",
];
/// Stores of packages, each with the variable that moves it.
const PACKAGE_STORES: [(&str, &str); 4] =
    [("CARGO_HOME", ".cargo"), ("GOPATH", "go"), ("GRADLE_USER_HOME", ".gradle"), ("MAVEN_USER_HOME", ".m2")];
/// Caches that start empty for each project.
pub const FRESH_CACHES: [&str; 2] = [".cache", ".npm"];

/// Each says where a tool writes what it can make again.
pub const CACHE_VARIABLES: [&str; 12] = [
    "CARGO_TARGET_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_BUILD_BUILD_DIR",
    "CCACHE_DIR",
    "SCCACHE_DIR",
    "GOCACHE",
    "npm_config_cache",
    "NPM_CONFIG_CACHE",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "PYTHONPYCACHEPREFIX",
    "XDG_CACHE_HOME",
];
pub const MOVED_WITHOUT_MOUNTS: [&str; 4] = ["XDG_CACHE_HOME", "npm_config_cache", "PIP_CACHE_DIR", "GOCACHE"];

/// Folders and files that belong to one tool, and may hold its login at their top.
pub fn roots(env: &Env, home: Option<&Path>) -> Vec<PathBuf> {
    let named = ROOT_VARIABLES.iter().filter_map(|name| env.get(name)).map(PathBuf::from);
    let usual = home.into_iter().flat_map(|home| IN_HOME.map(|name| home.join(name)));
    let prefixes = search_path(env, "PATH").filter_map(|folder| {
        let prefix = folder.parent()?;
        let is_install = prefix.join("lib").is_dir() || prefix.join("libexec").is_dir();
        // `~/.local` holds keyrings, and a repository with `bin` and `lib` is another project.
        (is_install && !prefix.ends_with(".local") && (prefix.join("shims").exists() || !prefix.join(".git").exists()))
            .then(|| prefix.to_owned())
    });
    named.chain(usual).chain(prefixes).collect()
}

pub fn searched(env: &Env) -> impl Iterator<Item = PathBuf> {
    LIST_VARIABLES.iter().flat_map(|name| search_path(env, name))
}

pub fn package_stores(env: &Env, home: Option<&Path>) -> impl Iterator<Item = (&'static str, PathBuf)> {
    PACKAGE_STORES.into_iter().filter_map(move |(variable, name)| {
        Some((name, search_path(env, variable).next().or_else(|| Some(home?.join(name)))?))
    })
}

fn search_path<'a>(env: &'a Env, name: &str) -> impl Iterator<Item = PathBuf> + use<'a> {
    env.get(name).into_iter().flat_map(std::env::split_paths)
}
