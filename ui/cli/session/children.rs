//! `salaam session children`.

use salaam::protocol::{Child, ListChildren, Result};

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
}

pub async fn run(Args { session }: Args, cx: &Context) -> Result<()> {
    let children = cx.connect().await?.call(ListChildren { session }).await?;
    let row = |child: &Child| {
        let unread = if child.acknowledged { "" } else { " (unacknowledged)" };
        let result = child.result_id.map(|id| id.short() + unread).unwrap_or_default();
        [child.id.short(), child.state.to_string(), result, child.step_key.clone()]
    };
    cx.out.table(&children, ["ID", "STATE", "RESULT", "STEP"], row, "This session has no children.")
}
