//! Commands on disk, one file each, from before they are sent until they are answered.
//!
//! A file's lock marks it as a living client's. A client keeps one empty file, the slot, whose name is
//! already durable, so that saving a command costs one flush. A record's ID is in its content: a crash
//! may leave it under an earlier name.

use std::fs::{File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::Endpoint;
use crate::protocol::{Code, Command, Digest, Envelope, Error, RequestId, Result, SessionId, create_private_dir};

/// Past this age a command may no longer be what its author wants.
const FRESH_FOR: SignedDuration = SignedDuration::from_mins(10);
/// An empty file this new may be a slot that its owner has yet to lock.
const SLOT_GRACE: Duration = Duration::from_secs(60);
/// What is left in a slot that has been used. Emptying it would free its block, which on some disks holds up the next flush.
const STUB: u64 = 1;
const REJECTED: &str = ".rejected.json";
const TORN: &str = ".torn";
/// How many rejected records are kept for inspection.
const MAX_REJECTED: usize = 200;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub saved_at: Timestamp,
    pub session: SessionId,
    pub method: String,
    pub envelope: Envelope<Box<RawValue>>,
}

/// The fields of an instruction that matter to the outbox. Other commands have neither.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Gist {
    text: String,
    create: Option<serde::de::IgnoredAny>,
}

impl Record {
    fn new<C: Command>(session: SessionId, envelope: &Envelope<C>) -> Result<Self> {
        Ok(Self {
            saved_at: crate::fault::now(),
            session,
            method: C::NAME.into(),
            envelope: Envelope {
                request_id: envelope.request_id,
                revision: envelope.revision,
                takeover: envelope.takeover,
                command: to_raw_value(&envelope.command)?,
            },
        })
    }

    pub fn is_stale(&self) -> bool {
        crate::fault::now().duration_since(self.saved_at) > FRESH_FOR
    }

    pub fn creates_its_session(&self) -> bool {
        self.gist().create.is_some()
    }

    fn gist(&self) -> Gist {
        serde_json::from_str(self.envelope.command.get()).unwrap_or_default()
    }
}

#[derive(Debug)]
struct Locked {
    file: File,
    path: PathBuf,
}

impl Locked {
    fn rename(&mut self, name: &str) -> std::io::Result<()> {
        let path = self.path.with_file_name(name);
        std::fs::rename(&self.path, &path)?;
        self.path = path;
        Ok(())
    }

    /// A record that outlives this is only asked again, and gets the same answer.
    fn remove(self) {
        let _ = std::fs::remove_file(self.path);
    }
}

/// A saved command that has no answer yet. Dropping this leaves it in the outbox.
#[derive(Debug)]
pub struct Unsent {
    pub(super) record: Record,
    locked: Locked,
}

impl Unsent {
    pub fn session(&self) -> SessionId {
        self.record.session
    }

    pub fn saved_at(&self) -> Timestamp {
        self.record.saved_at
    }

    /// The instruction, or the name of a command that has no text.
    pub fn text(&self) -> String {
        let text = self.record.gist().text;
        match text.is_empty() {
            true => self.record.method.clone(),
            false => text,
        }
    }

    pub fn discard(self) {
        self.locked.remove();
    }
}

pub(super) struct Outbox {
    folder: PathBuf,
    slot: Mutex<Option<Locked>>,
}

impl Outbox {
    pub fn of(endpoint: &Endpoint) -> Self {
        let name = match &endpoint.remote {
            Some(remote) => format!("outbox-{:.16}", Digest::of(remote.flags().as_bytes()).0),
            None => "outbox".into(),
        };
        Self { folder: endpoint.state.join(name), slot: Mutex::default() }
    }

    fn slot(&self) -> MutexGuard<'_, Option<Locked>> {
        self.slot.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a slot ahead of need. If that fails, `save` tries again and reports why.
    pub fn prepare(&self) {
        let mut slot = self.slot();
        if slot.is_none() {
            *slot = self.new_slot().ok();
        }
    }

    pub fn discard_slot(&self) {
        if let Some(slot) = self.slot().take() {
            slot.remove();
        }
    }

    fn new_slot(&self) -> Result<Locked> {
        let flush = |folder: &Path| File::open(folder)?.sync_all();
        let failed = Error::at(&self.folder);
        if !self.folder.is_dir() {
            create_private_dir(&self.folder)?;
            self.folder.parent().map_or(Ok(()), flush).map_err(&failed)?;
        }
        let path = self.folder.join(slot_name());
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(0o600);
        let file = options.open(&path).map_err(&failed)?;
        file.lock().map_err(&failed)?;
        flush(&self.folder).map_err(&failed)?;
        Ok(Locked { file, path })
    }

    /// Once this returns, the record survives a power cut.
    pub fn save<C: Command>(&self, session: SessionId, envelope: &Envelope<C>) -> Result<Unsent> {
        let record = Record::new(session, envelope)?;
        let name = format!("{}.json", record.envelope.request_id);
        self.check_unchanged::<C>(&name, &record)?;
        let bytes = serde_json::to_vec(&record)?;
        crate::fault::point("outbox before");
        let slot = self.slot().take();
        let mut locked = slot.map_or_else(|| self.new_slot(), Ok)?;
        let written = (locked.file.write_all_at(&bytes, 0))
            .and_then(|()| locked.file.sync_data())
            .and_then(|()| locked.rename(&name));
        crate::fault::point("outbox after");
        match written {
            Ok(()) => Ok(Unsent { record, locked }),
            Err(cause) => {
                locked.remove();
                Err(Error::at(&self.folder)(cause))
            }
        }
    }

    fn check_unchanged<C: Command>(&self, name: &str, record: &Record) -> Result<()> {
        let bytes = std::fs::read(self.folder.join(name)).unwrap_or_default();
        let Ok(earlier) = serde_json::from_slice::<Record>(&bytes) else {
            return Ok(());
        };
        // Another release may have spelled the same command differently.
        let respelled = serde_json::from_str::<C>(earlier.envelope.command.get())
            .and_then(|command| serde_json::to_string(&command));
        if earlier.method == record.method && respelled.is_ok_and(|command| command == record.envelope.command.get()) {
            return Ok(());
        }
        let id = record.envelope.request_id;
        Err(Error::new(
            Code::RequestConflict,
            format!("Request {id} is in the outbox with other content, and has no answer yet"),
            "Repeat it unchanged to learn its outcome, or use a new request ID.",
        ))
    }

    /// Forgets an accepted command. Its file becomes the next slot.
    pub fn settle(&self, unsent: Unsent) {
        let mut locked = unsent.locked;
        let mut slot = self.slot();
        if slot.is_none() && locked.file.set_len(STUB).is_ok() && locked.rename(&slot_name()).is_ok() {
            *slot = Some(locked);
        } else {
            locked.remove();
        }
    }

    /// Keeps a refused command where a person can find it, and never sends it again.
    pub fn reject(&self, mut unsent: Unsent) {
        let name = format!("{}{REJECTED}", unsent.record.envelope.request_id);
        let _ = unsent.locked.rename(&name);
        let mut rejected: Vec<_> = self.files().filter(|path| has_end(path, REJECTED)).collect();
        rejected.sort_by_cached_key(|path| path.metadata().and_then(|it| it.modified()).ok());
        for path in rejected.iter().rev().skip(MAX_REJECTED) {
            let _ = std::fs::remove_file(path);
        }
    }

    /// Takes over what dead clients left, oldest first. Each torn record is set aside and reported.
    pub fn abandoned(&self) -> (Vec<Unsent>, Vec<Error>) {
        let (mut records, mut torn) = (Vec::new(), Vec::new());
        let pending = |path: &PathBuf| !has_end(path, REJECTED) && !has_end(path, TORN);
        for path in self.files().filter(pending) {
            match adopt(path) {
                Some(Ok(unsent)) => records.push(unsent),
                Some(Err(error)) => torn.push(error),
                None => {}
            }
        }
        records.sort_by_key(Unsent::saved_at);
        (records, torn)
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten();
        entries.flatten().map(|entry| entry.path())
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.discard_slot();
    }
}

fn slot_name() -> String {
    format!("{}.slot", RequestId::random())
}

fn has_end(path: &Path, end: &str) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(end.as_bytes())
}

/// `None` for a living client's file, and for an empty one.
fn adopt(path: PathBuf) -> Option<Result<Unsent>> {
    let file = OpenOptions::new().read(true).write(true).open(&path).ok()?;
    let metadata = file.metadata().ok()?;
    if metadata.len() <= STUB && metadata.modified().ok()?.elapsed().ok()? < SLOT_GRACE {
        return None;
    }
    file.try_lock().ok()?;
    let mut locked = Locked { file, path };
    let mut bytes = Vec::new();
    if locked.file.read_to_end(&mut bytes).ok()? as u64 <= STUB {
        locked.remove();
        return None;
    }
    if let Ok(record) = serde_json::from_slice(&bytes) {
        return Some(Ok(Unsent { record, locked }));
    }
    let name = format!("{}{TORN}", locked.path.file_name()?.display());
    locked.rename(&name).ok()?;
    Some(Err(Error::new(
        Code::Storage,
        format!("An outbox record is damaged, and was set aside as {}", locked.path.display()),
        "Open it to see what it held, and send that again if you still want it.",
    )))
}
