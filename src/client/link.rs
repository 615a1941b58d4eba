//! The task that owns the connection: it matches answers to calls, renews leases and reconnects.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use super::beat::Beat;
use super::connect::Connection;
use super::{Client, Link, Notice, Role, Start, disconnected};
use crate::protocol::rpc::{CallId, MAX_LINE, Message};
use crate::protocol::{
    Code, Control, Cursor, Error, Follow, LEASE_RENEWAL, Method, Release, Result, SessionId, SessionsChanged, Stopping,
    Unfollow, Update, WatchSessions,
};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A command that takes the service down each time must not do so for ever.
const MAX_SENDS: u32 = 5;

pub(super) enum Order {
    Call { message: Message, retry: Retry, reply: oneshot::Sender<Result<Message>> },
    Follow(SessionId, Cursor),
    Unfollow(SessionId),
    Watch,
    Control { session: SessionId, takeover: bool, granted: oneshot::Sender<Result<()>> },
    Release(SessionId),
    Reconnect,
    Close(oneshot::Sender<()>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Retry {
    Never,
    SameId,
    /// Also waits out a link that stays down, if the client is attached to a session.
    Outbox,
}

struct Call {
    line: Vec<u8>,
    sends: u32,
    purpose: Purpose,
}

enum Purpose {
    Caller(Retry, oneshot::Sender<Result<Message>>),
    Lease(SessionId, Option<oneshot::Sender<Result<()>>>),
    /// Nobody waits for the answer; a new connection repeats it from the keeper's own state.
    Subscription,
    Farewell,
}

struct Keeper {
    client: Client,
    /// Unanswered calls, in the order that they were made.
    calls: BTreeMap<u64, Call>,
    last_id: u64,
    wire: Option<mpsc::UnboundedSender<Vec<u8>>>,
    follows: HashMap<SessionId, Cursor>,
    /// Each lease that is wanted, with the latest answer.
    leases: HashMap<SessionId, Option<Role>>,
    watching: bool,
    /// The service said that it was stopping on purpose.
    stopped: bool,
    announced: Option<Link>,
    closing: Option<oneshot::Sender<()>>,
}

pub(super) async fn maintain(client: Client, mut orders: mpsc::UnboundedReceiver<Order>, start: Start) {
    let mut keeper = Keeper {
        client: client.clone(),
        calls: BTreeMap::new(),
        last_id: 0,
        wire: None,
        follows: HashMap::new(),
        leases: HashMap::new(),
        watching: false,
        stopped: false,
        announced: None,
        closing: None,
    };
    let mut pause = Duration::ZERO;
    loop {
        tokio::select! {
            Some(order) = orders.recv() => keeper.obey(order),
            () = sleep(pause), if keeper.needs_link() => {}
        }
        if keeper.closing.is_some() {
            return;
        }
        let start = if keeper.stopped { Start::Never } else { start };
        let prompt = keeper.announced.is_none();
        let connected = client.0.endpoint.connect(client.id(), start, prompt).await;
        match connected.and_then(|connection| Ok((connection, Beat::every(LEASE_RENEWAL)?))) {
            Ok((connection, renewals)) => {
                let began = Instant::now();
                keeper.serve(connection, renewals, &mut orders).await;
                if keeper.closing.is_some() {
                    return;
                }
                keeper.lose_link();
                if began.elapsed() > LONGEST_PAUSE {
                    pause = Duration::ZERO;
                }
            }
            Err(error) => {
                let was_stopped = keeper.stopped;
                while let Ok(order) = orders.try_recv() {
                    keeper.obey(order);
                }
                if keeper.closing.is_some() {
                    return;
                }
                // An order that came meanwhile may have allowed the service to be started.
                if keeper.stopped == was_stopped {
                    keeper.stay_down(&error);
                }
            }
        }
        pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
    }
}

impl Keeper {
    fn needs_link(&self) -> bool {
        self.watching || !(self.calls.is_empty() && self.follows.is_empty() && self.leases.is_empty())
    }

    /// Returns when the connection breaks, or the client has closed.
    async fn serve(&mut self, connection: Connection, mut renewals: Beat, orders: &mut mpsc::UnboundedReceiver<Order>) {
        let Connection { mut reader, mut writer, remote_home, warning } = connection;
        if let Some(home) = remote_home {
            let _ = self.client.0.remote_home.set(home);
        }
        let (wire, mut lines) = mpsc::unbounded_channel::<Vec<u8>>();
        // Writing goes on beside reading, so that two full socket buffers cannot deadlock.
        let mut writing = std::pin::pin!(async {
            while let Some(line) = lines.recv().await {
                if writer.write_all(&line).await.is_err() {
                    break;
                }
            }
            // The reader sees the break too, after whatever the service said last.
            std::future::pending::<()>().await;
        });
        self.gain_link(wire);
        if let Some(warning) = warning {
            self.client.notify(Notice::Warning(warning));
        }
        while self.closing.is_none() || self.awaits_farewell() {
            tokio::select! {
                biased;
                Some(order) = orders.recv() => self.obey(order),
                () = &mut writing => {}
                () = renewals.tick() => self.renew_leases(),
                message = reader.next() => match message {
                    Some(Ok(message)) => self.receive(message),
                    Some(Err(error)) if error.code == Code::InvalidInput => {}
                    _ => break,
                },
            }
        }
        self.wire = None;
    }

    fn awaits_farewell(&self) -> bool {
        let is_farewell = |call: &Call| matches!(call.purpose, Purpose::Farewell);
        self.calls.values().any(is_farewell)
    }

    fn gain_link(&mut self, wire: mpsc::UnboundedSender<Vec<u8>>) {
        let again = self.announced.is_some();
        self.stopped = false;
        self.announce(Link::Up);
        let waiting: Vec<u64> = self.calls.keys().copied().collect();
        self.wire = Some(wire);
        if self.watching {
            self.subscribe(&WatchSessions {});
        }
        for (session, after) in self.follows.clone() {
            if again {
                self.client.notify(Notice::Refollowed(session));
            }
            self.subscribe(&Follow { session, after });
        }
        for session in self.leases.keys().copied().collect::<Vec<_>>() {
            self.renew(session);
        }
        for id in waiting {
            self.transmit(id);
        }
    }

    fn lose_link(&mut self) {
        self.fail_calls(&disconnected(), |call| match call.purpose {
            Purpose::Caller(retry, _) => retry != Retry::Never && call.sends < MAX_SENDS,
            Purpose::Lease(_, Some(_)) => call.sends < MAX_SENDS,
            _ => false,
        });
        self.announce_down(disconnected());
    }

    fn stay_down(&mut self, error: &Error) {
        let attached = !self.leases.is_empty();
        self.fail_calls(error, |call| attached && matches!(call.purpose, Purpose::Caller(Retry::Outbox, _)));
        self.announce_down(error.clone());
    }

    fn fail_calls(&mut self, error: &Error, keep: impl Fn(&Call) -> bool) {
        for (_, call) in self.calls.extract_if(.., |_, call| !keep(call)) {
            match call.purpose {
                Purpose::Caller(_, reply) => drop(reply.send(Err(error.clone()))),
                Purpose::Lease(_, Some(granted)) => drop(granted.send(Err(error.clone()))),
                _ => {}
            }
        }
    }

    fn announce_down(&mut self, error: Error) {
        self.announce(match self.stopped {
            true => Link::Stopped,
            false => Link::Down(error),
        });
    }

    fn announce(&mut self, link: Link) {
        if self.announced.as_ref() != Some(&link) {
            self.announced = Some(link.clone());
            self.client.notify(Notice::Link(link));
            let _ = self.client.0.changes.send(None);
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Call { message, retry, reply } => {
                if retry == Retry::Outbox && self.wire.is_none() {
                    self.stopped = false;
                }
                self.post(Ok(message), Purpose::Caller(retry, reply));
            }
            Order::Follow(session, after) => {
                self.follows.insert(session, after);
                self.subscribe(&Follow { session, after });
            }
            Order::Unfollow(session) => {
                self.follows.remove(&session);
                self.subscribe(&Unfollow { session });
            }
            Order::Watch => {
                self.watching = true;
                self.subscribe(&WatchSessions {});
            }
            Order::Control { session, takeover, granted } => {
                self.leases.insert(session, None);
                let control = Message::call(None, &Control { session, takeover });
                self.post(control, Purpose::Lease(session, Some(granted)));
            }
            Order::Release(session) => self.release(session),
            Order::Reconnect => self.stopped &= self.wire.is_some(),
            Order::Close(closed) => {
                for session in self.leases.keys().copied().collect::<Vec<_>>() {
                    self.release(session);
                }
                self.closing = Some(closed);
            }
        }
    }

    fn release(&mut self, session: SessionId) {
        if self.leases.remove(&session).is_some() {
            self.post(Message::call(None, &Release { session }), Purpose::Farewell);
        }
    }

    fn subscribe(&mut self, method: &impl Method) {
        if self.wire.is_some() {
            self.post(Message::call(None, method), Purpose::Subscription);
        }
    }

    /// A controller that follows its session hears of a takeover anyway, so it spares both sides the answer.
    fn renew_leases(&mut self) {
        for (session, role) in self.leases.clone() {
            if role != Some(Role::Controller) || !self.follows.contains_key(&session) {
                self.renew(session);
            } else if let Some(wire) = &self.wire
                && let Ok(line) = Message::call(None, &Control { session, takeover: false }).and_then(|it| it.to_line())
            {
                let _ = wire.send(line);
            }
        }
    }

    fn renew(&mut self, session: SessionId) {
        let asks = |call: &Call| matches!(call.purpose, Purpose::Lease(id, _) if id == session);
        if !self.calls.values().any(asks) {
            let takeover = false;
            let control = Message::call(None, &Control { session, takeover });
            self.post(control, Purpose::Lease(session, None));
        }
    }

    fn post(&mut self, message: Result<Message>, purpose: Purpose) {
        self.last_id += 1;
        let id = self.last_id;
        let line = message.and_then(|mut message| {
            message.id = Some(CallId::Number(id));
            let line = message.to_line()?;
            let cause = format!("That is more than {} MiB at once", MAX_LINE >> 20);
            (line.len() <= MAX_LINE)
                .then_some(line)
                .ok_or_else(|| Error::new(Code::TooLarge, cause, "Send it in parts."))
        });
        match line {
            Ok(line) => {
                let sends = 0;
                let call = Call { line, sends, purpose };
                self.calls.insert(id, call);
                self.transmit(id);
            }
            Err(error) => self.answer(purpose, Message::response(None, Err::<(), _>(error))),
        }
    }

    fn transmit(&mut self, id: u64) {
        if let (Some(wire), Some(call)) = (&self.wire, self.calls.get_mut(&id)) {
            call.sends += 1;
            let _ = wire.send(call.line.clone());
        }
    }

    fn receive(&mut self, message: Message) {
        if message.method.is_none() {
            if let Some(CallId::Number(id)) = message.id
                && let Some(call) = self.calls.remove(&id)
            {
                self.answer(call.purpose, message);
            }
        } else if let Err(error) = self.take_notification(message) {
            self.client.notify(Notice::Warning(error));
        }
    }

    fn take_notification(&mut self, message: Message) -> Result<()> {
        if message.is::<Update>() {
            self.take_update(message.params()?);
        } else if message.is::<SessionsChanged>() {
            let news: SessionsChanged = message.params()?;
            let changed = news.changed.iter().map(|session| session.id);
            for session in changed.chain(news.deleted.iter().copied()) {
                let _ = self.client.0.changes.send(Some(session));
            }
            self.client.notify(Notice::Sessions(news));
        } else if message.is::<Stopping>() {
            self.stopped = true;
        } else {
            self.client.notify(Notice::Other(message));
        }
        Ok(())
    }

    fn take_update(&mut self, mut update: Update) {
        let id = update.session_id;
        let Some(cursor) = self.follows.get_mut(&id) else {
            return;
        };
        update.events.retain(|event| event.cursor > *cursor);
        *cursor = update.events.last().map_or(*cursor, |event| event.cursor);
        if let (Some(session), Some(&role)) = (&update.session, self.leases.get(&id)) {
            let holder = session.controller.as_ref().map(|holder| holder.client);
            let as_believed = match holder {
                Some(holder) if holder == self.client.id() => role == Some(Role::Controller),
                Some(_) => role == Some(Role::Observer),
                None => false,
            };
            // The update may be older than the last answer about the lease, so ask and do not conclude.
            if !as_believed {
                self.renew(id);
            }
        }
        if update.deleted {
            self.follows.remove(&id);
            self.leases.remove(&id);
        }
        self.client.notify(Notice::Update(Box::new(update)));
    }

    fn answer(&mut self, purpose: Purpose, message: Message) {
        match purpose {
            Purpose::Caller(_, reply) => drop(reply.send(Ok(message))),
            Purpose::Lease(session, granted) => {
                self.take_lease_answer(session, message.outcome(), granted);
            }
            Purpose::Subscription => {
                if let Err(error) = message.outcome::<()>() {
                    self.client.notify(Notice::Warning(error));
                }
            }
            Purpose::Farewell => {}
        }
    }

    fn take_lease_answer(
        &mut self,
        session: SessionId,
        outcome: Result<()>,
        granted: Option<oneshot::Sender<Result<()>>>,
    ) {
        let role = match outcome {
            Ok(()) => Role::Controller,
            Err(_) => Role::Observer,
        };
        let known = self.leases.get_mut(&session);
        let changed = known.is_some_and(|known| known.replace(role) != Some(role));
        if changed {
            self.client.notify(Notice::Role(session, role));
        }
        let client = self.client.clone();
        tokio::spawn(async move {
            if changed && role == Role::Controller {
                client.recover(Some(session)).await;
                client.prepare_outbox();
            }
            granted.map(|granted| granted.send(outcome));
        });
    }
}
