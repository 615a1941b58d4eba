//! The terminal: its modes, what it sends and what it is sent.

mod decode;
