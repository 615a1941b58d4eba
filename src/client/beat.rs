//! A steady tick, which is all that wakes an idle client.

use std::io;
use std::time::Duration;

/// Linux's own timer wakes the process once a tick, where tokio's wheel takes three wake-ups to reach five seconds.
#[cfg(target_os = "linux")]
pub struct Beat(tokio::io::unix::AsyncFd<std::os::fd::OwnedFd>);

#[cfg(target_os = "linux")]
impl Beat {
    pub fn every(period: Duration) -> io::Result<Self> {
        use rustix::time::{
            Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
        };
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        let period = period.try_into().map_err(io::Error::other)?;
        timerfd_settime(&timer, TimerfdTimerFlags::empty(), &Itimerspec { it_interval: period, it_value: period })?;
        // SAFETY: it owns the descriptor, which nothing else can close or replace.
        Ok(Self(unsafe { tokio::io::unix::AsyncFd::register_with_interest(timer, tokio::io::Interest::READABLE) }?))
    }

    /// Ticks that were missed count as one. Cancel safe.
    pub async fn tick(&mut self) {
        let _ = self.0.async_io(tokio::io::Interest::READABLE, |timer| Ok(rustix::io::read(timer, &mut [0; 8])?)).await;
    }
}

#[cfg(not(target_os = "linux"))]
pub struct Beat(tokio::time::Interval);

#[cfg(not(target_os = "linux"))]
impl Beat {
    pub fn every(period: Duration) -> io::Result<Self> {
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        Ok(Self(ticks))
    }

    pub async fn tick(&mut self) {
        self.0.tick().await;
    }
}
