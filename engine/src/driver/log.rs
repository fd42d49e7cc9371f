//! Events as log lines.

use tracing::Level;

use crate::{Committee, Event, EvidenceKind, Members, TimeoutReason, ValidatorIndex, View};

/// Logs `event`, which happened to `me` while it was in `view`.
pub(super) fn write(committee: &Committee, me: ValidatorIndex, view: View, event: &Event) {
    let name = |validator: &ValidatorIndex| committee.validator(*validator).name.as_str();
    let names = |set: &Members| set.iter().map(|one| name(&one)).collect::<Vec<_>>().join(", ");
    let spec = committee.spec();
    let (shard, epoch) = (spec.shard.0, spec.epoch.0);
    // tracing wants each line's level and field names at compile time.
    macro_rules! line {
        ($level:ident, $event:literal, $view:expr, $($rest:tt)*) => {
            tracing::event!(Level::$level, event = $event, shard, epoch, view = $view.0, $($rest)*)
        };
    }

    match event {
        Event::Started { height } => line!(
            INFO, "started", view,
            name = name(&me), height = height.0, validators = committee.size(),
            committee = %committee.id(),
            "started as {} at height {height}", name(&me)
        ),
        Event::Progress { height, blocks, transactions, interval } => line!(
            INFO,
            "progress",
            view,
            height = height.0,
            blocks,
            transactions,
            "{blocks} blocks and {transactions} transactions in {} s",
            interval.as_secs()
        ),
        Event::ViewTimedOut { view, leader, reason } => {
            let (reason, cause) = match reason {
                TimeoutReason::NoProposal => ("no_proposal", "no proposal came".into()),
                TimeoutReason::InvalidProposal(rule) => {
                    ("invalid_proposal", format!("the proposal breaks a rule: {rule}"))
                }
                TimeoutReason::MissingParent => {
                    ("missing_parent", "this node lacks the block before it".into())
                }
                TimeoutReason::MissingBatches => {
                    ("missing_batches", "the proposal names batches that did not come".into())
                }
                TimeoutReason::UnconfirmedResult => {
                    ("unconfirmed_result", "too few reached the proposal's execution result".into())
                }
                TimeoutReason::TimestampAhead => {
                    ("timestamp_ahead", "the proposal's time is ahead of this node's clock".into())
                }
                TimeoutReason::TooFewVotes(silent) => {
                    ("too_few_votes", format!("no vote came from {}", names(silent)))
                }
            };
            line!(
                WARN,
                "view_timed_out",
                view,
                leader = name(leader),
                reason,
                "gave up on the view of {}: {cause}",
                name(leader)
            );
        }
        Event::ProposalMissed { validator, view, missed, threshold } => {
            let count = threshold.map(|of| format!(" (miss {missed}; {of} suspend it)"));
            line!(
                WARN,
                "proposal_missed",
                view,
                validator = name(validator),
                missed,
                threshold,
                "{} missed its turn{}",
                name(validator),
                count.unwrap_or_default()
            );
        }
        Event::Suspended { validator, height, votes_owed } => line!(
            WARN,
            "suspended",
            view,
            validator = name(validator),
            height = height.0,
            votes_owed,
            this_node = *validator == me,
            "{} is suspended as leader until {votes_owed} of its votes are seen",
            name(validator)
        ),
        Event::Resumed { validator, height } => line!(
            INFO,
            "resumed",
            view,
            validator = name(validator),
            height = height.0,
            this_node = *validator == me,
            "{} leads again",
            name(validator)
        ),
        Event::PeerConnected(peer) => {
            line!(INFO, "peer_connected", view, peer = name(peer), "connected to {}", name(peer));
        }
        Event::PeerLost(peer) => {
            line!(WARN, "peer_lost", view, peer = name(peer), "lost the link to {}", name(peer));
        }
        Event::BadMessage { peer, offence, count } => line!(
            WARN,
            "bad_message",
            view,
            peer = name(peer),
            count,
            "dropped a message from {}: {offence}",
            name(peer)
        ),
        Event::CatchingUp { height, target } => line!(
            INFO,
            "catching_up",
            view,
            height = height.0,
            target = target.0,
            "catching up, {} blocks behind",
            target.above(*height)
        ),
        Event::CaughtUp { height } => {
            line!(INFO, "caught_up", view, height = height.0, "caught up")
        }
        Event::Equivocation(evidence) => {
            let kind = match evidence.kind {
                EvidenceKind::Proposals => "proposals",
                EvidenceKind::Votes => "votes",
            };
            line!(
                ERROR,
                "equivocation",
                evidence.view(),
                validator = name(&evidence.offender),
                kind,
                proof = hex::encode(crate::encoding::encode(evidence)),
                "{} signed two {kind} for one view",
                name(&evidence.offender)
            );
        }
        Event::Stalled { since, unreachable, lacking } => {
            let cause = match lacking.0 {
                0 => "a quorum is connected, so see why views time out".into(),
                _ => format!("a quorum lacks weight {lacking} without {}", names(unreachable)),
            };
            line!(
                ERROR,
                "stalled",
                view,
                seconds = since.as_secs(),
                unreachable = names(unreachable),
                lacking = lacking.0,
                "no commit for {} s: {cause}",
                since.as_secs()
            );
        }
    }
}
