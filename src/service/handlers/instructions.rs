//! Listing a folder's instruction files, and turning a `/command` into the prompt that it names.

use std::path::Path;

use crate::attachment::{capture, mention};
use crate::instructions::{self, library};
use crate::protocol::{Env, Error, InstructionFile, ListInstructions, Result, Submit};
use crate::service::connection::Peer;
use crate::workspace::place::Place;

pub async fn list(peer: Peer, ListInstructions { cwd }: ListInstructions) -> Result<Vec<InstructionFile>> {
    let (folder, env) = (cwd.canonicalize().map_err(Error::at(&cwd))?, peer.env().clone());
    Ok(tokio::task::spawn_blocking(move || instructions::list(&folder, &env)).await?)
}

/// Puts its prompt in place of a `/command`, and returns what each `@` of the instruction may mention.
///
/// A mention goes past the session's access because the user chose it. So one that they did not type must stay in the
/// folder, and clear of secrets.
pub fn expand(submit: &mut Submit, cwd: &Path, env: &Env) -> Result<Vec<Vec<mention::Reading>>> {
    let is_pasted = submit.verbatim.iter().any(|pasted| pasted.contains(&0));
    let expanded = if is_pasted { None } else { library::expand(&submit.text, cwd, env)? };
    let Some(text) = expanded else {
        return Ok(capture::mentions(&submit.text, &submit.verbatim));
    };
    let paths = |verbatim| -> Vec<String> {
        capture::mentions(&submit.text, verbatim).into_iter().flatten().map(|reading| reading.path).collect()
    };
    let (typed, typed_or_pasted) = (paths(&submit.verbatim), paths(&[]));
    let is_plain = |path: &String| Place::resolve(cwd, path, env).is_ok_and(|place| place.write_concern().is_none());
    let mut mentions = capture::mentions(&text, &[]);
    for readings in &mut mentions {
        readings.retain(|reading| {
            typed.contains(&reading.path) || !typed_or_pasted.contains(&reading.path) && is_plain(&reading.path)
        });
    }
    submit.text = text;
    Ok(mentions)
}
