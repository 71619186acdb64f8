//! One supervisor's watch on its lease.

use std::time::{Duration, Instant};

use crate::tenure::{Activity, Tenure};

/// Others change the terms and the last activity, so they are read again this often.
const LOOK: Duration = Duration::from_secs(1);
/// A command hears this long before the TTL ends it, or halfway through a short one.
const NOTICE: Duration = Duration::from_secs(60);

pub enum News {
    /// This much of the TTL is left.
    Warning(Duration),
    TtlIsOver,
    IdledOut,
}

pub struct Expiry {
    tenure: Tenure,
    activity: Option<Activity>,
    has_warned: bool,
    /// None once the lease is over.
    pub next_look: Option<Instant>,
}

impl Expiry {
    pub fn new(tenure: Tenure) -> Self {
        Self { activity: tenure.activity(), tenure, has_warned: false, next_look: Some(Instant::now()) }
    }

    /// The run is over, and its daemons are no activity.
    pub fn rest(&mut self) {
        self.activity = None;
    }

    /// Looks if it is time to.
    pub fn look(&mut self) -> Option<News> {
        self.next_look.take_if(|at| *at <= Instant::now())?;
        let limits = self.tenure.limits();
        let left = limits.left().unwrap_or(Duration::MAX);
        if left.is_zero() {
            return Some(News::TtlIsOver);
        }
        if self.activity.is_none() && self.tenure.has_idled_out() {
            return Some(News::IdledOut);
        }
        self.next_look = Some(Instant::now() + left.min(LOOK));
        let is_near = left <= NOTICE.min(limits.ttl? / 2);
        (is_near && !std::mem::replace(&mut self.has_warned, true)).then_some(News::Warning(left))
    }
}
