//! A shard's application and the layer's state, as the one application that the engine runs.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::application::{Records, ShardApplication, Stored};
use super::context::ShardContext;
use super::feed::Feed;
use super::inbox::Run;
use super::screen::{self, RELAYED, refusal};
use super::state::State;
use crate::shards::model::limits::RESERVED_KIND;
use crate::shards::model::{Charter, Genesis, Verified, joint_root, unpack};
use crate::{
    Application, Applied, BlockSummary, BoxError, Command, CommittedBlock, Committee, Context,
    Digest, Export, Gate, Height, Policy, Shard, Snapshots, Transaction, ValidatorIndex,
};

pub struct Wrapper<A> {
    pub application: A,
    pub feed: Feed,
    pub(super) state: State,
    last: (Height, Digest),
    verified: Verified,
}

impl<A: ShardApplication> Wrapper<A> {
    /// `shard` must be of the `genesis`, or have a `charter`.
    pub fn new(
        application: A,
        genesis: Genesis,
        (shard, charter): (Shard, Option<Arc<Charter>>),
        wake: Arc<dyn Fn(bool) + Send + Sync>,
    ) -> Result<Self, BoxError> {
        let Stored { height, root, records } = application.stored()?;
        let state = State::new(genesis, shard, charter);
        let (feed, last) = (Feed::new(&state, wake), Default::default());
        let mut wrapper = Self { application, feed, state, last, verified: Verified::default() };
        if height > Height(0) {
            wrapper.resume(height, root, wrapper.load(&records)?);
        }
        Ok(wrapper)
    }

    fn load(&self, records: &Records) -> io::Result<State> {
        State::load(self.state.genesis.clone(), self.state.shard, records)
    }

    fn resume(&mut self, height: Height, root: Digest, state: State) {
        self.state = state;
        self.feed.publish(&self.state);
        let layer = self.state.flush().1;
        self.reach(height, root, layer);
    }

    fn reach(&mut self, height: Height, root: Digest, layer: Digest) {
        self.feed.reach(height, (root, layer));
        self.last = (height, joint_root(root, layer));
    }

    /// Applies a block, whose `transactions` each come with the validator that took them.
    pub(super) fn run<'t>(
        &mut self,
        block: &BlockSummary,
        transactions: impl Iterator<Item = (ValidatorIndex, Transaction<'t>)>,
        engine: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let Self { application, state, verified, .. } = self;
        let context =
            ShardContext { state, engine, block, outbox_bytes: A::OUTBOX_BYTES, sent: None };
        let (mut run, mut replies) = (Run { application, context, verified }, BTreeMap::new());
        if run.context.state.own().stage.is_open() {
            run.application.begin(&mut run.context)?;
        }
        for (place, (author, transaction)) in transactions.enumerate() {
            if transaction.kind == RESERVED_KIND {
                unpack(transaction.bytes).map_or(Ok(()), |arrival| run.arrive(arrival, author))?;
                replies.insert(place, RELAYED.into());
                continue;
            }
            let reply = match refusal(run.context.state.own().stage) {
                Some(reason) => Some(reason.into()),
                None => run.application.apply(transaction, &mut run.context)?,
            };
            replies.extend(reply.map(|reply| (place, reply)));
        }
        run.hand_over()?;
        run.context.state.seal();
        run.settle();

        let state = &mut self.state;
        if let Some(Command::EndEpoch(next)) = block.commands.last() {
            state.own_mut().ends.push(block.height);
            state.promote(state.shard, Committee::new(*next.clone())?);
            let directory = state.directory();
            state.touched.extend(directory.others().chain(state.channels.keys().copied()));
        }
        state.seal();
        state.state_leaves(block.height);
        self.feed.publish(state);
        let (changes, layer) = state.flush();
        let root = self.application.commit(block.height, changes)?;
        self.reach(block.height, root, layer);
        Ok(Applied { root: self.last.1, replies })
    }
}

impl<A: ShardApplication> Application for Wrapper<A> {
    fn last_applied(&self) -> (Height, Digest) {
        self.last
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let transactions = block.batches.iter().flat_map(|batch| {
            batch.transactions().iter().map(|transaction| (batch.author(), transaction))
        });
        self.run(&block.summary, transactions, context)
    }

    fn flush(&mut self) -> Result<(), BoxError> {
        self.application.flush()
    }

    fn gate(&self) -> Option<Gate> {
        Some(screen::gate(self.application.gate(), self.feed.clone()))
    }

    fn policy(&self) -> Option<Arc<dyn Policy>> {
        Some(screen::policy(self.application.policy()?, self.feed.clone()))
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        self.application.snapshots().is_some().then_some(self)
    }
}

const NO_SNAPSHOTS: &str = "the application has ceased to take snapshots";

impl<A: ShardApplication> Snapshots for Wrapper<A> {
    fn export(&mut self) -> Result<Export, BoxError> {
        let own = self.application.snapshots().ok_or(NO_SNAPSHOTS)?.export()?;
        let state = self.state.clone();
        Ok(Box::new(move |mut out| {
            state.into_records().serialize(&mut out)?;
            own(out)
        }))
    }

    fn import(&mut self, height: Height, mut bytes: &mut dyn io::Read) -> Result<(), BoxError> {
        let records = Records::deserialize_reader(&mut bytes)?;
        let state = self.load(&records)?;
        let root =
            self.application.snapshots().ok_or(NO_SNAPSHOTS)?.import(height, bytes, records)?;
        self.resume(height, root, state);
        Ok(())
    }
}
