//! A testnet of real validator processes in a temporary directory. Dropping it removes them all.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use serde_json::Value;
use tempfile::TempDir;

use super::client::Client;
use super::failure::{Attempt, Failure, Result};
use super::signals;
use super::testnet::{self, Member};

/// Below the ports that systems give to outgoing connections, one of which could otherwise take
/// the port of a validator while it is down.
const PORTS: Range<u16> = 10_000..32_000;
/// How long any one condition may take. Only a broken run comes near it.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub struct Cluster {
    members: Vec<Member>,
    /// Declared before `dir`, so that the processes end before their files go.
    processes: Vec<Option<Process>>,
    dir: TempDir,
    binary: PathBuf,
    interrupted: Arc<AtomicBool>,
}

/// A child that is killed when dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Cluster {
    /// Writes the files of `count` validators, and starts none. From here on, SIGTERM and Ctrl-C
    /// fail the next wait instead of ending this process, so that it can clean up.
    pub fn create(count: u16) -> Result<Self> {
        Self::create_in(&env::temp_dir(), count, 1, None)
    }

    /// As [`create`](Self::create), with the temporary directory under `parent`, and with every
    /// validator in each of `shards` shards. A `binary` other than this one writes and runs them.
    pub fn create_in(
        parent: &Path,
        count: u16,
        shards: u16,
        binary: Option<&Path>,
    ) -> Result<Self> {
        let interrupted = watch_signals()?;
        let dir = TempDir::with_prefix_in("rota-", parent).to("create a temporary directory")?;
        let binary = binary.map_or_else(env::current_exe, |binary| Ok(binary.into()));
        let (binary, base) = (binary.to("find this program")?, free_ports(count)?);
        let mut testnet = Command::new(&binary);
        testnet.args(["testnet", "--dir"]).arg(dir.path()).process_group(0);
        for (option, number) in
            [("validators", count), ("shards", shards), ("shard-size", count), ("base-port", base)]
        {
            testnet.arg(format!("--{option}={number}"));
        }
        let Output { status, stderr, .. } =
            testnet.output().to(format!("run {}", binary.display()))?;
        if !status.success() {
            let (name, last_words) =
                ("rota testnet".into(), String::from_utf8_lossy(&stderr).trim().into());
            return Err(Failure::Exited { name, status, last_words });
        }
        let members = testnet::members(dir.path(), count, base)?;
        let processes = members.iter().map(|_| None).collect();
        Ok(Self { members, processes, dir, binary, interrupted })
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn member(&self, node: usize) -> &Member {
        &self.members[node]
    }

    pub fn client(&self, node: usize) -> Client {
        Client::new(self.members[node].address, None)
    }

    /// Starts a validator, and gives its process id.
    pub fn start(&mut self, node: usize) -> Result<u32> {
        let spawn = || {
            Command::new(&self.binary)
                .args(["run", "--log-format", "json", "--until-stdin-closes", "--home"])
                .arg(&self.members[node].home)
                .env_remove("RUST_LOG")
                // Ctrl-C then reaches only this process, which ends its children in order.
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(File::options().create(true).append(true).open(self.log_path(node))?)
                .spawn()
        };
        let child = spawn().to(format!("start {}", self.members[node].name))?;
        Ok(self.processes[node].insert(Process(child)).0.id())
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(&mut self, node: usize) {
        self.processes[node] = None;
    }

    /// The whole lines that a validator has logged so far, in all its runs.
    pub fn log(&self, node: usize) -> Result<Vec<Value>> {
        let text = fs::read(self.log_path(node)).to("read a validator's log")?;
        let lines = text.split(|byte| *byte == b'\n');
        Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// Asks `probe` until it has an answer.
    ///
    /// Fails if a validator stops by itself, this process is interrupted, or no answer comes.
    pub fn wait_for<T>(
        &mut self,
        what: &str,
        mut probe: impl FnMut(&Self) -> Result<Option<T>>,
    ) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let answer = probe(self);
            // First, since either explains a failed probe better than its own error does.
            self.check_running()?;
            if let Some(answer) = answer? {
                return Ok(answer);
            }
            thread::sleep(POLL_INTERVAL);
        }
        Err(Failure::GaveUp(what.into()))
    }

    /// Kills the validators and removes their files. Unlike a drop, it tells if that fails.
    pub fn close(self) -> Result {
        drop(self.processes);
        self.dir.close().to("remove the temporary directory")
    }

    /// Fails if a validator has stopped by itself, or this process was interrupted.
    pub fn check_running(&mut self) -> Result {
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(Failure::Interrupted);
        }
        for node in 0..self.members.len() {
            let Some(Process(child)) = &mut self.processes[node] else { continue };
            let Some(status) = child.try_wait().to("watch a validator")? else { continue };
            let log = self.log(node)?;
            let last_words = log.last().and_then(|line| line["message"].as_str());
            let last_words = last_words.unwrap_or("it logged nothing").into();
            let name = self.members[node].name.clone();
            return Err(Failure::Exited { name, status, last_words });
        }
        Ok(())
    }

    fn log_path(&self, node: usize) -> PathBuf {
        self.members[node].home.join("log.json")
    }
}

/// Catches SIGTERM and Ctrl-C from now on, and gives a flag that the first of them sets.
pub fn watch_signals() -> Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
    let runtime = runtime.to("start the runtime")?;
    let signal = signals::catch(&runtime)?;
    let interrupted = Arc::new(AtomicBool::new(false));
    let flag = interrupted.clone();
    thread::spawn(move || {
        runtime.block_on(signal);
        flag.store(true, Ordering::Relaxed);
    });
    Ok(interrupted)
}

/// The first of `count` ports in a row that are free for both UDP and TCP.
fn free_ports(count: u16) -> Result<u16> {
    let is_free = |port| {
        let address = (Ipv4Addr::LOCALHOST, port);
        UdpSocket::bind(address).is_ok() && TcpListener::bind(address).is_ok()
    };
    for _ in 0..100 {
        let random = getrandom::u32().map_err(|error| io::Error::other(error.to_string()));
        let base = PORTS.start + (random.to("choose ports")? % PORTS.len() as u32) as u16;
        if (base..base + count).all(is_free) {
            return Ok(base);
        }
    }
    Err(Failure::NoFreePorts(count))
}
