//! A whole session as Markdown for people or JSON for programs, written a page at a time.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use salaam::client::Client;
use salaam::client::view::{Item, ItemId, Tool, Transcript};
use salaam::protocol::{
    Attachment, AttemptState, Code, Cursor, Env, Error, Page, ReadEvents, Result, Session, SessionId,
};

use crate::text::{self, fenced};

const PAGE: u32 = 1_000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "md")]
    Markdown,
    Json,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        match path.extension() {
            Some(end) if end.eq_ignore_ascii_case("json") => Self::Json,
            _ => Self::Markdown,
        }
    }
}

/// The path that the user typed, with no shell to expand it, or else a name that is free.
pub fn path_for(session: &Session, typed: &str, env: &Env) -> PathBuf {
    if typed.is_empty() {
        let numbers = (2..).map(|number| format!("-{number}"));
        let names = std::iter::once(String::new()).chain(numbers);
        let mut paths = names.map(|end| PathBuf::from(format!("session-{}{end}.md", session.id.short())));
        return paths.find(|path| !path.exists()).unwrap_or_default();
    }
    env.expand_home(typed)
}

/// The events that follow a cursor, oldest first.
pub async fn page_after(client: &Client, session: SessionId, after: Cursor) -> Result<Page> {
    let read = ReadEvents { session: session.to_string(), after: Some(after), before: None, limit: PAGE };
    client.call(read).await
}

/// Writes a new file, which appears only once it is whole.
pub async fn to_file(client: &Client, session: &Session, format: Format, path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(Error::new(
            Code::InvalidInput,
            format!("{} exists already", path.display()),
            "Choose another name, or move that file away.",
        ));
    }
    let folder = path.parent().unwrap_or(path);
    let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(folder).map_err(Error::at(path))?);
    let put = |text: &str| file.write_all(text.as_bytes()).map_err(Error::at(path));
    write(client, session, format, put).await?;
    let file = file.into_inner().map_err(|cause| Error::at(path)(cause.into_error()))?;
    file.persist_noclobber(path).map_err(|cause| Error::at(path)(cause.error))?;
    Ok(())
}

pub async fn write(
    client: &Client,
    session: &Session,
    format: Format,
    put: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    match format {
        Format::Markdown => markdown(client, session, put).await,
        Format::Json => json(client, session, put).await,
    }
}

async fn json(client: &Client, session: &Session, mut put: impl FnMut(&str) -> Result<()>) -> Result<()> {
    put(&format!("{{\"session\":{},\"events\":[", serde_json::to_string(session)?))?;
    let (mut after, mut separator) = (Cursor::default(), "\n");
    loop {
        let page = page_after(client, session.id, after).await?;
        for event in &page.events {
            put(&format!("{separator}{}", serde_json::to_string(event)?))?;
            (after, separator) = (event.cursor, ",\n");
        }
        if !page.more {
            return put("\n]}\n");
        }
    }
}

async fn markdown(client: &Client, session: &Session, mut put: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut put = |text: &str| put(&text::clean(text));
    let name = Some(&*session.name).filter(|name| !name.is_empty());
    put(&format!(
        "# {}\n\n- Session: {}\n- Folder: {}\n- Model: {}/{}\n- Started: {:.0}\n",
        text::line(name.unwrap_or("Session")),
        session.id,
        text::line(&session.cwd.to_string_lossy()),
        session.route.provider,
        session.route.model,
        session.created_at,
    ))?;
    let (mut transcript, mut next) = (Transcript::default(), 0);
    loop {
        let page = page_after(client, session.id, transcript.cursor()).await?;
        transcript.apply(page.events, Vec::new());
        while let Some(item) = transcript.get(ItemId(next)) {
            if page.more && matches!(item, Item::Tool(tool) if tool.output.is_none()) {
                break;
            }
            if let Some(section) = section(item) {
                put(&format!("\n{}\n", section.trim_end()))?;
            }
            next += 1;
        }
        transcript.forget_before(ItemId(next));
        if !page.more {
            break;
        }
    }
    let mut queued = transcript.queued().iter();
    queued.try_for_each(|waiting| put(&format!("\n## Queued\n\n{}\n", quoted(&waiting.text))))
}

fn section(item: &Item) -> Option<String> {
    Some(match item {
        Item::Instruction { text, attachments, .. } => {
            let attached =
                attachments.iter().map(Attachment::label).map(|label| format!("\nAttached: {}\n", text::line(label)));
            let attached: String = attached.collect();
            format!("## User\n\n{}\n{attached}\n## Assistant", quoted(text))
        }
        Item::Text(prose) => {
            // A reply that was cut off inside code must not turn the rest of the file into code.
            let fence = crate::blocks::open_fence(&prose.text);
            format!("{}\n{}", prose.text.trim_end(), fence.unwrap_or_default())
        }
        Item::Reasoning(prose) => folded("Reasoning", &quoted(&prose.text)),
        Item::Tool(tool) => call(tool),
        Item::Ended { state: AttemptState::Completed, .. } => return None,
        Item::Ended { state, error, .. } => match error {
            Some(error) => format!("*The turn ended {state}: {}*", text::line(&error.message)),
            None => format!("*The turn ended {state}.*"),
        },
        Item::Notice(text) => quoted(text),
    })
}

fn call(tool: &Tool) -> String {
    let mut body = match tool.command() {
        Some(command) => fenced("sh", &command),
        None => fenced("json", &tool.call.arguments),
    };
    if let Some(output) = &tool.output {
        body.push_str("\n\n");
        body.push_str(&match &output.diff {
            Some(diff) => fenced("diff", diff),
            None => fenced("text", &text::output(&output.text)),
        });
    }
    folded(&format!("{} {} · {}", tool.call.name, tool.subject(), tool.outcome()), &body)
}

fn folded(summary: &str, body: &str) -> String {
    let summary = text::line(summary).replace('&', "&amp;").replace('<', "&lt;");
    format!("<details>\n<summary>{summary}</summary>\n\n{body}\n\n</details>")
}

fn quoted(text: &str) -> String {
    let lines: Vec<_> = text.trim_end().lines().map(|line| format!("> {line}")).collect();
    lines.join("\n")
}
