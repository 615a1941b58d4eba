//! A transaction, as the rules see it: statements, the time, and which sessions it touched.

use std::cell::RefCell;
use std::collections::HashSet;

use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::{Code, Error, Result, SessionId};

pub struct Tx<'a> {
    pub now: Timestamp,
    pub artifacts: &'a super::Artifacts,
    connection: &'a Connection,
    touched: RefCell<HashSet<SessionId>>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(connection: &'a Connection, artifacts: &'a super::Artifacts) -> Self {
        Self { now: crate::fault::now(), artifacts, connection, touched: RefCell::default() }
    }

    /// Returns how many rows changed.
    pub fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    pub fn one<T>(&self, sql: &str, params: impl Params, map: impl FnOnce(&Row) -> rusqlite::Result<T>) -> Result<T> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, map)?)
    }

    pub fn optional<T>(
        &self,
        sql: &str,
        params: impl Params,
        map: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, map).optional()?)
    }

    pub fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        map: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, map)?.collect::<Result<_, _>>()?)
    }

    /// Visits rows for as long as `visit` returns true.
    pub fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> rusqlite::Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()?
            && visit(row)?
        {}
        Ok(())
    }

    /// Undoes what `change` did if it fails, and leaves the rest of the transaction alone.
    pub fn atomically<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.run("SAVEPOINT change", ())?;
        let outcome = change();
        if self.connection.is_autocommit() {
            return outcome;
        }
        if outcome.is_err() {
            self.run("ROLLBACK TO change", ())?;
        }
        self.run("RELEASE change", ())?;
        outcome
    }

    /// Has whoever follows this session look again after the commit.
    pub fn touch(&self, session: SessionId) {
        self.touched.borrow_mut().insert(session);
    }

    pub(super) fn take_touched(&self) -> HashSet<SessionId> {
        self.touched.take()
    }

    /// The one `id` in `table` that starts with `prefix`. Errors call the object a `noun`.
    pub fn find_id<Id: FromSql + ToString>(&self, table: &'static str, noun: &str, prefix: &str) -> Result<Id> {
        let sql = format!("SELECT id FROM {table} WHERE ?1 != '' AND id >= ?1 AND id < ?1 || '~' LIMIT 4");
        only(self.all(&sql, (prefix.trim().to_ascii_lowercase(),), |row| row.get(0))?, noun, prefix)
    }
}

/// The single match for what a user typed.
pub fn only<Id: ToString>(mut matches: Vec<Id>, noun: &str, typed: &str) -> Result<Id> {
    if matches.len() > 1 {
        let ids: Vec<_> = matches.iter().map(Id::to_string).collect();
        let hint = format!("Give more of the ID. It matches {}.", ids.join(", "));
        return Err(Error::new(Code::Ambiguous, format!("More than one {noun} matches {typed:?}"), hint));
    }
    let hint = match noun {
        "session" => "`salaam session list` shows the sessions.".to_owned(),
        "attempt" => "`salaam session inspect SESSION` shows a session's attempts.".to_owned(),
        "child" => "`salaam session children SESSION` shows a session's children.".to_owned(),
        "compaction" => "`salaam session compact` prints the ID of each that it starts.".to_owned(),
        _ => format!("`salaam {noun}s list` shows them."),
    };
    matches.pop().ok_or_else(|| Error::new(Code::NotFound, format!("No {noun} matches {typed:?}"), hint))
}

/// A column that holds JSON.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        let text =
            serde_json::to_string(&self.0).map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))?;
        text.to_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    /// SQL's NULL reads as JSON's.
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str_or_null()?.unwrap_or("null")).map(Self).map_err(FromSqlError::other)
    }
}

/// A column that holds a time, in microseconds since 1970.
pub struct Time(pub Timestamp);

impl ToSql for Time {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        self.0.as_microsecond().to_sql(slot)
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Timestamp::from_microsecond(value.as_i64()?).map(Self).map_err(FromSqlError::other)
    }
}
