//! `rota signer`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rota::*;
use rota_transport::RemoteSigner;
use rustix::process::Signal;
use tokio::runtime::Runtime;

use crate::support::{Dir, Process, free_port, wait_for};

/// A signer's home, and the keys of two clients that it admits.
struct Setup {
    dir: Dir,
    key: PublicKey,
    address: String,
    run: String,
}

impl Setup {
    fn new() -> Self {
        let (dir, address) = (Dir::new(), format!("127.0.0.1:{}", free_port()));
        let key = dir.succeeds("signer init --home home --network test").trim().parse().unwrap();
        let [a, b] = ["a", "b"].map(|name| dir.succeeds(&format!("signer client-key {name}.key")));
        let (a, b) = (a.trim(), b.trim());
        let run = format!("signer run --home home --listen {address} --allow {a} --allow {b}");
        Self { dir, key, address, run }
    }

    fn start(&self) -> Process {
        let process = self.dir.spawn(&mut self.dir.command(&self.run));
        wait_for(|| process.stderr().contains("signer_started").then_some(()));
        process
    }

    fn client(&self, name: &str) -> RemoteSigner {
        let key = config::read_key(self.dir.path(&format!("{name}.key"))).unwrap();
        RemoteSigner::new(&self.address, self.key, &key).unwrap()
    }

    fn scope(&self, shard: u32) -> Scope {
        let (name, address) = ("only".into(), "127.0.0.1:1".into());
        let only = Validator { name, key: self.key, address, weight: Weight(1) };
        let spec = CommitteeSpec { shard: Shard(shard), ..CommitteeSpec::new("test", vec![only]) };
        Scope::of(&Committee::new(spec).unwrap())
    }
}

/// One of each kind that can conflict, for the block or batch `id`.
fn subjects(view: u64, id: u8) -> [Subject; 4] {
    let (digest, entry, author) = (Digest([id; 32]), View(view - 1), ValidatorIndex(0));
    let block = BlockRef { height: Height(view), view: View(view), id: digest };
    [
        Subject::EarlyProposal(block),
        Subject::Proposal(block),
        Subject::Vote { block, entry, justify: entry },
        Subject::Batch { author, incarnation: 0, sequence: view, digest, count: 1, bytes: 1 },
    ]
}

/// Asks until there is a verdict.
async fn verdict(client: &RemoteSigner, scope: &Scope, subject: Subject) -> Option<Signature> {
    for _ in 0..60 {
        match client.sign(SignRequest::Consensus(scope.clone(), subject)).await {
            Err(SignError::Unavailable(_)) => {}
            outcome => return outcome.ok(),
        }
    }
    panic!("the signer stays unavailable")
}

#[test]
fn two_clients_that_disagree_get_one_signature_for_each_place_across_kills() {
    const KILLS: u64 = 4;
    const VIEWS: u64 = 5 * (KILLS + 1);
    let (setup, runtime) = (Setup::new(), Runtime::new().unwrap());
    let mut process = setup.start();
    let (clients, scopes) =
        (["a", "b"].map(|name| setup.client(name)), [0, 1].map(|it| setup.scope(it)));
    let reached = Arc::new(AtomicU64::new(0));
    let progress = reached.clone();
    let race = runtime.spawn(async move {
        let mut given = BTreeMap::new();
        for view in 1..=VIEWS {
            progress.store(view, Ordering::Relaxed);
            // The view before is asked for again, and a kill often lies between the two.
            for view in [view - 1, view].into_iter().filter(|view| *view > 0) {
                for (scope, kind) in
                    scopes.iter().flat_map(|scope| (0..4).map(move |kind| (scope, kind)))
                {
                    let ask =
                        |id: usize| verdict(&clients[id], scope, subjects(view, id as u8)[kind]);
                    let both = tokio::join!(ask(0), ask(1));
                    assert!(both.0.is_some() != both.1.is_some(), "view {view}: {both:?}");
                    assert_eq!(*given.entry((scope.shard(), view, kind)).or_insert(both), both);
                }
            }
        }
        given.len()
    });
    for kill in 1..=KILLS {
        wait_for(|| {
            (reached.load(Ordering::Relaxed) >= 5 * kill || race.is_finished()).then_some(())
        });
        process.stop(Signal::KILL);
        process = setup.start();
    }
    assert_eq!(runtime.block_on(race).unwrap(), 2 * 4 * VIEWS as usize);
}

#[test]
fn a_killed_signer_is_unavailable_and_then_remembers_what_it_signed() {
    let (setup, runtime) = (Setup::new(), Runtime::new().unwrap());
    let (client, scope) = (setup.client("a"), setup.scope(0));
    let ask =
        |id| subjects(9, id).map(|subject| runtime.block_on(verdict(&client, &scope, subject)));
    let mut process = setup.start();
    let first = ask(1);
    assert!(first.iter().all(Option::is_some));
    process.stop(Signal::KILL);
    let outcome = runtime.block_on(client.sign(SignRequest::ResetSecret));
    assert!(matches!(outcome, Err(SignError::Unavailable(_))), "{outcome:?}");

    let mut process = setup.start();
    assert_eq!((ask(2), ask(1)), ([None; 4], first));
    assert!(process.stop(Signal::TERM).success());
    assert!(process.stderr().contains("it has signed another early proposal"));
}

#[test]
fn a_signer_whose_log_nobody_reads_signs_and_stops() {
    let (setup, runtime) = (Setup::new(), Runtime::new().unwrap());
    let (_unread, mut full) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while full.write(b"\n").is_ok() {}
    full.set_nonblocking(false).unwrap();
    let child = setup.dir.command(&setup.run).stderr(OwnedFd::from(full)).spawn().unwrap();
    let mut process = Process { child, log: "/dev/null".into() };
    let client = setup.client("a");
    wait_for(|| runtime.block_on(client.sign(SignRequest::ResetSecret)).ok());
    assert!(process.stop(Signal::TERM).success());
}

#[test]
fn a_signer_starts_only_on_its_own_whole_record() {
    let Setup { dir, run, key, .. } = &Setup::new();
    dir.fails("signer init --home home --network test", "could make the key sign twice");
    dir.fails("signer init --home other --network=", "network");
    dir.fails(&run.replace("--home home", "--home nowhere"), "is missing");
    dir.fails(&format!("{run} --allow {}", "0".repeat(64)), "not a key");
    let running = dir.spawn(&mut dir.command(run));
    wait_for(|| running.stderr().contains("signer_started").then_some(()));
    dir.fails(run, "another signer is using");
    drop(running);

    let record = dir.path("home/signer.record");
    let whole = fs::read(&record).unwrap();
    fs::write(&record, &whole[1..]).unwrap();
    dir.fails(run, "is damaged");
    fs::remove_file(&record).unwrap();
    dir.fails(run, "is missing");
    assert_eq!(dir.succeeds("signer init --home home --network test").trim(), key.to_string());
    fs::copy(dir.path("a.key"), dir.path("home/node.key")).unwrap();
    dir.fails(run, "of another key");
}

/// The time for which the living threads of a process have run.
fn cpu_time(process: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let stats =
        threads.filter_map(|one| fs::read_to_string(one.ok()?.path().join("schedstat")).ok());
    Duration::from_nanos(
        stats.map(|it| it.split(' ').next().unwrap().parse::<u64>().unwrap()).sum(),
    )
}

#[test]
#[ignore = "it prints the figures of docs/signer.md"]
fn the_cost_of_a_signature() {
    const COUNT: u32 = 2000;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let setup = Setup::new();
    let (signer, client, scope) = (setup.start(), setup.client("a"), setup.scope(0));
    runtime.block_on(client.sign(SignRequest::ResetSecret)).unwrap();
    let vote: fn(u64) -> Subject = |view| subjects(view, 1)[2];
    let snapshot: fn(u64) -> Subject = |height| Subject::Snapshot(Height(height), Digest([1; 32]));
    for (kind, subject) in [("a vote", vote), ("a snapshot, with no record", snapshot)] {
        let processes = [std::process::id(), signer.child.id()];
        let before = processes.map(cpu_time);
        let time = |number: u32| {
            let started = Instant::now();
            assert!(runtime.block_on(verdict(&client, &scope, subject(number.into()))).is_some());
            started.elapsed()
        };
        let mut times: Vec<_> = (1..=COUNT).map(time).collect();
        let [node, signer] = [0, 1].map(|one| (cpu_time(processes[one]) - before[one]) / COUNT);
        times.sort();
        let [median, tail] = [50, 99].map(|percent| times[times.len() * percent / 100]);
        println!(
            "{kind}: median {median:?}, p99 {tail:?}; CPU of node {node:?}, of signer {signer:?}"
        );
    }
}
