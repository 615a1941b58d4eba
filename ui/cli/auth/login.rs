//! `salaam auth login`.

use std::io::IsTerminal;

use salaam::protocol::{Code, Config, Result};
use salaam::provider::credential::sign_in::{self, Consent, SignIn};
use salaam::provider::registry;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::set;
use crate::cli::{Context, report};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// The provider, as `salaam providers list` names it
    provider: String,
    /// Sign in with a browser on any machine: openai (a ChatGPT subscription), openrouter or github-copilot
    #[arg(long)]
    oauth: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    let config = Config::load(&cx.env)?;
    let provider = registry::find(&args.provider, &config)?;
    if !args.oauth && !sign_in::is_usual(&provider, &config) {
        return set::ask_and_save(&provider, None, &config, cx);
    }
    let sign_in = SignIn::begin(provider.clone(), cx.env.clone(), &config).await?;
    let then = match &sign_in.user_code {
        Some(code) => format!("Enter the code {} there.", text::line(code)),
        None => "If the browser is on another machine, it ends on a page that does not load. Paste that page's address here.".into(),
    };
    eprintln!("Open this address in a browser:\n\n{}\n\n{then}", text::line(&sign_in.url));
    if std::io::stdin().is_terminal() {
        sign_in.open_browser();
    }
    let consent = tokio::select! {
        consent = sign_in.consent() => consent?,
        Some(consent) = pasted(&sign_in), if sign_in.user_code.is_none() => consent?,
    };
    set::show_saved(&provider, &sign_in.complete(consent).await?, cx)
}

/// `None` at the end of input, which leaves the browser to answer.
async fn pasted(sign_in: &SignIn) -> Option<Result<Consent>> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    loop {
        match sign_in.pasted(&lines.next_line().await.ok()??) {
            Err(error) if error.code == Code::InvalidInput => report(&error, false),
            outcome => return Some(outcome),
        }
    }
}
