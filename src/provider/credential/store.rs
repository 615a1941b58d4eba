//! Saved credentials: one private file a provider, replaced whole under a lock that all processes share.

use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::{Code, Env, Error, Result, config_dir, create_private_dir, replace_file};
use crate::provider::registry::{CODEX, OPENAI, Provider};
use crate::provider::route;

#[derive(Serialize, Deserialize)]
pub struct Saved {
    #[serde(flatten)]
    pub secret: Secret,
    /// Absent in an older or hand-written file, which is for the provider's own endpoint.
    pub origin: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Secret {
    ApiKey { key: String },
    Oauth(Grant),
}

#[derive(Serialize, Deserialize)]
pub struct Grant {
    pub access: String,
    pub refresh: Option<String>,
    pub expires_at: Option<Timestamp>,
    pub client_id: String,
    /// The sign-in server's origin, and the only one that `refresh` is sent to.
    pub issuer: String,
}

impl Saved {
    pub fn is_sign_in(&self) -> bool {
        matches!(self.secret, Secret::Oauth(_))
    }

    pub fn origin(&self, provider: &Provider) -> Option<String> {
        self.origin.clone().or_else(|| provider.base_url.as_deref().map(route::origin))
    }
}

#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
    id: String,
}

/// The right to write, until it is dropped.
pub struct Locked {
    pub store: Store,
    _lock: File,
}

impl Store {
    pub fn of(provider: &Provider, env: &Env) -> Result<Self> {
        let id = provider.id.to_string();
        if id.starts_with('.') || !id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
            return Err(Error::new(
                Code::InvalidConfig,
                format!("{id:?} cannot be a provider's name"),
                "Use letters, digits, '-' and '_' in [providers.NAME].",
            ));
        }
        Ok(Self { folder: config_dir(env)?.join("credentials"), id })
    }

    /// For `openai-codex` with no sign-in of its own, the store of `openai`'s, which is the same subscription.
    pub fn holder(self) -> Self {
        let shared = Self { id: OPENAI.into(), ..self.clone() };
        let borrows = self.id == CODEX
            && !self.file().exists()
            && matches!(shared.read_own(), Ok(Some((saved, _))) if saved.is_sign_in());
        if borrows { shared } else { self }
    }

    fn file(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.id))
    }

    /// Holds the bare key.
    fn legacy_file(&self) -> PathBuf {
        self.folder.join(&self.id)
    }

    pub fn read(&self) -> Result<Option<(Saved, PathBuf)>> {
        self.clone().holder().read_own()
    }

    fn read_own(&self) -> Result<Option<(Saved, PathBuf)>> {
        let (file, legacy) = (self.file(), self.legacy_file());
        if let Some(text) = read_text(&file)? {
            // The parser's own message may quote the key.
            let damaged = |_| {
                let hint = format!("Save it again with `salaam auth login {}`.", self.id);
                Error::new(Code::NoCredential, format!("{} is not a credential file", file.display()), hint)
            };
            return Ok(Some((serde_json::from_str(&text).map_err(damaged)?, file)));
        }
        let key = read_text(&legacy)?.filter(|key| !key.is_empty());
        Ok(key.map(|key| (Saved { secret: Secret::ApiKey { key }, origin: None }, legacy)))
    }

    /// Blocks while another process holds it.
    pub fn lock(self) -> Result<Locked> {
        create_private_dir(&self.folder)?;
        std::fs::set_permissions(&self.folder, Permissions::from_mode(0o700)).map_err(Error::at(&self.folder))?;
        let path = self.folder.join(format!(".{}.lock", self.id));
        let lock = File::options().create(true).append(true).mode(0o600).open(&path).map_err(Error::at(&path))?;
        lock.lock().map_err(Error::at(&path))?;
        Ok(Locked { store: self, _lock: lock })
    }

    pub fn remove(self) -> Result<bool> {
        let store = self.holder();
        let present: Vec<_> = [store.file(), store.legacy_file()].into_iter().filter(|path| path.exists()).collect();
        if !present.is_empty() {
            // A refresh that is under way must not bring the file back.
            let _locked = store.lock()?;
            present.iter().try_for_each(|path| std::fs::remove_file(path).map_err(Error::at(path)))?;
        }
        Ok(!present.is_empty())
    }
}

impl Locked {
    /// A random name for this installation, the same at each sign-in, as OpenAI asks of its clients.
    pub fn host_id(&self) -> Result<String> {
        let path = self.store.folder.join(".host-id");
        if let Some(id) = read_text(&path)?.filter(|id| !id.is_empty()) {
            return Ok(id);
        }
        let id = uuid::Uuid::new_v4().urn().to_string();
        std::fs::write(&path, &id).map_err(Error::at(&path))?;
        Ok(id)
    }

    pub fn write(&self, saved: &Saved) -> Result<()> {
        let path = self.store.file();
        replace_file(&path, &serde_json::to_vec_pretty(saved)?)?;
        File::open(&self.store.folder).and_then(|folder| folder.sync_all()).map_err(Error::at(&path))
    }
}

pub(super) fn read_text(path: &Path) -> Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').trim().into())),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::at(path)(cause)),
    }
}
