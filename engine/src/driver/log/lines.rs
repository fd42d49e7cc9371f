//! Events as log lines.

use tracing::Level;

use super::words::{cause, role, seconds, standings, stored};
use crate::api::Event;
use crate::committee::Committee;
use crate::primitives::{Members, ValidatorIndex, View};

/// The circumstances of a line.
pub(super) struct Setting<'a> {
    pub committee: &'a Committee,
    pub me: Option<ValidatorIndex>,
    pub view: View,
    /// How many lines like it were left out since the last.
    pub repeats: Option<u64>,
    /// Whether it is a repeat or old history, which only the debug level shows.
    pub is_quiet: bool,
}

pub(super) fn write(setting: &Setting<'_>, event: &Event) {
    let Setting { committee, me, view, repeats, is_quiet } = *setting;
    let name = |validator: &ValidatorIndex| committee.validator(*validator).name.as_str();
    let names = |set: &Members| set.iter().map(|one| name(&one)).collect::<Vec<_>>().join(", ");
    let own_name = me.as_ref().map_or("a follower", name);
    let spec = committee.spec();
    let (shard, epoch) = (spec.shard.0, spec.epoch.0);
    // tracing wants each line's level and field names at compile time.
    macro_rules! line {
        ($level:ident, $view:expr, $($rest:tt)*) => {
            if is_quiet { line!(@DEBUG, $view, $($rest)*) } else { line!(@$level, $view, $($rest)*) }
        };
        (@$level:ident, $view:expr, $($rest:tt)*) => {
            tracing::event!(
                Level::$level, event = event.name(), shard, epoch, view = $view.0, repeats, $($rest)*
            )
        };
    }

    match event {
        Event::Started { height } => line!(
            INFO, view,
            name = own_name, height = height.0, validators = committee.size(),
            committee = %committee.id(),
            "started as {} at height {height}", own_name
        ),
        Event::Progress {
            height,
            blocks,
            transactions,
            interval,
            oldest,
            suspended,
            unreachable,
        } => {
            let unlinked =
                (!unreachable.is_empty()).then(|| format!("; no link to {}", names(unreachable)));
            line!(
                INFO,
                view,
                height = height.0,
                blocks,
                transactions,
                oldest = (oldest.0 > 1).then_some(oldest.0),
                "{blocks} blocks and {transactions} transactions in {} s{}{}",
                interval.as_secs(),
                standings(committee, me, suspended),
                unlinked.unwrap_or_default()
            );
        }
        Event::ViewTimedOut { view, leader, reason } => line!(
            WARN,
            view,
            leader = name(leader),
            reason = reason.name(),
            "gave up on the view of {}: {}",
            name(leader),
            cause(reason, names)
        ),
        Event::ProposalMissed { validator, view, is_suspended: true, .. } => line!(
            INFO,
            view,
            validator = name(validator),
            "{} missed a turn that it was given before its suspension took effect",
            name(validator)
        ),
        Event::ProposalMissed { validator, view, missed, threshold, .. } => {
            let count =
                threshold.map_or("suspension is off".into(), |of| format!("{of} suspend it"));
            line!(
                WARN,
                view,
                validator = name(validator),
                missed,
                threshold,
                "{} missed its turn (miss {missed}; {count})",
                name(validator)
            );
        }
        Event::Suspended { validator, height, votes_owed } => {
            let this_node = Some(*validator) == me;
            line!(
                WARN,
                view,
                validator = name(validator),
                height = height.0,
                votes_owed,
                this_node,
                "{}{} is suspended as leader until {votes_owed} of its votes are seen",
                name(validator),
                if this_node { " (this node)" } else { "" }
            );
        }
        Event::Resumed { validator, height } => line!(
            INFO,
            view,
            validator = name(validator),
            height = height.0,
            this_node = Some(*validator) == me,
            "{} leads again",
            name(validator)
        ),
        Event::PeerConnected(peer) => {
            line!(INFO, view, peer = name(peer), "connected to {}", name(peer));
        }
        Event::PeerLost(peer) => {
            line!(WARN, view, peer = name(peer), "lost the link to {}", name(peer));
        }
        Event::BadMessage { peer, offence, count } => line!(
            WARN,
            view,
            peer = name(peer),
            count,
            "dropped a message from {}: {offence}",
            name(peer)
        ),
        Event::BadGuestMessage { name, offence, count, .. } => {
            line!(WARN, view, peer = name, count, "dropped a message from {name}: {offence}")
        }
        Event::Guest { name, connected: true } => line!(
            INFO,
            view,
            peer = name,
            member = false,
            "connected to {name}, which is not in the committee"
        ),
        Event::Guest { name, connected: false } => line!(
            INFO,
            view,
            peer = name,
            member = false,
            "lost the link to {name}, which is not in the committee"
        ),
        Event::EpochStarted { committee, height } => line!(
            INFO, view,
            height = height.0, validators = committee.size(), committee = %committee.id(), member = me.is_some(),
            "epoch {epoch} has {} validators; this node is {own_name}", committee.size()
        ),
        Event::ChangeWaiting(change) => line!(
            WARN,
            view,
            lacking = change.lacking.0,
            "{change}; until then this committee goes on, and can nominate another"
        ),
        Event::Retired => line!(
            INFO,
            view,
            "this node has left the committee, which no longer needs it; it may be stopped"
        ),
        Event::AwaitingHistory { trusted } => line!(
            WARN,
            view,
            trusted = trusted.0,
            "waiting for over a third of the committee of epoch {trusted} to vouch for the epochs \
             before it; if that epoch has not begun, start from the present committee's file"
        ),
        Event::WaitingToSign { is_needed: true, .. } => line!(
            ERROR,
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
                view,
                needed = false,
                bound = bound.map(|bound| bound.0),
                "the voting record is lost, so this node signs nothing until {until}"
            );
        }
        Event::UnknownSignature => line!(
            ERROR,
            view,
            "peers hold a signature of this validator's that its record does not know: the data is an \
             old copy, or the key is running twice"
        ),
        Event::PollUnanswered(silent) => line!(
            WARN,
            view,
            silent = names(silent),
            "this node cannot sign until a quorum of the others has answered its poll, and there is no \
             answer from {}",
            names(silent)
        ),
        Event::SignerFailed(error) => {
            line!(ERROR, view, "this validator does without a signature: {error}")
        }
        Event::KeyInUse => line!(
            ERROR,
            view,
            "this validator's key is running twice, so this node signs nothing more; stop one of the \
             two, and if this one is to stay, restart it"
        ),
        Event::ResultsDiffer { height, differing } => line!(
            ERROR,
            view,
            height = height.0,
            differing = names(differing),
            "from height {height} on, this node's execution results differ from those of {}, so it \
             answers no writes or reads; the application is not deterministic, or its versions differ",
            names(differing)
        ),
        Event::SigningResumed => {
            line!(INFO, view, "the voting record is whole again")
        }
        Event::SnapshotTaken { height, chunks } => line!(
            DEBUG,
            view,
            height = height.0,
            chunks,
            "took a snapshot of at most {chunks} MiB at height {height}"
        ),
        Event::SnapshotFailed { height, cause } => line!(
            WARN,
            view,
            height = height.0,
            "dropped the snapshot at height {height}, so nothing more is pruned for now: {cause}"
        ),
        Event::SnapshotTooLarge => line!(
            WARN,
            view,
            "the state is over 32 GiB, so no snapshot is taken and nothing more is pruned"
        ),
        Event::SnapshotUnendorsed { height } => line!(
            WARN,
            view,
            height = height.0,
            "too few validators took the same snapshots as this node, up to height {height}, so \
             nothing more is pruned; check that the application exports the same bytes on each"
        ),
        Event::SnapshotProgress { height, fetched, chunks } => line!(
            INFO,
            view,
            height = height.0,
            fetched,
            chunks,
            "fetching the snapshot at height {height}: {fetched} of {chunks} chunks"
        ),
        Event::SnapshotRestored { height } => line!(
            INFO,
            view,
            height = height.0,
            "the application goes on from the snapshot at height {height}"
        ),
        Event::Pruned { oldest } => {
            line!(DEBUG, view, oldest = oldest.0, "dropped the blocks below height {oldest}")
        }
        Event::Damaged { height, chunk, cause } => line!(
            ERROR,
            view,
            height = height.0,
            chunk,
            "{} cannot be read, so peers are asked for a copy; check the disk: {cause}",
            stored(*height, *chunk)
        ),
        Event::Repaired { height, chunk } => {
            line!(INFO, view, height = height.0, chunk, "{} is repaired", stored(*height, *chunk))
        }
        Event::CatchingUp { height, target, estimate } => {
            let left = estimate.map(|left| format!(", about {} to go", seconds(left)));
            line!(
                INFO,
                view,
                height = height.0,
                target_height = target.0,
                seconds_left = estimate.map(|left| left.as_secs()),
                "catching up, {} blocks behind{}",
                target.above(*height),
                left.unwrap_or_default()
            );
        }
        Event::CaughtUp { height, suspended } => {
            line!(INFO, view, height = height.0, "caught up{}", standings(committee, me, suspended))
        }
        Event::SlowDisk { wait } => line!(
            WARN,
            view,
            wait_ms = wait.as_millis() as u64,
            "the disk is slow: a write waits {} for its sync, and so does every vote",
            seconds(*wait)
        ),
        Event::SlowApplication { wait, blocks } => line!(
            WARN,
            view,
            wait_ms = wait.as_millis() as u64,
            blocks,
            "the application is slow: it is {blocks} blocks behind, and a block waits {} for it",
            seconds(*wait)
        ),
        Event::WrongClock { by, is_ahead } => line!(
            WARN,
            view,
            by_ms = by.as_millis() as u64,
            ahead = is_ahead,
            "this node's clock is {} {} its peers' clocks",
            seconds(*by),
            if *is_ahead { "ahead of" } else { "behind" }
        ),
        Event::ChainTimeAhead { by } => line!(
            WARN,
            view,
            by_ms = by.as_millis() as u64,
            "chain time is {} ahead of this node's clock, so the validators' clocks were wrong; \
             timestamps stand still until then, and snapshots and pruning go on by the count of blocks",
            seconds(*by)
        ),
        Event::TimeoutTooShort { view_timeout, delay } => line!(
            WARN,
            view,
            view_timeout_ms = view_timeout.as_millis() as u64,
            delay_ms = delay.as_millis() as u64,
            "view_timeout = {} is too short for this network: proposals take {} to arrive; \
             set it above twice that",
            seconds(*view_timeout),
            seconds(*delay)
        ),
        Event::Equivocation(evidence) => {
            let kind = role(evidence.kind);
            line!(
                ERROR,
                evidence.view(),
                validator = name(&evidence.offender),
                kind,
                proof = hex::encode(crate::primitives::encode(evidence)),
                "{} signed two {kind} for one view",
                name(&evidence.offender)
            );
        }
        Event::LateEquivocation { committee, evidence } => {
            let (kind, name) = (role(evidence.kind), &committee.validator(evidence.offender).name);
            line!(
                ERROR,
                view,
                validator = name,
                kind,
                proof = hex::encode(crate::primitives::encode(evidence)),
                "{name} signed two {kind} for view {} of epoch {}",
                evidence.view(),
                committee.epoch()
            );
        }
        Event::CutOff { unreachable, backed_up, lacking } => {
            let faults =
                [("it has no link to", unreachable), ("its batches do not reach", backed_up)];
            let faults = faults.iter().filter(|(_, peers)| !peers.is_empty());
            let faults: Vec<_> =
                faults.map(|(what, peers)| format!("{what} {}", names(peers))).collect();
            line!(
                ERROR,
                view,
                unreachable = names(unreachable),
                backed_up = names(backed_up),
                lacking = lacking.0,
                "this node cannot serve its clients without a quorum: {}",
                faults.join(", and ")
            );
        }
        Event::Stalled { since, unreachable, lacking } => {
            let cause = match lacking.0 {
                0 => "a quorum is connected, so see why views time out".into(),
                _ => format!("a quorum lacks weight {lacking} without {}", names(unreachable)),
            };
            line!(
                ERROR,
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
