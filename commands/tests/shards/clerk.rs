//! An application that does as its transactions say, and keeps a diary of its mail.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use rota::shards::sim::Network;
use rota::shards::*;
use rota::sim::{Setup, SubmissionId};
use rota::*;

pub const LONG: Duration = Duration::from_secs(300);
pub const DELAY: Duration = Duration::from_millis(25);

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub enum Order {
    Send(Shard, Vec<u8>),
    /// Only hashed.
    Keep(Vec<u8>),
    /// With a first state of this size.
    Found(CommitteeSpec, u32),
    Close(Shard),
    CallOff,
    Name(CommitteeSpec),
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Line {
    /// With its first bytes.
    Message(Shard, Vec<u8>),
    Returned(Shard, Shard, Vec<u8>),
    Room(Shard),
    State(Shard, usize),
    HandedOver(Shard),
    CalledOff(Shard),
}

#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Diary {
    pub lines: Vec<Line>,
    pub kept: u64,
    root: Digest,
    state_bytes: u32,
}

/// The rank is in the last eight bytes. It would let none of the layer's transactions in.
struct ByLastBytes;

impl Policy for ByLastBytes {
    fn check(&self, transaction: Transaction<'_>) -> Result<Priority, String> {
        assert_ne!(transaction.kind, RESERVED_KIND);
        Ok(Priority::new(transaction.bytes.last_chunk().copied().map_or(0, u64::from_le_bytes)))
    }

    fn cost(&self, transaction: Transaction<'_>) -> u64 {
        if transaction.kind == RESERVED_KIND { u64::MAX } else { 1 }
    }

    fn max_block_cost(&self, _: &Committee) -> u64 {
        4
    }
}

/// Clones share the diary. The parameter is the size of an outbox.
#[derive(Clone, Default)]
pub struct Clerk<const OUTBOX: usize = { 2 << 20 }> {
    diary: Arc<Mutex<Diary>>,
    has_policy: bool,
}

impl<const OUTBOX: usize> Clerk<OUTBOX> {
    pub fn new(has_policy: bool) -> Self {
        Self { diary: Arc::default(), has_policy }
    }

    pub fn diary(&self) -> std::sync::MutexGuard<'_, Diary> {
        self.diary.lock().unwrap()
    }

    pub fn lines(&self) -> Vec<Line> {
        self.diary().lines.clone()
    }
}

impl<const OUTBOX: usize> ShardApplication for Clerk<OUTBOX> {
    const OUTBOX_BYTES: usize = OUTBOX;

    fn apply(
        &mut self,
        transaction: Transaction<'_>,
        context: &mut ShardContext<'_>,
    ) -> Result<Option<Bytes>, BoxError> {
        let mut obey = || -> Result<String, BoxError> {
            match borsh::from_slice(transaction.bytes)? {
                Order::Send(to, bytes) => context.send(to, bytes)?,
                Order::Keep(bytes) => {
                    let mut diary = self.diary();
                    (diary.root, diary.kept) =
                        (Digest::of("kept", &(diary.root, bytes)), diary.kept + 1);
                }
                Order::Found(spec, size) => {
                    let child = context.found(spec)?;
                    self.diary().state_bytes = size;
                    return Ok(child.to_string());
                }
                Order::Close(heir) => context.close_into(heir)?,
                Order::CallOff => return Ok(format!("{:?}", context.call_off())),
                Order::Name(spec) => context.name_next_committee(spec)?,
            }
            Ok("done".into())
        };
        Ok(Some(obey().unwrap_or_else(|refusal| refusal.to_string()).into()))
    }

    fn receive(&mut self, mail: Mail<'_>, _: &mut ShardContext<'_>) -> Result<(), BoxError> {
        let front = |bytes: &[u8]| bytes[..bytes.len().min(8)].to_vec();
        let line = match mail {
            Mail::Message { from, bytes } => Line::Message(from, front(bytes)),
            Mail::Returned { from, to, bytes } => Line::Returned(from, to, front(bytes)),
            Mail::Room { to } => Line::Room(to),
            Mail::State { from, bytes } => Line::State(from, bytes.len()),
            Mail::HandedOver { to } => Line::HandedOver(to),
            Mail::CalledOff { to } => Line::CalledOff(to),
            other => panic!("{other:?}"),
        };
        let mut diary = self.diary();
        diary.root = Digest::of("line", &(diary.root, &line));
        diary.lines.push(line);
        Ok(())
    }

    fn state_for(&self, _: Shard) -> Result<Vec<u8>, BoxError> {
        Ok(vec![7; self.diary().state_bytes as usize])
    }

    fn inherits_from(&self, _: Shard) -> bool {
        true
    }

    fn policy(&self) -> Option<Arc<dyn Policy>> {
        self.has_policy.then(|| Arc::new(ByLastBytes) as _)
    }

    fn commit(&mut self, _: Height, _: Changes) -> Result<Digest, BoxError> {
        Ok(self.diary().root)
    }

    fn snapshots(&mut self) -> Option<&mut dyn ShardSnapshots> {
        Some(self)
    }
}

impl<const OUTBOX: usize> ShardSnapshots for Clerk<OUTBOX> {
    fn export(&mut self) -> Result<Export, BoxError> {
        let frozen = self.diary().clone();
        Ok(Box::new(move |mut out| Ok(frozen.serialize(&mut out)?)))
    }

    fn import(
        &mut self,
        _: Height,
        mut bytes: &mut dyn std::io::Read,
        _: Records,
    ) -> Result<Digest, BoxError> {
        *self.diary() = borsh::from_reader(&mut bytes)?;
        Ok(self.diary().root)
    }
}

pub fn transactions(orders: impl IntoIterator<Item = Order>) -> Transactions {
    let orders: Vec<_> = orders.into_iter().map(|order| borsh::to_vec(&order).unwrap()).collect();
    Transactions::new(orders.iter().map(Vec::as_slice)).unwrap()
}

pub fn network(setup: Setup, shards: u32) -> Network<Clerk> {
    Network::new(setup, shards, |_| Clerk::default()).unwrap()
}

/// A committee of these hosts of a simulated shard.
pub fn spec(shard: Shard, epoch: u64, hosts: impl IntoIterator<Item = usize>) -> CommitteeSpec {
    let spec = CommitteeSpec::new("simulation", Network::<Clerk>::validators(hosts));
    CommitteeSpec { shard, epoch: Epoch(epoch), ..spec }
}

pub fn send(to: Shard, text: &str) -> Order {
    Order::Send(to, text.into())
}

pub fn message(from: Shard, text: &str) -> Line {
    Line::Message(from, text.into())
}

pub trait Orders {
    /// Submits to a member that runs.
    fn order(&mut self, shard: Shard, order: Order) -> SubmissionId;
    /// And waits for the reply, or for the gate's reason.
    fn ask(&mut self, shard: Shard, order: Order) -> String;
    fn lines(&self, shard: Shard) -> Vec<Line>;
}

impl<const OUTBOX: usize> Orders for Network<Clerk<OUTBOX>> {
    fn order(&mut self, shard: Shard, order: Order) -> SubmissionId {
        let simulation = self.simulation(shard);
        let is_member =
            |host: &usize| simulation.status(*host).is_some_and(|it| it.index.is_some());
        let host = (0..simulation.hosts()).rev().find(is_member).unwrap_or_default();
        self.submit(shard, host, transactions([order]))
    }

    fn ask(&mut self, shard: Shard, order: Order) -> String {
        let id = self.order(shard, order);
        assert!(self.run_until(LONG, |it| it.simulation(shard).outcome(id).is_some()).unwrap());
        match self.simulation(shard).outcome(id).unwrap().1.clone() {
            Err(SubmitError::Refused { reason, .. }) => reason,
            receipt => String::from_utf8(receipt.unwrap().replies[&0].to_vec()).unwrap(),
        }
    }

    fn lines(&self, shard: Shard) -> Vec<Line> {
        self.application(shard, self.foremost(shard)).lines()
    }
}

/// The notes that all relays have sent.
pub fn notes<A: ShardApplication>(network: &Network<A>) -> u64 {
    let of =
        |shard| (0..network.simulation(shard).hosts()).map(move |host| network.cost(shard, host));
    network.shards().into_iter().flat_map(of).map(|cost| cost.notes).sum()
}
