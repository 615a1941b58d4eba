//! Attachments: the files that an instruction mentions, and its images.

pub(crate) mod capture;
pub mod image;
pub mod mention;
