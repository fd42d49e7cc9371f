use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use quinn::congestion::{BbrConfig, ControllerFactory, CubicConfig};
use rota_engine::Lane::{Batches, CatchUp, Consensus};
use tokio::time::sleep;

use crate::relay::Conditions;
use crate::simulation::flows::Cluster;
use crate::simulation::log;
use crate::simulation::network::Net;
use crate::simulation::plain_quic::{connect, flood};

const MIB: usize = 1 << 20;

/// A capacity of 0 is no limit.
fn link(millis: u64, loss: f64, mbit: u64) -> Conditions {
    let bits_per_second = (mbit > 0).then_some(mbit * 1_000_000);
    Conditions { delay: Duration::from_millis(millis), loss, bits_per_second, ..Default::default() }
}

fn percent_of(mbit: u64, bytes: usize, seconds: f64) -> f64 {
    (bytes as f64 * 8.0 / seconds / mbit as f64 / 1e3).round() / 10.0
}

#[track_caller]
fn check(holds: bool, figures: String) {
    println!("{figures}");
    assert!(holds, "{figures}");
}

#[tokio::test(start_paused = true)]
async fn a_link_that_is_full_both_ways_is_used_and_keeps_votes_quick() {
    for (mbit, seconds) in [(4, 30.0), (20, 10.0), (100, 4.0)] {
        let cluster = Cluster::start(&[link(50, 0.0, mbit); 2], 4).await;
        for (from, to) in [(0, 1), (1, 0)] {
            cluster.saturate((from, to, Batches), mbit as usize * 60_000);
            cluster.offer((from, to, Consensus), 200, 50);
        }
        cluster.measure(2.0).await;
        let before = cluster.stats(0, 1).sent_bytes;
        let arrived = cluster.measure(seconds).await;
        let bytes = [(0, 1), (1, 0)].map(|(from, to)| arrived[&(from, to, Batches)].bytes);
        let used = bytes.map(|bytes| percent_of(mbit, bytes, seconds));
        let wire = (cluster.stats(0, 1).sent_bytes - before) as f64 / bytes[0] as f64;
        let votes = [50, 99].map(|percentile| arrived[&(0, 1, Consensus)].delay(percentile));
        check(
            used[0].min(used[1]) >= 89.0 && wire < 1.1 && votes[0] <= 80 && votes[1] <= 130,
            format!(
                "{mbit} Mbit/s: {used:?}% used, {wire:.3} on the wire, votes take {votes:?} ms"
            ),
        );
    }
}

#[tokio::test(start_paused = true)]
async fn random_loss_is_not_taken_for_congestion() {
    // One way, loss, bytes every 10 ms, and the median delay that is allowed.
    for (millis, loss, bytes, most) in
        [(50, 0.01, 65_000, 100), (50, 0.05, 13_000, 160), (100, 0.001, 130_000, 300)]
    {
        let cluster = Cluster::start(&[link(millis, loss, 0); 2], 4).await;
        cluster.offer((0, 1, Batches), bytes, 10);
        cluster.offer((1, 0, Batches), bytes, 10);
        cluster.offer((0, 1, Consensus), 200, 5);
        cluster.measure(1.0 + millis as f64 / 40.0).await;
        let arrived = cluster.measure(4.0).await;
        let [batches, votes] = [Batches, Consensus]
            .map(|lane| [50, 90].map(|percentile| arrived[&(0, 1, lane)].delay(percentile)));
        let measured = cluster.stats(0, 1).loss;
        check(
            votes[1] <= u128::from(millis) + 10
                && batches[0] <= most
                && batches[1] <= 2 * most
                && (loss / 2.0..loss * 2.0).contains(&measured),
            format!(
                "{millis} ms, loss {measured:.3}: batches take {batches:?} ms, votes {votes:?}"
            ),
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_far_stream_is_fast_in_a_committee_of_any_size() {
    for (size, least) in [(4, 45.0), (256, 14.0)] {
        let cluster = Cluster::start(&[link(100, 0.0, 0); 2], size).await;
        cluster.saturate((0, 1, Batches), 16 * MIB);
        cluster.measure(3.0).await;
        let rate = cluster.measure(1.0).await[&(0, 1, Batches)].bytes as f64 / 1e6;
        check(rate >= least, format!("{size} validators: {rate:.1} MB/s"));
    }
}

#[tokio::test(start_paused = true)]
async fn connections_through_one_uplink_share_it_and_keep_its_queue_short() {
    for (millis, mbit, peers) in [(0, 4, 3), (50, 4, 3), (0, 20, 3), (50, 20, 3), (25, 20, 9)] {
        let mut uplinks = vec![link(millis, 0.0, 0); usize::from(peers) + 1];
        uplinks[0] = link(millis, 0.0, mbit);
        let cluster = Cluster::start(&uplinks, uplinks.len()).await;
        cluster.offer((0, 1, Consensus), 200, 50);
        for to in 1..=peers {
            cluster.saturate((0, to, Batches), MIB);
            cluster.measure(0.5).await;
        }
        cluster.measure(5.0).await;
        let arrived = cluster.measure(12.0).await;
        let share = |to| percent_of(mbit, arrived[&(0, to, Batches)].bytes, 12.0);
        let shares: Vec<_> = (1..=peers).map(share).collect();
        let fair = shares.iter().all(|share| *share >= 50.0 / f64::from(peers));
        let waits = [50, 99].map(|at| arrived[&(0, 1, Consensus)].delay(at) - u128::from(millis));
        check(
            fair && shares.iter().sum::<f64>() >= 89.0 && waits[0] <= 45,
            format!("{millis} ms, {mbit} Mbit/s: shares of {shares:?}%, votes wait {waits:?} ms"),
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_thin_uplink_does_not_slow_the_other_direction() {
    let cluster = Cluster::start(&[link(50, 0.0, 4), link(50, 0.0, 40)], 4).await;
    cluster.saturate((0, 1, Batches), MIB);
    cluster.saturate((1, 0, Batches), 4 * MIB);
    cluster.measure(10.0).await;
    let arrived = cluster.measure(5.0).await;
    let thin = percent_of(4, arrived[&(0, 1, Batches)].bytes, 5.0);
    let wide = percent_of(40, arrived[&(1, 0, Batches)].bytes, 5.0);
    check(thin >= 75.0 && wide >= 85.0, format!("{thin}% of the thin way, {wide}% of the wide"));
}

#[tokio::test(start_paused = true)]
async fn a_flow_that_fills_the_queue_neither_starves_nor_is_starved() {
    for millis in [5, 50] {
        let cluster = Cluster::start(&[link(millis, 0.0, 10), link(millis, 0.0, 0)], 4).await;
        let sockets = [cluster.net.socket_beside(10, 0), cluster.net.socket_beside(11, 1)];
        let [from, to] = connect(sockets, Arc::new(CubicConfig::default())).await;
        cluster.saturate((0, 1, Batches), MIB);
        cluster.offer((0, 1, Consensus), 200, 50);
        cluster.measure(3.0).await;
        let other = flood(&from, &to);
        let ours = percent_of(10, cluster.measure(40.0).await[&(0, 1, Batches)].bytes, 40.0);
        let cubic = percent_of(10, other.load(Ordering::Relaxed), 40.0);
        from.close(0u32.into(), &[]);
        cluster.measure(10.0).await;
        let wait = cluster.measure(5.0).await[&(0, 1, Consensus)].delay(50) - u128::from(millis);
        check(
            ours.min(cubic) >= 20.0 && wait <= 45,
            format!("{millis} ms: {ours}% beside Cubic's {cubic}%, and then votes wait {wait} ms"),
        );
    }
}

/// The percentages of the link that are used, and of the bytes that are lost.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn on_a_shallow_queue(seed: u8, loss: f64, seconds: f64) -> (f64, f64) {
    let shallow = Conditions { queue: Duration::from_millis(5), ..link(50, loss, 20) };
    let cluster = Cluster::start_with(&[shallow; 2], 4, seed, |key| key).await;
    cluster.saturate((0, 1, Batches), 2 * MIB);
    let used = percent_of(20, cluster.measure(seconds).await[&(0, 1, Batches)].bytes, seconds);
    let stats = cluster.stats(0, 1);
    (used, 100.0 * stats.lost_bytes as f64 / stats.sent_bytes as f64)
}

#[test]
fn a_full_link_with_hardly_a_queue_is_not_flooded() {
    for (seed, loss, most) in [(0, 0.0, 6.0), (1, 0.0, 6.0), (2, 0.0, 6.0), (0, 0.01, 7.0)] {
        let (used, lost) = on_a_shallow_queue(seed, loss, 20.0);
        check(
            used >= 80.0 && lost <= most,
            format!("seed {seed}, loss {loss}: {used}% used, {lost:.1}% lost"),
        );
    }
}

#[test]
fn a_simulation_repeats_exactly() {
    assert_eq!(on_a_shallow_queue(0, 0.0, 5.0), on_a_shallow_queue(0, 0.0, 5.0));
}

#[tokio::test(start_paused = true)]
async fn stalls_do_not_cost_the_rate() {
    for millis in [0, 50] {
        let cluster = Cluster::start(&[link(millis, 0.0, 0); 2], 4).await;
        cluster.offer((0, 1, Batches), 50_000, 10);
        cluster.measure(2.0).await;
        let net = cluster.net.clone();
        tokio::spawn(async move {
            for turn in 0.. {
                net.stall((turn % 2) as u16, Duration::from_millis(20 + turn * 7 % 30));
                sleep(Duration::from_millis(70)).await;
            }
        });
        let wait = cluster.measure(5.0).await[&(0, 1, Batches)].delay(99) - u128::from(millis);
        check(wait <= 100, format!("{millis} ms: batches wait up to {wait} ms"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_is_short_of_cpu_still_ramps_up_and_fills_a_link() {
    for (mbit, least) in [(0, 36.0), (20, 1.9)] {
        let cluster = Cluster::start(&[link(50, 0.0, mbit); 2], 4).await;
        let starving = tokio::spawn(async {
            for turn in 0.. {
                sleep(Duration::from_millis(2)).await;
                tokio::time::advance(Duration::from_millis(2 + turn * 7 % 19)).await;
            }
        });
        cluster.saturate((0, 1, Batches), 3 * MIB);
        cluster.saturate((1, 0, Batches), 3 * MIB);
        // A stall in the first ramp can cut the window, which then takes some seconds to grow back.
        cluster.measure(6.0).await;
        let rate = cluster.measure(8.0).await[&(0, 1, Batches)].bytes as f64 / 8e6;
        check(rate >= least, format!("{mbit} Mbit/s: {rate:.2} MB/s"));
        starving.abort();
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_follows_a_link_that_changes() {
    let cluster = Cluster::start(&[link(20, 0.0, 20); 2], 4).await;
    cluster.saturate((0, 1, Batches), 2 * MIB);
    cluster.offer((0, 1, Consensus), 200, 50);
    for (millis, mbit, settle) in [(20, 20, 1.0), (20, 2, 3.0), (20, 40, 3.0), (80, 20, 5.0)] {
        cluster.net.change(0, link(millis, 0.0, mbit));
        cluster.measure(settle).await;
        let arrived = cluster.measure(3.0).await;
        let used = percent_of(mbit, arrived[&(0, 1, Batches)].bytes, 3.0);
        let wait = arrived[&(0, 1, Consensus)].delay(50) - u128::from(millis);
        check(used >= 60.0, format!("{millis} ms, {mbit} Mbit/s: {used}%, votes wait {wait} ms"));
    }
}

#[tokio::test(start_paused = true)]
async fn batches_and_catch_up_share_a_full_link() {
    let cluster = Cluster::start(&[link(50, 0.0, 20); 2], 4).await;
    cluster.saturate((0, 1, Batches), 8 * MIB);
    cluster.saturate((0, 1, CatchUp), MIB);
    let arrived = cluster.measure(6.0).await;
    let shares = [Batches, CatchUp].map(|lane| percent_of(20, arrived[&(0, 1, lane)].bytes, 6.0));
    check(shares[0].min(shares[1]) >= 35.0, format!("shares of {shares:?}%"));
}

#[tokio::test(start_paused = true)]
async fn a_large_value_crosses_a_thin_uplink_about_once_and_in_its_least_time() {
    for millis in [0, 50] {
        let cluster = Cluster::start(&[link(millis, 0.0, 4); 4], 4).await;
        (1..4).for_each(|to| cluster.offer((0, to, Batches), 1_000_000, 60_000));
        let arrived = cluster.measure(10.0).await;
        let time = (1..4).map(|to| arrived[&(0, to, Batches)].delay(100)).max().unwrap();
        let sent: u64 = (1..4).map(|to| cluster.stats(0, to).sent_bytes).sum();
        check(time <= 7200 && sent <= 3_750_000, format!("{millis} ms: {sent} bytes in {time} ms"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_names_a_lossy_link_and_a_backed_up_one_and_no_sound_one() {
    // The sound link has a node of its own, since the thin uplink also drops acknowledgements.
    let uplinks = [link(20, 0.0, 1), link(20, 0.05, 0), link(20, 0.0, 0), link(20, 0.0, 0)];
    let cluster = Cluster::start(&uplinks, 4).await;
    cluster.saturate((0, 1, Batches), MIB);
    cluster.offer((1, 2, Batches), 2000, 10);
    cluster.offer((2, 3, Batches), 2000, 10);
    cluster.measure(31.0).await;
    let (lossy, backed_up) = (log::lines("link_lossy"), log::lines("link_backed_up"));
    let of = |lines: &[String], peer| lines.iter().filter(|line| line.contains(peer)).count();
    assert_eq!((of(&lossy, "node2"), of(&backed_up, "node1"), backed_up.len()), (2, 2, 2));
    assert_eq!(of(&lossy, "node3"), 0);
    let (thin, sound) = (cluster.stats(0, 1), cluster.stats(2, 3));
    assert!(thin.queued_bytes > 900_000 && (100_000..130_000).contains(&thin.bytes_per_second));
    assert!(sound.loss == 0.0 && sound.queued_bytes < 50_000 && sound.sent_bytes > 6_000_000);
}

/// The figures that the manual gives for quinn's own controllers.
#[tokio::test(start_paused = true)]
#[ignore = "a measurement"]
async fn quinns_own_controllers() {
    let controllers: [(_, Arc<dyn ControllerFactory + Send + Sync>); 2] =
        [("Cubic", Arc::new(CubicConfig::default())), ("BBR", Arc::new(BbrConfig::default()))];
    for (name, controller) in controllers {
        for (mbit, loss) in [(4, 0.0), (20, 0.0), (100, 0.0), (20, 0.01)] {
            let net = Net::default();
            let sockets = [0, 1].map(|node| net.socket(node, link(50, loss, mbit)));
            let [a, b] = connect(sockets, controller.clone()).await;
            let (arrived, _back) = (flood(&a, &b), flood(&b, &a));
            sleep(Duration::from_secs(2)).await;
            let (bytes, sent) = (arrived.load(Ordering::Relaxed), a.stats().udp_tx.bytes);
            let mut round_trips = Vec::new();
            for _ in 0..100 {
                sleep(Duration::from_millis(100)).await;
                round_trips.push(a.rtt().as_millis());
            }
            round_trips.sort();
            let bytes = arrived.load(Ordering::Relaxed) - bytes;
            let wire = (a.stats().udp_tx.bytes - sent) as f64 / bytes as f64;
            let (used, round_trip) = (percent_of(mbit, bytes, 10.0), round_trips[50]);
            println!(
                "{name}, {mbit} Mbit/s, loss {loss}: {used}%, {wire:.2} on the wire, {round_trip} ms"
            );
            a.close(0u32.into(), &[]);
        }
    }
}
