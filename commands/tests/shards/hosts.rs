//! The layer on real hosts, links and disks.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rota::shards::*;
use rota::*;
use tempfile::TempDir;

use crate::clerk::*;

const A: Shard = Shard(0);
const B: Shard = Shard(1);

struct Machine {
    key: Arc<SecretKey>,
    entry: Validator,
    dir: TempDir,
    /// It holds the port until the first start.
    port: Option<UdpSocket>,
    host: Option<ShardHost>,
    clerks: Arc<Mutex<BTreeMap<Shard, Clerk>>>,
    /// A shard whose application cannot be made.
    broken: Option<Shard>,
    next_key: Option<PublicKey>,
}

impl Machine {
    fn new(seed: u8) -> Self {
        let (key, port) =
            (SecretKey::from_seed([seed; 32]), UdpSocket::bind("127.0.0.1:0").unwrap());
        let (name, address) = (format!("m{seed}"), port.local_addr().unwrap().to_string());
        let entry = Validator { name, key: key.public_key(), address, weight: Weight(1) };
        let dir = TempDir::new().unwrap();
        Home::create(&dir).unwrap();
        Self {
            key: key.into(),
            entry,
            dir,
            port: Some(port),
            host: None,
            clerks: Arc::default(),
            broken: None,
            next_key: None,
        }
    }

    async fn start(&mut self, genesis: &Genesis) {
        self.port = None;
        let signer = Arc::new(ThreadedSigner::new(self.key.clone()).unwrap());
        let host =
            Host::bind_async(self.entry.address.parse().unwrap(), signer.clone()).await.unwrap();
        let mut setup = HostSetup::new(genesis.clone(), Home::open(&self.dir).unwrap());
        (setup.max_shards, setup.next_key) = (2, self.next_key);
        let (clerks, broken) = (self.clerks.clone(), self.broken);
        clerks.lock().unwrap().clear();
        let make = move |shard, _: &_| {
            (broken != Some(shard)).then_some(()).ok_or("it is broken")?;
            let clerk = Clerk::new(shard == B);
            Ok(clerks.lock().unwrap().entry(shard).insert_entry(clerk).get().clone())
        };
        self.host = Some(ShardHost::start_async(host, signer, setup, make).await.unwrap());
    }

    async fn stop(&mut self) {
        self.host.take().unwrap().shutdown().await.unwrap();
    }

    fn host(&self) -> &ShardHost {
        self.host.as_ref().unwrap()
    }

    fn serves(&self, shard: Shard) -> bool {
        self.host().nodes().get(shard).is_ok()
    }

    async fn ask(&self, shard: Shard, order: Order) -> String {
        let receipt = self.host().nodes().get(shard).unwrap().submit(transactions([order])).await;
        String::from_utf8(receipt.unwrap().replies[&0].to_vec()).unwrap()
    }

    async fn gets(&self, shard: Shard, line: Line) {
        let lines =
            || self.clerks.lock().unwrap().get(&shard).map(Clerk::lines).unwrap_or_default();
        until(&format!("{line:?} in shard {shard}"), || lines().contains(&line)).await;
    }
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), wait).await.expect(what);
}

fn committee(shard: Shard, epoch: u64, members: &[&Machine]) -> CommitteeSpec {
    let mut spec = CommitteeSpec::new("test", members.iter().map(|it| it.entry.clone()).collect());
    spec.timing.view_timeout = Duration::from_millis(150);
    spec.timing.max_view_timeout = Duration::from_millis(300);
    CommitteeSpec { shard, epoch: Epoch(epoch), ..spec }
}

fn genesis(specs: impl IntoIterator<Item = CommitteeSpec>) -> Genesis {
    Genesis::new(specs.into_iter().map(|spec| Committee::new(spec).unwrap())).unwrap()
}

#[tokio::test]
async fn hosts_with_no_shard_in_common_found_hand_over_and_close_with_no_operator() {
    let [mut ann, mut bob, mut cat, mut dan] = [1, 2, 3, 4].map(Machine::new);
    let genesis = genesis([committee(A, 0, &[&ann]), committee(B, 0, &[&bob])]);
    for machine in [&mut ann, &mut bob, &mut cat, &mut dan] {
        machine.start(&genesis).await;
    }
    ann.ask(A, send(B, "hello")).await;
    bob.gets(B, message(A, "hello")).await;

    let child =
        Shard(ann.ask(A, Order::Found(committee(A, 0, &[&cat]), 300_000)).await.parse().unwrap());
    cat.gets(child, Line::State(A, 300_000)).await;
    assert_eq!(cat.ask(child, Order::Name(committee(child, 1, &[&dan]))).await, "done");
    until("the leaver to stop", || !cat.serves(child)).await;
    dan.stop().await;
    dan.start(&genesis).await;
    dan.gets(child, Line::State(A, 300_000)).await;
    dan.ask(child, send(B, "heir")).await;
    bob.gets(B, message(child, "heir")).await;

    assert_eq!(ann.ask(A, Order::Close(child)).await, "done");
    dan.gets(child, Line::State(A, 300_000)).await;
    until("the closed shard to stop", || !ann.serves(A)).await;
    assert!(bob.host().committees(B).into_keys().eq([B, child]));
    assert!(bob.host().backlog(B).is_empty());
    ann.stop().await;
    ann.start(&genesis).await;
    assert!(!ann.serves(A));

    let proof = dan.host().result_proof(child, Height(1)).await.unwrap().unwrap();
    let shown =
        ShardProof::from_bytes(&proof.to_bytes()).unwrap().verify(&genesis.committees()[&A]);
    assert_eq!(shown.unwrap().proven.committee.spec().shard, child);
    let other_kind = ShardTransactionProof::from_bytes(&proof.to_bytes());
    assert_eq!(other_kind.unwrap_err(), ProofError::OtherKind);

    let kept = transactions([Order::Keep(b"a receipt".into())]);
    let receipt = dan.host().nodes().get(child).unwrap().submit(kept.clone()).await.unwrap();
    let prove = async |place| dan.host().transaction_proof(child, receipt.height, place).await;
    assert!(prove(1000).await.unwrap().is_none());
    let mut blocks = dan.host().nodes().get(child).unwrap().blocks(receipt.height);
    let ordered = blocks.next().await.unwrap().transactions().await.unwrap();
    let place = ordered.iter().position(|it| it.kind != RESERVED_KIND).unwrap();
    let mut bytes = prove(place as u64).await.unwrap().unwrap().to_bytes();
    let verify = |bytes: &[u8], first| {
        ShardTransactionProof::from_bytes(bytes)?.verify(&genesis.committees()[&first])
    };
    let shown = verify(&bytes, A).unwrap();
    assert!(kept.iter().eq([shown.transaction()]));
    assert_eq!((shown.committee.spec().shard, shown.committee.epoch()), (child, Epoch(1)));
    assert!(verify(&bytes, B).is_err());
    assert_eq!(ShardProof::from_bytes(&bytes).unwrap_err(), ProofError::OtherKind);
    let text = bytes.windows(9).position(|it| it == b"a receipt").unwrap();
    bytes[text] ^= 1;
    assert_eq!(verify(&bytes, A).unwrap_err(), ProofError::NotIncluded);
    for mut machine in [ann, bob, cat, dan] {
        machine.stop().await;
    }
}

#[tokio::test]
async fn a_host_that_has_lost_its_home_finds_its_shards_again_and_gets_no_blank_record() {
    let mut machines = [1, 2, 3, 4].map(Machine::new);
    let spec = committee(A, 0, &machines.each_ref());
    let genesis = genesis([committee(A, 0, &[&machines[0]])]);
    for machine in &mut machines {
        machine.start(&genesis).await;
    }
    let child = Shard(machines[0].ask(A, Order::Found(spec, 5 << 20)).await.parse().unwrap());
    for machine in &machines {
        machine.gets(child, Line::State(A, 5 << 20)).await;
    }
    for machine in &mut machines[1..] {
        machine.stop().await;
    }

    // Without a quorum it cannot learn what it has signed.
    machines[3].dir = TempDir::new().unwrap();
    Home::replace_lost(&machines[3].dir).unwrap();
    machines[3].start(&genesis).await;
    until("the shard to be found", || machines[3].serves(child)).await;
    let node = machines[3].host().nodes().get(child).unwrap();
    assert!(!node.status().await.unwrap().signing);
    for machine in &mut machines[1..3] {
        machine.start(&genesis).await;
    }
    machines[3].gets(child, Line::State(A, 5 << 20)).await;
    for mut machine in machines {
        machine.stop().await;
    }
}

#[tokio::test]
async fn a_client_cannot_submit_the_reserved_kind_and_a_home_is_made_and_opened_only_once() {
    let mut ann = Machine::new(1);
    ann.start(&genesis([committee(A, 0, &[&ann])])).await;
    let imitation = Transactions::new([Transaction { kind: RESERVED_KIND, bytes: b"" }]).unwrap();
    let refusal = ann.host().nodes().get(A).unwrap().submit(imitation).await.unwrap_err();
    assert!(refusal.to_string().contains("kind 15 is reserved"), "{refusal}");

    let failure = |outcome: Result<(), ShardHostError>| outcome.unwrap_err().to_string();
    assert!(failure(Home::open(&ann.dir).map(drop)).contains("another process has it open"));
    ann.stop().await;
    assert!(failure(Home::create(&ann.dir)).contains("already exists"));
    let roll = ann.dir.path().join("shards.roll");
    let mut bytes = std::fs::read(&roll).unwrap();
    bytes[6] ^= 1;
    std::fs::write(&roll, bytes).unwrap();
    assert!(failure(Home::open(&ann.dir).map(drop)).contains("it is damaged"));
    std::fs::remove_file(roll).unwrap();
    assert!(failure(Home::open(&ann.dir).map(drop)).contains("shards.roll"));
}

#[tokio::test]
async fn a_host_takes_on_a_shard_beyond_its_limit_only_once_another_has_ended() {
    let mut ann = Machine::new(1);
    ann.start(&genesis([A, B].map(|shard| committee(shard, 0, &[&ann])))).await;
    let child = Shard(ann.ask(A, Order::Found(committee(A, 0, &[&ann]), 1)).await.parse().unwrap());
    assert_eq!(ann.ask(B, Order::Close(A)).await, "done");
    until("the child to start", || {
        assert!(ann.host().nodes().all().len() <= 2);
        ann.serves(child)
    })
    .await;
    ann.gets(child, Line::State(A, 1)).await;
    ann.stop().await;
}

#[tokio::test]
async fn a_host_stops_a_shard_that_closed_and_stopped_while_it_was_down() {
    let mut machines = [1, 2, 3, 4].map(Machine::new);
    let mut closing = committee(A, 0, &machines.each_ref());
    closing.timing.idle_interval = Duration::from_millis(500);
    let genesis = genesis([closing, committee(B, 0, &[&machines[0]])]);
    for machine in &mut machines[..3] {
        machine.start(&genesis).await;
    }
    assert_eq!(machines[0].ask(A, Order::Close(B)).await, "done");
    until("the others to stop it", || machines[..3].iter().all(|it| !it.serves(A))).await;
    machines[3].start(&genesis).await;
    assert!(machines[3].serves(A));
    until("the latecomer to stop it", || !machines[3].serves(A)).await;
    for mut machine in machines {
        machine.stop().await;
    }
}

#[tokio::test]
async fn a_host_with_no_other_shard_stops_a_founding_once_that_is_called_off() {
    let [mut ann, mut bob, absent] = [1, 2, 3].map(Machine::new);
    let genesis = genesis([committee(A, 0, &[&ann])]);
    ann.start(&genesis).await;
    bob.start(&genesis).await;
    let order = Order::Found(committee(A, 0, &[&bob, &absent]), 1);
    let child = Shard(ann.ask(A, order).await.parse().unwrap());
    until("the child to start", || bob.serves(child)).await;
    ann.ask(A, Order::CallOff).await;
    until("the child to stop", || !bob.serves(child)).await;
    ann.stop().await;
    bob.stop().await;
}

#[tokio::test]
async fn a_founded_shard_that_does_not_start_does_not_keep_its_host_down() {
    let mut ann = Machine::new(1);
    let genesis = genesis([committee(A, 0, &[&ann])]);
    ann.start(&genesis).await;
    let child = Shard(ann.ask(A, Order::Found(committee(A, 0, &[&ann]), 1)).await.parse().unwrap());
    ann.gets(child, Line::State(A, 1)).await;
    ann.stop().await;
    ann.broken = Some(child);
    ann.start(&genesis).await;
    assert_eq!(ann.ask(A, send(child, "it waits")).await, "done");
    assert!(!ann.serves(child));
    ann.stop().await;
}

#[test]
fn a_genesis_names_what_does_not_fit() {
    let first = spec(A, 0, [0]);
    let small = Limits { max_transaction_bytes: 1000, ..Limits::default() };
    for (second, fault) in [
        (first.clone(), "shard 0 is given twice"),
        (spec(B, 1, [0]), "shard 1 is not of epoch 0"),
        (CommitteeSpec { network: "other".into(), ..spec(B, 0, [0]) }, "is of another network"),
        (CommitteeSpec { limits: small, ..spec(B, 0, [0]) }, "max_transaction_bytes under 512 KiB"),
    ] {
        let error = Genesis::new([first.clone(), second].map(|it| Committee::new(it).unwrap()));
        assert!(error.unwrap_err().to_string().contains(fault));
    }
    assert_eq!(Genesis::new([]).unwrap_err(), GenesisError::Empty);
}

#[tokio::test]
async fn a_host_of_one_line_is_called_to_another_by_proofs_from_the_genesis() {
    let [mut ann, mut bob, mut cat, mut dan] = [1, 2, 3, 4].map(Machine::new);
    let genesis = genesis([committee(A, 0, &[&ann]), committee(B, 0, &[&bob])]);
    for machine in [&mut ann, &mut bob, &mut cat, &mut dan] {
        machine.start(&genesis).await;
    }
    let found = async |parent: &Machine, shard, member: &Machine| {
        let order = Order::Found(committee(shard, 0, &[member]), 10);
        let child = Shard(parent.ask(shard, order).await.parse().unwrap());
        member.gets(child, Line::State(shard, 10)).await;
        child
    };
    let own = found(&ann, A, &cat).await;
    let other = found(&bob, B, &dan).await;
    assert_eq!(dan.ask(other, Order::Name(committee(other, 1, &[&bob]))).await, "done");
    until("the leaver to stop", || !dan.serves(other)).await;

    // Each hears of its second shard only through its first, whose parent could have made it up.
    found(&ann, A, &dan).await;
    assert_eq!(bob.ask(other, Order::Name(committee(other, 2, &[&cat]))).await, "done");
    cat.gets(other, Line::State(B, 10)).await;
    found(&bob, B, &dan).await;
    assert!(cat.serves(own));
    for mut machine in [ann, bob, cat, dan] {
        machine.stop().await;
    }
}

#[tokio::test]
async fn a_leaver_waits_for_a_shard_that_is_down_and_stops_though_that_never_links_with_it() {
    let [mut ann, mut bob, mut dan] = [1, 2, 4].map(Machine::new);
    let genesis = genesis([committee(A, 0, &[&ann]), committee(B, 0, &[&bob])]);
    bob.start(&genesis).await;
    dan.start(&genesis).await;
    let child = Shard(bob.ask(B, Order::Found(committee(B, 0, &[&dan]), 1)).await.parse().unwrap());
    dan.gets(child, Line::State(B, 1)).await;
    assert_eq!(dan.ask(child, Order::Name(committee(child, 1, &[&bob]))).await, "done");
    until("the parent to hear", || bob.host().committees(B)[&child].epoch() == Epoch(1)).await;
    let stops = || until("the leaver to stop", || !dan.serves(child));
    // Longer than it takes to ask again and to linger.
    assert!(tokio::time::timeout(Duration::from_secs(6), stops()).await.is_err());

    // One parcel tells it of the child and of the child's second committee.
    ann.start(&genesis).await;
    stops().await;
    assert_eq!(ann.host().committees(A)[&child].epoch(), Epoch(1));
    for mut machine in [ann, bob, dan] {
        machine.stop().await;
    }
}

#[tokio::test]
async fn a_host_rotates_its_key_in_a_first_shard_and_in_one_that_it_started_later() {
    let ([mut ann, mut bob], next) = ([1, 2].map(Machine::new), SecretKey::from_seed([9; 32]));
    let genesis = genesis([committee(A, 0, &[&ann]), committee(B, 0, &[&bob])]);
    ann.next_key = Some(next.public_key());
    ann.start(&genesis).await;
    bob.start(&genesis).await;
    let child = Shard(ann.ask(A, Order::Found(committee(A, 0, &[&ann]), 1)).await.parse().unwrap());
    ann.gets(child, Line::State(A, 1)).await;
    let rotate = async |shard| {
        let mut spec = committee(shard, 1, &[&ann]);
        assert!(spec.rotate_key(ann.entry.key, next.public_key()));
        assert_eq!(ann.ask(shard, Order::Name(spec)).await, "done");
        let epoch = || ann.host().committees(shard)[&shard].epoch();
        until("the epoch to end", || epoch() == Epoch(1)).await;
    };
    let replaced =
        |seconds| tokio::time::timeout(Duration::from_secs(seconds), ann.host().key_replaced());
    rotate(child).await;
    // It waits for the other shard, and keeps this one for longer than a leaver would.
    assert!(replaced(6).await.is_err() && ann.serves(child));
    rotate(A).await;
    assert_eq!(replaced(90).await, Ok(next.public_key()));

    ann.stop().await;
    (ann.key, ann.next_key) = (next.into(), None);
    ann.start(&genesis).await;
    for shard in [A, child] {
        bob.ask(B, send(shard, "to new")).await;
        ann.gets(shard, message(B, "to new")).await;
        ann.ask(shard, send(B, "from new")).await;
        bob.gets(B, message(shard, "from new")).await;
    }
    ann.stop().await;
    bob.stop().await;
}
