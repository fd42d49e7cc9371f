//! Prints what one block costs in committees of several sizes, with real signatures.

use std::error::Error;
use std::time::{Duration, Instant};

use rota_engine::Transactions;
use rota_engine::sim::{Setup, Signatures, Simulation};

fn main() -> Result<(), Box<dyn Error>> {
    println!("validators  messages  bytes  milliseconds    (for each block and each validator)");
    for (validators, blocks) in [(4, 400), (16, 60), (64, 10), (256, 3)] {
        let mut simulation =
            Simulation::new(Setup { signatures: Signatures::Real, ..Setup::equal(validators) })?;
        commit(&mut simulation, 2)?;
        let (before, start) = (simulation.traffic(), Instant::now());
        commit(&mut simulation, blocks)?;
        let (after, share) = (simulation.traffic(), (blocks * validators) as f64);
        println!(
            "{validators:10}  {:8.1}  {:5.0}  {:12.2}",
            (after.messages - before.messages) as f64 / share,
            (after.bytes - before.bytes) as f64 / share,
            start.elapsed().as_secs_f64() * 1e3 / share,
        );
    }
    Ok(())
}

/// One small transaction for each block keeps the leaders from idling.
fn commit(simulation: &mut Simulation, blocks: usize) -> Result<(), Box<dyn Error>> {
    let height = simulation.chain().len() + blocks;
    while simulation.chain().len() < height {
        simulation.submit(0, Transactions::new([&[0][..]])?);
        simulation.run_for(Duration::from_millis(50))?;
    }
    Ok(())
}
