//! L1 to L8 against a model that follows the protocol's text, keeps every block, and shares no
//! code with the engine but the leader schedule.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::index;
use crate::chain::{Standing, Standings};
use crate::committee::{Committee, Suspension};
use crate::primitives::{Members, View};
use crate::sim::{Setup, Simulation};
use crate::types::{BlockContent, BlockRef, Certificates, Command};

struct ModelBlock {
    view: u64,
    is_direct: bool,
    commands: Vec<Command>,
    after: Vec<Standing>,
}

/// One chain, by height. Its last block is P.
struct Model<'a> {
    committee: Committee,
    chain: Vec<ModelBlock>,
    disputed: BTreeSet<u64>,
    /// A validator is listed once for each of its excuses in a row.
    excused: Vec<usize>,
    /// The corners of the rules that the cases have reached.
    reached: &'a mut BTreeSet<&'static str>,
}

impl Model<'_> {
    fn last(&self) -> &ModelBlock {
        self.chain.last().unwrap()
    }

    fn anchor(&self) -> usize {
        self.anchor_of(self.chain.len() - 1)
    }

    fn anchor_of(&self, height: usize) -> usize {
        (1..=height).rfind(|height| self.chain[*height].is_direct).map_or(0, |one| one - 1)
    }

    /// L8, for the views from P to `view`.
    fn dispute_up_to(&mut self, view: u64) {
        let (anchor, last) = (self.anchor(), self.chain.len() - 1);
        for (older, newer) in [(self.anchor_of(anchor), anchor), (anchor, last)] {
            let is_suspended =
                |height: usize, view| self.chain[height].after[self.leader(view)].suspended;
            let turns = (self.last().view + 1..=view)
                .filter(|view| is_suspended(older, *view) != is_suspended(newer, *view));
            let is_given = |view: &u64| !is_suspended(older, *view) && !is_suspended(newer, *view);
            let views: Vec<_> =
                turns.flat_map(|turn| turn..=(turn..).find(is_given).unwrap()).collect();
            self.disputed.extend(views);
        }
        for view in self.last().view + 1..=view {
            if self.disputed.contains(&view) && self.in_force()[self.leader(view)].suspended {
                self.disputed.insert(view + 1);
            }
        }
    }

    fn in_force(&self) -> &[Standing] {
        &self.chain[self.anchor()].after
    }

    fn leader(&self, view: u64) -> usize {
        self.committee.leader(View(view)).get()
    }

    fn is_under_third(&self, validators: &[usize]) -> bool {
        let all = &self.committee.spec().validators;
        let weight: u64 = validators.iter().map(|one| all[*one].weight.0).sum();
        3 * weight < all.iter().map(|one| one.weight.0).sum()
    }

    /// L6.
    fn view_after(&self, entry: u64) -> u64 {
        (entry + 1..).find(|view| !self.in_force()[self.leader(*view)].suspended).unwrap()
    }

    /// L5.
    fn due(&mut self) -> Vec<Command> {
        let (table, settings) = (self.in_force().to_vec(), self.committee.spec().suspension);
        let pending = self.chain[self.anchor() + 1..].iter().flat_map(|block| &block.commands);
        let named: Vec<_> = pending.map(|command| command.validator().unwrap().get()).collect();
        let those = |test: &dyn Fn(Standing) -> bool| -> Vec<usize> {
            (0..table.len()).filter(|one| !named.contains(one) && test(table[*one])).collect()
        };
        let threshold = |row: Standing| if row.debt > 0 { 1 } else { settings.suspend_after };
        let mut guilty = those(&|row| !row.suspended && row.missed >= threshold(row));
        guilty.sort_by(|one, other| table[*other].missed.cmp(&table[*one].missed));

        let mut resumed = those(&|row| row.suspended && row.missed == 0);
        let mut suspended = self.those_that_fit(&guilty, &resumed);
        if guilty.iter().any(|one| !suspended.contains(one) && self.is_under_third(&[*one])) {
            self.reached.insert("L5: passed over");
            resumed = those(&|row| row.suspended && row.debt - row.missed >= settings.resume_votes);
            suspended = self.those_that_fit(&guilty, &resumed);
            if resumed.iter().any(|one| table[*one].missed > 0) {
                self.reached.insert("L5: resumed early");
            }
        }
        let resumes = resumed.into_iter().map(index).map(Command::Resume);
        resumes.chain(suspended.into_iter().map(index).map(Command::Suspend)).collect()
    }

    fn those_that_fit(&self, guilty: &[usize], resumed: &[usize]) -> Vec<usize> {
        let after = &self.last().after;
        let staying =
            (0..after.len()).filter(|one| after[*one].suspended && !resumed.contains(one));
        let (staying, mut fitting): (Vec<_>, _) = (staying.collect(), Vec::new());
        for one in guilty {
            if self.is_under_third(&[&staying, &fitting, &[*one][..]].concat()) {
                fitting.push(*one);
            }
        }
        fitting
    }

    /// L1 to L4.
    fn append(&mut self, block: &BlockContent) {
        self.dispute_up_to(block.view.0);
        let (mut table, in_force) = (self.last().after.clone(), self.in_force().to_vec());
        let (settings, view) = (self.committee.spec().suspension, block.view.0);
        for dummy in self.last().view + 1..view {
            let leader = self.leader(dummy);
            let row = &mut table[leader];
            if row.suspended {
                if dummy > row.credited.0 + 1024 && row.missed < row.debt {
                    row.missed += 1;
                    self.reached.insert("L1: owes more again");
                }
            } else if in_force[leader].suspended {
                self.reached.insert("L1: its Resume is on the way");
            } else if self.disputed.contains(&dummy)
                && self.excused.iter().filter(|one| **one == leader).count() < 4
            {
                self.excused.push(leader);
                self.reached.insert("L8: in dispute");
            } else {
                (row.missed, row.clean) = (row.missed + 1, 0);
            }
        }
        let proposer = self.leader(view);
        let is_named =
            |one: usize| block.commands.iter().any(|it| it.validator() == Some(index(one)));
        self.excused.retain(|one| *one != proposer && !is_named(*one));
        let row = &mut table[proposer];
        row.clean += u32::from(!row.suspended);
        if row.clean == settings.forgive_after {
            let debt = if row.debt / 4 < settings.resume_votes { 0 } else { row.debt / 4 };
            (row.clean, row.missed, row.debt) = (0, row.missed.max(1) - 1, debt);
            self.reached.extend((debt > 0).then_some("L2: some debt is left"));
        }
        for (voter, vote) in &block.attendance {
            let row = &mut table[voter.get()];
            (row.missed, row.credited) = (row.missed.max(1) - 1, vote.block.view);
        }
        for command in &block.commands {
            let row = &mut table[command.validator().unwrap().get()];
            (row.suspended, row.missed, row.clean) = (matches!(command, Command::Suspend(_)), 0, 0);
            if row.suspended {
                row.debt = (4 * row.debt).max(settings.resume_votes).min(settings.max_resume_votes);
                (row.missed, row.credited) = (row.debt, block.view);
            }
        }
        let (is_direct, commands) = (block.certificates.tc.is_none(), block.commands.clone());
        self.chain.push(ModelBlock { view, is_direct, commands, after: table });
    }
}

/// A stretch of the chain. The sets are bit masks of validators.
#[derive(Clone, Debug)]
struct Phase {
    /// Views at its start in which nothing is certified.
    outage: u64,
    blocks: usize,
    not_proposing: u8,
    voting: u8,
    /// By how many views attendance votes trail their block.
    vote_age: u64,
}

fn phase() -> impl Strategy<Value = Phase> {
    let outage = prop_oneof![12 => Just(0), 2 => 1..12u64, 1 => 1000..1060u64];
    (outage, 1..40usize, any::<[u8; 3]>(), 1..4u64).prop_map(|(outage, blocks, masks, vote_age)| {
        Phase { outage, blocks, not_proposing: masks[0] & masks[1], voting: masks[2], vote_age }
    })
}

fn compare(setup: Setup, phases: &[Phase], reached: &mut BTreeSet<&'static str>) {
    let mut forge = Simulation::new(setup).unwrap().forge;
    let committee = forge.committee.clone();
    let after = vec![Standing::default(); committee.size()];
    let genesis = ModelBlock { view: 0, is_direct: true, commands: Vec::new(), after };
    let mut model = Model {
        committee: committee.clone(),
        chain: vec![genesis],
        disputed: BTreeSet::new(),
        excused: Vec::new(),
        reached,
    };
    let mut qc = forge.genesis().qc;

    for (phase, number) in phases.iter().flat_map(|one| (0..one.blocks).map(move |n| (one, n))) {
        let mut entry = qc.view().0 + if number == 0 { phase.outage } else { 0 };
        for _ in 0..committee.size() {
            if phase.not_proposing >> model.leader(model.view_after(entry)) & 1 == 1 {
                entry = model.view_after(entry);
            }
        }
        // The standings read no signature, so the certificates need none.
        let tc =
            (entry > qc.view().0).then(|| forge.tc(View(entry), qc.view(), Members::default()));
        let view = View(model.view_after(entry));
        let voted = BlockRef { view: View(view.0.saturating_sub(phase.vote_age)), ..qc.block };
        let attending = model.last().after.iter().enumerate().filter(|(voter, row)| {
            row.suspended && row.credited < voted.view && phase.voting >> voter & 1 == 1
        });
        let block = BlockContent {
            view,
            attendance: attending.map(|(v, _)| (index(v), forge.vote(index(v), voted))).collect(),
            commands: model.due(),
            standings: Standings(model.in_force().to_vec()).digest(),
            ..forge.child(&Certificates { qc: qc.clone(), tc }).unwrap()
        };
        assert_eq!(forge.state(&qc.block).unwrap().check_child(&committee, &block), Ok(()));

        model.append(&block);
        let reference = forge.proposal(block).block.reference();
        qc = forge.qc(reference, Members::default());
        let state = forge.state(&reference).unwrap();
        assert_eq!(state.after.0, model.last().after);
        assert_eq!(state.in_force.0, model.in_force());
        let suspended = (0..committee.size()).filter(|one| state.after.0[*one].suspended);
        assert!(model.is_under_third(&suspended.collect::<Vec<_>>()));
    }
}

#[test]
fn the_engine_keeps_the_standings_that_the_rules_describe() {
    let weights = prop_oneof![vec(Just(1u64), 1..=8), vec(1..6u64, 1..=8)];
    let cases = (weights, (1..4u32, 1..5u32, 0..70u32, 1..6u32), vec(phase(), 1..12));
    let reached = RefCell::new(BTreeSet::new());
    // A fixed seed, so that every corner is sure to be reached.
    let config = Config { failure_persistence: None, cases: 512, ..Config::default() };
    let rng = TestRng::deterministic_rng(RngAlgorithm::default());
    let outcome =
        TestRunner::new_with_rng(config, rng).run(&cases, |(weights, numbers, phases)| {
            let (suspend_after, resume_votes, more, forgive_after) = numbers;
            let max_resume_votes = resume_votes + more;
            let mut setup = Setup::weighted(weights);
            setup.spec.suspension = Suspension {
                enabled: true,
                suspend_after,
                resume_votes,
                max_resume_votes,
                forgive_after,
            };
            compare(setup, &phases, &mut reached.borrow_mut());
            Ok(())
        });
    outcome.unwrap();
    assert_eq!(reached.borrow().len(), 6, "{reached:?}");
}
