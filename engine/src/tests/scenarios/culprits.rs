//! An embedder's application under the simulator: what it is shown, and who is blamed for a failure.

use std::sync::Arc;

use super::policies::outcomes;
use super::{Run, ms, transactions};
use crate::api::{Application, Applied, CommittedBlock, Context, Gate, SubmitError};
use crate::chain::Proof;
use crate::committee::CommitteeSpec;
use crate::primitives::{
    BoxError, Digest, Epoch, Height, SecretKey, Signer, Transactions, Weight, encode,
};
use crate::sim::{Culprit, Hasher, RandomRun, Setup, Simulation, Violation};

type Act = fn(&CommittedBlock, &mut Context<'_>, &mut Applied) -> Result<(), BoxError>;

/// Does something more with each block, and refuses transactions of three bytes.
struct Scripted(Hasher, Act);

impl Application for Scripted {
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let mut applied = self.0.apply(block, context)?;
        self.1(block, context, &mut applied).map(|()| applied)
    }

    fn gate(&self) -> Option<Gate> {
        Some(Arc::new(|one| if one.bytes.len() == 3 { Err("not three".into()) } else { Ok(()) }))
    }
}

fn name(context: &mut Context<'_>, change: impl FnOnce(&mut CommitteeSpec)) {
    let mut spec = context.committee().spec().clone();
    spec.epoch.0 += 1;
    change(&mut spec);
    context.name_next_committee(spec).ok();
}

fn random(seed: u64, act: Act) -> Result<u64, Violation> {
    let (new, transaction) = (move || Scripted(Hasher::default(), act), |one| encode(&one));
    let run = RandomRun { seed, validators: Some(4) }.run_on(new, None, &transaction, &transaction);
    run.map(|report| report.epochs).map_err(|failure| failure.violation)
}

#[track_caller]
fn first_failure(act: Act) -> Violation {
    (0..20).find_map(|seed| random(seed, act).err()).expect("every run passed")
}

#[test]
fn the_gate_is_called_and_a_proof_verifies_in_the_application() {
    let verify: Act = |block, context, applied| {
        for (place, one) in block.transactions().enumerate() {
            let proof: Proof = borsh::from_slice(one.bytes)?;
            proof.verify(context.committee())?;
            applied.replies.insert(place, "proven".into());
        }
        Ok(())
    };
    let setup = Setup { followers: 1, ..Setup::equal(4) };
    let simulation =
        Simulation::with_application(setup, move || Scripted(Hasher::default(), verify));
    let mut run = Run::of(simulation.unwrap());
    let refused = [0, 4].map(|host| run.submit(host, transactions(1, 3)));
    let refusal = Err(SubmitError::Refused { place: 0, reason: "not three".into() });
    assert_eq!(outcomes(&mut run, &refused), [refusal.clone(), refusal]);

    run.commit(1);
    let proof = encode(&run.proof(0, Height(1), Epoch(0), false).unwrap().unwrap());
    let one = run.submit(1, Transactions::new([&proof[..]]).unwrap());
    assert_eq!(outcomes(&mut run, &[one])[0].as_ref().unwrap().replies[&0], "proven");
}

#[test]
fn random_runs_follow_an_application_that_changes_the_committee_by_itself() {
    let restake: Act = |block, context, _| {
        if block.transactions().any(|one| one.bytes[0] < 16) {
            name(context, |spec| spec.validators.rotate_left(1));
        }
        Ok(())
    };
    let epochs: u64 = (0..8).map(|seed| random(seed, restake).unwrap()).sum();
    assert!(epochs >= 8, "{epochs}");
}

#[test]
fn an_application_that_fails_or_differs_is_at_fault() {
    let failed = first_failure(|block, _, _| match block.summary.transactions {
        0 => Ok(()),
        _ => Err("no such account".into()),
    });
    assert!(failed.culprit == Culprit::Application && failed.detail.contains("no such account"));
    assert!(failed.to_string().contains("the application is at fault"));
    let panicked = first_failure(|_, _, _| panic!("no such index"));
    assert!(panicked.culprit == Culprit::Application && panicked.detail.contains("no such index"));
    let differs = first_failure(|block, _, applied| {
        applied.root = Digest::of("local", &(applied.root, block.local.len() as u64));
        Ok(())
    });
    assert_eq!(differs.culprit, Culprit::Application, "{differs}");
}

#[test]
fn an_application_awaits_in_a_runtime_that_the_test_has_entered() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    let _inside = runtime.enter();
    let awaits: Act =
        |_, _, _| Ok(tokio::runtime::Handle::current().block_on(tokio::spawn(async {}))?);
    random(0, awaits).unwrap();
}

#[test]
fn the_settings_are_at_fault_if_a_named_committee_cannot_run_on_the_hosts() {
    let unknown = first_failure(|_, context, _| {
        name(context, |spec| spec.validators[0].key = SecretKey::from_seed([9; 32]).public_key());
        Ok(())
    });
    assert!(unknown.culprit == Culprit::Settings && unknown.detail.contains("no host has"));

    let lopsided = first_failure(|block, context, _| {
        if block.summary.epoch == Epoch(0) {
            name(context, |spec| {
                spec.validators[1..].iter_mut().for_each(|one| one.weight = Weight(99))
            });
        }
        Ok(())
    });
    assert_eq!(lopsided.culprit, Culprit::Settings, "{lopsided}");
    assert!(lopsided.detail.contains("a third or more of the weight of epoch 1"), "{lopsided}");
}

#[test]
fn hosts_that_never_get_in_step_say_why() {
    let restless = first_failure(|_, context, _| {
        name(context, |_| ());
        Ok(())
    });
    assert_eq!(restless.culprit, Culprit::Settings, "{restless}");
    assert!(restless.detail.contains("never get in step: the committee has changed"), "{restless}");
}

#[test]
fn anything_else_is_the_engines_fault() {
    let mut simulation = Simulation::new(Setup::equal(4)).unwrap();
    // No honest validator sends this, and the simulator has not been told that host 0 is faulty.
    let message = crate::io::Message::Batch(simulation.forge.batch(
        super::index(1),
        Default::default(),
        b"x",
    ));
    simulation.run_for(ms(100)).unwrap();
    simulation.transmit(0, super::members([2]), &message);
    assert_eq!(simulation.run_for(ms(100)).unwrap_err().culprit, Culprit::Engine);
}
