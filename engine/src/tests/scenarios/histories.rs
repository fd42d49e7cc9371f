//! S7: a node that meets another history names the fork, and keeps nothing of that history.

use std::sync::Arc;

use super::{Run, index, members, ms};
use crate::api::Event;
use crate::chain::CommitProof;
use crate::io::Message;
use crate::primitives::{Digest, Epoch, Height, View};
use crate::sim::Setup;
use crate::types::{Block, BlockContent, BlockRef, Certificates, Command};

/// A committee at block 20, whose host 3 has another history that hosts 0 and 1 have forgotten signing.
/// It is frozen, and says only what a node with that history would.
struct Stranger {
    run: Run,
    blocks: Vec<Arc<Block>>,
    tip: Certificates,
}

impl Stranger {
    /// Its history leaves the committee's after block 5, and has `length` blocks from there.
    fn new(length: usize) -> Self {
        let mut run = Run::loaded(Setup::equal(4));
        run.corrupt(3, &[]);
        for host in 0..2 {
            let disk = run.backup(host);
            run.restore(host, disk);
            run.start(host);
        }
        run.commit(20);
        run.freeze(3, ms(1 << 30));
        let common = &run.chain()[4];
        let common = BlockRef { height: common.height, view: common.view, id: common.id };
        let mut stranger = Self { tip: certify(&run, common), run, blocks: Vec::new() };
        for _ in 0..length {
            let content = stranger.run.forge.child(&stranger.tip).unwrap();
            let block = stranger.run.forge.proposal(content).block;
            stranger.tip = certify(&stranger.run, block.reference());
            stranger.blocks.push(block);
        }
        stranger
    }

    /// Shows `message` to the others, and answers their questions once they could have timed out.
    /// Gives why the first of them stopped.
    fn show(&mut self, message: &Message) -> String {
        let run = &mut self.run;
        run.load = None;
        run.transmit(3, members(0..3), message);
        if let Err(violation) = run.run_for(ms(5000)) {
            return violation.detail;
        }
        run.pass(ms(1));
        let asked = run.sent.iter().rev().find_map(|sent| match sent.message {
            Message::GetBranch(block) if (sent.from, sent.to) == (0, 3) => Some(block),
            _ => None,
        });
        let above = self.blocks.iter().filter(|block| block.height() > asked.unwrap().height);
        let blocks: Vec<_> = above.take(4).cloned().collect();
        run.forge.select(Epoch(0));
        let qc = certify(run, blocks[3].reference()).qc;
        run.transmit(3, members([0]), &Message::Blocks { request: 0, run: Some((blocks, qc)) });
        run.run_for(ms(100)).unwrap_err().detail
    }

    /// Without it the others go on where they were, with no wait and no override.
    fn leave(mut self) {
        let run = &mut self.run;
        (0..4).for_each(|host| run.crash(host));
        run.forget_violation();
        (0..3).for_each(|host| run.start(host));
        run.commit(10);
        assert!(run.status_of(0).view < View(50) && run.committee().epoch() == Epoch(0));
        assert!((0..3).all(|host| run.count(host, |event| *event == Event::SigningResumed) == 0));
    }
}

fn certify(run: &Run, block: BlockRef) -> Certificates {
    Certificates { qc: run.forge.qc(block, members([0, 1, 3])), tc: None }
}

#[test]
fn a_longer_history_is_named_as_a_fork_and_leaves_no_trace() {
    let mut stranger = Stranger::new(100);
    let error = stranger.show(&Message::Certificates { highest: stranger.tip.clone(), ask: true });
    let height = stranger.run.chain().len();
    assert!(error.contains(&format!("the chain forks at height {height} or below")), "{error}");
    stranger.leave();
}

#[test]
fn so_is_a_shorter_one_that_has_got_to_a_later_view() {
    let mut stranger = Stranger::new(0);
    let block = BlockRef { height: Height(7), view: View(100), id: Digest([1; 32]) };
    let highest = certify(&stranger.run, block);
    let error = stranger.show(&Message::Certificates { highest, ask: true });
    assert!(error.contains("the chain forks at height 7 or below"), "{error}");
    stranger.leave();
}

#[test]
fn and_one_that_has_ended_the_epoch_whether_it_is_longer_or_shorter() {
    for length in [100, 2] {
        let mut stranger = Stranger::new(length);
        let run = &stranger.run;
        let (content, mut next) =
            (run.forge.child(&stranger.tip).unwrap(), run.committee().spec().clone());
        next.epoch = Epoch(1);
        let commands = vec![Command::EndEpoch(Box::new(next))];
        let end = Block::new(BlockContent { commands, ..content.clone() });
        let (view, certificates) = (end.view.next(), certify(run, end.reference()));
        let child = Block::new(BlockContent { view, certificates, past_end: true, ..content });
        let (headers, qc) =
            (vec![end.header(), child.header()], certify(run, child.reference()).qc);
        let error = stranger.show(&Message::End(Arc::new(CommitProof { headers, qc })));
        assert!(error.contains("the chain forks at height"), "{error}");
        stranger.leave();
    }
}

#[test]
fn a_peer_answers_with_its_branch_only_if_that_differs() {
    let mut run = Run::loaded(Setup::equal(4));
    run.faulty.insert(index(3));
    run.commit(20);
    let common = &run.chain()[4];
    let same = BlockRef { height: common.height, view: common.view, id: common.id };
    let other = BlockRef { id: Digest([1; 32]), ..same };
    for (block, expected) in
        [(same, 0..0), (other, 6..10), (BlockRef { height: Height(u64::MAX), ..same }, 0..0)]
    {
        run.sent.clear();
        run.transmit(3, members([0]), &Message::GetBranch(block));
        run.pass(ms(30));
        let answer = run.sent.iter().find_map(|sent| match &sent.message {
            Message::Blocks { run, .. } => Some(run.iter().flat_map(|(blocks, _)| blocks)),
            _ => None,
        });
        assert!(answer.unwrap().map(|block| block.height().0).eq(expected));
    }
}
