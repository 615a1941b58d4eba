//! Translates between MCP and the model: tools into specs, and results into output.

use base64::Engine;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents, Tool};
use serde_json::{Value, json};

use crate::journal::Artifacts;
use crate::protocol::bridge::ToolSpec;
use crate::protocol::{Digest, Error, ToolOutput};
use crate::tools::read::stored_image;
use crate::tools::walk::{counted, shortened};

/// The longest tool name that every provider takes.
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 4 << 10;
const MAX_IMAGES: usize = 8;

/// A name that had to change, or could be another's, ends in a digest of the original.
pub fn name(server: &str, tool: &str) -> String {
    let whole = format!("{}{server}__{tool}", super::PREFIX);
    let safe = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if safe == whole && whole.len() <= MAX_NAME && !format!("{server}_").contains("__") {
        return whole;
    }
    format!("{}_{}", &safe[..safe.len().min(MAX_NAME - 9)], &Digest::of(format!("{server}\n{tool}").as_bytes()).0[..8])
}

/// Providers refuse a whole request for one schema that is not a plain object at its top.
pub fn spec(server: &str, tool: &Tool) -> ToolSpec {
    let mut parameters = (*tool.input_schema).clone();
    let mut description = tool.description.as_deref().unwrap_or(&tool.name).to_owned();
    parameters.remove("$schema");
    for keyword in ["oneOf", "anyOf", "allOf", "not", "enum"] {
        if let Some(constraint) = parameters.remove(keyword) {
            description.push_str(&format!("\nThe arguments also obey {keyword}: {constraint}"));
        }
    }
    parameters.insert("type".into(), "object".into());
    if !parameters.get("properties").is_some_and(Value::is_object) {
        parameters.insert("properties".into(), json!({}));
    }
    ToolSpec::new(name(server, &tool.name), shortened(&description, MAX_DESCRIPTION), &parameters.into())
}

/// Blocks on decoding and storing images.
pub fn output(result: CallToolResult, artifacts: &Artifacts) -> ToolOutput {
    let mut images = Vec::new();
    let mut picture = |data: &str| {
        if images.len() == MAX_IMAGES {
            return format!("[An image is left out: a result shows at most {MAX_IMAGES}.]");
        }
        let bytes = base64::prelude::BASE64_STANDARD.decode(data).map_err(Error::internal);
        match bytes.and_then(|bytes| stored_image(bytes, artifacts)) {
            Ok(image) => {
                images.push(image);
                "[image]".into()
            }
            Err(error) => format!("[An image is left out. {error}]"),
        }
    };
    let parts = result.content.into_iter().map(|block| match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(image) => picture(&image.data),
        ContentBlock::ResourceLink(link) => format!("[{}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            ResourceContents::BlobResourceContents { blob, mime_type: Some(kind), .. }
                if kind.starts_with("image/") =>
            {
                picture(&blob)
            }
            _ => "[A binary resource is left out.]".into(),
        },
        _ => "[Audio or other content is left out.]".into(),
    });
    let mut text = parts.collect::<Vec<_>>().join("\n");
    if text.trim().is_empty() {
        text = result.structured_content.map_or("[No content.]".into(), |content| content.to_string());
    }
    let is_error = result.is_error == Some(true);
    let summary = if is_error {
        text.lines().next().unwrap_or_default().into()
    } else {
        counted(text.lines().count(), "line", "lines")
    };
    ToolOutput { is_error, images, ..ToolOutput::new(text, summary) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_valid_and_distinct() {
        assert_eq!(name("files", "read_file"), "mcp__files__read_file");
        let long = "x".repeat(100);
        let names = [
            name("a", "b.c"),
            name("a", "b_c"),
            name("a__b", "c"),
            name("a", "b__c"),
            name("é", &long),
            name("é", &(long + "y")),
        ];
        for (index, name) in names.iter().enumerate() {
            assert!(
                name.len() <= MAX_NAME && name.is_ascii() && !name.contains('.') && !names[..index].contains(name),
                "{name}"
            );
        }
    }
}
