//! The `admissions` table: every model request is a ledger row before it is sent.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::{attempt, store};
use crate::journal::{Json, Time, Tx, events};
use crate::operation;
use crate::protocol::bridge::{Admit, Replied};
use crate::protocol::{
    Access, AdmissionId, AttemptId, Basis, Block, Code, Config, Delta, Error, EventKind, Result, SessionId, Source,
    Stop, SumUsage, Totals, Usage, UsageEntry, UsageGroup, UsageKey,
};

/// How many requests one attempt may make.
pub fn budget(access: Access, config: &Config) -> u32 {
    config.requests_per_attempt.map_or(if access == Access::Read { 16 } else { 200 }, u32::from)
}

/// The output cap of a route that leaves it to `auto`.
pub fn default_output_tokens(access: Access) -> u32 {
    if access == Access::Read { 4096 } else { 32_000 }
}

/// The requests that an attempt has made, or reserved for children.
pub fn spent(tx: &Tx, session: SessionId, attempt: AttemptId) -> Result<u32> {
    let made: u32 = tx.one("SELECT count(*) FROM admissions WHERE attempt_id = ?", (attempt,), |row| row.get(0))?;
    Ok(made + super::child::reserved(tx, session, attempt)?)
}

pub fn admit(tx: &Tx, session: SessionId, attempt: AttemptId, request: &Admit, budget: u32) -> Result<AdmissionId> {
    attempt::require_running(tx, attempt)?;
    operation::require_known(tx, session)?;
    // A plan's limits replace the attempt's own, but not a child's reservation.
    let plan = super::budget::of(tx, attempt)?;
    if (plan.is_none() || super::child::optional(tx, session)?.is_some()) && spent(tx, session, attempt)? >= budget {
        let hint = format!(
            "Grant as many again with `salaam session continue {} --attempt {}`.",
            session.short(),
            attempt.short()
        );
        return Err(Error::new(
            Code::BudgetExhausted,
            format!("The attempt has used all of its {budget} model requests"),
            hint,
        ));
    }
    abandon(tx, session, attempt)?;
    let id = AdmissionId::random();
    let sql = "INSERT INTO admissions (id, attempt_id, at, digest, size, max_output_tokens, model, folder)
               SELECT ?, ?, ?, ?, ?, ?, (route ->> 'provider') || '/' || (route ->> 'model'), cwd FROM sessions WHERE id = ?";
    tx.run(
        sql,
        (id, attempt, Time(tx.now), &request.digest.0, request.size as i64, request.max_output_tokens, session),
    )?;
    plan.map_or(Ok(()), |plan| plan.charge(tx, session, id, request))?;
    Ok(id)
}

/// The attempt's request that is in flight.
pub fn unanswered(tx: &Tx, attempt: AttemptId) -> Result<Option<AdmissionId>> {
    tx.optional("SELECT id FROM admissions WHERE attempt_id = ? AND NOT answered", (attempt,), |row| row.get(0))
}

/// Saves streamed text, so that a crash keeps it.
pub fn checkpoint(tx: &Tx, deltas: &[Delta]) -> Result<()> {
    let sql = "INSERT INTO checkpoints (admission_id, reasoning, text) SELECT id, ?2, ?3 FROM admissions WHERE id = ?1 AND NOT answered";
    for Delta { source, text } in deltas {
        if let Source::Text(id) | Source::Reasoning(id) = source {
            tx.run(sql, (id, matches!(source, Source::Reasoning(_)), text))?;
        }
    }
    Ok(())
}

/// Puts whole streams in place of their pieces, of which a full disk may have refused some.
pub fn rewrite_checkpoints(tx: &Tx, whole: &[Delta]) -> Result<()> {
    let sql = "DELETE FROM checkpoints WHERE admission_id = ? AND reasoning = ?";
    for Delta { source, .. } in whole {
        if let Source::Text(id) | Source::Reasoning(id) = source {
            tx.run(sql, (id, matches!(source, Source::Reasoning(_))))?;
        }
    }
    checkpoint(tx, whole)
}

/// What has been saved of a reply that is not whole.
pub fn partial(tx: &Tx, id: AdmissionId) -> Result<Vec<Block>> {
    let sql = "SELECT reasoning, group_concat(text, '' ORDER BY rowid) FROM checkpoints
               WHERE admission_id = ? GROUP BY reasoning ORDER BY reasoning DESC";
    tx.all(sql, (id,), |row| {
        let text = row.get(1)?;
        Ok(if row.get(0)? { Block::Reasoning { text, seal: None } } else { Block::Text { text } })
    })
}

/// Commits a reply with its usage. `cost` is `None` where the tokens or their price are unknown.
pub fn answer(
    tx: &Tx,
    session: SessionId,
    attempt: AttemptId,
    reply: Replied,
    cost: Option<(f64, Basis)>,
) -> Result<()> {
    let Replied { id, blocks, stop, tokens } = reply;
    let (cost_usd, basis) = cost.map_or((None, Basis::Unknown), |(usd, basis)| (Some(usd), basis));
    let sql = "UPDATE admissions SET answered = 1, tokens = ?, cost_usd = ?, basis = ? WHERE id = ? AND attempt_id = ? AND NOT answered";
    if tx.run(sql, (tokens.map(Json), cost_usd, basis, id, attempt))? == 0 {
        return Err(Error::internal("The worker answered a request that is not in flight"));
    }
    tx.run("DELETE FROM checkpoints WHERE admission_id = ?", (id,))?;
    store::add_usage(
        tx,
        session,
        cost_usd,
        Some(tokens.map_or(0, |tokens| tokens.total())).filter(|_| stop != Stop::Incomplete),
    )?;
    if stop != Stop::Incomplete || !blocks.is_empty() {
        events::append(tx, session, &EventKind::Reply { attempt, id, blocks, stop })?;
    }
    Ok(())
}

/// Commits one of the replies that a prompt to an external agent yields. The ledger row goes on under the next one's ID.
pub fn answer_in_part(
    tx: &Tx,
    session: SessionId,
    attempt: AttemptId,
    id: AdmissionId,
    blocks: Vec<Block>,
) -> Result<AdmissionId> {
    let next = AdmissionId::random();
    tx.run("DELETE FROM checkpoints WHERE admission_id = ?", (id,))?;
    tx.run("UPDATE admissions SET id = ? WHERE id = ?", (next, id))?;
    let stop = Block::calls_of(&blocks).next().map_or(Stop::Finished, |_| Stop::ToolCalls);
    events::append(tx, session, &EventKind::Reply { attempt, id, blocks, stop })?;
    Ok(next)
}

/// Gives up on the request in flight: its text so far becomes the reply, and its usage stays unknown.
pub fn abandon(tx: &Tx, session: SessionId, attempt: AttemptId) -> Result<()> {
    let Some(id) = unanswered(tx, attempt)? else {
        return Ok(());
    };
    answer(tx, session, attempt, Replied { id, blocks: partial(tx, id)?, stop: Stop::Incomplete, tokens: None }, None)
}

pub fn usage(tx: &Tx, session: SessionId) -> Result<Usage> {
    let sql = "SELECT r.id, a.session_id, a.id, r.at, r.tokens, r.cost_usd, r.basis
               FROM attempts a JOIN admissions r ON r.attempt_id = a.id 
               WHERE a.session_id IN (SELECT ?1 UNION SELECT id FROM sessions WHERE parent_id = ?1) ORDER BY r.rowid";
    let entries = tx.all(sql, (session,), |row| {
        Ok(UsageEntry {
            id: row.get(0)?,
            session_id: row.get(1)?,
            attempt_id: row.get(2)?,
            at: row.get::<_, Time>(3)?.0,
            tokens: row.get::<_, Json<_>>(4)?.0,
            cost_usd: row.get(5)?,
            basis: row.get(6)?,
        })
    })?;
    let mut totals = Totals::default();
    for entry in &entries {
        totals.add(entry.tokens, entry.cost_usd, entry.basis);
    }
    Ok(Usage { totals, entries })
}

pub fn sum(tx: &Tx, SumUsage { by, days }: &SumUsage, zone: TimeZone) -> Result<Vec<UsageGroup>> {
    let today = zone.to_datetime(tx.now).date();
    let first = days.map(|days| today.saturating_sub(i64::from(days.get() - 1).days()));
    let since = first.and_then(|day| zone.to_timestamp(day.into()).ok()).unwrap_or(Timestamp::UNIX_EPOCH);
    let mut groups: BTreeMap<_, Totals> = BTreeMap::new();
    let sql = "SELECT at, model, folder, tokens, cost_usd, basis FROM admissions WHERE at >= ?";
    tx.each(sql, (Time(since),), |row| {
        let key = (
            by.contains(&UsageKey::Day).then_some(zone.to_datetime(row.get::<_, Time>(0)?.0).date()),
            by.contains(&UsageKey::Model).then(|| row.get(1)).transpose()?,
            by.contains(&UsageKey::Folder).then(|| row.get(2)).transpose()?,
        );
        groups.entry(key).or_default().add(row.get::<_, Json<_>>(3)?.0, row.get(4)?, row.get(5)?);
        Ok(true)
    })?;
    Ok(groups.into_iter().map(|((day, model, folder), totals)| UsageGroup { day, model, folder, totals }).collect())
}
