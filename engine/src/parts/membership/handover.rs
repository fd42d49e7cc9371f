//! E5: those who have left the committee stay linked until the new one has certified a result that
//! covers their last block. They get the proof of that, and nothing else of the new epoch.

use std::time::Duration;

use crate::api::{Event, Offence};
use crate::chain::{ChainState, Committed, ResultProof};
use crate::crypto::Verifier;
use crate::parts::common::{EpochConfig, Io};

/// For this many view timeouts after the handover, a leaver can still ask for the proof.
const GRACE_TIMEOUTS: u32 = 10;

/// There is one for each epoch.
pub(super) struct Handover {
    stage: Stage,
    own: Own,
}

enum Stage {
    Pending,
    Proved { proof: Box<ResultProof>, until: Duration },
    Over,
}

/// This node's own part in it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Own {
    None,
    Leaving,
    /// It has been shown the proof, and has committed nothing since.
    Retired,
}

fn is_complete(state: &ChainState) -> bool {
    state.result.height >= state.start
}

impl Handover {
    /// For a chain that stands at `root`, on a node that `has_left` with the last epoch or not.
    pub fn new(root: &ChainState, has_left: bool) -> Self {
        match is_complete(root) {
            true => Self { stage: Stage::Over, own: Own::None },
            false => {
                Self { stage: Stage::Pending, own: if has_left { Own::Leaving } else { Own::None } }
            }
        }
    }

    pub fn admits_leavers(&self) -> bool {
        !matches!(self.stage, Stage::Over)
    }

    pub fn is_retired(&self) -> bool {
        self.own == Own::Retired
    }

    pub fn proof(&self) -> Option<&ResultProof> {
        if let Stage::Proved { proof, .. } = &self.stage { Some(proof) } else { None }
    }

    /// Tells whether this commit completes the handover.
    pub fn on_durable(
        &mut self,
        Committed { commit, block }: &Committed,
        config: &EpochConfig,
        io: &mut Io,
    ) -> bool {
        if !is_complete(&commit.state) {
            return false;
        }
        if std::mem::replace(&mut self.own, Own::None) == Own::Leaving {
            io.outbox.event(Event::Retired);
        }
        let is_news = matches!(self.stage, Stage::Pending);
        if is_news {
            let proof = Box::new(ResultProof { header: block.header(), qc: commit.qc.clone() });
            self.stage = Stage::Proved {
                proof,
                until: io.now() + config.timing.view_timeout * GRACE_TIMEOUTS,
            };
        }
        is_news
    }

    /// A leaver is shown the proof. `root` is of the new epoch.
    pub fn on_proof(
        &mut self,
        proof: &ResultProof,
        root: &ChainState,
        config: &EpochConfig,
        io: &mut Io,
    ) -> Result<(), Offence> {
        if self.own == Own::Leaving {
            let result =
                proof.verify(&mut Verifier::new(config.committee.clone(), config.scheme, None));
            if !result.is_ok_and(|result| result.height >= root.start) {
                return Err(Offence::Certificate);
            }
            self.own = Own::Retired;
            io.outbox.event(Event::Retired);
        }
        Ok(())
    }

    /// Tells whether the leavers' time has just run out.
    pub fn expire(&mut self, now: Duration) -> bool {
        let is_over = matches!(self.stage, Stage::Proved { until, .. } if until <= now);
        if is_over {
            self.stage = Stage::Over;
        }
        is_over
    }
}
