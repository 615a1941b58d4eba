//! What travels with an instruction, and the calls behind the composer.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Attachment;
use super::rpc::calls;

/// The most attachments on one instruction, mentions and uploads together.
pub const MAX_ATTACHMENTS: usize = 64;
/// The most that one instruction uploads, as encoded; with its text it must fit in one message.
pub const MAX_UPLOADS: usize = 48 << 20;

/// Content from the client's machine, which need not be the service's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Upload {
    Image {
        label: String,
        base64: String,
    },
    Text {
        label: String,
        text: String,
    },
    /// Something that a recalled instruction had.
    Stored {
        attachment: Attachment,
    },
}

impl Upload {
    pub fn label(&self) -> &str {
        match self {
            Self::Image { label, .. } | Self::Text { label, .. } => label,
            Self::Stored { attachment } => attachment.label(),
        }
    }

    /// The bytes that it adds to a message.
    pub fn size(&self) -> usize {
        match self {
            Self::Image { base64, .. } => base64.len(),
            Self::Text { text, .. } => text.len(),
            Self::Stored { .. } => 0,
        }
    }
}

/// The paths under a folder that best match what follows an `@`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompletePath {
    pub cwd: PathBuf,
    pub query: String,
    /// Waits for a folder that is being indexed.
    #[serde(default)]
    pub wait: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PathMatches {
    /// Best first. A folder ends in `/`.
    pub paths: Vec<String>,
    /// The folder is still being indexed, so asking again with `wait` may find more.
    pub indexing: bool,
}

/// Needs the controller. Takes the instruction that was queued last out of the queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recall {
    pub session: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recalled {
    pub text: String,
    pub uploads: Vec<Upload>,
}

calls! { Command:
    Recall = "session.recall" -> Recalled;
}

calls! { Method:
    CompletePath = "workspace.complete" -> PathMatches;
}
