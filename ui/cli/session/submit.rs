//! `salaam session submit`.

use salaam::protocol::{Result, Submit};

use crate::cli::Context;
use crate::cli::flags::CommandFlags;
use crate::invocation::input::read_text;
use crate::launch::succeeded;

#[derive(clap::Args)]
pub struct Args {
    /// The instruction; `-` reads standard input
    #[arg(long, allow_hyphen_values = true)]
    text: String,
    /// Deliver it at the running attempt's next tool boundary, ahead of the queue
    #[arg(long)]
    steer: bool,
    #[command(flatten)]
    delivery: Delivery,
}

/// What `submit` and `continue` have in common.
#[derive(clap::Args)]
pub struct Delivery {
    /// Its name, or the start of its ID
    pub session: String,
    /// Attach an image from this machine; may be repeated
    #[arg(long, value_name = "FILE")]
    image: Vec<std::path::PathBuf>,
    /// Wait for the attempt to end, and fail unless it completes
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    flags: CommandFlags,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let submit = Submit { text: read_text(args.text)?, steer: args.steer, ..Submit::default() };
    args.delivery.deliver(submit, cx).await
}

impl Delivery {
    pub async fn deliver(self, mut submit: Submit, cx: &Context) -> Result<()> {
        submit.uploads.extend(crate::attach::images(&self.image)?);
        let client = cx.connect().await?;
        let session = client.session(&self.session).await?.id;
        submit.session = session.to_string();
        let accepted = client.send(session, self.flags.envelope(submit)).await;
        let attempt = match self.wait {
            true => cx.out.meanwhile("Waiting for the attempt", client.wait(&accepted?)).await?,
            false => accepted?,
        };
        cx.out.show(&attempt, || match attempt.reply.is_empty() {
            true => format!("Attempt {} is {}.", attempt.id.short(), attempt.state),
            false => attempt.reply.clone(),
        })?;
        match self.wait {
            true => succeeded(attempt.state, attempt.error),
            false => Ok(()),
        }
    }
}
