//! Sending this validator's signed messages and its certificates, and sending them again.

use crate::io::{Message, NewViewMessage, Proposal};
use crate::parts::common::{Io, Note};
use crate::primitives::{Members, PublicKey};
use crate::types::{Certificates, Signed};

/// Holds the last signed messages that are safe on disk.
pub(super) struct Broadcaster {
    others: Members,
    /// The ordinary one and the early one.
    proposals: [Option<Proposal>; 2],
    vote: Option<Signed>,
    newview: Option<NewViewMessage>,
}

impl Broadcaster {
    pub fn new(others: Members) -> Self {
        Self { others, proposals: [None, None], vote: None, newview: None }
    }

    pub fn proposal(&mut self, proposal: Proposal, io: &mut Io) {
        io.outbox.send(self.others, Message::Proposal(proposal.clone()));
        // A leader with two turns in a row may confirm the first after its early proposal for the second.
        let place = usize::from(proposal.is_early);
        self.proposals[place] = Some(proposal);
    }

    pub fn vote(&mut self, vote: Signed, to: Members, io: &mut Io) {
        self.vote = Some(vote);
        self.resend_vote(to, io);
    }

    pub fn resend_vote(&self, to: Members, io: &mut Io) {
        if let Some(vote) = self.vote {
            io.outbox.send(to, Message::Vote(vote));
        }
    }

    pub fn newview(&mut self, newview: NewViewMessage, highest: &Certificates, io: &mut Io) {
        self.newview = Some(newview);
        self.send_newview(self.others, highest, io);
    }

    /// P5: the certificates, the last vote, and any proposal or NEWVIEW for a view that is still open.
    pub fn resend(&self, to: Members, highest: &Certificates, io: &mut Io) {
        io.outbox.send(to, certificates(highest, true));
        for own in self.proposals.iter().flatten().filter(|own| own.block.view > highest.entry()) {
            io.outbox.send(to, Message::Proposal(own.clone()));
        }
        self.resend_vote(to, io);
        self.send_newview(to, highest, io);
    }

    fn send_newview(&self, to: Members, highest: &Certificates, io: &mut Io) {
        if let Some(own) = self.newview.as_ref().filter(|own| own.signed.view > highest.entry()) {
            if to == self.others {
                io.note(Note::NewViewBroadcast);
            }
            let newview = NewViewMessage { last_vote: self.vote, ..own.clone() };
            io.outbox.send(to, Message::NewView(newview));
        }
    }
}

/// With `ask`, the receiver answers with its own if they are higher.
pub(super) fn certificates(highest: &Certificates, ask: bool) -> Message {
    Message::Certificates { highest: highest.clone(), ask }
}

/// P5: a peer with a lower entry or a lower QC is sent the higher ones. The QC matters under the same
/// entry too, since it can change the leader.
pub(super) fn help_if_behind(
    peer: PublicKey,
    theirs: &Certificates,
    highest: &Certificates,
    io: &mut Io,
) {
    if theirs.entry() < highest.entry() || theirs.qc.view() < highest.qc.view() {
        io.outbox.send_to(vec![peer], certificates(highest, false));
    }
}
