//! The wire decoder.

use std::time::Duration;

use super::committee::{MEMBERS, setup};
use super::script::Script;
use super::tap::Tap;
use crate::api::{Lane, WIRE_VERSION};
use crate::io::Message;
use crate::primitives::{Epoch, Transactions, encode};
use crate::sim::adversary::Tactic;
use crate::sim::simulation::Simulation;

/// Feeds frames to the decoder.
pub struct Decoder {
    /// Real messages to spoil.
    pub(super) samples: Tap,
}

impl Default for Decoder {
    /// Takes the samples from a run with a liar, a new epoch, and a host that comes back empty.
    fn default() -> Self {
        let mut simulation = Simulation::new(setup()).expect("the committee is valid");
        let tap = Tap::install(&mut simulation);
        simulation.corrupt(0, &[Tactic::DoubleProposals]);
        simulation.crash(3);
        simulation.name_committee(&MEMBERS, |_| ());
        for second in 0..24 {
            simulation.submit(1, Transactions::new([&[second; 5][..]]).expect("it is short"));
            if second == 14 {
                simulation.wipe(3);
                simulation.set_file(3, simulation.committee().clone());
                simulation.start(3);
            }
            simulation.run_for(Duration::from_secs(1)).expect("one liar does no harm");
        }
        Self { samples: tap.take() }
    }
}

impl Decoder {
    /// Reads `input` as a frame, and then as edits to a real frame. Tells how many of the two
    /// were messages.
    ///
    /// # Panics
    /// If the decoder does, or if a message does not encode to the frame that it came from.
    pub fn check(&self, input: &[u8]) -> usize {
        let mut script = Script(input);
        let [mut frame, donor] = [(); 2].map(|()| {
            let sample = self.samples.pick(&mut script).expect("the run sent messages");
            sample.to_frame(Epoch(0)).to_vec()
        });
        script.mutate(&mut frame, &donor);
        self.read(input) + self.read(&frame)
    }

    fn read(&self, frame: &[u8]) -> usize {
        let frame = &frame.to_vec().into();
        let decode = |lane| Message::from_frame(lane, frame).ok();
        let messages: Vec<_> = Lane::ALL.into_iter().filter_map(decode).collect();
        assert!(messages.len() <= 1, "a frame is valid on several lanes");
        for (epoch, message) in &messages {
            assert_eq!(encode(&(WIRE_VERSION, epoch, message)), *frame, "{message:?}");
        }
        messages.len()
    }
}
