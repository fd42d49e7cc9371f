//! Peers that come and go while the validators run.

use std::time::Duration;

use super::Run;
use super::run::brisk;
use crate::api::{Application, Applied, CommittedBlock, Context, Peer};
use crate::primitives::{BoxError, Digest, Height, PublicKey, Transactions};
use crate::sim::{Hasher, Setup, Simulation};

const GUEST: usize = 4;

fn setup() -> Setup {
    Setup { strangers: 1, ..Setup::equal(4) }
}

fn guest(key: PublicKey) -> Peer {
    Peer { name: "guest".into(), key, address: None }
}

#[track_caller]
fn assert_cut_off<A: Application>(run: &mut Run<A>) {
    run.pass(Duration::from_millis(200));
    let height = run.status_of(GUEST).height;
    run.commit_on(&[0, 1, 2, 3], 10);
    let status = run.status_of(GUEST);
    assert_eq!(status.height, height);
    assert!(status.validators.iter().all(|member| !member.connected));
}

#[test]
fn a_candidate_syncs_once_it_is_admitted_and_is_cut_off_once_it_is_removed() {
    let mut run = Run::idle(setup());
    assert_cut_off(&mut run);
    let peer = guest(run.key(GUEST));
    (0..4).for_each(|host| run.set_peers(host, vec![peer.clone()]));
    run.commit(3);
    (0..4).for_each(|host| run.set_peers(host, Vec::new()));
    assert_cut_off(&mut run);
    assert!((0..4).all(|host| run.timeouts(host).is_empty()));
}

/// Admits the key in the last transaction, or nobody if that is none.
#[derive(Default)]
struct Doorman(Hasher, Vec<Peer>);

impl Application for Doorman {
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        if let Some(last) = block.transactions().last() {
            self.1 = last.bytes.try_into().map(|key| guest(PublicKey(key))).into_iter().collect();
        }
        self.0.apply(block, context)
    }

    fn peers(&self) -> &[Peer] {
        &self.1
    }
}

#[test]
fn the_application_admits_a_peer_across_restarts_and_a_replay_lets_nobody_back_in() {
    let mut run = Run::of(Simulation::with_application(brisk(setup()), Doorman::default).unwrap());
    let key = run.key(GUEST);
    run.submit(0, Transactions::new([&key.0[..]]).unwrap());
    run.commit(5);
    (0..4).for_each(|host| run.crash(host));
    (0..4).for_each(|host| run.start(host));
    run.commit(5);

    run.submit(0, Transactions::new([&b"nobody"[..]]).unwrap());
    run.commit_on(&[0, 1, 2, 3], 5);
    assert_cut_off(&mut run);
    let links =
        |run: &Run<_>| run.count(GUEST, |one| matches!(one, crate::Event::PeerConnected(_)));
    let before = links(&run);
    run.reset_application(0);
    run.start(0);
    assert_cut_off(&mut run);
    assert_eq!(links(&run), before);
}
