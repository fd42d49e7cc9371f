//! Crashing and freezing hosts, and damaging their disks or taking them away.

use std::time::Duration;

use super::state::Simulation;
use crate::api::{Application, Store};
use crate::archive::{Archive, Key};
use crate::chain::{Checkpoint, Commit, Committed};
use crate::io::Input;
use crate::primitives::{Digest, Epoch, Height, ValidatorIndex};
use crate::sim::disk::Disk;
use crate::sim::host::RemoteSigner;
use crate::sim::scheduler::Action;
use crate::types::Position;

/// A copy of a host's disk.
pub struct Backup(Disk);

impl<A: Application> Simulation<A> {
    /// Cuts the power of `host`. Any part of what it had not synced is lost.
    pub fn crash(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        host.actions_until_crash = None;
        if host.replica.take().is_none() {
            return;
        }
        host.boot += 1;
        (host.caught, host.wasted) = Default::default();
        host.frozen_until = Duration::ZERO;
        let rng = &mut self.rng;
        host.archive
            .store
            .crash(|unsynced| if rng.bool() { 0 } else { rng.u32(..=unsynced as u32) as usize });
        if rng.bool() {
            host.executor.application.inner = (self.new_application)();
        }
        self.note(|| format!("host {index} crashes"));
        self.submissions.note_crash(index, self.now());
        self.update_links(index);
    }

    /// Stops `host` cleanly, as SIGTERM would. It is down once its disk has caught up.
    pub fn stop(&mut self, host: usize) {
        self.schedule(host, self.now(), Action::Input(Input::Stop));
    }

    /// Has `host` sign through an asynchronous signer that takes `delay`, and is down for `outage` from now.
    pub(crate) fn use_remote_signer(&mut self, host: usize, delay: Duration, outage: Duration) {
        self.note(|| format!("host {host} has a remote signer, which is down for {outage:?}"));
        let signer = RemoteSigner { delay, down_until: self.now() + outage };
        if self.hosts[host].remote_signer.replace(signer).is_none() && self.is_up(host) {
            self.crash(host);
            self.start(host);
        }
    }

    /// Makes `host` crash in place of a write or a send, once it has made `actions` more of them.
    pub fn crash_after(&mut self, host: usize, actions: usize) {
        self.hosts[host].actions_until_crash = Some(actions);
    }

    /// Counts a write or a send, and tells whether the host crashed instead of making it.
    pub(super) fn crashes_instead(&mut self, index: usize) -> bool {
        match &mut self.hosts[index].actions_until_crash {
            Some(0) => self.crash(index),
            Some(left) => *left -= 1,
            None => {}
        }
        self.hosts[index].replica.is_none()
    }

    /// Stops `host` for `duration` as SIGSTOP would: its links stay up and its messages wait.
    pub fn freeze(&mut self, host: usize, duration: Duration) {
        self.note(|| format!("host {host} freezes for {duration:?}"));
        self.hosts[host].frozen_until = self.now() + duration;
        self.schedule(host, self.now() + duration, Action::Step);
    }

    /// Stops `host` and gives it an empty disk, without a voting record.
    pub fn wipe(&mut self, host: usize) {
        self.note(|| format!("host {host} loses its disk"));
        self.replace_disk(host, Disk::default());
    }

    /// Makes records of the block at `height` unreadable on `host`, if it holds that block. The bits
    /// of `records` say which: 1 for the block, 2 for its commit and 4 for its batches.
    pub(crate) fn damage_block(&mut self, host: usize, height: Height, records: u8) {
        self.note(|| format!("host {host} has damage {records:03b} at height {height}"));
        let archive = &self.hosts[host].archive;
        let Ok(Committed { commit, block }) = archive.read_committed(height) else { return };
        let batches = block.payload.iter().map(|batch| (4, Key::batch(commit.epoch, batch)));
        let all = [(1, Key::block(commit.epoch, &block.reference())), (2, Key::Commit(height))];
        let hit = all.into_iter().chain(batches).filter(|(bit, _)| records & bit != 0);
        archive.store.damage(hit.map(|(_, key)| key.bytes()));
    }

    /// Makes the chunks of snapshots that are `hit` unreadable on `host`.
    pub(crate) fn damage_chunks(&mut self, host: usize, hit: impl FnMut(Height, u32) -> bool) {
        self.note(|| format!("host {host} has damaged chunks"));
        self.hosts[host].archive.store.damage_chunks(hit);
    }

    /// Makes the manifest of the snapshot at `height` unreadable on `host`.
    pub(crate) fn damage_manifest(&mut self, host: usize, height: Height) {
        self.note(|| format!("host {host} has a damaged manifest at height {height}"));
        self.hosts[host].archive.store.damage([Key::Snapshot(height).bytes()]);
    }

    /// Makes the record under `key` unreadable on `host`.
    #[cfg(test)]
    pub(crate) fn damage_record(&mut self, host: usize, key: Key) {
        self.hosts[host].archive.store.damage([key.bytes()]);
    }

    #[cfg(test)]
    pub(crate) fn store(&self, host: usize) -> &Disk {
        &self.hosts[host].archive.store
    }

    /// Stops `host` and damages records that its next start reads. The bits of `records` say which:
    /// 1 for its uncommitted blocks, 2 for its uncommitted batches, 4 for its certificates, 8 for its
    /// last commit if that follows from what is left, 16 for its application's commit, and 32 for the
    /// first copy of those that are kept twice. Each of the first three is hit with `chance`.
    pub(crate) fn damage_start(&mut self, host: usize, records: u8, chance: f32) {
        self.crash(host);
        self.note(|| format!("host {host} has damage {records:06b} in what a start reads"));
        let (host, rng) = (&self.hosts[host], &mut self.rng);
        let (archive, applied) = (&host.archive, host.executor.application.last_applied().0);
        let (Ok(last), Ok(lineage)) = (archive.last_commit(), archive.lineage(&host.file)) else {
            return;
        };
        let mut hit = |bit: u8, range: [Key; 2]| {
            let [first, last] = range.map(Key::bytes);
            let keys = archive.store.keys(&first[..]..=&last[..], usize::MAX);
            let keys = keys.expect("keys are always read").into_iter();
            archive
                .store
                .damage(keys.filter(|_| records & bit != 0 && (bit > 4 || rng.f32() < chance)));
        };
        let (ids, top) = ([Digest([0; 32]), Digest([0xff; 32])], Height(u64::MAX));
        let epochs = [Epoch(0), Epoch(u64::MAX)];
        for key in [Key::Owner, Key::Origin, Key::Oldest] {
            hit(32, [key; 2]);
        }
        hit(32, epochs.map(Key::End));
        hit(32, epochs.map(Key::OnlyNextCommittee));
        hit(32, [Height(0), top].map(Key::Incident));

        let Some(last) = last else { return };
        let height = last.state.block.height;
        let Ok(Checkpoint { committee, root, .. }) = archive.checkpoint_after(&lineage, &last)
        else {
            return;
        };
        let (epoch, above) = (committee.epoch(), [(height.next(), ids[0]), (top, ids[1])]);
        hit(1, above.map(|(height, id)| Key::Block(epoch, height, id)));
        hit(2, above.map(|(height, id)| Key::BlockBatch(epoch, height, id)));
        let end = Position { incarnation: u64::MAX, sequence: u64::MAX };
        for (author, next) in committee.indexes().zip(&root.next_batches) {
            hit(
                2,
                [(*next, ids[0]), (end, ids[1])].map(|(at, id)| Key::Batch(epoch, author, at, id)),
            );
        }
        hit(4, [Key::Certificates(epoch); 2]);
        if applied < height {
            hit(16, [Key::Commit(applied); 2]);
        }
        if let Some(derived) = archive.derive_last_commit(&lineage) {
            let same =
                |one: &Commit| (one.epoch, one.qc.block, one.state.clone(), one.dummies.clone());
            assert_eq!(
                same(&derived),
                same(&last),
                "R6: a commit that is worked out is the true one"
            );
            hit(8, [Key::Commit(height); 2]);
        }
    }

    /// Makes each snapshot of `host` take this long to write.
    #[cfg(test)]
    pub(crate) fn set_export_time(&mut self, host: usize, time: Duration) {
        self.hosts[host].export_time = time;
    }

    /// Lets the run go on after a host has stopped by itself.
    #[cfg(test)]
    pub(crate) fn forget_violation(&mut self) {
        self.violation = None;
    }

    /// How many records and chunks of `host` cannot be read.
    pub(crate) fn damaged(&self, host: usize) -> usize {
        self.hosts[host].archive.store.damaged()
    }

    /// Stops `host` and takes its application's state away.
    pub(crate) fn reset_application(&mut self, host: usize) {
        self.crash(host);
        self.hosts[host].executor.application.inner = (self.new_application)();
    }

    /// The size of the values on the disk of `host`, snapshots apart.
    pub fn stored_bytes(&self, host: usize) -> usize {
        self.hosts[host].archive.store.bytes()
    }

    /// How many batches `host` has stored for a position that has one already and is not settled.
    /// Pruning might never reach those. A damaged record does not count, since the host cannot take it
    /// up and a peer cannot make more of them.
    pub(crate) fn stranded_batches(&self, host: usize) -> usize {
        let Some(last) = self.hosts[host].archive.last_commit().ok().flatten() else { return 0 };
        let authors = (0..).map(ValidatorIndex).zip(&last.state.next_batches);
        let stranded = |(author, next): (_, &Position)| {
            let end = Position { incarnation: u64::MAX, sequence: u64::MAX };
            let [first, last] = [(*next, 0), (end, 0xff)]
                .map(|(at, byte)| Key::Batch(last.epoch, author, at, Digest([byte; 32])).bytes());
            let store = &self.hosts[host].archive.store;
            let keys = store.keys(&first[..]..=&last[..], usize::MAX);
            let mut keys = keys.expect("keys are always read");
            keys.retain(|key| store.get(key).is_ok());
            keys.windows(2)
                .filter(|pair| pair[0].rchunks(32).skip(1).eq(pair[1].rchunks(32).skip(1)))
                .count()
        };
        authors.map(stranded).sum()
    }

    /// Copies the disk of `host`.
    pub fn backup(&self, host: usize) -> Backup {
        let disk = self.hosts[host].archive.store.copy();
        disk.crash(|_| 0);
        Backup(disk)
    }

    /// What a power cut would leave of the disk of `host`, and how its signatures are checked.
    #[cfg(test)]
    pub(crate) fn disk(&self, host: usize) -> (impl Store + use<A>, crate::crypto::Scheme) {
        (self.backup(host).0, self.signatures.scheme())
    }

    /// Stops `host` and gives it an old disk. It may then sign twice, which breaks a promise.
    pub fn restore(&mut self, host: usize, backup: Backup) {
        self.hosts[host].is_from_backup = true;
        self.replace_disk(host, backup.0);
    }

    fn replace_disk(&mut self, host: usize, disk: Disk) {
        self.reset_application(host);
        self.hosts[host].archive = Archive::new(disk);
    }
}
