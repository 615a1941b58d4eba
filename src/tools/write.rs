//! `write`: makes a file, or replaces one that the model has read.

use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{self, Current, Seen};
use super::{Call, Tool, splice};
use crate::protocol::{Access, Code, Error, Result, ToolOutput};

#[derive(Deserialize, JsonSchema)]
pub struct Write {
    path: String,
    content: String,
}

impl Tool for Write {
    const NAME: &str = "write";
    const DESCRIPTION: &str =
        "Create a file and its folders, or replace all of a file that you have read. Prefer edit for a partial change.";
    const ACCESS: Access = Access::Ask;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let path = self.path.clone();
        change::run(call, &path, move |file| self.over(file)).await
    }
}

impl Write {
    fn over(self, file: Option<Current>) -> Result<Vec<u8>> {
        if self.path.ends_with('/') {
            return Err(Error::new(
                Code::InvalidInput,
                format!("{} names a folder", self.path),
                "Write a file in it; folders are made as needed.",
            ));
        }
        let Some(file) = file.filter(|file| !file.bytes.is_empty()) else {
            return Ok(self.content.into_bytes());
        };
        let problem = match file.seen {
            Seen::AsItIs
                if self.content.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(&file.bytes).is_err() =>
            {
                return Err(splice::not_utf8());
            }
            Seen::AsItIs => return Ok(splice::in_style_of(&file.bytes, &self.content)),
            Seen::Earlier => "has changed since you read it",
            Seen::Never => "exists, and you have not read it to its end",
        };
        Err(Error::new(
            Code::Denied,
            format!("{} {problem}", self.path),
            "Read it first, so that nothing in it is lost, or use edit.",
        ))
    }
}
