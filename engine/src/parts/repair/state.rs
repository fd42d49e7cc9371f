//! What is known to be damaged, and whom to ask for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::scrub::Scrub;
use crate::api::Event;
use crate::chain::Manifest;
use crate::io::{Damage, Finding, MAX_DAMAGE, Message, Output, Piece, Suspect, Task};
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::{Height, PublicKey};

/// For how many view timeouts a peer's answer is waited for, before the next peer is asked too.
const ANSWER_TIMEOUTS: u32 = 4;
/// After this many rounds of all peers in vain, the application no longer waits for a copy.
const ROUNDS_UNTIL_LOST: u32 = 3;
/// The pause after such a round doubles, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub(crate) struct Repair {
    cases: BTreeMap<Damage, Case>,
    /// One case is worked on at a time.
    round: Option<Round>,
    /// What the application last stopped at.
    blocking: Option<Damage>,
    /// Who gave the last good copy, and so is asked first.
    helper: Option<PublicKey>,
    scrub: Scrub,
}

#[derive(Default)]
struct Case {
    failed_rounds: u32,
    due: Duration,
}

/// R2: asking one peer after another for the same piece.
struct Round {
    damage: Damage,
    piece: Option<Piece>,
    asked: BTreeSet<PublicKey>,
    /// Those of them whose answer has yet to come.
    awaited: BTreeSet<PublicKey>,
    last_asked: Option<PublicKey>,
    stage: Stage,
}

enum Stage {
    /// A task looks at the damage, with this peer's copy if one has come.
    Checking(Option<PublicKey>),
    /// The next peer is asked at this moment.
    Asking(Duration),
    /// A peer's copy waits for the next step.
    Answered(PublicKey, Vec<u8>),
}

impl Repair {
    pub fn new(now: Duration) -> Self {
        let (cases, round, blocking, helper) = Default::default();
        Self { cases, round, blocking, helper, scrub: Scrub::new(now) }
    }

    /// A read has failed.
    pub fn on_damage(&mut self, damage: Damage) {
        if self.cases.len() < MAX_DAMAGE {
            self.cases.entry(damage).or_default();
        }
    }

    /// The application cannot go on without it.
    pub fn on_blocked(&mut self, damage: Damage) {
        self.cases.entry(damage).or_default();
        self.blocking = Some(damage);
    }

    /// Every chunk of the snapshot at `height` has just been fetched or checked.
    pub fn on_fetched(&mut self, height: Height) {
        self.cases.retain(|damage, _| !matches!(damage, Damage::Chunk(at, _) if *at == height));
    }

    /// R3: the first block that the application can be given, which is the one after any that no peer
    /// has. `None` while it should wait, since a copy of what it needs may yet come.
    pub fn first_available(&self) -> Option<Height> {
        match self.blocking.and_then(|damage| self.cases.get_key_value(&damage)) {
            Some((_, case)) if !case.is_lost() => None,
            Some((Damage::Block(height), _)) => Some(height.next()),
            _ => Some(Height(1)),
        }
    }

    /// Whether the snapshot at `height` lacks a chunk that no peer has given.
    pub fn has_lost_chunk(&self, height: Height) -> bool {
        self.chunk_cases(height).any(Case::is_lost)
    }

    pub fn has_damaged_chunk(&self, height: Height) -> bool {
        self.chunk_cases(height).next().is_some()
    }

    /// `snapshots` are those that the store keeps, oldest first, and `durable` is its last block.
    pub fn step(
        &mut self,
        snapshots: &[&Arc<Manifest>],
        durable: Height,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        self.scrub.step(snapshots, durable, io);
        self.cases.retain(|damage, _| match *damage {
            Damage::Block(_) => true,
            Damage::Chunk(height, index) => holding(snapshots, height, index).is_some(),
        });
        let is_moot = |round: &mut Round| !self.cases.contains_key(&round.damage);
        self.round.take_if(|round| !matches!(round.stage, Stage::Checking(_)) && is_moot(round));
        self.ask(chain, io);

        let (round, copy) = match &mut self.round {
            Some(round) => {
                let Stage::Answered(peer, copy) = &mut round.stage else { return };
                let (peer, copy) = (*peer, std::mem::take(copy));
                round.stage = Stage::Checking(Some(peer));
                (round, Some(copy))
            }
            None => {
                let Some(damage) = self.next_case(io) else { return };
                (self.round.insert(Round::new(damage)), None)
            }
        };
        let suspect = match round.damage {
            Damage::Block(height) => {
                Suspect::Block(height, Box::new(chain.lineage.clone()), chain.config.scheme)
            }
            Damage::Chunk(height, index) => {
                let manifest = holding(snapshots, height, index).expect("other cases were closed");
                Suspect::Chunk(manifest.clone(), index)
            }
        };
        io.outbox.push(Output::Task(Task::Mend(suspect, copy)));
    }

    /// A peer's answer, which is empty if it has no copy.
    pub fn on_piece(&mut self, peer: PublicKey, piece: Piece, copy: Vec<u8>, io: &Io) {
        if let Some(round) = &mut self.round
            && round.piece == Some(piece)
            && matches!(round.stage, Stage::Asking(_))
            && round.awaited.remove(&peer)
        {
            // A late answer must not cost the peer that was asked since then its chance.
            if let Some(last) = round.last_asked.filter(|last| round.awaited.contains(last)) {
                round.asked.remove(&last);
                round.awaited.remove(&last);
            }
            round.stage =
                if copy.is_empty() { Stage::Asking(io.now()) } else { Stage::Answered(peer, copy) };
        }
    }

    pub fn on_checked(&mut self, finding: Finding, io: &mut Io) {
        let Some(mut round) = self.round.take() else { unreachable!("a check belongs to a round") };
        let Stage::Checking(source) = round.stage else { unreachable!("one check runs at a time") };
        if !self.cases.contains_key(&round.damage) {
            return;
        }
        let (height, chunk) = match round.damage {
            Damage::Block(height) => (height, None),
            Damage::Chunk(height, index) => (height, Some(index)),
        };
        match finding {
            Finding::Whole => {
                if source.is_some() {
                    io.outbox.event(Event::Repaired { height, chunk });
                }
                self.helper = source.or(self.helper);
                self.cases.remove(&round.damage);
            }
            Finding::Damaged { lacks, cause } => {
                if source.is_none() {
                    io.outbox.event(Event::Damaged { height, chunk, cause });
                }
                if lacks != round.piece {
                    self.helper = source.or(self.helper);
                    round = Round { piece: lacks, ..Round::new(round.damage) };
                }
                self.round = Some(Round { stage: Stage::Asking(io.now()), ..round });
            }
        }
    }

    pub fn on_scrubbed(&mut self, reached: Option<Height>, io: &Io) {
        self.scrub.on_done(reached, io);
    }

    /// Asks the next peer once that is due, or ends the round if none is left.
    fn ask(&mut self, chain: ChainInfo<'_>, io: &mut Io) {
        let Some(round) = &mut self.round else { return };
        if !matches!(round.stage, Stage::Asking(due) if io.clock.is_due(due)) {
            return;
        }
        let peers = chain.links.all.iter().filter(|peer| !round.asked.contains(peer));
        let peer = peers.min_by_key(|peer| Some(**peer) != self.helper).copied();
        if let Some((peer, piece)) = peer.zip(round.piece) {
            round.asked.insert(peer);
            round.awaited.insert(peer);
            round.last_asked = Some(peer);
            round.stage = Stage::Asking(io.wake_in(chain.round.timeout * ANSWER_TIMEOUTS));
            return io.outbox.send_to(vec![peer], Message::GetPiece(piece));
        }
        let case = self.cases.get_mut(&round.damage).expect("a round has its case");
        let pause = chain.round.timeout.saturating_mul(2u32.saturating_pow(case.failed_rounds));
        case.due = io.now() + pause.min(LONGEST_PAUSE);
        case.failed_rounds = case.failed_rounds.saturating_add(1);
        self.round = None;
        // The application may have been waiting for this.
        io.wake_in(Duration::ZERO);
    }

    /// The lowest that is due, but first what the application waits for.
    fn next_case(&self, io: &mut Io) -> Option<Damage> {
        let blocking = self.blocking.and_then(|damage| self.cases.get_key_value(&damage));
        let mut cases = blocking.into_iter().chain(&self.cases);
        cases.find(|(_, case)| io.clock.is_due(case.due)).map(|(damage, _)| *damage)
    }

    fn chunk_cases(&self, height: Height) -> impl Iterator<Item = &Case> {
        let chunks = Damage::Chunk(height, 0)..=Damage::Chunk(height, u32::MAX);
        self.cases.range(chunks).map(|(_, case)| case)
    }
}

impl Case {
    fn is_lost(&self) -> bool {
        self.failed_rounds >= ROUNDS_UNTIL_LOST
    }
}

impl Round {
    fn new(damage: Damage) -> Self {
        let (piece, asked, awaited, last_asked) = Default::default();
        Self { damage, piece, asked, awaited, last_asked, stage: Stage::Checking(None) }
    }
}

/// The snapshot at `height`, if it has a chunk of that `index`.
fn holding<'a>(
    snapshots: &[&'a Arc<Manifest>],
    height: Height,
    index: u32,
) -> Option<&'a Arc<Manifest>> {
    let found = snapshots.iter().copied().find(|one| one.height() == height);
    found.filter(|one| (index as usize) < one.contents.chunks.len())
}
