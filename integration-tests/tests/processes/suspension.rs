//! What a dead leader costs, with suspension and without.

use std::collections::BTreeSet;

use rota::http::json::{Block, Command, DummyReason};
use rota_integration_tests::{Client, Load, wait_for, wait_until};

use crate::ROTA;

#[test]
fn one_of_four_killed_costs_at_most_three_timeouts_and_comes_back() {
    kill_and_restart(4, &[2], 3);
}

#[test]
fn three_of_ten_killed_cost_at_most_seven_timeouts_and_come_back() {
    kill_and_restart(10, &[2, 6, 7], 7);
}

fn kill_and_restart(size: usize, dead: &[usize], most_timeouts: u64) {
    let mut cluster = ROTA.quiet_cluster(size);
    cluster.start_healthy();
    let live = cluster.clients((0..size).filter(|index| !dead.contains(index)));
    let dead_names: BTreeSet<_> = dead.iter().map(|index| cluster[*index].name.clone()).collect();
    let (witness, rotations) = (&live[0], |count| count * size as u64);
    let load = Load::start(live[..2].to_vec());
    load.wait_for_writes(5);
    let (healthy, healthy_height) = (counters(&live), witness.status().height);

    cluster.kill(dead.iter().copied());
    wait_until("the dead to be suspended", || live.iter().all(|one| one.suspended() == dead));
    let (suspended, suspended_height) = (counters(&live), witness.status().height);
    for (before, after) in healthy.iter().zip(&suspended) {
        let timeouts = after.timeouts - before.timeouts;
        assert!((1..=most_timeouts).contains(&timeouts), "the kill cost {timeouts} timeouts");
        assert!(after.newviews > before.newviews);
    }

    witness.wait_for_blocks(rotations(6));
    let blocks = witness.blocks_above(suspended_height + rotations(1));
    assert_eq!(leaders_of(&blocks, DummyReason::Skipped), dead_names);
    assert_eq!(leaders_of(&blocks, DummyReason::Missed), BTreeSet::new());
    assert_eq!(counters(&live), suspended, "a skipped view costs no timeout and no NEWVIEW");

    // Suspension does not wait for the links to time out.
    dead_names.iter().for_each(|name| _ = cluster[0].wait_for_event("peer_lost", name));
    let restart_height = witness.status().height;
    cluster.start(dead.iter().copied());
    wait_until("the restarted to be resumed", || witness.suspended().is_empty());
    witness.wait_for_blocks(rotations(3));
    let proposers = witness.blocks_above(restart_height).into_iter().map(|block| block.proposer);
    assert_eq!(proposers.collect::<BTreeSet<_>>().len(), size, "all propose again");
    assert_eq!(counters(&live), suspended, "a return costs no timeout");

    let blocks = witness.blocks_above(healthy_height);
    assert_eq!(leaders_of(&blocks, DummyReason::Missed), dead_names, "only the dead are blamed");
    let commands: Vec<_> = blocks.into_iter().flat_map(|block| block.commands).collect();
    assert_eq!(commands.len(), 2 * dead.len(), "{commands:?}");
    for name in &dead_names {
        assert!(commands.contains(&Command::Suspend { validator: name.clone() }), "{commands:?}");
        assert!(commands.contains(&Command::Resume { validator: name.clone() }), "{commands:?}");
        for event in ["view_timed_out", "proposal_missed", "suspended", "resumed"] {
            cluster[0].wait_for_event(event, name);
        }
    }
    load.finish().assert_kept_by(&cluster[dead[0]].client());
    cluster.assert_agreement();
}

#[test]
fn without_suspension_a_dead_leader_costs_a_timeout_on_every_turn() {
    let mut cluster = ROTA.quiet_cluster(4);
    cluster.configure(|spec| spec.suspension.enabled = false);
    cluster.start_healthy();
    let witness = cluster[0].client();
    let load = Load::start(vec![witness.clone()]);
    load.wait_for_writes(5);
    let before = witness.status();

    cluster.kill([2]);
    let killed = witness.status().view;
    // One more than it could cost with suspension.
    let turns = wait_for("four missed turns", || {
        let dummies = witness.blocks_above(before.height).into_iter().flat_map(|one| one.dummies);
        Some(dummies.collect::<Vec<_>>()).filter(|dummies| dummies.len() >= 4)
    });

    assert!(turns[0].view <= killed + 8, "{turns:?}");
    assert!(turns.windows(2).all(|pair| pair[1].view == pair[0].view + 4), "{turns:?}");
    // Many more would be folded in the log.
    for turn in &turns[..4] {
        assert_eq!((turn.leader.as_str(), turn.reason), ("node2", DummyReason::Missed));
        wait_until("the timeout in the log", || {
            cluster[0].events("view_timed_out").iter().any(|line| line["view"] == turn.view)
        });
    }
    assert!(witness.status().timeouts - before.timeouts >= 4);
    assert!(witness.blocks_above(0).iter().all(|block| block.commands.is_empty()));
}

#[test]
fn the_clients_of_a_suspended_validator_are_served() {
    let mut cluster = ROTA.cluster(4);
    // More than it can pay during the test.
    cluster.configure(|spec| {
        spec.suspension.resume_votes = 16384;
        spec.suspension.max_resume_votes = 16384;
    });
    cluster.start(0..3);
    let witness = cluster[0].client();
    wait_until("node3 to be suspended", || witness.suspended() == [3]);

    cluster[3].start();
    let client = cluster[3].client();
    let height = client.put("colour", b"blue");
    assert_eq!(witness.get("colour").unwrap(), b"blue");
    witness.put("colour", b"green");
    assert_eq!(client.get("colour").unwrap(), b"green");
    assert_ne!(client.block(height).proposer, "node3");
    assert_eq!(client.suspended(), [3]);
}

#[derive(Debug, PartialEq, Eq)]
struct Counters {
    timeouts: u64,
    newviews: u64,
}

fn counters(clients: &[Client]) -> Vec<Counters> {
    let statuses = clients.iter().map(Client::status);
    statuses.map(|it| Counters { timeouts: it.timeouts, newviews: it.newviews_sent }).collect()
}

fn leaders_of(blocks: &[Block], reason: DummyReason) -> BTreeSet<String> {
    let dummies = blocks.iter().flat_map(|block| &block.dummies);
    dummies.filter(|dummy| dummy.reason == reason).map(|dummy| dummy.leader.clone()).collect()
}
