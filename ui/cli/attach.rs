//! `salaam attach`: a window onto a session that exists.

use salaam::client::Start;
use salaam::protocol::Result;

use super::Context;
use crate::launch::{self, Open};
use crate::plain;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID [default: the latest]
    session: Option<String>,
    /// Watch without taking control
    #[arg(long, conflicts_with = "takeover")]
    observe: bool,
    /// Take control from the terminal that holds it
    #[arg(long)]
    takeover: bool,
    /// Use lines of text in place of the full screen; works with pipes
    #[arg(long)]
    plain: bool,
    /// Run the service inside this process, so that the work ends with it
    #[arg(long, conflicts_with_all = ["host", "plain"])]
    embedded: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let Args { observe, takeover, .. } = args;
    if !args.plain {
        launch::require_terminal(cx)?;
    }
    cx.require_state()?;
    launch::hosting(args.embedded, cx, async {
        let (client, notices) = cx.listen(Start::OnDemand).await?;
        let session = match &args.session {
            Some(session) => client.session(session).await?,
            None => client.latest_session(None).await?,
        };
        if args.plain {
            return plain::attach(client, notices, session, observe, takeover).await;
        }
        let open = Open::Existing { session: Box::new(session), observe, takeover };
        super::open::full_screen(client, notices, open, args.embedded, cx).await
    })
    .await
}
