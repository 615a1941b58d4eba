//! Gives the model a subfolder's own instructions, with the result of the first call that touches a file there.
//! In a result, and not in the system prompt, they leave the cached start of each request as it is.

use serde::Deserialize;

use crate::instructions::standing;
use crate::operation::seen;
use crate::protocol::{Result, ToolCall};
use crate::session::Scope;
use crate::workspace::place::Place;

const TOOLS: [&str; 3] = ["read", "edit", "write"];

#[derive(Deserialize)]
struct Touched {
    path: String,
}

pub async fn instructions(scope: &Scope, call: &ToolCall) -> Result<String> {
    if !TOOLS.contains(&call.name.as_str()) {
        return Ok(String::new());
    }
    let Touched { path } = serde_json::from_str(&call.arguments)?;
    let (session, cwd) = (scope.session.id, &scope.session.cwd);
    let file = Place::resolve(cwd, &path, &scope.env)?.real;
    let mut text = String::new();
    for found in standing::near(&file, cwd, &scope.env).into_iter().filter(|found| found.real != file) {
        let (real, digest) = (found.real.clone(), seen::digest_of(&found.real));
        let Some(digest) = digest else { continue };
        if scope.journal.read(|tx| seen::get(tx, session, &real))?.as_ref() == Some(&digest) {
            continue;
        }
        // Of reads that run together, one brings them.
        let is_first = scope.journal.write(move |tx| {
            let is_first = seen::get(tx, session, &real)?.as_ref() != Some(&digest);
            seen::set(tx, session, &real, &digest).map(|()| is_first)
        });
        if is_first.await? {
            text.push_str(&found.for_model());
        }
    }
    Ok(text)
}
