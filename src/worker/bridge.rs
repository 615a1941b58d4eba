//! The worker's end of the bridge: one call at a time, and notifications that wait their turn.

use std::collections::VecDeque;
use std::os::fd::AsFd;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::mpsc;

use crate::protocol::bridge::{MAX_FRAME, Piece};
use crate::protocol::rpc::{Message, Reader};
use crate::protocol::{Code, Digest, Error, Method, ReadArtifact, Result};

pub struct Bridge {
    writer: OwnedWriteHalf,
    inbox: mpsc::Receiver<Message>,
    notifications: VecDeque<Message>,
    calls: u64,
}

impl Bridge {
    /// The future reads the bridge, and ends when the service is gone: even in the middle of a reply.
    pub fn on_stdin() -> Result<(Self, impl Future<Output = ()>)> {
        let socket = std::os::unix::net::UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        if socket.peer_addr().is_err() {
            return Err(Error::new(
                Code::InvalidInput,
                "A worker is started by the service",
                "Run `salaam` to open a session.",
            ));
        }
        socket.set_nonblocking(true)?;
        let (reader, writer) = UnixStream::from_std(socket)?.into_split();
        let (sender, inbox) = mpsc::channel(16);
        let closed = async move {
            let mut reader = Reader::new(reader, MAX_FRAME);
            while let Some(Ok(message)) = reader.next().await
                && sender.send(message).await.is_ok()
            {}
        };
        Ok((Self { writer, inbox, notifications: VecDeque::new(), calls: 0 }, closed))
    }

    pub async fn notification(&mut self) -> Result<Message> {
        match self.notifications.pop_front() {
            Some(message) => Ok(message),
            None => self.receive().await,
        }
    }

    pub async fn call<M: Method>(&mut self, params: &M) -> Result<M::Reply> {
        self.calls += 1;
        self.send(Message::call(Some(self.calls), params)?).await?;
        loop {
            let message = self.receive().await?;
            if message.method.is_none() {
                return message.outcome();
            }
            self.notifications.push_back(message);
        }
    }

    pub async fn notify<M: Method>(&mut self, params: &M) -> Result<()> {
        self.send(Message::call(None, params)?).await
    }

    pub async fn artifact(&mut self, artifact: &Digest) -> Result<Vec<u8>> {
        ReadArtifact::whole(artifact.clone(), async |read| self.call(&read).await).await
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        let line = message.to_line()?;
        if line.len() <= MAX_FRAME {
            return self.write(&line).await;
        }
        let mut rest = str::from_utf8(&line).map_err(Error::internal)?;
        while !rest.is_empty() {
            // Quoting JSON at most doubles it.
            let (text, after) = rest.split_at(rest.floor_char_boundary(MAX_FRAME / 3));
            let piece = Piece { text: text.into(), last: after.is_empty() };
            self.write(&Message::call(None, &piece)?.to_line()?).await?;
            rest = after;
        }
        Ok(())
    }

    async fn write(&mut self, frame: &[u8]) -> Result<()> {
        self.writer.write_all(frame).await.map_err(|_| gone())
    }

    async fn receive(&mut self) -> Result<Message> {
        self.inbox.recv().await.ok_or_else(gone)
    }
}

fn gone() -> Error {
    Error::new(Code::Disconnected, "The service closed the bridge", "It starts another worker when one is needed.")
}
