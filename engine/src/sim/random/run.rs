//! A run in progress, and its clients.

use super::plan::Plan;
use crate::api::Application;
use crate::primitives::Transactions;
use crate::sim::simulation::Simulation;

/// The monitors follow each transaction, which makes many small ones dear.
const MOST_IN_BULK: usize = 16;

pub(super) struct Run<'a, A> {
    pub simulation: Simulation<A>,
    pub plan: Plan,
    pub transaction: &'a dyn Fn(u64) -> Vec<u8>,
    /// Makes the transactions that fill thin links.
    pub bulk: &'a dyn Fn(u64) -> Vec<u8>,
}

impl<A: Application> Run<'_, A> {
    /// Whether `host` is a validator that is honest, keeps its disk and is up in the calm.
    pub fn is_sound(&self, host: usize) -> bool {
        let Self { simulation, plan, .. } = self;
        simulation.is_honest(host)
            && !plan.dead.contains(&host)
            && !plan.amnesiac.contains(&host)
            && simulation.index_of(host).is_some()
    }

    /// Now and then gives a few transactions to some host.
    pub fn offer_load(&mut self) {
        let simulation = &mut self.simulation;
        while simulation.chance(self.plan.load) {
            let host = simulation.any_host();
            let count = simulation.rng.u8(1..4);
            let items: Vec<_> =
                (0..count).map(|_| (self.transaction)(simulation.rng.u64(..))).collect();
            if simulation.chance(0.1) {
                simulation.barrier(host);
            } else if let Ok(transactions) = Transactions::new(items.iter().map(Vec::as_slice)) {
                simulation.submit(host, transactions);
            }
        }
    }

    /// Gives `host` about `bytes` in one submission, or less if the transactions are small.
    pub fn offer_bulk(&mut self, host: usize, bytes: usize) {
        let (mut items, mut total) = (Vec::new(), 0);
        while total < bytes && items.len() < MOST_IN_BULK {
            let item = (self.bulk)(self.simulation.rng.u64(..));
            total += item.len();
            items.push(item);
        }
        if let Ok(transactions) = Transactions::new(items.iter().map(Vec::as_slice)) {
            self.simulation.submit(host, transactions);
        }
    }
}
