//! One honest validator, the subject, among puppets that say only what a scenario has them say.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::run::Sent;
use super::{DELAY, Run, index, members};
use crate::api::{Event, Offence};
use crate::chain::InvalidBlock;
use crate::io::Message;
use crate::primitives::{Members, View};
use crate::sim::Setup;
use crate::types::{BlockContent, BlockRef, Certificates};

/// Ten validators, so a quorum is seven. Unless a scenario picks another subject, the puppets lead
/// views 1 to 9.
pub struct Stage {
    run: Run,
    pub subject: usize,
    /// What the puppets build on.
    pub tip: Certificates,
}

impl Stage {
    pub fn new() -> Self {
        Self::with(9, |_| {})
    }

    pub fn with(subject: usize, change: impl FnOnce(&mut Setup)) -> Self {
        let mut setup = Setup::equal(10);
        change(&mut setup);
        let mut run = Run::idle(setup);
        for puppet in (0..10).filter(|host| *host != subject) {
            run.corrupt(puppet, &[]);
            run.freeze(puppet, Duration::from_secs(1 << 20));
        }
        Self { tip: run.forge.genesis(), run, subject }
    }

    /// The first seven puppets.
    pub fn quorum() -> Members {
        members(0..7)
    }

    /// Returns once the subject has got `message` and reacted.
    pub fn say(&mut self, puppet: usize, message: Message) {
        self.run.transmit(puppet, index(self.subject).into(), &message);
        self.pass(DELAY);
    }

    pub fn show(&mut self, highest: Certificates) {
        self.say(0, Message::Certificates { highest, ask: false });
    }

    /// What an honest leader would propose next.
    pub fn next_block(&self) -> BlockContent {
        self.forge.child(&self.tip).unwrap()
    }

    pub fn propose(&mut self, content: BlockContent) -> BlockRef {
        let proposal = self.forge.proposal(content);
        let block = proposal.block.reference();
        self.say(self.committee().leader(block.view).get(), Message::Proposal(proposal));
        block
    }

    /// The subject votes for `content`, and the puppets make a QC, which they do not show yet.
    #[track_caller]
    pub fn accepts(&mut self, content: BlockContent) -> BlockRef {
        let block = self.propose(content);
        assert!(self.has_voted_for(block), "no vote; offences: {:?}", self.offences());
        self.tip = Certificates { qc: self.forge.qc(block, Self::quorum()), tc: None };
        block
    }

    /// The subject does not vote for `content`, and names the `rule` that it breaks.
    #[track_caller]
    pub fn refuses(&mut self, content: BlockContent, rule: InvalidBlock) {
        let known = self.offences().len();
        let block = self.propose(content);
        assert!(!self.has_voted_for(block));
        assert_eq!(self.offences()[known..], [Offence::Block(rule)]);
    }

    #[track_caller]
    pub fn extend(&mut self, blocks: usize) {
        for _ in 0..blocks {
            self.accepts(self.next_block());
        }
    }

    /// The puppets make a TC, which they do not show yet.
    pub fn time_out(&mut self, view: u64) {
        self.tip.tc = Some(self.forge.tc(View(view), self.tip.qc.view(), Self::quorum()));
    }

    /// What the subject sent to the first puppet.
    pub fn heard(&self) -> impl Iterator<Item = &Sent> {
        self.sent.iter().filter(|sent| sent.from == self.subject && sent.to == 0)
    }

    pub fn has_voted_for(&self, block: BlockRef) -> bool {
        self.heard().any(|sent| sent.vote() == Some(block))
    }

    pub fn view(&self) -> u64 {
        self.status_of(self.subject).view.0
    }

    pub fn offences(&self) -> Vec<Offence> {
        let offence = |(_, event): &(Duration, Event)| match event {
            Event::BadMessage { offence, .. } => Some(*offence),
            _ => None,
        };
        self.events(self.subject).iter().filter_map(offence).collect()
    }
}

impl Deref for Stage {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl DerefMut for Stage {
    fn deref_mut(&mut self) -> &mut Run {
        &mut self.run
    }
}
