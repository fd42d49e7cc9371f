//! Frames of each wire version, and a proof. The blocks, batches, certificates and manifests in those
//! of version 1 are stored too, so every later release must read them as this one does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::api::{Lane, Offence};
use crate::chain::{CommitProof, Fact, Manifest, Proof};
use crate::committee::{Committee, CommitteeSpec};
use crate::crypto::{Claim, Scheme, Statement, Verifier};
use crate::io::{Message, NewViewMessage, Run};
use crate::primitives::{Epoch, Signature, Transactions, encode};
use crate::sim::{Setup, Signatures, Simulation, Tactic};
use crate::types::{Batch, Block, Evidence};

/// Each line is the name of a kind of message, or `Proof`, and its bytes in hex.
const SAMPLES: &str = include_str!("samples-1.txt");
/// The version, the epoch and the tag.
const HEAD: usize = 11;

fn samples() -> BTreeMap<&'static str, Vec<u8>> {
    read(SAMPLES)
}

fn read(text: &str) -> BTreeMap<&str, Vec<u8>> {
    let lines = text.lines().map(|line| line.split_once(' ').unwrap());
    lines.map(|(kind, bytes)| (kind, hex::decode(bytes).unwrap())).collect()
}

/// What a frame of this kind holds, which must be written back the same.
#[track_caller]
fn content<T: BorshDeserialize + BorshSerialize>(kind: &str) -> T {
    let bytes = &samples()[kind][HEAD..];
    let content = borsh::from_slice(bytes).unwrap();
    assert_eq!(encode(&content), bytes);
    content
}

fn kind(message: &Message) -> String {
    format!("{message:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

#[test]
fn a_frame_of_version_1_is_refused() {
    for (frame, lane) in samples().values().flat_map(|frame| Lane::ALL.map(|lane| (frame, lane))) {
        assert_eq!(Message::from_frame(lane, &frame.clone().into()), Err(Offence::Malformed));
    }
}

#[test]
fn a_frame_of_version_2_is_read_as_its_kind_and_written_back_the_same() {
    let mut frames = read(include_str!("samples-2.txt"));
    let proof = frames.remove("Proof").unwrap();
    assert_eq!(Proof::from_bytes(&proof).unwrap().to_bytes(), proof);
    for (name, frame) in frames {
        let on = |lane| Message::from_frame(lane, &frame.clone().into()).ok();
        let (epoch, message) = Lane::ALL.into_iter().find_map(on).expect(name);
        assert_eq!((&*kind(&message), &message.to_frame(epoch)[..]), (name, &frame[..]));
    }
}

/// So committee ids, block ids, batch digests and signed statements are all as they were.
#[test]
fn what_they_hold_reads_as_it_did_and_its_signatures_still_hold() {
    let committee = Committee::new(content::<CommitteeSpec>("Origin")).unwrap();
    let mut verifier = Verifier::new(committee.clone(), Scheme::Ed25519, None);
    let (block, signature): (Block, Signature) = content("Proposal");
    let (signer, statement) =
        (committee.leader(block.view), Statement::Proposal(block.reference()));
    assert!(verifier.one(Claim { signer, statement, signature }));
    assert!(verifier.batches([&content::<Batch>("Batch")]));
    assert!(content::<Evidence>("Evidence").verify(&committee));
    let newview = content::<NewViewMessage>("NewView").signed;
    assert!(committee.indexes().any(|signer| verifier.one(Claim::newview(signer, &newview))));
    let (_, Some((blocks, qc))) = content::<(u64, Option<Run>)>("Blocks") else { panic!("no run") };
    assert!(blocks.last().is_some_and(|last| last.reference() == qc.block) && verifier.qc(&qc));
    assert!(content::<CommitProof>("End").verify_end(&committee, Scheme::Ed25519).is_ok());
    assert!(content::<Arc<Manifest>>("Manifest").is_consistent());
    let proven = Proof::from_bytes(&samples()["Proof"]).unwrap().verify(&committee).unwrap();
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
