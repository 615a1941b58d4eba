//! When a schedule is due.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::protocol::{Code, Error, Result, Timing};

pub enum Calendar {
    Interval(i64),
    Cron(Box<Cron>, TimeZone),
}

impl Calendar {
    pub fn of(timing: &Timing) -> Result<Self> {
        let invalid = |message: String, hint: &str| Error::new(Code::InvalidInput, message, hint);
        match timing {
            Timing::Interval { seconds: 0 } => {
                Err(invalid("The interval is under a second".into(), "Give one such as `--every 10m`."))
            }
            Timing::Interval { seconds } => Ok(Self::Interval((*seconds).into())),
            Timing::Cron { expression, timezone } => {
                // As in the classic cron, a time with no wildcard comes once on a day when the clocks change.
                let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
                let cron = parser.parse(expression.trim()).map_err(|cause| {
                    invalid(
                        format!("{expression:?} is not a cron expression: {cause}"),
                        "Give minute, hour, day, month and weekday in quotes: --cron '30 2 * * MON-FRI'.",
                    )
                })?;
                let zone = TimeZone::get(timezone).map_err(|_| {
                    invalid(
                        format!("The time zone {timezone:?} is unknown"),
                        "Give an IANA name such as Europe/Berlin, or UTC.",
                    )
                })?;
                Ok(Self::Cron(cron.into(), zone))
            }
        }
    }

    /// An interval counts from `moment`, in whole seconds.
    pub fn after(&self, moment: Timestamp) -> Option<Timestamp> {
        let moment = Timestamp::from_second(moment.as_second()).ok()?;
        match self {
            Self::Interval(seconds) => moment.checked_add(SignedDuration::from_secs(*seconds)).ok(),
            Self::Cron(cron, zone) => {
                Some(cron.find_next_occurrence(&moment.to_zoned_datetime(zone.clone()), false).ok()?.timestamp())
            }
        }
    }

    /// The last due time up to `now`, given an earlier one, at a cost that does not grow with the gap.
    pub fn latest(&self, due: Timestamp, now: Timestamp) -> Timestamp {
        let found = match self {
            Self::Interval(seconds) => {
                Timestamp::from_second(now.as_second() - (now.as_second() - due.as_second()) % seconds).ok()
            }
            Self::Cron(cron, zone) => Timestamp::from_second(now.as_second())
                .ok()
                .and_then(|now| cron.find_previous_occurrence(&now.to_zoned_datetime(zone.clone()), true).ok())
                .map(|time| time.timestamp()),
        };
        found.map_or(due, |found| found.max(due))
    }

    pub fn zone(&self) -> TimeZone {
        match self {
            Self::Interval(_) => TimeZone::system(),
            Self::Cron(_, zone) => zone.clone(),
        }
    }
}
