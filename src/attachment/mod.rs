//! Attachments: the files that an instruction mentions, and its images.

pub mod image;
pub mod mention;
