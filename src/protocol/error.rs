//! The one error type: a code for scripts, a cause and a next step for people.

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

super::states! {
    Code {
        ServiceNotRunning,
        AlreadyRunning,
        /// The connection broke, so whether a command was accepted is unknown.
        Disconnected,
        VersionMismatch,
        NotFound,
        Ambiguous,
        InvalidInput,
        InvalidConfig,
        InvalidPlan,
        /// The object's state does not allow this now.
        InvalidState,
        /// An interruption or an unknown outcome holds the session's work.
        Blocked,
        Denied,
        ControllerHeld,
        RevisionConflict,
        RequestConflict,
        RouteConflict,
        DigestMismatch,
        TooLarge,
        NoCredential,
        /// The provider refused the credential.
        Unauthorized,
        RateLimited,
        ContextFull,
        /// Any other failure of a model request.
        ProviderError,
        BudgetExhausted,
        /// A plan's evidence is against it, and it may not try again.
        CheckFailed,
        ApprovalExpired,
        Cancelled,
        Interrupted,
        /// The disk or the journal failed.
        Storage,
        Internal,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new(Code::Internal, cause.to_string(), "Try again; service.log in the state folder may say more.")
    }

    /// For `map_err` on a file operation, so that the message names the file.
    pub fn at(path: &std::path::Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::storage(format!("{}: {cause}", path.display()))
    }

    pub fn damaged_journal(cause: impl std::fmt::Display) -> Self {
        Self::new(
            Code::Storage,
            format!("The journal is damaged: {cause}"),
            "Nothing in it was overwritten. Open a backup, or start afresh, with --state DIR.",
        )
    }

    fn storage(message: String) -> Self {
        Self::new(Code::Storage, message, "Check the folder's permissions and the disk's free space, then try again.")
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::storage(cause.to_string())
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        match cause.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) => Self::damaged_journal(cause),
            _ => Self::storage(format!("The journal failed: {cause}")),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::internal(format!("Malformed JSON: {cause}"))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(cause: tokio::task::JoinError) -> Self {
        Self::internal(cause)
    }
}
