//! A model request in our own terms. The history projection makes it valid; a wire format only spells it.

use crate::protocol::Route;
use crate::protocol::bridge::ToolSpec;

pub struct Request<'a> {
    pub route: &'a Route,
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub max_output_tokens: Option<u32>,
    /// Roles alternate, from the user to the user. No message is empty.
    pub messages: Vec<Message<'a>>,
}

#[derive(Debug, PartialEq)]
pub struct Message<'a> {
    pub role: Role,
    /// In a user's message, the results of the calls in the message before come first.
    pub parts: Vec<Part<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
}

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    /// Never blank.
    Text(&'a str),
    Image {
        media_type: &'a str,
        base64: &'a str,
    },
    /// `seal` is what this route's wire format stored with it.
    Reasoning {
        text: &'a str,
        seal: &'a str,
    },
    /// `arguments` is a JSON object.
    Call {
        id: &'a str,
        name: &'a str,
        arguments: &'a str,
        seal: Option<&'a str>,
    },
    Result {
        id: &'a str,
        name: &'a str,
        text: &'a str,
        is_error: bool,
    },
}
