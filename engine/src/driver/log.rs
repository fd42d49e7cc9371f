//! Events as log lines.

use tracing::Level;

use crate::{Committee, Event, EvidenceKind, Members, TimeoutReason, ValidatorIndex, View};

/// Logs `event`, which happened to `me` while it was in `view`.
pub(super) fn write(committee: &Committee, me: Option<ValidatorIndex>, view: View, event: &Event) {
    let name = |validator: &ValidatorIndex| committee.validator(*validator).name.as_str();
    let names = |set: &Members| set.iter().map(|one| name(&one)).collect::<Vec<_>>().join(", ");
    let own_name = me.as_ref().map_or("a follower", name);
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
            name = own_name, height = height.0, validators = committee.size(),
            committee = %committee.id(),
            "started as {} at height {height}", own_name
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
            this_node = Some(*validator) == me,
            "{} is suspended as leader until {votes_owed} of its votes are seen",
            name(validator)
        ),
        Event::Resumed { validator, height } => line!(
            INFO,
            "resumed",
            view,
            validator = name(validator),
            height = height.0,
            this_node = Some(*validator) == me,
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
        Event::BadGuestMessage { name, offence, count, .. } => line!(
            WARN,
            "bad_message",
            view,
            peer = name,
            count,
            "dropped a message from {name}: {offence}"
        ),
        Event::Guest { name, connected: true } => line!(
            INFO,
            "peer_connected",
            view,
            peer = name,
            member = false,
            "connected to {name}, which is not in the committee"
        ),
        Event::Guest { name, connected: false } => line!(
            INFO,
            "peer_lost",
            view,
            peer = name,
            member = false,
            "lost the link to {name}, which is not in the committee"
        ),
        Event::EpochStarted { committee, height } => line!(
            INFO, "epoch_started", view,
            height = height.0, validators = committee.size(), committee = %committee.id(), member = me.is_some(),
            "epoch {epoch} has {} validators; this node is {own_name}", committee.size()
        ),
        Event::Retired => line!(
            INFO,
            "retired",
            view,
            "this node has left the committee, which no longer needs it; it may be stopped"
        ),
        Event::WaitingToSign { is_needed: true, .. } => line!(
            ERROR,
            "waiting_to_sign",
            view,
            needed = true,
            "the voting record is lost, and the committee cannot move without this validator; start the \
             other validators, or else override with sign_without_record (rota run --sign-without-record), \
             which risks signing twice"
        ),
        Event::WaitingToSign { bound, .. } => {
            let until = bound.map_or("a quorum of the others has answered".into(), |bound| {
                format!("a QC above view {bound}")
            });
            line!(
                WARN,
                "waiting_to_sign",
                view,
                needed = false,
                bound = bound.map(|bound| bound.0),
                "the voting record is lost, so this node signs nothing until {until}"
            );
        }
        Event::UnknownSignature => line!(
            ERROR,
            "unknown_signature",
            view,
            "peers hold a signature of this validator's that its record does not know: the data is an \
             old copy, or the key is running twice"
        ),
        Event::SigningResumed => {
            line!(INFO, "signing_resumed", view, "the voting record is whole again")
        }
        Event::SnapshotTaken { height, chunks } => line!(
            INFO,
            "snapshot_taken",
            view,
            height = height.0,
            chunks,
            "took a snapshot of at most {chunks} MiB at height {height}"
        ),
        Event::SnapshotTooLarge => line!(
            WARN,
            "snapshot_too_large",
            view,
            "the state is over 32 GiB, so no snapshot is taken and nothing more is pruned"
        ),
        Event::SnapshotProgress { height, fetched, chunks } => line!(
            INFO,
            "snapshot_progress",
            view,
            height = height.0,
            fetched,
            chunks,
            "fetching the snapshot at height {height}: {fetched} of {chunks} chunks"
        ),
        Event::SnapshotRestored { height } => line!(
            INFO,
            "snapshot_restored",
            view,
            height = height.0,
            "the application goes on from the snapshot at height {height}"
        ),
        Event::Pruned { oldest } => line!(
            INFO,
            "pruned",
            view,
            oldest = oldest.0,
            "dropped the blocks below height {oldest}"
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
