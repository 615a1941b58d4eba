//! `edit`: replaces text in a file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Tool, change, splice};
use crate::protocol::{Access, Code, Error, Result, ToolOutput};
use crate::workspace::file::MAX_FILE;

#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    path: String,
    /// The exact text to replace, without line numbers. It must occur once.
    old_string: String,
    new_string: String,
    /// Replace every occurrence.
    replace_all: Option<bool>,
}

impl Tool for Edit {
    const NAME: &str = "edit";
    const DESCRIPTION: &str = "Replace text in an existing file. Write line endings as \\n: the file keeps its own.";
    const ACCESS: Access = Access::Ask;

    async fn run(self, call: &Call) -> Result<ToolOutput> {
        let Self { path, old_string, new_string, replace_all } = self;
        let missing = Error::new(
            Code::NotFound,
            format!("{path} does not exist"),
            "Check the path with list. To make a file, use write.",
        );
        let rewrite = move |file: Option<change::Current>| {
            splice::replace(
                &file.ok_or(missing)?.bytes,
                &old_string,
                &new_string,
                replace_all.unwrap_or(false),
                MAX_FILE,
            )
        };
        change::run(call, &path, rewrite).await
    }
}
