//! When a request that a provider turned away as too busy may be followed by another.

use std::time::Duration;

use crate::protocol::bridge::Refused;
use crate::protocol::{Config, Result};

const MOST_RETRIES: u8 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

pub struct Retry {
    pub pause: Duration,
    /// For the journal and the transcript.
    pub notice: String,
}

/// `earlier` counts the retries since the last reply. The error is the refusal, which then fails the attempt.
pub fn decide(Refused { error, wait }: Refused, earlier: u8, config: &Config) -> Result<Retry> {
    let allowed = config.retries.min(MOST_RETRIES);
    let pause = wait.unwrap_or(Duration::from_secs(2 << earlier.min(5)));
    if earlier >= allowed || pause > LONGEST_PAUSE {
        return Err(error);
    }
    let notice = format!("{}. Retry {} of {allowed} in {} s.", error.message, earlier + 1, pause.as_secs_f64().ceil());
    Ok(Retry { pause, notice })
}
