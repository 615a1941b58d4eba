//! `salaam auth set`.

use std::io::{IsTerminal, Read};

use salaam::protocol::{Code, Config, Error, Result};
use salaam::provider::credential::{self, MAX_KEY, Source, SourceKind};
use salaam::provider::registry::{self, Provider};

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The provider, as `salaam providers list` names it
    provider: String,
    /// The endpoint that the key is for; it is sent to no other [default: the provider's]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Taken only to be refused, since a usage error would print it
    #[arg(hide = true)]
    key: Vec<String>,
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    cx.forward_if_remote()?;
    if !args.key.is_empty() {
        let hint = "Nothing was saved. Leave it out and paste it at the prompt, or pipe it in; and clear it from your shell's history.";
        return Err(Error::new(Code::InvalidInput, "A key is never taken as an argument", hint));
    }
    let config = Config::load(&cx.env)?;
    ask_and_save(&registry::find(&args.provider, &config)?, args.base_url.as_deref(), &config, cx)
}

pub fn ask_and_save(provider: &Provider, base_url: Option<&str>, config: &Config, cx: &Context) -> Result<()> {
    let origin = credential::key_origin(provider, base_url, &cx.env, config)?;
    let key = if std::io::stdin().is_terminal() {
        rpassword::prompt_password(format!("Key for {origin} (hidden): "))
    } else {
        let mut bytes = Vec::new();
        let read = std::io::stdin().take(2 * MAX_KEY as u64).read_to_end(&mut bytes);
        read.map(|_| String::from_utf8_lossy(&bytes).into_owned())
    };
    let key = key.map_err(|cause| {
        Error::new(
            Code::InvalidInput,
            format!("The key could not be read: {cause}"),
            "Nothing was saved. Try again, or pipe the key in.",
        )
    })?;
    show_saved(provider, &credential::save_key(provider, &key, base_url, &cx.env, config)?, cx)
}

pub fn show_saved(provider: &Provider, source: &Source, cx: &Context) -> Result<()> {
    cx.out.show(source, || {
        let location = source.location.as_deref().unwrap_or_default();
        if source.source == SourceKind::Environment {
            return format!("Saved, but {location} is set and wins over it. Unset that to use what you saved.");
        }
        let model = provider.suggested_model.unwrap_or("MODEL");
        format!("Saved in {location}.\nStart with: salaam --provider {} --model {model}", provider.id)
    })
}
