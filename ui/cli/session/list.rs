//! `salaam session list`.

use std::path::PathBuf;

use jiff::tz::TimeZone;
use salaam::protocol::{ListSessions, Result, Session, SessionState};

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Only the sessions of this folder
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Show archived sessions too
    #[arg(long, visible_alias = "all")]
    archived: bool,
    /// Show at most this many
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    // A folder that has been moved or deleted still has sessions.
    let as_stored = |cwd: PathBuf| match cx.remote {
        Some(_) => Ok(cwd),
        None => cwd.canonicalize().or_else(|_| std::path::absolute(cwd)),
    };
    let list = ListSessions {
        cwd: args.cwd.map(as_stored).transpose()?,
        archived: args.archived,
        limit: args.limit,
        ..ListSessions::default()
    };
    let zone = TimeZone::system();
    let row = |session: &Session| {
        let active = session.updated_at.to_zoned_datetime(zone.clone());
        [
            session.id.short(),
            match session.state {
                SessionState::Ready if session.has_expired_approval() => "ready (approval expired)".into(),
                state => state.to_string(),
            },
            active.strftime("%F %R").to_string(),
            session.name.clone(),
            session.cwd.display().to_string(),
        ]
    };
    let headers = ["ID", "STATE", "ACTIVE", "NAME", "FOLDER"];
    let if_empty = match args.archived {
        true => "No sessions. `salaam` opens one.",
        false => "No sessions. `salaam` opens one; --archived shows those that are hidden.",
    };
    cx.table(list, headers, row, if_empty).await
}
