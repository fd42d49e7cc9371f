//! What a seed decides before the run begins.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::committee::{CommitteeSpec, Limits, Suspension};
use crate::primitives::ValidatorIndex;
use crate::sim::adversary::Tactic;
use crate::sim::setup::{Link, Setup};
use crate::sim::signing::Signatures;

/// The faulty stay one part in this many below a third. Any closer, and two live leaders in a row may
/// be thousands of turns away, which is a known limit.
const LEAST_MARGIN: u128 = 1024;

#[derive(Debug)]
pub(super) struct Plan {
    /// Every link while nothing is wrong with it.
    pub link: Link,
    /// With the dead and the twins, they hold under a third of the weight.
    pub byzantine: Vec<(usize, Vec<Tactic>)>,
    /// Honest hosts that are down throughout the calm.
    pub dead: Vec<usize>,
    /// Honest hosts that may lose their disks, and so are as good as dead for a while.
    pub amnesiac: Vec<usize>,
    /// The later committees: hosts and their weights.
    pub committees: Vec<Vec<(usize, u64)>>,
    /// The hosts that nobody links with until they are members.
    pub strangers: Range<usize>,
    /// A host whose links are slower in the calm, though still timely.
    pub far: Option<usize>,
    /// The chance of another submission, several times in each view timeout.
    pub load: f32,
    pub storm: Duration,
    /// Whether the storm aims at the moments when a Suspend or a Resume takes effect.
    pub aims_at_commands: bool,
    pub thin: Option<ThinLinks>,
    /// Whether the storm ends with hosts that are stopped while snapshots are taken.
    pub misses_snapshots: bool,
    pub mistake: Option<Mistake>,
}

/// What the honest get wrong at the end of a run.
#[derive(Clone, Copy, Debug)]
pub(super) enum Mistake {
    SlowApplications,
    DivergingApplications,
    AbsentCommittee,
}

/// Links that are far thinner than real ones, so that a cheap load fills them.
#[derive(Clone, Copy, Debug)]
pub(super) struct ThinLinks {
    /// What each link carries.
    pub bytes_per_second: u64,
    /// Whether it is the sum of a host's links that is limited, and not each one.
    pub is_uplink: bool,
    /// A host that receives at half the rate.
    pub slow: Option<usize>,
    /// How long the overload lasts, and how many times a link's rate an author is then offered.
    pub overload: Duration,
    pub excess: f32,
    pub has_one_author: bool,
}

impl ThinLinks {
    fn draw(rng: &mut Rng, spec: &CommitteeSpec) -> Self {
        Self {
            bytes_per_second: rng.u64(40_000..120_000),
            is_uplink: rng.u8(..3) == 0,
            slow: (rng.u8(..4) == 0).then(|| rng.u16(..spec.validators.len() as u16).into()),
            overload: spec.timing.view_timeout * rng.u32(4..9),
            excess: 1.0 + rng.f32() * 2.0,
            has_one_author: rng.u8(..3) == 0,
        }
    }

    /// What a link carries in `time`.
    pub fn bytes_in(self, time: Duration) -> usize {
        (self.bytes_per_second as f64 * time.as_secs_f64()) as usize
    }
}

impl Plan {
    pub fn draw(seed: u64, validators: Option<usize>) -> (Self, Setup) {
        let mut rng = Rng::with_seed(seed);
        let size = draw_size(&mut rng);
        let weights = draw_weights(&mut rng, validators.unwrap_or(size));
        let mut setup = Setup::weighted(weights.iter().copied());
        draw_settings(&mut rng, &mut setup.spec);
        let timeout = setup.spec.timing.view_timeout;
        let mut link = Link {
            delay: timeout / rng.u32(12..24),
            jitter: timeout / rng.u32(48..200),
            ..Link::default()
        };
        // P14: hosts in one room, whose messages wait for busy machines and not for the distance.
        if seed % 5 == 4 {
            (link.delay, link.jitter) = (Duration::from_micros(100), link.delay);
        }
        setup.link = link;
        setup.seed = rng.u64(..);
        if rng.u8(..250) == 0 && weights.len() <= 7 {
            setup.signatures = Signatures::Real;
        }

        let load = [0.05, 0.3, 0.6][usize::from(rng.u8(..3))];
        let storm = timeout * rng.u32(2..20);
        let far = rng.bool().then(|| rng.u16(..weights.len() as u16).into());
        let aims_at_commands = rng.u8(..4) == 0;
        let changes = rng.u8(..4) == 0 && weights.len() <= 7;
        let (amnesiac, committees, strangers) = Default::default();
        let mut plan = Self {
            link,
            amnesiac,
            committees,
            strangers,
            aims_at_commands,
            far,
            byzantine: Vec::new(),
            dead: Vec::new(),
            load,
            storm,
            thin: None,
            misses_snapshots: false,
            mistake: None,
        };
        let total: u128 = weights.iter().copied().map(u128::from).sum();
        let mut hosts: Vec<_> = (0..weights.len()).map(|host| (rng.u64(..), host)).collect();
        hosts.sort_unstable();
        let mut faulty = 0;
        for (_, host) in hosts {
            if (faulty + u128::from(weights[host]) + total / LEAST_MARGIN) * 3 >= total {
                continue;
            }
            faulty += u128::from(weights[host]);
            match rng.u8(..10) {
                0 => {}
                1..=5 if changes && rng.bool() => plan.amnesiac.push(host),
                1..=3 => plan.dead.push(host),
                4..=5 => setup.twins.push(ValidatorIndex(host as u16)),
                _ => {
                    let share = rng.f32() * 0.6;
                    let picked = |tactic: &_| {
                        rng.f32() < share
                            || aims_at_commands
                                && matches!(
                                    tactic,
                                    Tactic::StaleParents | Tactic::HiddenCertificates
                                )
                    };
                    let mut tactics: Vec<_> = Tactic::ALL.into_iter().filter(picked).collect();
                    // These need snapshots to aim at, and would crowd out the others elsewhere.
                    let stalling = [Tactic::DrippedAnswers, Tactic::PassedOverResults];
                    tactics.retain(|one| changes || rng.u8(..4) == 0 || !stalling.contains(one));
                    tactics.extend(stalling.into_iter().filter(|_| changes && rng.u8(..3) == 0));
                    plan.byzantine.push((host, tactics));
                }
            }
        }
        if changes {
            plan.draw_changes(&mut rng, &mut setup);
        }
        // A validator that is a quorum by itself waits for nobody, and its blocks alone fill a thin link.
        let mut later = plan.committees.iter().map(|all| all.iter().map(|(_, weight)| *weight));
        let always_waits =
            needs_others(&weights) && later.all(|all| needs_others(&all.collect::<Vec<_>>()));
        if rng.u8(..12) == 0 && weights.len() <= 7 && always_waits {
            let mut thin = ThinLinks::draw(&mut rng, &setup.spec);
            // Liars can make a block need the vote of a host that is too slow for it.
            thin.slow.take_if(|_| !plan.byzantine.is_empty() || !setup.twins.is_empty());
            // So can the dead, while it has yet to get what it missed in a long absence.
            thin.slow.take_if(|_| !plan.dead.is_empty() && plan.misses_snapshots);
            // Liars can also need the vote of one that has a block's worth to fetch, which costs a leader one turn.
            let all = plan.byzantine.iter_mut().map(|(_, tactics)| tactics);
            all.for_each(|tactics| tactics.retain(|tactic| *tactic != Tactic::BareQuorums));
            plan.thin = Some(thin);
            // Tiny blocks would keep the links empty.
            setup.spec.limits = Limits::default();
        }
        let mistakes =
            [Mistake::SlowApplications, Mistake::DivergingApplications, Mistake::AbsentCommittee];
        plan.mistake =
            mistakes.get(usize::from(rng.u8(..16))).copied().filter(|_| plan.thin.is_none());
        (plan, setup)
    }

    fn draw_changes(&mut self, rng: &mut Rng, setup: &mut Setup) {
        let (size, timeout) = (setup.spec.validators.len(), setup.spec.timing.view_timeout);
        setup.spec.timing.snapshot_interval = timeout * rng.u32(2..6);
        setup.options.retain = (rng.u8(..4) > 0).then(|| timeout * rng.u32(0..4));
        let drips = self.byzantine.iter().any(|(_, all)| all.contains(&Tactic::DrippedAnswers));
        setup.options.snapshot_distance =
            if drips || rng.bool() { 100_000 } else { rng.u64(4..40) };
        // The host that returns then meets a trickle of blocks, or is needed for a quorum.
        self.misses_snapshots = drips || !self.dead.is_empty() || rng.u8(..4) == 0;
        if self.misses_snapshots {
            self.load = 0.6;
        }
        (setup.followers, setup.strangers) = (rng.u8(..3).into(), rng.u8(..3).into());
        let hosts = size + setup.followers + setup.strangers;
        self.strangers = size + setup.followers..hosts;

        let faulty =
            self.byzantine.iter().map(|(host, _)| host).chain(&self.dead).chain(&self.amnesiac);
        let faulty: Vec<_> =
            faulty.copied().chain(setup.twins.iter().map(|twin| twin.get())).collect();
        for _ in 0..rng.u8(..4) {
            // One time in four, none of the first committee stays.
            let pool = if rng.u8(..4) == 0 && hosts > size { size..hosts } else { 0..hosts };
            let most = if rng.bool() { 1 } else { 3 };
            let mut members: Vec<_> =
                pool.map(|host| (rng.u64(..), (host, rng.u64(1..=most)))).collect();
            members.sort_unstable();
            let (sound, unsound): (Vec<_>, Vec<_>) = members
                .into_iter()
                .map(|(_, member)| member)
                .partition(|(host, _)| !faulty.contains(host));
            let mut members = sound;
            members.truncate(rng.u8(1..8).into());
            let (sound, mut bad) = (members.iter().map(|(_, weight)| weight).sum::<u64>(), 0);
            for (host, weight) in unsound {
                if (bad + weight) * 2 < sound {
                    bad += weight;
                    members.insert(rng.u8(..=members.len() as u8).into(), (host, weight));
                }
            }
            self.committees.push(members);
        }
    }
}

/// A run costs the square of its size, and small committees are where quorums are tightest.
fn draw_size(rng: &mut Rng) -> usize {
    let sizes = match rng.u16(..1000) {
        0..80 => 1..=3,
        80..720 => 4..=4,
        720..980 => 5..=7,
        980..997 => 8..=13,
        _ => 14..=31,
    };
    rng.u8(sizes).into()
}

fn draw_weights(rng: &mut Rng, size: usize) -> Vec<u64> {
    let spread = rng.u8(..10);
    let weight = |_| match spread {
        0..7 => 1,
        7..9 => rng.u64(1..6),
        _ => rng.u64(1..4) << (rng.u8(..4) * rng.u8(..18)),
    };
    let weights: Vec<_> = (0..size).map(weight).collect();
    // One that waits for nobody makes hundreds of blocks a second, which take many hosts an hour to simulate.
    if size > 13 && !needs_others(&weights) { vec![1; size] } else { weights }
}

/// Whether no validator is a quorum by itself.
fn needs_others(weights: &[u64]) -> bool {
    let total: u128 = weights.iter().copied().map(u128::from).sum();
    weights.iter().all(|weight| u128::from(*weight) * 3 <= total * 2)
}

/// Small counters make the standings change often, which is where replicas can disagree.
pub(super) fn draw_settings(rng: &mut Rng, spec: &mut CommitteeSpec) {
    let timeout = spec.timing.view_timeout;
    let quarters = rng.u32(1..7);
    spec.timing.idle_interval = timeout * quarters / 4;
    // The promise of progress leaves no room for idling of its own, so that stays well below it.
    spec.timing.max_view_timeout = timeout * (quarters + rng.u32(1..4));
    let resume_votes = rng.u32(1..5);
    spec.suspension = Suspension {
        enabled: rng.u8(..20) > 0,
        suspend_after: rng.u32(1..3),
        resume_votes,
        max_resume_votes: resume_votes * rng.u32(1..5),
        forgive_after: rng.u32(1..8),
    };
    if rng.u8(..4) == 0 {
        let (max_block_bytes, max_execution_lag) = (rng.u64(64..200), rng.u64(4..10));
        spec.limits = Limits { max_transaction_bytes: 64, max_block_bytes, max_execution_lag };
    }
}
