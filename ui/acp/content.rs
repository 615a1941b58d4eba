//! Between an editor's terms and ours: prompts, MCP servers, commands and modes.

use std::collections::BTreeMap;
use std::path::Path;

use agent_client_protocol_schema::v1 as acp;
use salaam::protocol::{Access, Code, Error, InstructionFile, McpServer, Result, Submit, Upload};

pub fn instruction(blocks: Vec<acp::ContentBlock>, folder: &Path) -> Result<Submit> {
    use acp::{ContentBlock, EmbeddedResourceResource as Resource};
    let mut submit = Submit::default();
    let mut follows_text = false;
    for block in blocks {
        let is_text = matches!(block, ContentBlock::Text(_));
        let (words, upload) = match block {
            ContentBlock::Text(content) => (content.text, None),
            ContentBlock::ResourceLink(link) => (mention(&link.uri, folder), None),
            ContentBlock::Image(image) => {
                let label = image.uri.map_or("image".into(), |uri| label(&uri, folder));
                (String::new(), Some(Upload::Image { label, base64: image.data }))
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                Resource::TextResourceContents(resource) => {
                    let (label, text) = (label(&resource.uri, folder), resource.text);
                    (label.clone(), Some(Upload::Text { label, text }))
                }
                // The service tells an image by its bytes, and refuses anything else.
                Resource::BlobResourceContents(resource) => {
                    let (label, base64) = (label(&resource.uri, folder), resource.blob);
                    (label.clone(), Some(Upload::Image { label, base64 }))
                }
                _ => return Err(unsupported()),
            },
            _ => return Err(unsupported()),
        };
        let touches = |c: char| !c.is_whitespace();
        if submit.text.ends_with(touches) && words.starts_with(touches) {
            submit.text.push(if is_text && follows_text { '\n' } else { ' ' });
        }
        submit.text.push_str(&words);
        submit.uploads.extend(upload);
        follows_text = is_text;
    }
    Ok(submit)
}

fn unsupported() -> Error {
    Error::new(
        Code::InvalidInput,
        "A prompt can hold only text, images and files",
        "Send it again without the other content.",
    )
}

/// A file's path from the session's folder, and its fragment.
fn file(uri: &str, folder: &Path) -> Option<(String, Option<String>)> {
    let url = url::Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    let path = url.to_file_path().ok()?;
    let near = path.strip_prefix(folder).ok().filter(|near| !near.as_os_str().is_empty());
    Some((near.unwrap_or(&path).to_str()?.into(), url.fragment().map(Into::into)))
}

fn label(uri: &str, folder: &Path) -> String {
    match file(uri, folder) {
        Some((path, Some(lines))) => format!("{path}#{lines}"),
        Some((path, None)) => path,
        None => uri.into(),
    }
}

/// A link to a file is a mention, which the service captures under its own rules.
fn mention(uri: &str, folder: &Path) -> String {
    match file(uri, folder) {
        Some((path, _)) => salaam::attachment::mention::spell(&path),
        None => uri.into(),
    }
}

/// The servers that we can reach, and the names of the rest.
pub fn servers(offered: &[acp::McpServer]) -> (BTreeMap<String, McpServer>, Vec<String>) {
    let (mut usable, mut unusable) = (BTreeMap::new(), Vec::new());
    for server in offered.iter().cloned() {
        match server {
            acp::McpServer::Stdio(stdio) => {
                let command = [stdio.command.display().to_string()].into_iter().chain(stdio.args).collect();
                let env = stdio.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
                usable.insert(stdio.name, McpServer { command, env, ..McpServer::default() });
            }
            acp::McpServer::Http(http) => {
                let headers = http.headers.into_iter().map(|header| (header.name, header.value)).collect();
                usable.insert(http.name, McpServer { url: Some(http.url), headers, ..McpServer::default() });
            }
            acp::McpServer::Sse(sse) => unusable.push(sse.name),
            _ => {}
        }
    }
    (usable, unusable)
}

pub fn command(file: InstructionFile) -> Option<acp::AvailableCommand> {
    let hint = file.argument_hint.map(acp::UnstructuredCommandInput::new);
    Some(
        acp::AvailableCommand::new(file.command?, file.description)
            .input(hint.map(acp::AvailableCommandInput::Unstructured)),
    )
}

pub fn modes(current: Access, offers_full: bool) -> acp::SessionModeState {
    let all = [
        (Access::Read, "Read", "Reads and searches the folder, and changes nothing"),
        (Access::Ask, "Ask", "Edits and sandboxed commands wait for approval"),
        (Access::Auto, "Auto", "Edits and sandboxed commands run without asking"),
        (Access::Full, "Full", "Everything runs without asking, and with no sandbox"),
    ];
    let offered = all.into_iter().filter(|mode| offers_full || mode.0 != Access::Full);
    let offered = offered
        .map(|(access, name, description)| acp::SessionMode::new(access.to_string(), name).description(description));
    acp::SessionModeState::new(current.to_string(), offered.collect())
}

pub fn access(mode: &acp::SessionModeId, offers_full: bool) -> Result<Access> {
    let access = mode.0.parse().ok().filter(|&access| offers_full || access != Access::Full);
    access.ok_or_else(|| {
        Error::new(
            Code::InvalidInput,
            format!("The mode `{mode}` is not on offer"),
            "Choose read, ask or auto; `salaam acp --access full` adds full.",
        )
    })
}
