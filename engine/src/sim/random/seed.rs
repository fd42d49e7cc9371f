//! Makes the run that a seed stands for, and tells how to replay one that fails.

use std::fmt;

use super::plan::Plan;
use super::report::RunReport;
use super::run::Run;
use crate::api::Application;
use crate::sim::hasher::Hasher;
use crate::sim::monitor::Violation;
use crate::sim::signing::Signatures;
use crate::sim::simulation::Simulation;

/// How many lines of its trace a failure shows.
const SHOWN_LINES: usize = 60;

/// A run in which the committee, its settings, its faulty members and every fault follow from
/// the seed alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct RandomRun {
    /// Decides everything.
    pub seed: u64,
    /// The size of the committee, in place of the one from 1 to 31 that the seed picks.
    pub validators: Option<usize>,
}

/// A run that broke a promise. It displays the end of its trace and how to replay it.
#[derive(Clone)]
pub struct Failure {
    /// Which run.
    pub run: RandomRun,
    /// What it broke.
    pub violation: Violation,
    /// All that happened.
    pub trace: Vec<String>,
}

impl RandomRun {
    /// The run for `seed`.
    pub fn new(seed: u64) -> Self {
        Self { seed, validators: None }
    }

    /// Runs it with a [`Hasher`] on every host.
    ///
    /// # Errors
    /// The first promise that it breaks.
    pub fn run(self) -> Result<RunReport, Failure> {
        // From 512 bytes to 4 KiB.
        let bulk = |random: u64| random.to_le_bytes().repeat(64 << (random % 4));
        self.run_on(Hasher::default, None, &|random| random.to_le_bytes().to_vec(), &bulk)
    }

    /// Runs it with an application of the caller's. `transaction` makes one of at most 64 bytes
    /// or so from a random number; longer ones are refused in the runs that have small limits.
    /// An application that is not deterministic, or that fails, breaks a promise too, and
    /// [`Violation::culprit`] tells that from a fault of the engine's. Signatures are real.
    ///
    /// # Errors
    /// The first promise that it breaks.
    pub fn run_with<A: Application>(
        self,
        new_application: impl Fn() -> A + Clone + 'static,
        transaction: impl Fn(u64) -> Vec<u8>,
    ) -> Result<RunReport, Failure> {
        self.run_on(new_application, Some(Signatures::Real), &transaction, &transaction)
    }

    /// Without `signatures`, the seed picks them.
    pub(crate) fn run_on<A: Application>(
        self,
        new_application: impl Fn() -> A + Clone + 'static,
        signatures: Option<Signatures>,
        transaction: &dyn Fn(u64) -> Vec<u8>,
        bulk: &dyn Fn(u64) -> Vec<u8>,
    ) -> Result<RunReport, Failure> {
        let attempt = |trace| {
            let (plan, mut setup) = Plan::draw(self.seed, self.validators);
            setup.trace = trace;
            setup.signatures = signatures.unwrap_or(setup.signatures);
            setup.options.retain.take_if(|_| new_application().snapshots().is_none());
            let simulation = Simulation::signing_as_set(setup, new_application.clone());
            let simulation = simulation.expect("a plan's committee is valid");
            let mut run = Run { simulation, plan, transaction, bulk };
            let outcome = run.play();
            (outcome, run.simulation.trace().to_vec())
        };
        // A trace is slow to keep, so only a run that failed is made again with one.
        attempt(false).0.map_err(|violation| Failure {
            run: self,
            violation,
            trace: attempt(true).1,
        })
    }
}

impl<A: Application> Run<'_, A> {
    fn play(&mut self) -> Result<RunReport, Violation> {
        let thin = self.plan.thin;
        thin.into_iter().for_each(|thin| self.limit_links(thin));
        self.storm()?;
        self.miss_snapshots()?;
        let (live, recovery) = self.calm()?;
        self.watch_pruning(&live)?;
        thin.map_or(Ok(()), |thin| self.overload(thin, &live))?;
        self.plan.mistake.map_or(Ok(()), |mistake| self.make_mistake(mistake, &live))?;
        Ok(self.report(recovery))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in &self.trace[self.trace.len().saturating_sub(SHOWN_LINES)..] {
            writeln!(f, "{line}")?;
        }
        let RandomRun { seed, validators } = self.run;
        let size = validators.map(|size| format!(" --validators {size}")).unwrap_or_default();
        writeln!(f, "seed {seed}: {}", self.violation)?;
        write!(
            f,
            "replay: the same call again, or with the simulator's own application\n  cargo run -p rota-engine --features sim --example simulate -- --seed {seed}{size}"
        )
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Failure {}
