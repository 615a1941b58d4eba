//! A session's folder: its paths, file index, snapshots and worktrees.

pub mod place;
pub mod secret;
