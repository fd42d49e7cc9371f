//! What the faulty can make of everything that the honest send, delivered or not.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::io::Message;
use crate::primitives::{Members, ValidatorIndex, View};
use crate::sim::forge::Forge;
use crate::types::{BlockRef, Certificates, NewView, Qc, Signed, Tc};

/// How many recent items of each kind are kept.
const MEMORY: usize = 12;

#[derive(Default)]
pub(in crate::sim) struct Overheard {
    /// Newest first. Some are certificates that no honest validator ever put together.
    pub certificates: VecDeque<Certificates>,
    pub votes: VecDeque<(ValidatorIndex, Signed)>,
    voters: BTreeMap<BlockRef, Members>,
    newviews: BTreeMap<View, BTreeMap<ValidatorIndex, (NewView, Arc<Qc>)>>,
}

impl Overheard {
    /// Notes a message of the honest `sender`, and completes with the signatures of the `faulty`
    /// whatever certificate that makes possible.
    pub fn note(
        &mut self,
        forge: &Forge,
        faulty: Members,
        sender: ValidatorIndex,
        message: &Message,
    ) {
        let committee = &forge.committee;
        let completes = |signers: Members| {
            let weight = committee.weight_of(signers);
            weight >= committee.quorum() && weight - committee.weight(sender) < committee.quorum()
        };
        match message {
            Message::Vote(vote) => {
                remember(&mut self.votes, (sender, *vote));
                let voters = self.voters.entry(vote.block).or_insert(faulty);
                if voters.insert(sender) && completes(*voters) {
                    let qc = forge.qc(vote.block, *voters);
                    remember(&mut self.certificates, Certificates { qc, tc: None });
                }
            }
            Message::NewView(newview) => {
                let view = newview.signed.view;
                let honest = self.newviews.entry(view).or_default();
                let is_new = !honest.contains_key(&sender);
                honest.entry(sender).or_insert((newview.signed, newview.highest.qc.clone()));
                let signers = faulty.iter().chain(honest.keys().copied()).collect();
                let highest = honest.values().map(|(_, qc)| qc).max_by_key(|qc| qc.view());
                if let Some(qc) = highest.filter(|_| is_new && completes(signers)).cloned() {
                    let signed = |signer| {
                        honest.get(&signer).map_or_else(
                            || forge.signed_newview(signer, view, View(0)),
                            |one| one.0,
                        )
                    };
                    let tc = Tc { view, signers, newviews: signers.iter().map(signed).collect() };
                    remember(&mut self.certificates, Certificates { qc, tc: Some(Arc::new(tc)) });
                }
            }
            _ => {}
        }
    }
}

fn remember<T>(memory: &mut VecDeque<T>, item: T) {
    memory.truncate(MEMORY - 1);
    memory.push_front(item);
}
