//! The promises, and how a broken one is told.

use std::fmt;
use std::time::Duration;

/// A promise that Rota makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Property {
    /// Honest validators commit the same block, and reach the same standings, at each height.
    Agreement,
    /// Nothing is committed before a direct child of it or of a descendant can be certified.
    CommitRule,
    /// Under a third of the weight is suspended.
    SuspensionCap,
    /// An honest validator signs nothing that conflicts with what it has signed, or breaks S1.
    HonestSignatures,
    /// A submission is ordered at most once, and exactly as its receipt says.
    OrderedOnce,
    /// A receipt or a barrier is never behind what was committed before it was asked for.
    FreshReads,
    /// No part of a replica's memory grows past its bound.
    BoundedMemory,
    /// No honest validator stops, or holds a message against an honest one.
    NoFalseAlarm,
    /// On a timely network blocks commit in time, and every submission gets its receipt.
    Progress,
    /// On a timely network no honest leader misses a turn.
    NoHonestBlame,
    /// On a timely network the dead end up suspended and the live resumed.
    Standings,
    /// On links that lose nothing, however full, a host is sent at most 1.2 times the payload.
    SentOnce,
    /// A peer's consensus messages that change nothing cost few signature checks.
    BoundedWork,
    /// An honest leader's timestamp is near the honest clocks, whatever the faulty report.
    TrueTime,
    /// On a timely network the application gets evidence against everyone whom an honest node caught.
    EvidenceDelivered,
    /// On a timely network blocks keep to the pace of the applications.
    Paced,
    /// A validator whose results differ from a third's is not healthy, and passes no barrier.
    NoDoubtfulAnswer,
    /// On a timely network honest leaders pass over an honest author only for others' turns.
    EvenTurns,
    /// On a timely network a host prunes each block within a few snapshot intervals after `retain`.
    Pruning,
}

/// Whose fault it is that a run failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Culprit {
    /// It failed, or gave different roots for one block.
    Application,
    /// The run asks for more than Rota promises, as with a third of the weight faulty.
    Settings,
    /// Neither of those was seen, so this is a bug in Rota or in its simulator.
    Engine,
}

/// A promise that a run broke.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which.
    pub property: Property,
    /// When, on the virtual clock.
    pub at: Duration,
    /// How.
    pub detail: String,
    /// Who is at fault. The detail ends with why.
    pub culprit: Culprit,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { property, at, detail, culprit } = self;
        let culprit = match culprit {
            Culprit::Application => "the application is",
            Culprit::Settings => "the run's settings are",
            Culprit::Engine => "the engine is",
        };
        write!(f, "{property:?} is violated at {at:?}, and {culprit} at fault: {detail}")
    }
}

impl std::error::Error for Violation {}

/// A violation that has yet to be given its time.
pub(in crate::sim) type Verdict = Result<(), (Property, String)>;

pub(in crate::sim) fn require(
    holds: bool,
    property: Property,
    detail: impl FnOnce() -> String,
) -> Verdict {
    if holds { Ok(()) } else { Err((property, detail())) }
}
