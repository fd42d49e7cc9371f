//! How long each honest author waits for a block to name its next batch.

use std::collections::BTreeMap;

use super::run::Run;
use crate::api::Application;
use crate::sim::monitor::{Property, Verdict, require};
use crate::types::Position;

/// The blocks that can be proposed while a batch is streamed, reported and committed.
const BLOCKS_ON_THE_WAY: usize = 8;

/// For each host whose batch waits, the batch's position and how long the chain was by then.
pub(super) type Waits = BTreeMap<usize, (Position, usize)>;

impl<A: Application> Run<'_, A> {
    /// Once a quorum has a batch, each other author gets at most one honest leader's block before it.
    pub(super) fn check_turns(&self, live: &[usize], waits: &mut Waits) -> Verdict {
        let (simulation, committee) = (&self.simulation, self.simulation.committee());
        let next = &simulation.chain.last().expect("the hosts are in step").state.next_batches;
        live.iter().try_for_each(|host| {
            let replica = simulation.hosts[*host].replica.as_ref().expect("the host is live");
            let next = simulation.index_of(*host).map(|me| next[me.get()]);
            let Some(next) = next.filter(|next| *next < replica.own_end()) else { return Ok(()) };
            let wait = waits.entry(*host).or_insert((next, simulation.chain().len()));
            if wait.0 != next {
                *wait = (next, simulation.chain().len());
            }
            let passed_over = simulation.chain()[wait.1..].iter().filter(|block| {
                block.transactions > 0 && !self.is_faulty(committee, block.proposer, &[])
            });
            let count = passed_over.count();
            require(count <= committee.size() + BLOCKS_ON_THE_WAY, Property::EvenTurns, || {
                format!("{count} blocks have passed over the batch {next:?} of host {host}")
            })
        })
    }
}
