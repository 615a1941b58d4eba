//! The journal's format, and bringing an older journal up to it.

use std::path::Path;

use rusqlite::{Connection, MAIN_DB};

use crate::protocol::{Code, Error, Result};

/// The scripts at index `n` turn format `n` into format `n + 1`. Those of a released format never change.
const MIGRATIONS: &[&[&str]] = &[&[
    include_str!("schema/session.sql"),
    include_str!("schema/search.sql"),
    include_str!("schema/task.sql"),
    include_str!("schema/operation.sql"),
    include_str!("schema/workspace.sql"),
    include_str!("schema/plan.sql"),
]];

/// Refuses a file that this Salaam cannot use, before anything is written to it.
pub fn format(connection: &Connection, path: &Path) -> Result<usize> {
    let sql = "SELECT user_version, EXISTS (SELECT 1 FROM sqlite_schema) FROM pragma_user_version";
    let named = |error: Error| Error { message: format!("{} ({})", error.message, path.display()), ..error };
    let (found, has_tables): (u32, bool) =
        connection.query_row(sql, (), |row| Ok((row.get(0)?, row.get(1)?))).map_err(|cause| named(cause.into()))?;
    if found == 0 && has_tables {
        return Err(named(Error::damaged_journal("it is another program's database")));
    }
    if found as usize > MIGRATIONS.len() {
        let message =
            format!("The journal {} has format {found}; this Salaam reads up to {}", path.display(), MIGRATIONS.len());
        return Err(Error::new(
            Code::VersionMismatch,
            message,
            "Upgrade Salaam, or use another folder with --state DIR.",
        ));
    }
    Ok(found as usize)
}

pub fn migrate(connection: &mut Connection, path: &Path, from: usize) -> Result<()> {
    if from == MIGRATIONS.len() {
        return Ok(());
    }
    if from > 0 {
        connection.backup(MAIN_DB, path.with_extension(format!("format-{from}.db")), None::<fn(_)>)?;
    }
    let transaction = connection.transaction()?;
    for script in MIGRATIONS[from..].iter().copied().flatten() {
        transaction.execute_batch(script)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}
