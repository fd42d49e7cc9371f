//! One machine that runs a validator.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::disk::Disk;
use super::monitor::WorkMonitor;
use super::reconfigurable::Reconfigurable;
use super::scheduler::Scheduled;
use super::setup::Machine;
use super::uplink::Uplink;
use crate::api::{Application, Event, Options, Store};
use crate::archive::{Archive, first_record};
use crate::committee::Committee;
use crate::executor::{Executor, Screen};
use crate::io::{Input, Now};
use crate::primitives::{Epoch, PublicKey, Timestamp, ValidatorIndex, View};
use crate::replica::Replica;

/// The wall clock at the start of every run.
pub(super) const START: u64 = 1_700_000_000_000;

/// An asynchronous signer that signs whatever it is asked.
#[derive(Clone, Copy)]
pub(super) struct RemoteSigner {
    pub delay: Duration,
    pub down_until: Duration,
}

pub(super) struct Host<A> {
    /// The number of its key.
    pub validator: ValidatorIndex,
    pub key: PublicKey,
    /// The committee with which it starts, and the one that its events speak of.
    pub file: Committee,
    pub committee: Committee,
    pub options: Options,
    pub is_from_backup: bool,
    /// Whom it admits, and whether it dials them.
    pub roster: BTreeMap<PublicKey, bool>,
    /// By host.
    pub linked: Vec<bool>,
    /// By host and lane.
    pub bytes_sent: Vec<[u64; 3]>,
    pub uplink: Uplink<Input>,
    pub machine: Machine,
    /// It takes effect at the next start.
    pub remote_signer: Option<RemoteSigner>,
    pub archive: Archive<Disk>,
    pub executor: Executor<Reconfigurable<A>>,
    /// The application's checks, as they were at the last start.
    pub screen: Screen,
    /// `None` while it is down.
    pub replica: Option<Box<Replica>>,
    pub boot: u32,
    /// The view of the last early proposal before its last start, whose block it no longer has.
    pub forgotten_early: (Epoch, View),
    pub events: Vec<(Duration, Event)>,
    /// Whom it has caught signing twice since it started, and in which epoch.
    pub caught: BTreeSet<(Epoch, PublicKey)>,
    /// For each faulty peer, since it started.
    pub wasted: BTreeMap<(Epoch, PublicKey), WorkMonitor>,
    /// How many more writes and sends it makes before it crashes.
    pub actions_until_crash: Option<usize>,
    pub frozen_until: Duration,
    /// What came due while it was frozen.
    pub deferred: Vec<Scheduled>,
    /// The earliest step in the scheduler that is still of use.
    pub next_step: Duration,
    /// The latest wake-up that was put in the scheduler.
    pub wake: Duration,
    pub steps: u64,
    /// When its replica was last told how much has arrived.
    pub counted: Duration,
    pub next_distances: Duration,
    pub disk_free: Duration,
    pub application_free: Duration,
    pub tasks_free: Duration,
    /// How much longer than another task an export takes.
    pub export_time: Duration,
}

impl<A: Application> Host<A> {
    pub fn new(
        validator: ValidatorIndex,
        key: PublicKey,
        file: Committee,
        application: Reconfigurable<A>,
    ) -> Self {
        let disk = Disk::default();
        disk.append(&[first_record()])
            .and_then(|()| disk.sync())
            .expect("a simulated disk never fails");
        Self {
            validator,
            key,
            committee: file.clone(),
            file,
            options: Options::default(),
            is_from_backup: false,
            roster: BTreeMap::new(),
            linked: Vec::new(),
            bytes_sent: Vec::new(),
            uplink: Uplink::new(),
            machine: Machine::default(),
            remote_signer: None,
            archive: Archive::new(disk),
            executor: Executor::new(application, key),
            screen: Screen::default(),
            replica: None,
            boot: 0,
            forgotten_early: Default::default(),
            events: Vec::new(),
            caught: BTreeSet::new(),
            wasted: BTreeMap::new(),
            actions_until_crash: None,
            frozen_until: Duration::ZERO,
            deferred: Vec::new(),
            next_step: Duration::MAX,
            wake: Duration::ZERO,
            steps: 0,
            counted: Duration::ZERO,
            next_distances: Duration::ZERO,
            disk_free: Duration::ZERO,
            application_free: Duration::ZERO,
            tasks_free: Duration::ZERO,
            export_time: Duration::ZERO,
        }
    }

    pub fn view(&self) -> Option<View> {
        self.replica.as_ref().map(|replica| replica.view())
    }

    pub fn clocks(&self, elapsed: Duration) -> Now {
        let wall =
            (START + elapsed.as_millis() as u64).saturating_add_signed(self.machine.clock_skew);
        Now { elapsed, wall: Timestamp(wall) }
    }
}
