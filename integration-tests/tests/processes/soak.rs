//! A long run with every kind of fault, over lossy links. `ROTA_SOAK_MINUTES` sets its length.

use std::time::{Duration, Instant};

use rota::http::json::Status;
use rota_integration_tests::{Cluster, Contenders, Load, random, wait_until};
use rota_transport::relay::{Conditions, Relay};

use crate::ROTA;
use crate::damaged_state::{damage, files, sectors};

/// The last of them joins and leaves the committee.
const NODES: usize = 5;
const CALLS: usize = 100;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    KillAll,
    Freeze,
    Damage,
    Wipe,
    NewCommittee,
}

const FAULTS: [Fault; 6] =
    [Fault::Kill, Fault::KillAll, Fault::Freeze, Fault::Damage, Fault::Wipe, Fault::NewCommittee];

fn below(count: usize) -> usize {
    random(count as u32) as usize
}

fn lossy_links(cluster: &Cluster) -> Relay {
    let addresses: Vec<_> = cluster.nodes.iter().map(|node| node.config().listen).collect();
    let lossy = Conditions { delay: Duration::from_millis(5), loss: 0.02, ..Conditions::default() };
    let relay = Relay::start(&addresses, |_, _| lossy).unwrap();
    for node in &cluster.nodes {
        let others = cluster.nodes.iter().enumerate().filter(|(_, other)| other.name != node.name);
        let lines = others.map(|(at, other)| format!("{} = '{}'\n", other.name, relay.address(at)));
        node.configure(&format!("[addresses]\n{}", lines.collect::<String>()));
    }
    relay
}

fn inflict(fault: Fault, cluster: &mut Cluster, clients: &Contenders) {
    let victim = below(NODES);
    println!("{fault:?}, {}", cluster[victim].name);
    match fault {
        Fault::KillAll => {
            cluster.kill(0..NODES);
            cluster.start(0..NODES);
        }
        Fault::Freeze => {
            cluster[victim].freeze();
            clients.wait_for_calls(CALLS);
            cluster[victim].thaw();
        }
        Fault::NewCommittee => {
            let (size, newcomer) = (cluster[0].client().status().validators.len(), NODES - 1);
            let approvers = Vec::from_iter(0..size - 1);
            cluster.change_committee(&approvers, |spec| match size == NODES {
                true => spec.validators.truncate(newcomer),
                false => spec.validators.push(cluster.validator(newcomer)),
            });
        }
        Fault::Kill | Fault::Damage | Fault::Wipe => {
            cluster.kill([victim]);
            clients.wait_for_calls(CALLS);
            if let Fault::Wipe = fault {
                cluster[victim].wipe();
            }
            if let Fault::Damage = fault {
                let mut files = files(&cluster[victim].shard().data);
                files.retain(|(_, bytes)| sectors(bytes).next().is_some());
                let (file, bytes) = &files[below(files.len())];
                let start = sectors(bytes).nth(below(sectors(bytes).count())).unwrap();
                println!("{file:?} at {start}");
                damage(file, start, below(1 << 16));
            }
            cluster.start([victim]);
        }
    }
    clients.wait_for_calls(CALLS);
    let nodes = cluster.running();
    // A node that has lost its record serves clients before it signs, and is still a fault till then.
    wait_until("every node to be healthy, and every member to sign", || {
        nodes.iter().all(|node| {
            // A shard whose store is damaged stops for a moment.
            let answer = node.insist("GET", "status", &[], &[]);
            let status = (answer.status == 200).then(|| answer.json::<Status>());
            status.is_some_and(|status| status.healthy && status.signing == status.index.is_some())
        })
    });
}

#[test]
#[ignore = "it runs for half an hour"]
fn the_store_is_linearizable_through_loss_kills_damage_and_changes_of_committee() {
    let minutes = std::env::var("ROTA_SOAK_MINUTES").map_or(30, |text| text.parse().unwrap());
    let mut cluster = ROTA.cluster(NODES - 1);
    cluster.configure(|spec| spec.timing.snapshot_interval = Duration::from_secs(15));
    cluster.add_follower();
    cluster.nodes.iter().for_each(|node| node.configure("retain = '3m'"));
    let _relay = lossy_links(&cluster);
    cluster.start(0..NODES);

    // The checker's work grows faster than a history, so each round has its own.
    let start = Instant::now();
    while start.elapsed() < Duration::from_mins(minutes) {
        let (clients, load) =
            (Contenders::start(&cluster.running()), Load::start(cluster.running()));
        let mut faults = FAULTS;
        faults.sort_by_cached_key(|_| random(u32::MAX));
        faults.into_iter().for_each(|fault| inflict(fault, &mut cluster, &clients));
        clients.assert_linearizable();
        // The one that was wiped may have gone on from a snapshot.
        let witness = cluster.running().into_iter().min_by_key(|node| node.status().oldest);
        load.finish().assert_kept_by(&witness.unwrap());
        cluster.assert_agreement();
    }
}
