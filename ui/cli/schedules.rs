//! `salaam schedules`: plans that run by the clock.

use std::fmt::Write;
use std::path::PathBuf;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};
use salaam::client::PlanFile;
use salaam::protocol::{
    Access, CreateSchedule, InspectSchedule, ListSchedules, Missed, Result, Schedule, ScheduleState, SetSchedule,
    Timing,
};

use super::Context;
use super::flags::{CommandFlags, NewSessionFlags};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Freeze a plan and a route, and run them in a new session at each due time
    Create(Box<Create>),
    /// List schedules, with their latest run
    List,
    /// Show a schedule and the history of its runs
    Inspect {
        /// Its name, or the start of its ID
        schedule: String,
        /// How many of the latest runs to show
        #[arg(long, value_name = "N", default_value_t = 100)]
        runs: u32,
    },
    /// Start no more runs; one that has begun goes on
    Pause(Target),
    /// Go on from the next due time, with this terminal's keys
    Resume(Target),
    /// Delete a schedule and its history; the sessions and plans of its runs stay
    Delete(Target),
}

#[derive(clap::Args)]
pub struct Target {
    /// Its name, or the start of its ID
    schedule: String,
    #[command(flatten)]
    flags: CommandFlags,
}

#[derive(clap::Args)]
pub struct Create {
    /// The plan, which is read once, now
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// The time between runs, such as 10m, 6h or 1d; the first comes after it
    #[arg(long, value_name = "TIME", value_parser = seconds, required_unless_present = "cron", conflicts_with_all = ["cron", "timezone"])]
    every: Option<u32>,
    /// Minute, hour, day, month and weekday, such as '30 2 * * MON-FRI'
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
    /// The IANA time zone of --cron [default: this machine's]
    #[arg(long, value_name = "TZ")]
    timezone: Option<String>,
    /// After downtime, skip the missed runs, or run the latest of them
    #[arg(long, default_value = "skip", ignore_case = true, value_parser = ["skip", "catch-up"])]
    missed: String,
    #[command(flatten)]
    session: NewSessionFlags,
    #[command(flatten)]
    flags: CommandFlags,
}

fn seconds(text: &str) -> Result<u32, &'static str> {
    let length =
        text.to_lowercase().parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let whole =
        length.ok().filter(|length| length.subsec_nanos() == 0).and_then(|length| u32::try_from(length.as_secs()).ok());
    whole.filter(|seconds| *seconds > 0).ok_or("give whole seconds or more, with a unit: 30s, 10m, 6h, 1d or 1w")
}

pub async fn run(args: Args, cx: &Context) -> Result<()> {
    let set = async |Target { schedule, flags }, state| {
        cx.connect().await?.enveloped(flags.envelope(SetSchedule { schedule, state })).await
    };
    let schedule = match args {
        Args::List => return list(cx).await,
        Args::Create(new) => return create(*new, cx).await,
        Args::Inspect { schedule, runs } => cx.connect().await?.call(InspectSchedule { schedule, runs }).await?,
        Args::Pause(target) => set(target, ScheduleState::Paused).await?,
        Args::Resume(target) => set(target, ScheduleState::Active).await?,
        Args::Delete(target) => set(target, ScheduleState::Deleted).await?,
    };
    cx.out.show(&schedule, || match schedule.state {
        ScheduleState::Deleted => {
            format!("Schedule {} is deleted. The sessions of its runs stay.", schedule.id.short())
        }
        _ => describe(&schedule),
    })
}

async fn create(new: Create, cx: &Context) -> Result<()> {
    let file = PlanFile::read(&new.plan)?;
    let timing = match new.every {
        Some(seconds) => Timing::Interval { seconds },
        None => Timing::Cron {
            expression: new.cron.unwrap_or_default(),
            timezone: new.timezone.unwrap_or_else(|| TimeZone::system().iana_name().unwrap_or("UTC").into()),
        },
    };
    let client = cx.connect_creating().await?;
    let command = CreateSchedule {
        session: new.session.resolve(&client, file.spec.access.unwrap_or(Access::Auto)).await?,
        spec: file.spec.clone(),
        timing,
        missed: if new.missed.eq_ignore_ascii_case("skip") { Missed::Skip } else { Missed::CatchUp },
    };
    let schedule = client.enveloped(new.flags.envelope(command)).await.map_err(|error| file.locate(error))?;
    let note =
        format!("It runs while the service does; `{} service install` has that start at login.", client.invocation());
    cx.out.show(&schedule, || format!("{}{note}", describe(&schedule)))
}

async fn list(cx: &Context) -> Result<()> {
    let row = |it: &Schedule| {
        let state = it.waiting_on.map_or(it.state.to_string(), |_| "needs you".into());
        let last = it.runs.last().map(|run| run.state.to_string());
        [
            it.id.short(),
            state,
            rhythm(it),
            it.next_at.map(|at| time(it, at)).unwrap_or_default(),
            last.unwrap_or_default(),
            it.name.clone(),
        ]
    };
    let headers = ["ID", "STATE", "WHEN", "NEXT", "LAST RUN", "NAME"];
    cx.table(
        ListSchedules {},
        headers,
        row,
        "There are no schedules. `salaam schedules create --help` shows how to make one.",
    )
    .await
}

fn rhythm(schedule: &Schedule) -> String {
    match &schedule.timing {
        Timing::Interval { seconds } => format!("every {}", crate::text::duration((*seconds).into())),
        Timing::Cron { expression, timezone } => format!("{expression} in {timezone}"),
    }
}

fn time(schedule: &Schedule, at: Timestamp) -> String {
    let zone = match &schedule.timing {
        Timing::Cron { timezone, .. } => TimeZone::get(timezone).unwrap_or(TimeZone::UTC),
        Timing::Interval { .. } => TimeZone::system(),
    };
    at.to_zoned_datetime(zone).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

fn describe(schedule: &Schedule) -> String {
    let Schedule { name, state, route, access, .. } = schedule;
    let missed = if schedule.missed == Missed::Skip { "are skipped" } else { "are caught up once" };
    let place = if schedule.worktree { "a new worktree of " } else { "" };
    let mut out = format!(
        "Schedule {} is {state}: {name}\nRuns {}; missed runs {missed}\nIn {place}{}, with {}/{} and access {access}\n",
        schedule.id.short(),
        rhythm(schedule),
        schedule.cwd.display(),
        route.provider,
        route.model,
    );
    if let Some(next) = schedule.next_at {
        let _ = writeln!(out, "Next: {}", time(schedule, next));
    }
    if let Some(plan) = schedule.waiting_on.map(|plan| plan.short()) {
        let _ = writeln!(
            out,
            "No run starts until you use `salaam plans continue {plan}` or `salaam plans cancel {plan}`."
        );
    }
    for run in &schedule.runs {
        let plan = run.plan_id.map(|plan| format!("plan {}  ", plan.short())).unwrap_or_default();
        let _ = write!(
            out,
            "\n{}  {:11}  {plan}{}",
            time(schedule, run.occurrence),
            run.state.to_string(),
            run.note.as_deref().unwrap_or_default()
        );
    }
    out
}
