//! A point in a journal, as given on the command line.

use std::str::FromStr;

use tenon_actors::Until;
use tenon_actors::message::Position;
use tenon_model::{Duration, Timestamp};

#[derive(Clone, Copy)]
pub enum Moment {
    Position(Position),
    Time(Timestamp),
}

/// Stories print whole seconds, so an end in whole seconds includes that second.
pub fn end_of(time: Timestamp) -> Timestamp {
    if time == time.whole_seconds() { time + Duration(999) } else { time }
}

impl Moment {
    /// This moment as the end of a range.
    pub fn end(self) -> Self {
        match self {
            Self::Time(time) => Self::Time(end_of(time)),
            position => position,
        }
    }
}

impl From<Moment> for Until {
    fn from(moment: Moment) -> Self {
        match moment {
            Moment::Position(position) => Self::Position(position),
            Moment::Time(time) => Self::Time(time),
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (text.parse().map(Self::Position).or_else(|_| text.parse().map(Self::Time)))
            .map_err(|_| "give a position such as 812, or a time such as 2026-01-01T00:10:15Z")
    }
}
