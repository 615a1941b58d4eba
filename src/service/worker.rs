//! A worker process, and the service's end of its bridge.

use std::os::fd::OwnedFd;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, Command};

use crate::protocol::bridge::{MAX_FRAME, MAX_MESSAGE, Piece};
use crate::protocol::rpc::{Message, Reader};
use crate::protocol::{Code, Cursor, Env, Error, Method, Result, Worker, own_image};

/// Dropping it kills the process.
pub struct Bridge {
    pub worker: Worker,
    /// The last event that the worker was given.
    pub cursor: Cursor,
    reader: Reader<OwnedReadHalf>,
    /// The pieces so far of a long message.
    pieces: String,
    writer: OwnedWriteHalf,
    _process: Child,
}

fn lost() -> Error {
    Error::new(Code::Interrupted, "The worker ended unexpectedly", "Try again.")
}

impl Bridge {
    pub fn spawn(env: &Env, epoch: u64) -> Result<Self> {
        let spawn = || {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            let process = Command::new(own_image()?)
                .arg0("salaam")
                .arg("__worker")
                .env_clear()
                .envs(env.get("HOME").map(|home| ("HOME", home)))
                .current_dir("/")
                .process_group(0)
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .kill_on_drop(true)
                .spawn()?;
            ours.set_nonblocking(true)?;
            let (reader, writer) = tokio::net::UnixStream::from_std(ours)?.into_split();
            let worker = Worker { pid: process.id().unwrap_or_default(), epoch };
            std::io::Result::Ok(Self {
                worker,
                cursor: Cursor::default(),
                reader: Reader::new(reader, MAX_FRAME),
                pieces: String::new(),
                writer,
                _process: process,
            })
        };
        spawn().map_err(|cause| {
            Error::new(
                Code::Internal,
                format!("A worker could not be started: {cause}"),
                "Check the limits on processes and open files, then try again.",
            )
        })
    }

    /// Fails with `interrupted` once the worker is gone. Cancel safe.
    pub async fn receive(&mut self) -> Result<Message> {
        loop {
            let message = self.reader.next().await.ok_or_else(lost)??;
            if !message.is::<Piece>() {
                return Ok(message);
            }
            let Piece { text, last } = message.params()?;
            self.pieces.push_str(&text);
            if self.pieces.len() > MAX_MESSAGE {
                let message = format!("The worker's message is longer than {} MiB", MAX_MESSAGE >> 20);
                return Err(Error::new(Code::ProviderError, message, "Ask for less at once."));
            }
            if last {
                return Ok(serde_json::from_str(&std::mem::take(&mut self.pieces))?);
            }
        }
    }

    pub async fn send(&mut self, message: Message) -> Result<()> {
        self.writer.write_all(&message.to_line()?).await.map_err(|_| lost())
    }

    pub async fn notify(&mut self, notification: impl Method) -> Result<()> {
        let message = Message::call(None, &notification)?;
        self.send(message).await
    }
}
