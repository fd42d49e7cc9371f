mod carrying;
mod costs;
mod payload;
mod streams;
mod submissions;

use std::sync::Arc;

use super::{Mempool, Pool};
use crate::api::{Policy, SubmitError};
use crate::chain::ChainState;
use crate::io::{Held, Message};
use crate::parts::common::{Allowance, Io, Notary};
use crate::primitives::{Members, Transactions};
use crate::tests::fixture::{Fixture, ME, Outputs, at, index, new_record, result};
use crate::types::{Batch, BatchRef, Position};

struct Subject {
    f: Fixture,
    io: Io,
    notary: Notary,
    mempool: Mempool,
    /// Its own batches, by sequence number.
    own: Vec<BatchRef>,
}

impl Subject {
    fn new() -> Self {
        Self::of(Fixture::new(ME))
    }

    fn of(f: Fixture) -> Self {
        Self::under(f, None)
    }

    fn under(f: Fixture, policy: Option<Arc<dyn Policy>>) -> Self {
        let pool = Pool::new(f.committee().clone(), f.config.me, &f.tree.root().next_batches);
        let mempool = Mempool::new(f.config.clone(), pool, policy);
        Self { io: f.io(), notary: f.notary(new_record()), mempool, own: Vec::new(), f }
    }

    fn at(&mut self, millis: u64) -> &mut Self {
        self.io.clock.begin_step(at(millis));
        self
    }

    /// Submits one transaction, and gives the refusal if there is one.
    fn submit(&mut self, bytes: usize) -> Option<SubmitError> {
        let transactions = Transactions::new([&vec![7; bytes][..]]).unwrap();
        self.mempool.submit(0, transactions, &self.f.links, &mut self.io);
        self.f.take(&mut self.io).answers.pop().map(|(_, answer)| answer.unwrap_err())
    }

    /// Seals and syncs what is due, and then streams.
    fn step(&mut self) -> Outputs {
        let Self { f, io, notary, mempool, own } = self;
        mempool.seal(|| f.config.others, (notary, &f.tree), (&f.links, false), io).unwrap();
        for held in f.take(io).held {
            let Held::Batch(batch) = held else { panic!("{held:?}") };
            own.push(batch.reference);
            mempool.on_own_batch(batch);
        }
        mempool.stream(f.chain(), io);
        f.take(io)
    }

    /// Makes a batch of one transaction, and tells who is sent which batches.
    fn author(&mut self, bytes: usize) -> Vec<(usize, u64)> {
        assert_eq!(self.submit(bytes), None);
        self.streamed()
    }

    /// Each peer and the sequence number of each batch that it is sent in a step.
    fn streamed(&mut self) -> Vec<(usize, u64)> {
        let pairs = |(to, message): (Members, _)| {
            let Message::Batch(batch) = message else { panic!("{message:?}") };
            to.iter().map(move |peer| (peer.get(), batch.reference.position.sequence))
        };
        self.step().sent.into_iter().flat_map(pairs).collect()
    }

    fn report(&mut self, peers: impl IntoIterator<Item = usize>, batch: BatchRef) {
        for peer in peers {
            self.mempool.on_report(index(peer), &[batch.id()], self.io.now());
        }
    }

    fn batch(&self, author: usize, sequence: u64, bytes: usize) -> Arc<Batch> {
        self.f.forge.batch(index(author), position(sequence), &vec![7; bytes])
    }

    /// Takes a batch from its author's stream, and tells whether it is kept.
    fn receive(&mut self, batch: &Arc<Batch>) -> bool {
        self.mempool.on_batch(batch.author(), batch.clone()).unwrap();
        self.mempool.admit(|_| false, &mut self.io);
        self.mempool.holds(&batch.reference)
    }

    /// The authors and sequence numbers of the payload of a first block.
    fn chosen(&self) -> Vec<(usize, u64)> {
        self.chosen_after(self.f.tree.root())
    }

    fn chosen_after(&self, parent: &ChainState) -> Vec<(usize, u64)> {
        let Self { f, io, mempool, .. } = self;
        let payload = mempool.choose(parent, &result(0), &f.links, None, io.now());
        payload.iter().map(|batch| (batch.author.get(), batch.position.sequence)).collect()
    }
}

fn position(sequence: u64) -> Position {
    Position { incarnation: 0, sequence }
}

#[test]
fn a_small_allowance_keeps_fewer_batches_of_each_author_and_counts_them() {
    const BYTES: usize = 400 << 10;
    let kept = [Allowance::MOST, Allowance::of(6 << 20), Allowance::of(0)].map(|allowance| {
        let mut s = Subject::new();
        s.io.allowance = allowance;
        let theirs = (0..100).filter(|sequence| s.receive(&s.batch(0, *sequence, BYTES))).count();
        (0..30).for_each(|_| _ = (s.submit(BYTES), s.step()));
        let own: usize = s.own.iter().map(|batch| batch.count as usize).sum();
        assert_eq!(s.mempool.held_bytes() / BYTES, theirs + own);
        (theirs, own)
    });
    assert_eq!(kept, [(82, 22), (6, 2), (3, 1)]);
}
