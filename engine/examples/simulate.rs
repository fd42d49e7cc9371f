//! Runs the simulator's random runs: one with its whole trace, or many.

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use clap::Parser;
use rota_engine::sim::{Hasher, RandomRun};
use rota_engine::{
    Application, Applied, BoxError, CommittedBlock, Context, Digest, Height, Snapshots,
};

#[derive(Parser)]
struct Options {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run. A single run that fails prints its whole trace.
    #[arg(long, default_value_t = 1)]
    count: u64,
    /// The size of every committee, in place of what each seed picks.
    #[arg(long)]
    validators: Option<usize>,
    /// How many runs go on at once.
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Prints a hash of the blocks that each run applied, to compare two versions of the engine.
    #[arg(long)]
    chains: bool,
}

/// Folds the id of every block that any host applies into one hash.
struct Recorder(Hasher, Arc<Mutex<Digest>>);

impl Application for Recorder {
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let mut hash = self.1.lock().expect("a run has one thread");
        *hash = Digest::of("applied", &(*hash, block.summary.id));
        self.0.apply(block, context)
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        self.0.snapshots()
    }
}

fn main() -> ExitCode {
    let Options { seed: first, count, validators, threads, chains } = Options::parse();
    let [started, failed, blocks, suspensions] = [0; 4].map(AtomicU64::new);
    let add = |total: &AtomicU64, more: usize| total.fetch_add(more as u64, Ordering::Relaxed);
    let work = || {
        let seeds = std::iter::repeat_with(|| add(&started, 1)).take_while(|done| *done < count);
        for seed in seeds.map(|done| first + done) {
            let hash = Arc::new(Mutex::new(Digest::default()));
            let shared = hash.clone();
            let recorder = move || Recorder(Hasher::default(), shared.clone());
            let run = RandomRun { seed, validators };
            let outcome = match chains {
                true => run.run_with(recorder, |random| random.to_le_bytes().to_vec()),
                false => run.run(),
            };
            match outcome {
                Ok(report) => {
                    if chains {
                        println!("seed {seed}: {}", hash.lock().expect("the run is over"));
                    }
                    add(&blocks, report.blocks);
                    add(&suspensions, report.suspensions);
                }
                Err(failure) => {
                    add(&failed, 1);
                    if count == 1 {
                        failure.trace.iter().for_each(|line| println!("{line}"));
                    }
                    println!("seed {seed}: {}", failure.violation);
                }
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    let [failed, blocks, suspensions] = [failed, blocks, suspensions].map(AtomicU64::into_inner);
    println!("{count} runs, {failed} failed; {blocks} blocks and {suspensions} suspensions");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
