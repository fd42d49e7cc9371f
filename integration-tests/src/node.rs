//! One validator's home, process and log.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rota::config::{NodeConfig, ShardConfig};
use serde_json::Value;

use crate::{Client, wait_for, wait_until};

/// A validator, running or not. Dropping it kills its process.
pub struct Node {
    /// Its name in the committee.
    pub name: String,
    /// The directory of its `node.toml`.
    pub home: PathBuf,
    /// A command that runs `rota` for it, such as `ip netns exec NAME`. It must not fork.
    pub launcher: Vec<String>,
    /// Further arguments for `rota run`.
    pub flags: Vec<&'static str>,
    /// The `rota` that it runs from its next start.
    pub binary: PathBuf,
    child: Option<Child>,
    /// One for each time that it was started.
    logs: Vec<PathBuf>,
}

impl Node {
    pub(crate) fn new(binary: &Path, dir: &Path, index: usize) -> Self {
        let name = format!("node{index}");
        let (home, binary) = (dir.join(&name), binary.into());
        Self::at(name, home, binary)
    }

    fn at(name: String, home: PathBuf, binary: PathBuf) -> Self {
        let (launcher, flags, child, logs) = Default::default();
        Self { name, home, launcher, flags, binary, child, logs }
    }

    /// Runs `rota` with `args` and its `--home`, which must succeed, and gives what that printed.
    #[track_caller]
    pub fn rota(&self, args: &[&str]) -> String {
        let output = self.output(args);
        assert!(output.status.success(), "{}: {args:?}: {output:?}", self.name);
        String::from_utf8(output.stdout).unwrap()
    }

    /// The same for a command that must fail. It gives the error.
    #[track_caller]
    pub fn rota_fails(&self, args: &[&str]) -> String {
        let output = self.output(args);
        assert_eq!(output.status.code(), Some(1), "{}: {args:?}: {output:?}", self.name);
        String::from_utf8(output.stderr).unwrap()
    }

    fn output(&self, args: &[&str]) -> Output {
        Command::new(&self.binary).args(args).arg("--home").arg(&self.home).output().unwrap()
    }

    /// Adds to its `node.toml`: plain settings at the top, and tables at the end.
    pub fn configure(&self, lines: &str) {
        let file = self.home.join("node.toml");
        let old = fs::read_to_string(&file).unwrap();
        let parts = if lines.starts_with('[') { [&*old, lines] } else { [lines, &old] };
        fs::write(file, parts.join("\n")).unwrap();
    }

    /// From its next start, it also logs routine events such as `snapshot_taken` and `pruned`.
    pub fn log_routine(&mut self) {
        self.launcher.extend(["env", "RUST_LOG=rota=info,rota_engine=debug"].map(String::from));
    }

    /// Removes its data directory, as a lost disk would.
    pub fn wipe(&self) {
        assert!(!self.is_running(), "{} is running", self.name);
        fs::remove_dir_all(self.home.join("data")).unwrap();
    }

    /// What its files say.
    pub fn config(&self) -> NodeConfig {
        NodeConfig::load(&self.home).unwrap()
    }

    /// The config of its only shard.
    pub fn shard(&self) -> ShardConfig {
        self.config().shard(None).unwrap().clone()
    }

    /// A new client of its HTTP API.
    pub fn client(&self) -> Client {
        Client::new(&self.config().http)
    }

    /// Another `Node` for the same home, with no process.
    pub fn twin(&self) -> Self {
        let Self { name, home, binary, .. } = self;
        Self::at(format!("{name}-twin"), home.clone(), binary.clone())
    }

    /// Starts it, and waits until its ports are open.
    pub fn start(&mut self) {
        self.spawn();
        self.wait_until_listening();
    }

    /// Starts it without waiting.
    pub fn spawn(&mut self) {
        assert!(self.child.is_none(), "{} is running", self.name);
        let log = self.home.join(format!("{}.{}.log", self.name, self.logs.len()));
        let mut words = self.launcher.iter().map(Path::new).chain([self.binary.as_path()]);
        let mut command = Command::new(words.next().unwrap());
        // With the pipe, it ends even if the test is killed.
        command.args(words).args(["run", "--log-format", "json", "--until-stdin-closes", "--home"]);
        command.arg(&self.home).args(&self.flags);
        command.stdin(Stdio::piped()).stderr(File::create(&log).unwrap());
        self.child = Some(command.env_remove("RUST_LOG").spawn().unwrap());
        self.logs.push(log);
    }

    pub(crate) fn wait_until_listening(&mut self) {
        wait_until(&format!("{} to listen", self.name), || {
            let exit = self.child.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(exit, None, "{} stopped by itself", self.name);
            !self.events("listening").is_empty()
        });
    }

    /// Whether it was started, and has not been killed or waited for.
    pub fn is_running(&self) -> bool {
        self.child.is_some()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id().try_into().unwrap()), signal).unwrap();
    }

    /// Sends SIGKILL, and waits until it is gone.
    pub fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        assert_eq!(self.wait_for_exit().code(), None, "{} had stopped by itself", self.name);
    }

    /// Sends SIGTERM, and waits for a clean stop.
    pub fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        assert!(self.wait_for_exit().success(), "{} did not stop cleanly", self.name);
    }

    /// Sends SIGSTOP, and waits until all its threads are out of their system calls.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
        wait_until(&format!("{} to freeze", self.name), || {
            fs::read_dir(format!("/proc/{}/task", self.id())).unwrap().all(|thread| {
                let status = fs::read_to_string(thread.unwrap().path().join("status"));
                status.is_ok_and(|status| status.contains("State:\tT"))
            })
        });
    }

    /// Lets it go on after [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// Waits until it stops by itself with status 1, and gives the cause that it logged.
    #[track_caller]
    pub fn wait_for_failure(&mut self) -> String {
        let exit = self.wait_for_exit();
        assert_eq!(exit.code(), Some(1), "{} ended with {exit}", self.name);
        assert!(self.events("panic").is_empty(), "{} panicked", self.name);
        self.wait_for_event("fatal", "")["message"].as_str().unwrap().into()
    }

    #[track_caller]
    fn wait_for_exit(&mut self) -> ExitStatus {
        let child = self.child.as_mut().unwrap();
        let exit = wait_for(&format!("{} to exit", self.name), || child.try_wait().unwrap());
        self.child = None;
        exit
    }

    /// The most memory that its process has held, in bytes.
    pub fn peak_memory(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    }

    /// The lines with this `event` that its latest process logged.
    pub fn events(&self, event: &str) -> Vec<Value> {
        self.logs.last().map_or_else(Vec::new, |log| read_events(log, event))
    }

    /// The same, for all its processes.
    pub fn events_ever(&self, event: &str) -> Vec<Value> {
        self.logs.iter().flat_map(|log| read_events(log, event)).collect()
    }

    /// Waits until its latest process logs `event` in a line that contains `text`.
    #[track_caller]
    pub fn wait_for_event(&self, event: &str, text: &str) -> Value {
        wait_for(&format!("{} to log {event} with {text:?}", self.name), || {
            self.events(event).into_iter().find(|line| line.to_string().contains(text))
        })
    }

    pub(crate) fn sibling(&self, index: usize) -> Self {
        Self::new(&self.binary, self.home.parent().unwrap(), index)
    }

    fn id(&self) -> u32 {
        self.child.as_ref().unwrap_or_else(|| panic!("{} is not running", self.name)).id()
    }
}

fn read_events(log: &Path, event: &str) -> Vec<Value> {
    let text = fs::read(log).unwrap();
    // The last line may still be on its way.
    let lines = text.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let parse = |line| serde_json::from_slice::<Value>(line).expect("every log line is JSON");
    lines.map(parse).filter(|line| line["event"] == event).collect()
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
        for log in self.logs.iter().filter(|_| std::thread::panicking()) {
            let text = fs::read_to_string(log).unwrap_or_default();
            let lines: Vec<_> = text.lines().collect();
            let tail = lines[lines.len().saturating_sub(60)..].join("\n");
            eprintln!("---- the end of {} ----\n{tail}", log.display());
        }
    }
}
