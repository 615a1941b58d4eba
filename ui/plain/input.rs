//! Lines of input, and what each one asks for.

use salaam::protocol::{Code, Error, Result, Verdict};

pub const HELP: &str = "\
Each line is an instruction. Begin it with two colons to send one.
@FILE attaches a file, and so does an image's whole path.
On a terminal, !COMMAND runs a command.
  :cancel [ATTEMPT]   stop the running attempt, or withdraw a queued one
  :continue [TEXT]    go on from the latest attempt, ahead of the queue
  :steer TEXT         deliver TEXT at the next tool boundary
  :approve, :deny     answer the approval that waits, or the one that
                      ID DIGEST REVISION names
  :renew              ask again for an approval that expired
  :resume             release a paused queue
  :takeover           take control from another terminal
  :older              print earlier history
  :send, :drop        settle an old instruction that was never accepted
  :help               print this
  :quit               detach, as Ctrl+C and Ctrl+D do; the work goes on";

#[derive(Debug, PartialEq)]
pub enum Request {
    Instruct(String),
    Steer(String),
    Continue(String),
    Cancel(Option<String>),
    Decide(Verdict, String),
    Renew,
    Resume,
    Takeover,
    Older,
    Send,
    Drop,
    Help,
    Quit,
}

/// `None` for a blank line.
pub fn parse(line: &str) -> Result<Option<Request>> {
    let line = line.trim_end_matches(['\r', '\n']);
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let rest = rest.trim().to_owned();
    Ok(Some(match word.to_ascii_lowercase().as_str() {
        _ if line.trim().is_empty() => return Ok(None),
        _ if line.starts_with("::") => Request::Instruct(line[1..].into()),
        ":steer" => Request::Steer(rest),
        ":continue" => Request::Continue(rest),
        ":cancel" => Request::Cancel(Some(rest).filter(|attempt| !attempt.is_empty())),
        ":approve" => Request::Decide(Verdict::Allow, rest),
        ":deny" => Request::Decide(Verdict::Deny, rest),
        ":renew" => Request::Renew,
        ":resume" => Request::Resume,
        ":takeover" => Request::Takeover,
        ":older" => Request::Older,
        ":send" => Request::Send,
        ":drop" => Request::Drop,
        ":help" => Request::Help,
        ":quit" | ":q" => Request::Quit,
        _ if looks_like_command(word) => {
            let cause = format!("{word} is not a command here, and was not sent");
            return Err(Error::new(Code::InvalidInput, cause, ":help lists them."));
        }
        _ => Request::Instruct(line.into()),
    }))
}

/// `:)` does not. The service judges a `/command`, as it may name a prompt file.
fn looks_like_command(word: &str) -> bool {
    word.strip_prefix(':').is_some_and(|name| {
        name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn help_fits_eighty_columns() {
        assert_eq!(HELP.lines().find(|line| line.len() > 80), None);
    }

    #[test]
    fn a_mistyped_command_is_refused_and_a_path_is_text() {
        let instruct = |text: &str| Ok(Some(Request::Instruct(text.into())));
        assert_eq!(parse("/src/x.rs is broken\r\n"), instruct("/src/x.rs is broken"));
        assert_eq!(parse(":) thanks\n"), instruct(":) thanks"));
        assert_eq!(parse("::help\n"), instruct(":help"));
        assert_eq!(parse(":Cancel ab12\n"), Ok(Some(Request::Cancel(Some("ab12".into())))));
        assert_eq!(parse(" \r\n"), Ok(None));
        assert!(parse(":cancle\n").is_err());
    }
}
