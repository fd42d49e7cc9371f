//! The system's tools, used where they can leave nothing behind.

use std::ffi::OsStr;
use std::marker::PhantomData;
use std::process::Command;

use nix::sched::{CloneFlags, unshare};

/// Shows that this thread's mounts and links are not the machine's.
pub struct Isolated(PhantomData<*const ()>);

/// Gives this test's thread, and all that it starts from now on, mounts and a network of their
/// own. The kernel takes both down when the last of them ends, however the test does.
pub fn isolate() -> Isolated {
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET).expect("this test needs root");
    run("mount --make-rprivate /", &[]);
    run("ip link set lo up", &[]);
    Isolated(PhantomData)
}

/// Runs the words of `command` with `more` arguments, and gives what it printed.
#[track_caller]
pub fn run(command: &str, more: &[&dyn AsRef<OsStr>]) -> String {
    let mut words = command.split_whitespace();
    let output = Command::new(words.next().unwrap()).args(words).args(more).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run `{command}`: {error}"));
    assert!(output.status.success(), "`{command}` failed: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}
