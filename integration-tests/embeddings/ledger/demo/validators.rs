//! Validators as processes on this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::UdpSocket;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rota::{BoxError, Committee, CommitteeSpec, Shard, Signer, Validator, Weight, config};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::transaction::{Payment, Request, Signed};

/// Dropping it sends SIGKILL. If the demo itself is killed, the end of its input stops it.
struct Process(Child, Receiver<String>);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub struct Validators {
    processes: Vec<Mutex<Option<Process>>>,
    pub entries: Vec<Validator>,
    /// Nothing is waited for beyond this.
    deadline: Instant,
    dir: TempDir,
}

pub const NETWORK: &str = "ledger demo";

impl Validators {
    pub fn new(count: usize, balances: Value, deadline: Instant) -> Result<Self, BoxError> {
        let dir = TempDir::new()?;
        let governor = config::create_key(dir.path().join("governor.key"))?.public_key();
        let genesis = json!({ "governor": governor.to_string(), "balances": balances });
        fs::write(dir.path().join("genesis.json"), genesis.to_string())?;
        let (mut entries, mut ports) = (Vec::new(), Vec::new());
        for number in 0..count {
            let (name, port) = (format!("v{number}"), UdpSocket::bind("127.0.0.1:0")?);
            let (key, address) =
                (crate::init(&dir.path().join(&name))?, port.local_addr()?.to_string());
            entries.push(Validator { name, key, address, weight: Weight(1000) });
            ports.push(port);
        }
        Ok(Self { processes: (0..count).map(|_| None.into()).collect(), entries, deadline, dir })
    }

    pub fn write_committee(
        &self,
        file: impl AsRef<Path>,
        shard: Shard,
        members: [usize; 4],
    ) -> Result<(), BoxError> {
        let members = members.map(|number| self.entries[number].clone());
        let mut spec = CommitteeSpec { shard, ..CommitteeSpec::new(NETWORK, members.into()) };
        spec.timing.view_timeout = Duration::from_millis(400);
        spec.timing.snapshot_interval = Duration::from_secs(2);
        Ok(config::write_committee(self.dir.path().join(file), &Committee::new(spec)?)?)
    }

    pub fn start(&self, number: usize) -> Result<(), BoxError> {
        let Validator { name, address, .. } = &self.entries[number];
        let mut command = Command::new(env::current_exe()?);
        command.current_dir(&self.dir).args(["run", name, ".", address]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (output, (sender, lines)) = (child.stdout.take().ok_or("no output")?, channel());
        thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        self.replace(number, Some(Process(child, lines)));
        Ok(())
    }

    pub fn kill(&self, number: usize) {
        self.replace(number, None);
    }

    fn replace(&self, number: usize, process: Option<Process>) {
        *self.processes[number].lock().expect("nothing panics under this lock") = process;
    }

    pub fn ask(&self, number: usize, line: &str) -> Result<Value, BoxError> {
        let process = self.processes[number].lock().expect("nothing panics under this lock");
        let Process(child, lines) = process.as_ref().ok_or("it is down")?;
        writeln!(child.stdin.as_ref().ok_or("no input")?, "{line}")?;
        let answer = lines.recv_timeout(self.deadline.saturating_duration_since(Instant::now()));
        Ok(serde_json::from_str(&answer.map_err(|_| format!("v{number} gives no answer"))?)?)
    }

    /// Enqueues payments of one shard, and asks for their outcomes until none is pending. Null if they
    /// were refused.
    pub fn pay(&self, number: usize, payments: Vec<Signed<Payment>>) -> Result<Value, BoxError> {
        let mut line = format!("enqueue {}", payments[0].signer);
        for payment in payments {
            line = format!("{line} {}", hex::encode(borsh::to_vec(&Request::Payment(payment))?));
        }
        let accepted = self.ask(number, &line)?;
        let Some(ids) = accepted["ids"].as_array() else { return Ok(Value::Null) };
        let ids: Vec<_> = ids.iter().filter_map(Value::as_str).collect();
        let (line, mut outcomes) =
            (format!("outcome {} {}", accepted["shard"], ids.join(" ")), Value::Null);
        self.wait_until("the payments had their outcomes", || {
            outcomes = self.ask(number, &line)?;
            Ok(outcomes.as_array().is_none_or(|all| all.iter().all(|one| one != "pending")))
        })?;
        Ok(outcomes)
    }

    pub fn wait_until(
        &self,
        what: &str,
        mut holds: impl FnMut() -> Result<bool, BoxError>,
    ) -> Result<(), BoxError> {
        while !holds().map_err(|error| format!("waiting until {what}: {error}"))? {
            if Instant::now() > self.deadline {
                return Err(format!("the time ran out before {what}").into());
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}
