//! A plan's limits, which its attempts and their children share, enforced before each admission.

use super::{child, store};
use crate::journal::{Json, Tx};
use crate::protocol::bridge::Admit;
use crate::protocol::{AdmissionId, AttemptId, Code, Error, Limits, PlanId, Result, SessionId, Tokens, Used};
use crate::provider;

/// Opens the refusal of a child for want of concurrency.
pub const NO_ROOM: &str = "There is no room for a child";

pub struct Budget {
    pub plan: PlanId,
    pub limits: Limits,
}

/// `None` for an attempt outside any plan.
pub fn of(tx: &Tx, attempt: AttemptId) -> Result<Option<Budget>> {
    tx.optional(
        "SELECT p.id, p.limits FROM attempts a JOIN plans p ON p.id = a.plan_id WHERE a.id = ?",
        (attempt,),
        |row| Ok(Budget { plan: row.get(0)?, limits: row.get::<_, Json<_>>(1)?.0 }),
    )
}

pub fn required(tx: &Tx, attempt: AttemptId) -> Result<Budget> {
    of(tx, attempt)?.ok_or_else(|| Error::internal("The attempt belongs to no plan"))
}

pub fn used(tx: &Tx, plan: PlanId) -> Result<Used> {
    let sql = "SELECT runtime_micros / 1000000, verification_runs,
                   (SELECT coalesce(sum(c.requests), 0) FROM attempts a JOIN children c ON c.attempt_id = a.id WHERE a.plan_id = ?1)
               FROM plans WHERE id = ?1";
    let mut used = tx.one(sql, (plan,), |row| {
        Ok(Used {
            runtime_seconds: row.get(0)?,
            verification_runs: row.get(1)?,
            requests: row.get(2)?,
            token_units: 0,
            cost_usd: Some(0.0),
        })
    })?;
    let sql = "SELECT b.by_child, b.tokens, b.cost_usd, r.tokens, r.cost_usd FROM request_bounds b JOIN admissions r ON r.id = b.admission_id WHERE b.plan_id = ?";
    tx.each(sql, (plan,), |row| {
        // No request is free, so a report of nothing is no report.
        let reported = row.get::<_, Json<Option<Tokens>>>(3)?.0.filter(|tokens| tokens.total() > 0);
        let (tokens, cost): (_, Option<f64>) = match reported {
            Some(tokens) => (tokens.total(), row.get(4)?),
            None => (row.get::<_, i64>(1)?.unsigned_abs(), row.get(2)?),
        };
        used.requests += u32::from(!row.get::<_, bool>(0)?);
        used.token_units = used.token_units.saturating_add(tokens);
        used.cost_usd = used.cost_usd.zip(cost).map(|(sum, cost)| sum + cost);
        Ok(true)
    })?;
    Ok(used)
}

impl Budget {
    /// `why` completes "The plan …".
    pub fn exhausted(&self, key: &str, why: String) -> Error {
        let hint = format!(
            "`salaam plans inspect {}` shows how far it got. Its changes stay; a new plan with a higher `limits.{key}` goes on from them.",
            self.plan.short()
        );
        Error::new(Code::BudgetExhausted, format!("The plan {why}"), hint)
    }

    pub fn out_of_time(&self) -> Error {
        self.exhausted("runtime_seconds", format!("has used all of its {} seconds", self.limits.runtime_seconds))
    }

    pub fn requests_left(&self, tx: &Tx) -> Result<u32> {
        Ok(self.limits.requests.saturating_sub(used(tx, self.plan)?.requests))
    }

    /// The parent counts as one.
    pub fn require_room_for_child(&self, tx: &Tx, parent: SessionId) -> Result<()> {
        if child::active(tx, parent)?.len() + 1 < self.limits.concurrency as usize {
            return Ok(());
        }
        let message = format!("{NO_ROOM} within the plan's concurrency of {}", self.limits.concurrency);
        Err(Error::new(Code::Denied, message, "Do the work yourself, or wait for a child that is running."))
    }

    /// Counts an admission at its bound, or refuses it if that could take the plan past a limit.
    pub(super) fn charge(&self, tx: &Tx, session: SessionId, id: AdmissionId, request: &Admit) -> Result<()> {
        let (session, used, limits) = (store::get(tx, session)?, used(tx, self.plan)?, &self.limits);
        let by_child = session.parent.is_some();
        let input = input_bound(tx, id, request.size)?.min(session.context_window.unwrap_or(u64::MAX));
        let output = request.max_output_tokens.map_or(0, u64::from);
        let price =
            |input, cache_write| provider::cost(&session.route, &Tokens { input, output, cache_write, cache_read: 0 });
        let (tokens, cost) =
            (input + output, price(input, 0).zip(price(0, input)).map(|(plain, cached)| plain.max(cached)));
        if used.runtime_seconds >= limits.runtime_seconds {
            return Err(self.out_of_time());
        }
        if !by_child && used.requests >= limits.requests {
            return Err(self.exhausted("requests", format!("has used all of its {} model requests", limits.requests)));
        }
        let of_it = format!("with up to {output} tokens of output");
        if let Some(limit) = limits.token_units
            && used.token_units.saturating_add(tokens) > limit
        {
            let why = format!(
                "has used {} of its {limit} tokens, and the next request could take {tokens}, {of_it}",
                used.token_units
            );
            return Err(self.exhausted("token_units", why));
        }
        if let Some(limit) = limits.cost_usd {
            let (spent, cost) = used.cost_usd.zip(cost).ok_or_else(|| {
                self.exhausted("cost_usd", "has a cost limit, and its model's price is no longer known".into())
            })?;
            if spent + cost > limit {
                return Err(self.exhausted(
                    "cost_usd",
                    format!(
                        "has used ${spent:.4} of its ${limit}, and the next request could cost ${cost:.4}, {of_it}"
                    ),
                ));
            }
        }
        let sql =
            "INSERT INTO request_bounds (admission_id, plan_id, by_child, tokens, cost_usd) VALUES (?, ?, ?, ?, ?)";
        tx.run(sql, (id, self.plan, by_child, tokens as i64, cost)).map(drop)
    }
}

/// A token takes at least a byte. A request that extends the session's last one adds only its new bytes to that one's count.
fn input_bound(tx: &Tx, id: AdmissionId, size: u64) -> Result<u64> {
    let sql = "SELECT r.size, r.tokens FROM admissions new
               JOIN attempts a ON a.id = new.attempt_id JOIN admissions r ON r.attempt_id IN (a.id, a.continues)
               WHERE new.id = ?1 AND r.id != ?1 ORDER BY r.rowid DESC LIMIT 1";
    let last = tx.optional(sql, (id,), |row| {
        Ok((row.get::<_, i64>(0)?.unsigned_abs(), row.get::<_, Json<Option<Tokens>>>(1)?.0))
    })?;
    Ok(match last {
        Some((before, Some(tokens))) if before <= size && tokens.prompt() > 0 => {
            tokens.total().saturating_add(size - before)
        }
        _ => size,
    })
}
