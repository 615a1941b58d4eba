//! Tool calls as an editor shows them: a title, a kind, locations, and diffs or output.

use std::path::Path;

use agent_client_protocol_schema::v1 as acp;
use salaam::client::view::Tool;

use crate::text::{self, fenced};

/// Each update replaces a running command's output, so it carries only the end.
const LIVE_BYTES: usize = 4 << 10;

pub fn announce(tool: &Tool, folder: &Path) -> acp::ToolCall {
    let title = format!("{} {}", tool.call.name, tool.subject());
    let location = tool.path().map(|path| acp::ToolCallLocation::new(folder.join(path)));
    acp::ToolCall::new(tool.call.id.clone(), text::line(title.trim_end()))
        .name(tool.call.name.clone())
        .kind(kind(&tool.call.name))
        .status(acp::ToolCallStatus::InProgress)
        .locations(location.into_iter().collect())
        .raw_input(serde_json::from_str::<serde_json::Value>(&tool.call.arguments).ok())
}

pub fn kind(tool: &str) -> acp::ToolKind {
    match tool {
        "read" => acp::ToolKind::Read,
        "list" | "search" => acp::ToolKind::Search,
        "edit" | "write" => acp::ToolKind::Edit,
        "shell" | "job" => acp::ToolKind::Execute,
        "fetch" => acp::ToolKind::Fetch,
        _ => acp::ToolKind::Other,
    }
}

/// Its output so far, or its result.
pub fn progress(tool: &Tool, folder: &Path) -> acp::ToolCallUpdate {
    let printed = |printed: &str| vec![fenced("", &text::output(printed)).into()];
    let fields = acp::ToolCallUpdateFields::new();
    let fields = match &tool.output {
        None => {
            let start = tool.live.ceil_char_boundary(tool.live.len().saturating_sub(LIVE_BYTES));
            fields.status(acp::ToolCallStatus::InProgress).content(printed(&tool.live[start..]))
        }
        Some(output) => {
            let fields = fields.status(match output.is_error {
                true => acp::ToolCallStatus::Failed,
                false => acp::ToolCallStatus::Completed,
            });
            match output.diff.as_ref().zip(tool.path()) {
                Some((diff, path)) => with_diff(fields, &folder.join(path), diff),
                None => fields.content(printed(&output.text)),
            }
        }
    };
    acp::ToolCallUpdate::new(tool.call.id.clone(), fields)
}

/// One diff and one location for each hunk. They come from the journal, so they hold over SSH too.
pub fn with_diff(fields: acp::ToolCallUpdateFields, path: &Path, unified: &str) -> acp::ToolCallUpdateFields {
    let hunks = crate::unified::sides(unified).into_iter().map(|hunk| {
        let diff = acp::Diff::new(path, hunk.new).old_text(hunk.old);
        (diff.into(), acp::ToolCallLocation::new(path).line(hunk.line))
    });
    let (mut content, locations): (Vec<acp::ToolCallContent>, Vec<_>) = hunks.unzip();
    if content.is_empty() {
        content.push(fenced("diff", &text::clean(unified)).into());
    }
    fields.content(content).locations(locations)
}
