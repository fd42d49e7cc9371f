//! A program that answers each line of input with one line.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use rota_integration_tests::{PATIENCE, wait_for};

/// Dropping it sends SIGKILL.
pub struct Process {
    child: Child,
    lines: Receiver<String>,
}

fn command(binary: &str, dir: &Path, args: &str) -> Command {
    let mut command = Command::new(binary);
    command.current_dir(dir).args(args.split(' '));
    command
}

/// What a run that must succeed prints.
pub fn output(binary: &str, dir: &Path, args: &str) -> String {
    let output = command(binary, dir, args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

impl Process {
    pub fn start(binary: &str, dir: &Path, args: &str) -> Self {
        let mut command = command(binary, dir, args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|l| sender.send(l))
        });
        Self { child, lines }
    }

    pub fn ask(&self, line: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        let answer = self.lines.recv_timeout(PATIENCE);
        answer.unwrap_or_else(|error| panic!("no answer to `{line}`: {error}"))
    }

    /// Ends its input, and requires a clean exit.
    pub fn finish(mut self) {
        self.child.stdin.take();
        assert!(wait_for("an exit", || self.child.try_wait().unwrap()).success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
