//! The rate of two shards on real processes, with no transaction crossing and with all.
//!
//! The application does next to nothing, so the layer's cost is not hidden behind it. Each validator
//! is a copy of this program with a client inside. `RATE_SECONDS`, `RATE_BYTES` and `RATE_SUBMISSIONS`,
//! which each client keeps under way, change the run.

#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};
use std::net::UdpSocket;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use rota::shards::*;
use rota::*;

const MEMBERS: usize = 4;
const SUBMISSION_BYTES: usize = 32 << 10;
/// It waits while the outbox has more than this, since what finds that full is ordered for nothing.
const BACKLOG_BYTES: u64 = 10 << 20;
const NAME: &str = "rate::with_every_transaction_crossing";

fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// Counts the transactions that have had their effect here. Those of kind 1 have it in the other shard.
struct Counter(Arc<AtomicU64>);

impl ShardApplication for Counter {
    const OUTBOX_BYTES: usize = 2 * BACKLOG_BYTES as usize;

    fn apply(
        &mut self,
        transaction: Transaction<'_>,
        context: &mut ShardContext<'_>,
    ) -> Result<Option<Bytes>, BoxError> {
        if transaction.kind == 0 {
            self.0.fetch_add(1, Relaxed);
            return Ok(None);
        }
        context.send(Shard(1 - context.shard().0), transaction.bytes).ok();
        Ok(None)
    }

    fn receive(&mut self, mail: Mail<'_>, _: &mut ShardContext<'_>) -> Result<(), BoxError> {
        self.0.fetch_add(matches!(mail, Mail::Message { .. }).into(), Relaxed);
        Ok(())
    }

    fn commit(&mut self, _: Height, _: Changes) -> Result<Digest, BoxError> {
        Ok(Digest::of("count", &self.0.load(Relaxed)))
    }
}

fn key(number: usize) -> Arc<SecretKey> {
    Arc::new(SecretKey::from_seed([number as u8; 32]))
}

/// Answers each line of input with its count, until the input ends. `role` is its number, the kind
/// of its transactions, and the addresses of all.
fn validator(role: &str) -> Result<(), BoxError> {
    let words: Vec<_> = role.split(' ').collect();
    let (number, kind, addresses) = (words[0].parse::<usize>()?, words[1].parse()?, &words[2..]);
    let entry = |number: usize| Validator {
        name: format!("v{number}"),
        key: key(number).public_key(),
        address: addresses[number].into(),
        weight: Weight(1),
    };
    let committees = [0, 1].map(|shard| {
        let members = (shard * MEMBERS..).take(MEMBERS).map(entry).collect();
        let mut spec = CommitteeSpec::new("rate", members);
        // Eight busy validators on a small machine must not take each other for dead.
        spec.timing.view_timeout = Duration::from_secs(10);
        Committee::new(CommitteeSpec { shard: Shard(shard as u32), ..spec }).unwrap()
    });
    let bytes = vec![number as u8; setting("RATE_BYTES", 512)];
    let load = vec![Transaction { kind, bytes: &bytes }; SUBMISSION_BYTES.div_ceil(bytes.len())];
    let (load, count) = (Transactions::new(load)?, Arc::<AtomicU64>::default());
    Home::create(".")?;
    let (setup, shared) =
        (HostSetup::new(Genesis::new(committees)?, Home::open(".")?), count.clone());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let host = Host::bind(addresses[number].parse()?, key(number))?;
        let make = move |_, _: &_| Ok(Counter(shared.clone()));
        let host = Arc::new(ShardHost::start(host, key(number), setup, make).await?);
        let shard = Shard((number / MEMBERS) as u32);
        for _ in 0..setting("RATE_SUBMISSIONS", 16) {
            let (node, host, load) = (host.nodes().get(shard)?, host.clone(), load.clone());
            tokio::spawn(async move {
                loop {
                    let is_behind = host.backlog(shard).values().sum::<u64>() > BACKLOG_BYTES;
                    if is_behind || node.submit(load.clone()).await.is_err() {
                        tokio::time::sleep(Duration::from_millis(10)).await;
                    }
                }
            });
        }
        let answer =
            move || io::stdin().lines().for_each(|_| println!("\ncount {}", count.load(Relaxed)));
        tokio::task::spawn_blocking(answer).await?;
        Ok(())
    })
}

/// In seconds, at the kernel's 100 ticks in one.
fn processor_time(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// The transactions that have their effect in a second, and in a second of all processors' time.
fn measure(kind: u8) -> [f64; 2] {
    let ports = [(); 2 * MEMBERS].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let addresses = ports.map(|port| port.local_addr().unwrap().to_string()).join(" ");
    let start = |number: usize| {
        let (dir, mut command) =
            (tempfile::tempdir().unwrap(), Command::new(env::current_exe().unwrap()));
        command.args([NAME, "--exact", "--ignored", "--nocapture"]).current_dir(&dir);
        command.env("RATE_ROLE", format!("{number} {kind} {addresses}"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        (BufReader::new(child.stdout.take().unwrap()).lines(), child, dir)
    };
    let mut all: Vec<_> = (0..2 * MEMBERS).map(start).collect();
    let mut sample = |after: Duration| {
        thread::sleep(after);
        all.iter().for_each(|(_, child, _)| writeln!(child.stdin.as_ref().unwrap()).unwrap());
        let (mut count, mut time) = (0.0, 0.0);
        for (lines, child, _) in &mut all {
            let answer =
                lines.find_map(|line| line.ok()?.strip_prefix("count ")?.parse::<f64>().ok());
            count += answer.expect("a validator has stopped") / MEMBERS as f64;
            time += processor_time(child.id());
        }
        (count, time, Instant::now())
    };
    let before = sample(Duration::from_secs(3));
    let after = sample(Duration::from_secs(setting("RATE_SECONDS", 10) as u64));
    for (_, mut child, _dir) in all {
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    [(after.2 - before.2).as_secs_f64(), after.1 - before.1].map(|time| (after.0 - before.0) / time)
}

#[test]
#[ignore = "a benchmark, for a release build on an idle machine"]
fn with_every_transaction_crossing() {
    if let Ok(role) = env::var("RATE_ROLE") {
        return validator(&role).unwrap();
    }
    let [none, all] = [0, 1].map(measure);
    for (case, [rate, work]) in [("none crosses", none), ("all cross", all)] {
        println!(
            "{case}: {rate:.0} transactions a second, {:.1} µs of processor time each",
            1e6 / work
        );
    }
    let [by_clock, by_work] = [0, 1].map(|place| 100.0 * all[place] / none[place]);
    println!("ratio: {by_clock:.0}% by the clock, {by_work:.0}% by processor time");
    assert!(by_clock >= 40.0, "the target is 40%");
}
