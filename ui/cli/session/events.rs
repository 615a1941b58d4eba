//! `salaam session events`.

use salaam::client::{Link, Notice, Start};
use salaam::protocol::{Cursor, Result};

use crate::cli::Context;
use crate::export::page_after;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
    /// Start after this cursor
    #[arg(long, value_name = "CURSOR", default_value_t = 0)]
    after: i64,
    /// Go on printing new events, until the service is stopped
    #[arg(long)]
    follow: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.require_state()?;
    let (client, mut notices) = cx.listen(Start::OnDemand).await?;
    let session = client.session(&args.session).await?.id;
    let mut after = Cursor(args.after);
    loop {
        let page = page_after(&client, session, after).await?;
        for event in &page.events {
            cx.out.json_line(event)?;
            after = event.cursor;
        }
        if !page.more {
            break;
        }
    }
    if !args.follow {
        return Ok(());
    }
    client.follow(session, after);
    while let Some(notice) = notices.recv().await {
        match notice {
            Notice::Update(update) if update.deleted => break,
            Notice::Update(update) => {
                (update.events.iter()).try_for_each(|event| cx.out.json_line(event))?;
            }
            Notice::Link(Link::Stopped) => break,
            _ => {}
        }
    }
    Ok(())
}
