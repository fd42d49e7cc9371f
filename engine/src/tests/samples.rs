//! Messages and a proof of format 1. The blocks, batches, certificates and manifests in them are
//! stored too, so every later release must read them as this one does.

use std::collections::BTreeMap;

use std::time::Duration;

use crate::api::Offence;
use crate::chain::{Fact, Proof};
use crate::committee::Committee;
use crate::crypto::{Claim, Scheme, Statement, Verifier};
use crate::io::Message;
use crate::primitives::{Epoch, Transactions};
use crate::sim::{Setup, Signatures, Simulation, Tactic};

/// Each line is the name of a kind of message, or `Proof`, and its bytes in hex.
const SAMPLES: &str = include_str!("samples-1.txt");
const KINDS: usize = 25;

fn samples() -> BTreeMap<&'static str, Vec<u8>> {
    let lines = SAMPLES.lines().map(|line| line.split_once(' ').unwrap());
    lines.map(|(kind, bytes)| (kind, hex::decode(bytes).unwrap())).collect()
}

fn decode(frame: &[u8]) -> (Epoch, Message) {
    let (version, epoch, message): (u16, _, _) = borsh::from_slice(frame).unwrap();
    assert_eq!(version, 1);
    (epoch, message)
}

fn kind(message: &Message) -> String {
    format!("{message:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

fn first_committee() -> Committee {
    let (_, Message::Origin(spec)) = decode(&samples()["Origin"]) else { panic!("not an origin") };
    Committee::new(*spec).unwrap()
}

#[test]
fn every_kind_of_frame_reads_as_that_kind_and_is_written_back_the_same() {
    let mut frames = samples();
    frames.remove("Proof");
    assert_eq!(frames.len(), KINDS);
    for (name, frame) in frames {
        let (epoch, message) = decode(&frame);
        assert_eq!((kind(&message).as_str(), &message.to_frame(epoch)[2..]), (name, &frame[2..]));
        assert_eq!(Message::from_frame(message.lane(), &frame), Err(Offence::Malformed));
    }
}

/// So committee ids, block ids, batch digests and signed statements are all as they were.
#[test]
fn their_signatures_still_hold() {
    let (committee, samples) = (first_committee(), samples());
    let mut verifier = Verifier::new(committee.clone(), Scheme::Ed25519, None);
    let read = ["Proposal", "Batch", "NewView", "Evidence"].map(|name| decode(&samples[name]).1);
    let [
        Message::Proposal(proposal),
        Message::Batch(batch),
        Message::NewView(newview),
        Message::Evidence(evidence),
    ] = read
    else {
        panic!("not the kinds that they are named for")
    };
    let (signer, statement) =
        (committee.leader(proposal.block.view), Statement::Proposal(proposal.block.reference()));
    assert!(verifier.one(Claim { signer, statement, signature: proposal.signature }));
    assert!(verifier.batches([&*batch]) && evidence.verify(&committee));
    assert!(
        committee.indexes().any(|signer| verifier.one(Claim::newview(signer, &newview.signed)))
    );
    let proven = Proof::from_bytes(&samples["Proof"]).unwrap().verify(&committee).unwrap();
    assert!(matches!(proven.fact, Fact::Committed(_)) && proven.committee.epoch() == Epoch(1));
}

#[test]
#[ignore = "prints the samples for a new format; those of a released one must never change"]
fn print_samples() {
    let mut setup = Setup { signatures: Signatures::Real, ..Setup::equal(4) };
    setup.spec.timing.snapshot_interval = Duration::from_secs(4);
    setup.options.retain = Some(Duration::ZERO);
    let mut run = Simulation::new(setup).unwrap();
    let (sender, seen) = std::sync::mpsc::channel();
    run.filter = Some(Box::new(move |_, _, message| {
        sender.send(message.clone()).ok().map(|()| Duration::ZERO)
    }));
    run.corrupt(0, &[Tactic::DoubleProposals]);
    for second in 0..50 {
        match second {
            5 => {
                run.crash(2);
                run.start(2);
            }
            8 => run.crash(3),
            16 => run.name_committee(&[(0, 1), (1, 1), (2, 1), (3, 1)], |_| ()),
            30 => {
                run.wipe(3);
                run.set_file(3, run.committee().clone());
                run.start(3);
            }
            _ => {}
        }
        run.submit(1, Transactions::new([&[second; 5][..]]).unwrap());
        run.run_for(Duration::from_secs(1)).unwrap();
    }
    let mut lines = BTreeMap::new();
    for message in seen.try_iter() {
        lines.entry(kind(&message)).or_insert_with(|| message.to_frame(Epoch(0)).to_vec());
    }
    let height = run.status(1).unwrap().height;
    lines
        .insert("Proof".into(), run.proof(1, height, Epoch(0), false).unwrap().unwrap().to_bytes());
    lines.iter().for_each(|(kind, bytes)| println!("{kind} {}", hex::encode(bytes)));
}
