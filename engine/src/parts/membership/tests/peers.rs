use super::{Subject, committee};
use crate::api::{Event, Offence, Options, Peer};
use crate::tests::fixture::{FOLLOWER, Fixture, ME, TIMEOUT, index, members};

fn with_follower() -> Subject {
    let peers = vec![Peer { name: "guest".into(), key: Fixture::new(ME).key(4), address: None }];
    Subject::with(ME, committee(0, &[0, 1, 2, 3]), Options { peers, ..Options::default() })
}

#[test]
fn only_those_on_the_roster_are_linked_or_heard() {
    let mut s = Subject::new(ME);
    assert!(!s.link(FOLLOWER, true) && !s.membership.listens_to(&s.f.key(FOLLOWER)));
    assert_eq!(s.membership.links().members, members(0..3));

    let s = with_follower();
    assert_eq!(s.membership.links().followers, [s.f.key(FOLLOWER)]);
    assert_eq!((s.membership.links().all.len(), s.membership.links().members.len()), (4, 3));
}

#[test]
fn a_link_is_logged_only_when_it_changes() {
    let mut s = with_follower();
    [(0, true), (0, false), (0, false), (FOLLOWER, false)]
        .into_iter()
        .for_each(|(peer, is_up)| assert!(s.link(peer, is_up)));
    let guest = Event::Guest { name: "guest".into(), connected: false };
    assert_eq!(s.take().events, [Event::PeerLost(index(0)), guest]);
    assert_eq!(s.membership.links().members, members(1..3));
}

#[test]
fn a_peer_with_many_offences_is_ignored_until_the_next_tick() {
    let mut s = Subject::new(ME);
    let (bad, good) = (s.f.key(0), s.f.key(1));
    s.tick_at(0);
    for _ in 0..16 {
        assert!(s.membership.listens_to(&bad));
        s.membership.blame(&bad, Offence::Signature, &mut s.io);
    }
    assert!(!s.membership.listens_to(&bad) && s.membership.listens_to(&good));
    let logged = |count| Event::BadMessage { peer: index(0), offence: Offence::Signature, count };
    assert_eq!(s.take().events, [1, 2, 4, 8, 16].map(logged));
    assert!(!s.tick_at(TIMEOUT - 1) && !s.membership.listens_to(&bad));
    assert!(s.tick_at(TIMEOUT) && s.membership.listens_to(&bad));
    assert_eq!(s.membership.offences(&bad), 16);
}

#[test]
fn a_peer_is_greeted_on_request_once_in_a_tick() {
    let mut s = Subject::new(ME);
    let peer = s.f.key(0);
    s.tick_at(0);
    assert!(s.membership.may_greet(&peer) && !s.membership.may_greet(&peer));
    s.tick_at(TIMEOUT);
    assert!(s.membership.may_greet(&peer));
}

#[test]
fn an_address_in_the_options_holds_in_every_epoch() {
    let addresses = [("node0".into(), "elsewhere:1".into())].into();
    let options = Options { addresses, ..Options::default() };
    let mut s = Subject::with(ME, committee(0, &[0, 1, 2, 3]), options);
    s.hand_over(&committee(1, &[0, 3]));
    let peers = s.take().roster.unwrap().peers;
    let moved = peers.iter().find(|peer| peer.key == s.f.key(0)).unwrap();
    assert_eq!(moved.address.as_deref(), Some("elsewhere:1"));
}
