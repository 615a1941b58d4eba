//! `salaam session probe`.

use salaam::protocol::{Code, Error, Probe, Result, Worker};

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Its name, or the start of its ID
    session: String,
}

pub async fn run(Args { session }: Args, cx: &Context) -> Result<()> {
    let probed = cx.connect().await?.call(Probe { session }).await?;
    cx.out.show(&probed, || {
        let Worker { pid, epoch } = probed.worker;
        format!("{}\nWorker: pid {pid}, epoch {epoch}.", probed.output.text)
    })?;
    probed.ok.then_some(()).ok_or_else(|| {
        let hint = "service.log in the state folder may say why.";
        Error::new(Code::Internal, "The probe failed", hint)
    })
}
