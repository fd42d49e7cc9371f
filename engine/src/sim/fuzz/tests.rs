//! Runs the fuzzers' entry points on fixed inputs, and checks that they still reach something.

use super::{Decoder, replica};
use crate::api::Event;
use crate::io::Message;

fn inputs(count: u64) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(|seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..rng.usize(..600)).map(|_| rng.u8(..)).collect()
    })
}

#[test]
fn spoilt_frames_are_refused_or_encode_to_themselves() {
    let decoder = Decoder::default();
    let decoded: usize = inputs(2000).map(|input| decoder.check(&input)).sum();
    assert!((600..1800).contains(&decoded), "{decoded}");
}

#[test]
fn the_samples_include_the_rare_kinds() {
    let samples: Vec<_> = Decoder::default().samples.kinds.into_iter().flatten().collect();
    let has = |wanted: fn(&Message) -> bool| samples.iter().any(wanted);
    assert!(has(|one| matches!(one, Message::NewView(_))));
    assert!(has(|one| matches!(one, Message::Evidence(_))));
    assert!(has(|one| matches!(one, Message::Blocks { .. })));
    assert!(has(|one| matches!(one, Message::Batches { .. })));
}

#[test]
fn spoilt_messages_do_the_honest_no_harm() {
    let (mut refused, mut convicted) = (0, 0);
    for input in inputs(300) {
        let run = replica(&input);
        let saw = |wanted: fn(&Event) -> bool| run.events(0).iter().any(|(_, one)| wanted(one));
        refused += usize::from(saw(|event| matches!(event, Event::BadMessage { .. })));
        // Only a spoilt message with a valid new signature can be evidence.
        convicted += usize::from(saw(|event| matches!(event, Event::Equivocation(_))));
    }
    assert!(refused > 30 && convicted > 15, "{refused} {convicted}");
}
