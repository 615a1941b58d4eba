//! What fills a model's window. Sizes are estimates, corrected by each reply's reported usage.

use std::collections::BTreeMap;

use crate::journal::{Tx, events};
use crate::protocol::{Attachment, Block, Code, Cursor, Error, EventKind, Result, Session, SessionId, Share};

const BYTES_PER_TOKEN: u64 = 4;
const IMAGE_TOKENS: u64 = 1600;

pub fn tokens(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}

/// Reports each part of an event that a model is sent.
fn measure(event: &EventKind, add: &mut impl FnMut(&'static str, u64)) {
    match event {
        EventKind::AttemptStarted { text, attachments, .. } => {
            add("instructions", tokens(text.len()));
            for attachment in attachments {
                match attachment {
                    Attachment::Text { size, .. } => add("attachments", tokens(*size as usize)),
                    Attachment::Image { .. } => add("images", IMAGE_TOKENS),
                }
            }
        }
        EventKind::Reply { blocks, .. } => blocks.iter().for_each(|block| match block {
            Block::Text { text } => add("replies", tokens(text.len())),
            Block::Reasoning { text, .. } => add("reasoning", tokens(text.len())),
            Block::ToolCall(call) => add("tool calls", tokens(call.name.len() + call.arguments.len())),
        }),
        EventKind::ToolResult { output, .. } => {
            add("tool output", tokens(output.text.len()));
            add("images", IMAGE_TOKENS * output.images.len() as u64);
        }
        EventKind::Compacted { kept, .. } => kept.iter().for_each(|event| measure(event, add)),
        _ => {}
    }
}

pub fn weigh<'a>(events: impl IntoIterator<Item = &'a EventKind>) -> u64 {
    let mut sum = 0;
    events.into_iter().for_each(|event| measure(event, &mut |_, tokens| sum += tokens));
    sum
}

/// The cursor that a request's history starts after: just before the latest compaction.
pub fn start(tx: &Tx, session: SessionId) -> Result<Cursor> {
    Ok(events::last_compaction(tx, session)?.map_or(Cursor::default(), |cursor| Cursor(cursor.0 - 1)))
}

/// The size of the next request: what the latest reply reported, and what has come since.
pub fn next_request(tx: &Tx, session: &Session, setup_tokens: u64) -> Result<u64> {
    let (mut since, mut base) = (0, setup_tokens);
    events::each_back(tx, session.id, events::END, |event| {
        if let EventKind::Reply { attempt, blocks, .. } = &event.kind
            && !Block::calls_of(blocks).any(|call| call.is_users(*attempt))
            && session.context_tokens > 0
        {
            base = session.context_tokens;
            return false;
        }
        since += weigh([&event.kind]);
        !matches!(event.kind, EventKind::Compacted { .. })
    })?;
    Ok(base + since)
}

/// Refuses a request that would leave less than a tenth of the window, or the whole output cap, for its reply.
pub fn require_room(session: SessionId, needed: u64, window: Option<u64>, output_cap: Option<u32>) -> Result<()> {
    match window {
        Some(window) if needed + (window / 10).min(output_cap.map_or(u64::MAX, u64::from)) > window => {
            Err(full(session, format!("The context is full: the next request needs about {needed} of {window} tokens")))
        }
        _ => Ok(()),
    }
}

pub fn full(session: SessionId, message: String) -> Error {
    Error::new(
        Code::ContextFull,
        message,
        format!("Compact and go on with `salaam session compact {} --continue`.", session.short()),
    )
}

/// The conversation since the latest compaction, by kind of content.
pub fn conversation(tx: &Tx, session: SessionId) -> Result<BTreeMap<&'static str, u64>> {
    let mut sums = BTreeMap::new();
    events::each_back(tx, session, events::END, |event| {
        measure(&event.kind, &mut |label, tokens| *sums.entry(label).or_default() += tokens);
        !matches!(event.kind, EventKind::Compacted { .. })
    })?;
    Ok(sums)
}

/// The conversation and the parts in `fixed`, largest first, scaled to the size that admission goes by.
pub fn shares(tx: &Tx, session: &Session, fixed: &[(&'static str, u64)]) -> Result<Vec<Share>> {
    let mut sums = conversation(tx, session.id)?;
    sums.extend(fixed.iter().copied());
    let whole = next_request(tx, session, fixed.iter().map(|(_, tokens)| tokens).sum())?;
    let scale = whole as f64 / sums.values().sum::<u64>().max(1) as f64;
    let mut shares: Vec<_> = sums
        .into_iter()
        .filter(|(_, tokens)| *tokens > 0)
        .map(|(label, tokens)| Share { label: label.into(), tokens: (tokens as f64 * scale).ceil() as u64 })
        .collect();
    shares.sort_by_key(|share| std::cmp::Reverse(share.tokens));
    Ok(shares)
}
