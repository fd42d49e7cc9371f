//! What can happen next. Only shipped code decides what is signed and what is committed.

use stateright::{Model, Property};

use super::state::{Certified, HONEST, Record, State};
use crate::chain::ChainState;
use crate::committee::Committee;
use crate::primitives::{Height, View};
use crate::safety::{VotingRecord, is_valid_entry, justify};
use crate::sim::{Setup, Simulation};
use crate::types::{Block, BlockContent, BlockRef, Certificates, Qc};

pub const NO_FORK: &str = "no two commits conflict";

/// Places in the sorted records. The pairs make certificates, and the rest are strays.
const SIGNERS: [&[usize]; 2 * HONEST] = [&[0, 1], &[0, 2], &[1, 2], &[0], &[1], &[2]];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timeout {
    view: u8,
    qc_view: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Vote {
        by: &'static [usize],
        view: u8,
        parent: u8,
        tc: Option<Timeout>,
    },
    /// For the early proposal at this place among those that can be justified.
    EarlyVote {
        by: &'static [usize],
        place: usize,
    },
    NewViewMessage {
        by: &'static [usize],
        stating: Timeout,
    },
}

pub struct Rules {
    pub views: u8,
    pub strays: bool,
    committee: Committee,
    genesis: ChainState,
    /// Every block within the bound, valid or not, so that the search hashes none.
    blocks: Vec<Block>,
    /// Each early proposal that a QC turns into a block, with the view of that QC.
    justified: Vec<(u8, Block)>,
}

impl Rules {
    pub fn new(views: u8, strays: bool) -> Self {
        let forge = Simulation::new(Setup::equal(HONEST + 1)).unwrap().forge;
        let template = forge.child(&forge.genesis()).unwrap();
        let everyone = forge.committee.indexes().collect();
        let base = u64::from(views) + 1;
        let block = |place: u64| {
            let [view, parent, tc, qc_view] = [3, 2, 1, 0].map(|n| place / base.pow(n) % base);
            let tc = (tc > 0).then(|| forge.tc(View(tc), View(qc_view), everyone));
            let qc = forge.qc(reference(parent as u8), everyone);
            let certificates = Certificates { qc, tc };
            Block::new(BlockContent { view: View(view), certificates, ..template.clone() })
        };
        let blocks = (0..base.pow(4)).map(block).collect();
        let genesis = ChainState::genesis(&forge.committee);
        let justified = |place: u64| {
            let [view, parent, shown] = [2, 1, 0].map(|n| (place / base.pow(n) % base) as u8);
            let certificates = Certificates { qc: Qc::genesis(reference(parent)).into(), tc: None };
            let early = BlockContent { view: View(view.into()), certificates, ..template.clone() };
            Some((shown, justify(&Block::new(early), &forge.qc(reference(shown), everyone))?))
        };
        let justified = (0..base.pow(3)).filter_map(justified).collect();
        Self { views, strays, committee: forge.committee, genesis, blocks, justified }
    }

    fn block(&self, view: u8, parent: u8, tc: Option<Timeout>) -> &Block {
        let tc = tc.unwrap_or(Timeout { view: 0, qc_view: 0 });
        let base = usize::from(self.views) + 1;
        let digits = [view, parent, tc.view, tc.qc_view].map(usize::from);
        &self.blocks[digits.iter().fold(0, |place, digit| place * base + digit)]
    }

    fn offer(&self, state: &State, steps: &mut Vec<Step>) {
        let signers = &SIGNERS[..if self.strays { SIGNERS.len() } else { HONEST }];
        let tcs = (0..)
            .zip(state.tcs)
            .filter_map(|(view, qc_view)| qc_view.map(|qc_view| Some(Timeout { view, qc_view })));
        // Most blocks get no vote, and it is quicker to find that out here.
        let gets_vote = |block: &Block| {
            let votes = |record: &Record| record.after(|full| full.vote(block)).is_some();
            is_valid_entry(&block.certificates) && state.records.iter().any(votes)
        };
        for (place, (shown, block)) in self.justified.iter().enumerate() {
            if state.blocks[usize::from(*shown)].is_some() && gets_vote(block) {
                steps.extend(signers.iter().map(|by| Step::EarlyVote { by, place }));
            }
        }
        for (parent, _) in state.certified() {
            for view in 1..=self.views {
                // A TC for the last view could only lead to blocks past the bound.
                let stating = Timeout { view, qc_view: parent };
                if view < self.views && (self.strays || self.is_news(state, stating)) {
                    steps.extend(signers.iter().map(|by| Step::NewViewMessage { by, stating }));
                }
                for tc in tcs.clone().chain([None]) {
                    if gets_vote(self.block(view, parent, tc)) {
                        steps.extend(signers.iter().map(|by| Step::Vote { by, view, parent, tc }));
                    }
                }
            }
        }
    }

    /// Whether `tc` would allow a block that no TC allows yet. If not, its signatures are strays.
    fn is_news(&self, state: &State, tc: Timeout) -> bool {
        let fits = |parent| is_valid_entry(&self.block(self.views, parent, Some(tc)).certificates);
        state.tcs[usize::from(tc.view)].is_none_or(|named| tc.qc_view < named)
            && (0..self.views).any(fits)
    }

    fn take(&self, mut state: State, step: Step) -> Option<State> {
        match step {
            Step::Vote { by, view, parent, tc } => {
                self.vote(&mut state, by, self.block(view, parent, tc))?
            }
            Step::EarlyVote { by, place } => self.vote(&mut state, by, &self.justified[place].1)?,
            Step::NewViewMessage { by, stating: Timeout { view, qc_view } } => {
                let views = (View(view.into()), View(qc_view.into()));
                if sign(&mut state, by, |record| record.newview(views.0, views.1))? {
                    // A NEWVIEW counts for every earlier view too.
                    for tc in &mut state.tcs[1..=view.into()] {
                        *tc = Some(tc.map_or(qc_view, |named| named.min(qc_view)));
                    }
                }
            }
        }
        state.records.sort_unstable();
        Some(state)
    }

    fn vote(&self, state: &mut State, by: &[usize], block: &Block) -> Option<()> {
        if sign(state, by, |record| record.vote(block))? {
            let (view, parent) = (block.view.0 as usize, block.parent().view.0 as u8);
            // A parent without a QC is the leader's own invention, which it builds on the genesis.
            let before = *state.blocks[usize::from(parent)].get_or_insert_default();
            let anchor = self.anchor(block, parent, before.anchor);
            state.certified_twice |= state.blocks[view].is_some();
            state.blocks[view].get_or_insert(Certified {
                parent,
                anchor,
                is_direct: block.is_direct(),
            });
        }
        Some(())
    }

    fn anchor(&self, block: &Block, parent: u8, anchor: u8) -> u8 {
        let (parent, anchor) = (reference(parent), reference(anchor));
        let parent = ChainState { block: parent, anchor, ..self.genesis.clone() };
        parent.child(&self.committee, block).0.anchor.view.0 as u8
    }
}

/// `None` if one of them refuses, or else whether they make a quorum with the Byzantine validator.
fn sign(state: &mut State, by: &[usize], rule: impl Fn(&mut VotingRecord) -> bool) -> Option<bool> {
    for signer in by {
        state.records[*signer] = state.records[*signer].after(&rule)?;
    }
    Some(by.len() > 1)
}

fn reference(view: u8) -> BlockRef {
    BlockRef { height: Height(view.into()), view: View(view.into()), id: Default::default() }
}

impl Model for Rules {
    type State = State;
    type Action = Step;

    fn init_states(&self) -> Vec<State> {
        vec![State::genesis()]
    }

    fn actions(&self, state: &State, steps: &mut Vec<Step>) {
        self.offer(state, steps);
    }

    fn next_state(&self, state: &State, step: Step) -> Option<State> {
        self.take(*state, step).filter(|next| next != state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(NO_FORK, |_, state: &State| !state.is_forked()),
            Property::always("one QC for a view", |_, state: &State| !state.certified_twice),
            Property::sometimes(
                "every view but the last commits",
                |rules: &Self, state: &State| {
                    state.committed().count() + 1 == usize::from(rules.views)
                },
            ),
            Property::sometimes("a block with a TC commits", |_, state: &State| {
                state.committed().any(|view| !state.block(view).is_direct)
            }),
            Property::sometimes("a block that skips views commits", |_, state: &State| {
                let skips = |view, block: Certified| block.is_direct && block.parent + 1 < view;
                state.committed().any(|view| skips(view, state.block(view)))
            }),
            Property::sometimes("a certified block is abandoned", |_, state: &State| {
                let is_left = |view| state.committed().all(|committed| committed != view);
                state.certified().any(|(view, _)| 0 < view && view < state.tip() && is_left(view))
            }),
        ]
    }
}
