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

pub fn format(connection: &Connection, path: &Path) -> Result<usize> {
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(|cause| {
        let message = format!("The journal {} cannot be read: {cause}", path.display());
        Error::new(Code::Storage, message, "It is unchanged. Restore it from a backup, or use another folder with --state DIR.")
    })?;
    if found as usize > MIGRATIONS.len() {
        let message = format!(
            "The journal {} has format {found}; this Salaam reads up to {}",
            path.display(),
            MIGRATIONS.len()
        );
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
        connection.backup(
            MAIN_DB,
            path.with_extension(format!("format-{from}.db")),
            None::<fn(_)>,
        )?;
    }
    let transaction = connection.transaction()?;
    for script in MIGRATIONS[from..].iter().copied().flatten() {
        transaction.execute_batch(script)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}
