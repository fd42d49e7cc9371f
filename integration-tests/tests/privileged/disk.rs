//! A node's data directory on ext4, on a loop device whose image the test can reach.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use rota_integration_tests::{Node, wait_until};
use tempfile::TempDir;

use crate::system::{Isolated, run};

/// `dir` is a tmpfs with the image and the mount point. The loop device goes with its mount.
pub struct Disk {
    dir: TempDir,
}

impl Disk {
    /// Moves the data of `node` to a new disk.
    pub fn under(_: &Isolated, node: &Node, mebibytes: u64) -> Self {
        let disk = Self { dir: TempDir::with_prefix("rota-disk-").unwrap() };
        run("mount -t tmpfs none", &[&disk.dir.path()]);
        File::create(disk.image()).unwrap().set_len(mebibytes << 20).unwrap();
        run("mkfs.ext4 -q -b 4096 -E lazy_itable_init=0,lazy_journal_init=0", &[&disk.image()]);
        fs::create_dir(disk.root()).unwrap();
        disk.mount();
        let data = node.home.join("data");
        run("mv", &[&data, &disk.root()]);
        symlink(disk.root().join("data"), data).unwrap();
        run("sync --file-system", &[&disk.root()]);
        disk
    }

    /// Where it is mounted.
    pub fn root(&self) -> PathBuf {
        self.dir.path().join("root")
    }

    /// Kills `node`, which must be frozen, and leaves it only what had reached the device.
    pub fn cut_power(&self, node: &mut Node) {
        let device = run("findmnt --noheadings --output MAJ:MIN", &[&self.root()]);
        let activity = || fs::read_to_string(format!("/sys/dev/block/{device}/stat")).unwrap();
        let copy = self.dir.path().join("copy");
        // A copy that overlaps the kernel's own writeback is a state that no disk was ever in.
        wait_until("a copy of the image at rest", || {
            let before = activity();
            run("cp --sparse=always", &[&self.image(), &copy]);
            let in_flight = before.split_whitespace().nth(8).unwrap();
            in_flight == "0" && activity() == before
        });
        node.kill();
        run("umount", &[&self.root()]);
        fs::rename(copy, self.image()).unwrap();
        self.mount();
    }

    /// Makes the device fail each write to a block that it has not held before, as a thin volume
    /// does when its pool runs out. The filesystem still sees room, so only the device can tell.
    pub fn fail(&self) {
        let used = run("findmnt --noheadings --bytes --output USED", &[&self.dir.path()]);
        run(&format!("mount -o remount,size={used}"), &[&self.dir.path()]);
    }

    /// Makes the device work again, and drops what the kernel has cached of it.
    pub fn mend(&self) {
        run("umount", &[&self.root()]);
        run("mount -o remount,size=50%", &[&self.dir.path()]);
        self.mount();
    }

    fn mount(&self) {
        // Without ext4's own commits every 5 s, only the node's syncs make anything durable.
        run("mount -t ext4 -o loop,commit=600,noauto_da_alloc", &[&self.image(), &self.root()]);
    }

    fn image(&self) -> PathBuf {
        self.dir.path().join("image")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Lazily, since a node may still be running on it.
        let _ = Command::new("umount").arg("--lazy").arg(self.dir.path()).status();
    }
}
