//! The ledger's rules, in the simulator. `LEDGER_SEEDS=100..200` makes other random runs.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::time::Duration;

use redb::backends::InMemoryBackend;
use rota::shards::sim::{Failure, Network};
use rota::shards::{
    Changes, Mail, Records, ShardApplication, ShardContext, ShardSnapshots, Stored,
};
use rota::sim::Setup;
use rota::*;

use crate::application::Ledger;
use crate::book::{Account, Opening};
use crate::transaction::*;

const NETWORK: &str = "simulation";
pub const LONG: Duration = Duration::from_secs(300);
const ACCOUNTS: u8 = 24;
/// The accounts from here on only swap, one gold for one silver, so each always holds 200 in all.
const SWAPPERS: u8 = 12;

pub fn key(seed: u8) -> SecretKey {
    SecretKey::from_seed([seed; 32])
}

fn opening(spec: &CommitteeSpec) -> Opening {
    Opening {
        committees: [0, 1]
            .map(|shard| CommitteeSpec { shard: Shard(shard), ..spec.clone() })
            .into(),
        governor: key(255).public_key(),
        balances: (0..ACCOUNTS).map(|seed| (key(seed).public_key(), [100; 2])).collect(),
    }
}

/// The ledger, or a faulty version of it.
pub trait Version: ShardApplication + From<Ledger> + Borrow<Ledger> {}

impl<A: ShardApplication + From<Ledger> + Borrow<Ledger>> Version for A {}

pub fn network(setup: Setup) -> Network<Ledger> {
    network_of(setup)
}

fn network_of<A: Version>(setup: Setup) -> Network<A> {
    let opening = opening(&setup.spec);
    let make = move |shard| {
        let database = redb::Builder::new().create_with_backend(InMemoryBackend::new()).unwrap();
        A::from(Ledger::open(database, &opening, shard).unwrap())
    };
    Network::new(setup, 2, make).unwrap()
}

pub fn ledger(network: &Network<impl Version>, shard: Shard) -> &Ledger {
    network.application(shard, network.foremost(shard)).borrow()
}

/// Every account with its shard.
pub fn accounts(network: &Network<impl Version>) -> BTreeMap<PublicKey, (Shard, Account)> {
    let mut all = BTreeMap::new();
    for shard in network.shards() {
        for (key, account) in &ledger(network, shard).book.lock().accounts {
            all.insert(*key, (shard, *account));
        }
    }
    all
}

pub fn submit(
    network: &mut Network<impl Version>,
    shard: Shard,
    host: usize,
    request: &Request,
) -> sim::SubmissionId {
    network.submit(shard, host, Transactions::new([&borsh::to_vec(request).unwrap()[..]]).unwrap())
}

/// The reply or the gate's reason, once all that follows from the request has happened.
pub fn ask(network: &mut Network<Ledger>, shard: Shard, request: Request) -> String {
    let id = submit(network, shard, 0, &request);
    network.settle(LONG).unwrap();
    match network.simulation(shard).outcome(id).unwrap().1.clone() {
        Err(SubmitError::Refused { reason, .. }) => reason,
        receipt => String::from_utf8(receipt.unwrap().replies[&0].to_vec()).unwrap(),
    }
}

pub fn payment(from: u8, nonce: u64, fee: u64, gold: u64, purpose: Purpose) -> Request {
    let payment = Payment { nonce, fee, sum: Sum(gold, Asset::Gold), purpose };
    Request::Payment(payment.sign(NETWORK, &key(from)).unwrap())
}

pub fn transfer(from: u8, nonce: u64, fee: u64, to: u8, gold: u64) -> Request {
    payment(from, nonce, fee, gold, Purpose::Transfer(key(to).public_key()))
}

pub fn stake(from: u8, nonce: u64, gold: u64, host: usize, seconds: u32) -> Request {
    payment(from, nonce, 0, gold, Purpose::Stake(sim::secret_key(host).public_key(), seconds))
}

fn terms(maker: u8, nonce: u64, taker: u8, [gold, silver]: [u64; 2], expires: u64) -> Signed<Swap> {
    let (gives, takes) = (Sum(gold, Asset::Gold), Sum(silver, Asset::Silver));
    let swap =
        Swap { maker: key(maker).public_key(), nonce, gives, takes, expires: Timestamp(expires) };
    swap.sign(NETWORK, &key(taker)).unwrap()
}

fn swap(maker: u8, nonce: u64, taker: u8, amounts: [u64; 2], expires: u64) -> Request {
    payment(
        maker,
        nonce,
        0,
        amounts[0],
        Purpose::Swap(terms(maker, nonce, taker, amounts, expires)),
    )
}

/// The gold and the silver in all books.
pub fn money(network: &Network<impl Version>) -> [u64; 2] {
    network.shards().into_iter().fold([0; 2], |[gold, silver], shard| {
        let book = ledger(network, shard).book.lock();
        let sum = |asset: usize| book.accounts.values().map(|it| it.balances[asset]).sum::<u64>();
        [gold + sum(0) + book.head.staking.gold(), silver + sum(1)]
    })
}

pub const ALL_MONEY: [u64; 2] = [100 * ACCOUNTS as u64; 2];

pub fn edict(by: u8, shard: Shard, nonce: u64, action: Action) -> Request {
    Request::Edict(Edict { shard, nonce, action }.sign(NETWORK, &key(by)).unwrap())
}

/// The seed of an account of a first shard.
pub fn seed_in(shard: u8) -> u8 {
    (0..ACCOUNTS).find(|seed| key(*seed).public_key().0[0] / 128 == shard).unwrap()
}

#[test]
fn a_bad_request_is_refused_with_its_reason_and_changes_nothing() {
    let (mut network, ann, bob) = (network(Setup::equal(1)), seed_in(0), seed_in(1));
    let spec = Setup::equal(1).spec;
    let Request::Payment(mut altered) = transfer(ann, 0, 0, bob, 1) else { unreachable!() };
    let foreign = altered.body.clone().sign("other", &key(ann)).unwrap();
    altered.body.sum.0 = 2;
    let agreed = || terms(ann, 0, bob, [2, 1], u64::MAX);
    let mut unagreed = agreed();
    unagreed.body.takes.0 = 100;
    for (request, reason) in [
        (Request::Payment(altered), "the signature is false"),
        (Request::Payment(foreign), "the signature is false"),
        (payment(ann, 0, 0, 2, Purpose::Swap(unagreed)), "the signature is false"),
        (payment(ann, 0, 0, 1, Purpose::Swap(agreed())), "the signature is false"),
        (payment(ann, 1, 0, 2, Purpose::Swap(agreed())), "the signature is false"),
        (payment(bob, 0, 0, 2, Purpose::Swap(agreed())), "the signature is false"),
        (transfer(bob, 0, 0, ann, 1), "it belongs in shard 1"),
        (transfer(ann, 0, 0, bob, 0), "from 1 to the balance after the fee, which is 100"),
        (transfer(ann, 0, 3, bob, 98), "which is 97"),
        (transfer(ann, 0, u64::MAX, bob, 1), "the fee is more than the gold"),
        (swap(ann, 0, bob, [101, 1], u64::MAX), "which is 100"),
        (stake(ann, 0, 1, 1, 1), "on a validator of this shard"),
        (edict(ann, Shard(0), 0, Action::CallOff), "only the governor"),
        (edict(255, Shard(1), 0, Action::CallOff), "it belongs in shard 1"),
        (edict(255, Shard(0), 1, Action::CallOff), "the next nonce is 0"),
        (edict(255, Shard(0), 0, Action::Split([100, 128], spec.clone())), "not all this shard's"),
        (edict(255, Shard(0), 1, Action::Split([9, 8], spec)), "the range is empty"),
        (edict(255, Shard(0), 2, Action::MergeInto(Shard(7))), "there is no other open shard 7"),
        // An edict that has failed cannot be replayed.
        (edict(255, Shard(0), 2, Action::MergeInto(Shard(1))), "the next nonce is 3"),
    ] {
        let reply = ask(&mut network, Shard(0), request);
        assert!(reply.contains(reason), "{reply}");
    }
    assert!(accounts(&network).values().all(|(_, it)| (it.balances, it.nonce) == ([100; 2], 0)));
    let gate = ledger(&network, Shard(0)).gate().unwrap();
    assert_eq!(gate(b"junk"[..].into()), Err("it is not a request of this ledger".into()));
}

#[test]
fn a_swap_moves_both_sides_or_neither() {
    let (mut network, ann, bob) = (network(Setup::equal(1)), seed_in(0), seed_in(1));
    let mut outcome = |request| {
        assert_eq!(ask(&mut network, Shard(0), request), "done");
        [ann, bob].map(|seed| accounts(&network)[&key(seed).public_key()].1.balances)
    };
    assert_eq!(outcome(swap(ann, 0, bob, [9, 9], 0)), [[100, 100], [100, 100]]);
    assert_eq!(outcome(swap(ann, 1, ann, [100, 100], u64::MAX)), [[100, 100], [100, 100]]);
    assert_eq!(outcome(swap(ann, 2, bob, [60, 60], u64::MAX)), [[40, 160], [160, 40]]);
    assert_eq!(outcome(swap(ann, 3, bob, [1, 41], u64::MAX)), [[40, 160], [160, 40]]);
}

#[test]
fn an_imported_snapshot_replaces_all_that_was_on_disk() {
    let (dir, mut bytes) = (tempfile::tempdir().unwrap(), Vec::new());
    let open = |file: &str, shard| {
        Ledger::open(
            redb::Database::create(dir.path().join(file)).unwrap(),
            &opening(&Setup::equal(1).spec),
            shard,
        )
        .unwrap()
    };
    let (mut source, mut copy) = (open("source", Shard(0)), open("copy", Shard(1)));
    let root = source.commit(Height(1), Default::default()).unwrap();
    source.export().unwrap()(&mut bytes).unwrap();
    copy.commit(Height(1), [(vec![1], Some(vec![1]))].into()).unwrap();
    let records = Records::from([(vec![2], vec![2])]);
    assert_eq!(copy.import(Height(9), &mut &bytes[..], records.clone()).unwrap(), root);
    drop(copy);
    let stored = open("copy", Shard(1)).stored().unwrap();
    assert_eq!((stored.height, stored.root, stored.records), (Height(9), root, records));
}

/// Gives how many requests were carried out, and how many splits, merges and new committees there were.
fn run<A: Version>(seed: u64, steps: u32) -> Result<[u64; 4], Failure> {
    let mut setup = Setup { seed, ..Setup::weighted([10_000; 4]) };
    setup.spec.timing.snapshot_interval = Duration::from_secs(4);
    setup.options.retain = Some(Duration::from_secs(2));
    let mut network = network_of::<A>(setup.clone());
    if !seed.is_multiple_of(3) {
        network.corrupt_all();
    }
    for step in 0..steps {
        if step % 4 == 0 {
            network.shake();
        }
        let (shards, known) = (network.shards(), accounts(&network));
        let dice = network.dice();
        let [from, to] = [(); 2].map(|()| dice.below(ACCOUNTS.into()) as u8);
        let (host, amount, kind) = (dice.below(4), 1 + dice.below(60) as u64, dice.below(16));
        let (other, byte) = (shards[dice.below(shards.len())], key(from).public_key().0[0]);
        let Some(&(shard, Account { nonce, .. })) = known.get(&key(from).public_key()) else {
            continue;
        };
        let edicts = ledger(&network, shard).book.lock().head.edicts;
        let request = match kind {
            0 | 1 if shards.len() < 6 => edict(
                255,
                shard,
                edicts,
                Action::Split([byte & !31, byte | 31], setup.spec.clone()),
            ),
            2 => edict(255, shard, edicts, Action::MergeInto(other)),
            3 | 4 if from < SWAPPERS => stake(from, nonce, amount, to as usize % 4, 5),
            _ if from < SWAPPERS => transfer(from, nonce, amount % 3, to % SWAPPERS, amount),
            _ => swap(from, nonce, SWAPPERS + to % SWAPPERS, [amount; 2], u64::MAX),
        };
        submit(&mut network, shard, host, &request);
        network.run_for(Duration::from_millis(120))?;
    }
    network.heal();
    network.settle(LONG)?;

    let all = accounts(&network);
    assert_eq!(money(&network), ALL_MONEY, "seed {seed}: money is not conserved");
    for swapper in SWAPPERS..ACCOUNTS {
        let [gold, silver] = all[&key(swapper).public_key()].1.balances;
        assert_eq!(gold + silver, 200, "seed {seed}: half of a swap has happened");
    }
    let (done, shards) = (all.values().map(|(_, account)| account.nonce).sum(), network.shards());
    let closed = shards.iter().filter(|shard| !network.is_open(**shard)).count();
    let epochs = shards.iter().map(|shard| network.simulation(*shard).committee().epoch().0);
    Ok([done, shards.len() as u64 - 2, closed as u64, epochs.sum()])
}

#[test]
fn money_is_conserved_through_splits_and_merges_under_every_fault() {
    let seeds = std::env::var("LEDGER_SEEDS").unwrap_or("0..4".into());
    let (first, end) = seeds.split_once("..").expect("LEDGER_SEEDS is a range");
    let mut sums = [0; 4];
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let counts =
            run::<Ledger>(seed, 120).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }
    println!("requests, splits, merges, new committees: {sums:?}");
    assert!(sums.iter().all(|sum| *sum > 0), "the runs missed something: {sums:?}");
}

/// A ledger that carries out the first message of each block `TIMES` times.
struct Careless<const TIMES: usize> {
    ledger: Ledger,
    is_first: bool,
}

impl<const TIMES: usize> From<Ledger> for Careless<TIMES> {
    fn from(ledger: Ledger) -> Self {
        Self { ledger, is_first: true }
    }
}

impl<const TIMES: usize> Borrow<Ledger> for Careless<TIMES> {
    fn borrow(&self) -> &Ledger {
        &self.ledger
    }
}

impl<const TIMES: usize> ShardApplication for Careless<TIMES> {
    fn begin(&mut self, context: &mut ShardContext<'_>) -> Result<(), BoxError> {
        self.ledger.begin(context)
    }

    fn apply(
        &mut self,
        transaction: Transaction<'_>,
        context: &mut ShardContext<'_>,
    ) -> Result<Option<Bytes>, BoxError> {
        self.ledger.apply(transaction, context)
    }

    fn receive(&mut self, mail: Mail<'_>, context: &mut ShardContext<'_>) -> Result<(), BoxError> {
        let slips = matches!(mail, Mail::Message { .. }) && std::mem::take(&mut self.is_first);
        (0..if slips { TIMES } else { 1 }).try_for_each(|_| self.ledger.receive(mail, context))
    }

    fn state_for(&self, to: Shard) -> Result<Vec<u8>, BoxError> {
        self.ledger.state_for(to)
    }

    fn commit(&mut self, height: Height, changes: Changes) -> Result<Digest, BoxError> {
        self.is_first = true;
        self.ledger.commit(height, changes)
    }

    fn stored(&self) -> Result<Stored, BoxError> {
        self.ledger.stored()
    }

    fn snapshots(&mut self) -> Option<&mut dyn ShardSnapshots> {
        self.ledger.snapshots()
    }
}

#[test]
fn a_run_passes_if_the_ledger_neither_loses_nor_doubles_money() {
    run::<Careless<1>>(0, 16).unwrap();
}

#[test]
#[should_panic = "money is not conserved"]
fn a_run_fails_if_the_ledger_loses_money() {
    run::<Careless<0>>(0, 16).unwrap();
}

#[test]
#[should_panic = "money is not conserved"]
fn a_run_fails_if_the_ledger_doubles_money() {
    run::<Careless<2>>(0, 16).unwrap();
}
