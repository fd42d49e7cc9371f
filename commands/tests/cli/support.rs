use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

#[track_caller]
pub fn wait_for<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(answer) = probe() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting");
        thread::sleep(Duration::from_millis(20));
    }
}

/// A port that is free for UDP and TCP, below those that outgoing connections get.
pub fn free_port() -> u16 {
    wait_for(|| {
        Some(10_000 + (getrandom::u32().unwrap() % 22_000) as u16).filter(|it| is_free(*it))
    })
}

/// The first of `count` such ports in a row.
pub fn free_ports(count: u16) -> u16 {
    wait_for(|| Some(free_port()).filter(|port| (*port..port + count).all(is_free)))
}

fn is_free(port: u16) -> bool {
    UdpSocket::bind(("127.0.0.1", port)).is_ok() && TcpListener::bind(("127.0.0.1", port)).is_ok()
}

/// The status and the body of the answer.
pub fn http(port: u16, method: &str, path: &str, headers: &str, body: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let length = body.len();
    let request = format!(
        "{method} {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}\
         Content-Length: {length}\r\n\r\n{body}"
    );
    stream.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

/// The value of the sample that starts with `series`.
#[track_caller]
pub fn sample(page: &str, series: &str) -> f64 {
    let value = page.lines().find_map(|line| line.strip_prefix(series)?.rsplit(' ').next());
    value.unwrap_or_else(|| panic!("no {series} in {page}")).parse().unwrap()
}

/// A working directory.
pub struct Dir(TempDir);

impl Dir {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With a committee of one in `node0`, and its port.
    pub fn solo() -> (Self, u16) {
        Self::testnet(1)
    }

    /// With a committee of `count`, and the port of `node0`.
    pub fn testnet(count: u16) -> (Self, u16) {
        let port = free_ports(count);
        let dir = Self::new();
        dir.succeeds(&format!("testnet --validators {count} --dir . --base-port {port}"));
        (dir, port)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "no {from} in {text}");
        fs::write(self.path(name), text.replace(from, to)).unwrap();
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rota"));
        command.args(args.split(' ')).current_dir(self.0.path()).env_remove("RUST_LOG");
        command
    }

    /// Standard output.
    #[track_caller]
    pub fn succeeds(&self, args: &str) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.succeeds(args)).unwrap()
    }

    /// Standard error, which has to hold `cause`.
    #[track_caller]
    pub fn fails(&self, args: &str, cause: &str) -> String {
        let mut process = self.spawn(&mut self.command(args));
        let (status, stderr) = (process.wait(), process.stderr());
        assert!(
            matches!(status.code(), Some(1 | 2)) && stderr.contains(cause),
            "{status}: {stderr}"
        );
        stderr
    }

    /// Starts `command` with standard error in a file.
    pub fn spawn(&self, command: &mut Command) -> Process {
        let log = self.path(&format!("stderr-{}", getrandom::u64().unwrap()));
        let child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        Process { child, log }
    }

    /// Runs `node0` with JSON logs, and waits until it has committed.
    pub fn run(&self) -> Process {
        let process = self.spawn(&mut self.command("run --home node0 --log-format json"));
        self.wait_for_commit();
        process
    }

    pub fn wait_for_commit(&self) {
        wait_for(|| {
            let output = self.command("status --home node0 --json").output().unwrap();
            let status: Value = serde_json::from_slice(&output.stdout).ok()?;
            status["since_commit_ms"].as_u64()
        });
    }
}

/// Killed when dropped.
pub struct Process {
    pub child: Child,
    pub log: PathBuf,
}

impl Process {
    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for(|| self.child.try_wait().unwrap())
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Everything under `path`, with the time of its last change.
pub fn contents(path: PathBuf) -> Vec<(PathBuf, SystemTime, Vec<u8>)> {
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    let inner = fs::read_dir(&path).into_iter().flatten();
    let mut all: Vec<_> = inner.flat_map(|entry| contents(entry.unwrap().path())).collect();
    all.push((path.clone(), modified, fs::read(path).unwrap_or_default()));
    all.sort();
    all
}
