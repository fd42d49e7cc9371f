//! What an embedder is promised.

use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use rota::*;
use tempfile::TempDir;
use tokio::sync::broadcast::error::RecvError;

/// Keeps every transaction in memory, and answers each but `quiet` with its text and number.
#[derive(Default)]
struct Log {
    height: Height,
    entries: Arc<Mutex<Vec<String>>>,
    /// Runs before `trap` is applied.
    trap: Option<Box<dyn FnMut() -> Result<(), BoxError> + Send>>,
    policy: Option<Arc<dyn Policy>>,
}

/// Identical texts are one transaction, and a longer one ranks higher.
struct Longest;

impl Policy for Longest {
    fn check(&self, transaction: Transaction<'_>) -> Result<Priority, String> {
        assert_ne!(transaction.bytes, b"bomb");
        Ok(Priority::new(transaction.bytes.len() as u64))
    }
}

impl Application for Log {
    fn last_applied(&self) -> (Height, Digest) {
        (self.height, Digest::of("log", &*self.entries.lock().unwrap()))
    }

    fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        let mut applied = Applied::default();
        for (place, transaction) in block.transactions().enumerate() {
            let text = String::from_utf8_lossy(transaction.bytes);
            if let Some(trap) = self.trap.as_mut().filter(|_| text == "trap") {
                trap()?;
            }
            let mut entries = self.entries.lock().unwrap();
            entries.push(text.to_string());
            if text != "quiet" {
                applied.replies.insert(place, format!("{text} {}", entries.len()).into());
            }
        }
        self.height = block.summary.height;
        Ok(Applied { root: self.last_applied().1, ..applied })
    }

    fn gate(&self) -> Option<Gate> {
        Some(Arc::new(|one| if one.bytes == b"rude" { Err("be polite".into()) } else { Ok(()) }))
    }

    fn policy(&self) -> Option<Arc<dyn Policy>> {
        self.policy.clone()
    }
}

/// A key that lives elsewhere, and may be out of reach.
struct Vault {
    key: SecretKey,
    is_sealed: AtomicBool,
    signatures: AtomicUsize,
}

impl Signer for Vault {
    fn public_key(&self) -> PublicKey {
        self.key.public_key()
    }

    fn sign(&self, message: &[u8]) -> Result<Signature, BoxError> {
        if self.is_sealed.load(SeqCst) {
            return Err("the vault is sealed".into());
        }
        self.signatures.fetch_add(1, SeqCst);
        self.key.sign(message)
    }
}

struct Rig {
    host: Host,
    vault: Arc<Vault>,
    /// Where a validator that never answers is listed.
    silent: UdpSocket,
    dir: TempDir,
}

impl Rig {
    fn new() -> Self {
        Self::with_seed(1)
    }

    fn with_seed(seed: u8) -> Self {
        let (key, dir) = (SecretKey::from_seed([seed; 32]), TempDir::new().unwrap());
        let vault = Arc::new(Vault { key, is_sealed: false.into(), signatures: 0.into() });
        let host = Host::bind("127.0.0.1:0".parse().unwrap(), vault.clone()).unwrap();
        (0..3).for_each(|shard| DataDir::create(dir.path().join(shard.to_string())).unwrap());
        Self { host, vault, silent: UdpSocket::bind("127.0.0.1:0").unwrap(), dir }
    }

    fn alone(&self, shard: u32) -> CommitteeSpec {
        let (key, address) = (self.vault.public_key(), self.host.transport().local_addr());
        let me =
            Validator { name: "me".into(), key, address: address.to_string(), weight: Weight(7) };
        CommitteeSpec { shard: Shard(shard), ..CommitteeSpec::new("test", vec![me]) }
    }

    /// With a second validator that is down. Up to a `weight` of 3 the shard can do without it.
    fn with_absentee(&self, shard: u32, weight: u64) -> CommitteeSpec {
        let mut spec = self.alone(shard);
        spec.validators.push(Validator {
            name: "absent".into(),
            key: SecretKey::from_seed([2; 32]).public_key(),
            address: self.silent.local_addr().unwrap().to_string(),
            weight: Weight(weight),
        });
        spec
    }

    /// Shard 0 with this one as its validator, and the `other` as a follower.
    async fn followed_by(&self, other: &Self, log: fn() -> Log) -> [Node; 2] {
        let peer = Peer { name: "rpc".into(), key: other.vault.public_key(), address: None };
        let options = Options { peers: vec![peer], ..Options::default() };
        let data = DataDir::open(self.dir.path().join("0")).unwrap();
        let committee = Committee::new(self.alone(0)).unwrap();
        let validator = self.host.add_shard_with(committee, data, log(), options).await.unwrap();
        [validator, other.add(self.alone(0), log()).await]
    }

    async fn add(&self, spec: CommitteeSpec, log: Log) -> Node {
        let data = DataDir::open(self.dir.path().join(spec.shard.to_string())).unwrap();
        self.host.add_shard(Committee::new(spec).unwrap(), data, log).await.unwrap()
    }
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("gave up waiting")
}

fn list(texts: &[&str]) -> Transactions {
    Transactions::new(texts.iter().map(|text| text.as_bytes())).unwrap()
}

async fn submit(node: &Node, texts: &[&str]) -> Result<Receipt, SubmitError> {
    soon(node.submit(list(texts))).await
}

async fn reply(node: &Node, text: &str) -> Bytes {
    submit(node, &[text]).await.unwrap().replies[&0].clone()
}

#[tokio::test]
async fn a_gates_reason_reaches_the_submitter_and_nothing_of_the_submission_is_ordered() {
    let rig = Rig::new();
    let node = rig.add(rig.alone(0), Log::default()).await;
    let refused = SubmitError::Refused { place: 1, reason: "be polite".into() };
    assert_eq!(submit(&node, &["kind", "rude"]).await, Err(refused));
    assert_eq!(reply(&node, "next").await, "next 1");
    rig.host.shutdown().await.unwrap();
}

#[tokio::test]
async fn each_submitter_gets_the_replies_to_its_own_transactions_by_their_places() {
    let rig = Rig::new();
    let node = rig.add(rig.alone(0), Log::default()).await;
    let (first, second) =
        tokio::join!(biased; submit(&node, &["a", "quiet", "b"]), submit(&node, &["quiet", "c"]));
    assert_eq!(first.unwrap().replies, [(0, "a 1".into()), (2, "b 3".into())].into());
    assert_eq!(second.unwrap().replies, [(1, "c 5".into())].into());
    rig.host.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_subscriber_that_never_reads_holds_nothing_up_and_learns_how_much_it_missed() {
    // A leader that is never suspended makes events at each of its turns.
    let rig = Rig::new();
    let mut spec = rig.with_absentee(0, 3);
    spec.suspension.enabled = false;
    let (timing, instant) = (&mut spec.timing, Duration::from_millis(1));
    (timing.idle_interval, timing.view_timeout, timing.max_view_timeout) =
        (instant, instant, instant);
    let node = rig.add(spec, Log::default()).await;
    let (mut slow, mut quick, mut all) = (node.events(), node.events(), Vec::new());
    while all.len() < 1100 {
        all.push(soon(quick.recv()).await.unwrap());
    }
    assert_eq!(reply(&node, "still").await, "still 1");

    let Err(RecvError::Lagged(missed)) = slow.recv().await else { panic!("it was not told") };
    assert_eq!(slow.recv().await.unwrap(), all[missed as usize]);
    rig.host.shutdown().await.unwrap();
}

#[tokio::test]
async fn an_applications_error_or_panic_stops_only_its_shard_and_loses_nothing() {
    let traps: [fn() -> Result<(), BoxError>; 2] = [|| Err("sprung".into()), || panic!("sprung")];
    for trap in traps {
        let rig = Rig::new();
        let other = rig.add(rig.alone(0), Log::default()).await;
        let node =
            rig.add(rig.alone(1), Log { trap: Some(Box::new(trap)), ..Log::default() }).await;
        assert_eq!(reply(&node, "before").await, "before 1");
        assert_eq!(submit(&node, &["trap"]).await, Err(SubmitError::Stopped));
        match soon(node.stopped()).await {
            Err(NodeError::Application(cause)) => assert!(cause.to_string().contains("sprung")),
            other => panic!("{other:?}"),
        }
        assert_eq!(reply(&other, "unharmed").await, "unharmed 1");

        let mended = Log::default();
        let entries = mended.entries.clone();
        reply(&rig.add(rig.alone(1), mended).await, "after").await;
        assert_eq!(*entries.lock().unwrap(), ["before", "trap", "after"]);
        rig.host.shutdown().await.unwrap();
    }
}

#[tokio::test]
async fn a_signer_of_the_embedders_signs_and_its_failure_stops_the_node_until_it_is_added_again() {
    let rig = Rig::new();
    let node = rig.add(rig.alone(0), Log::default()).await;
    let before = rig.vault.signatures.load(SeqCst);
    assert_eq!(reply(&node, "signed").await, "signed 1");
    assert!(rig.vault.signatures.load(SeqCst) > before);

    rig.vault.is_sealed.store(true, SeqCst);
    // An idle node has nothing to sign.
    assert_eq!(submit(&node, &["unsigned"]).await, Err(SubmitError::Stopped));
    match soon(node.stopped()).await {
        Err(NodeError::Signer(cause)) => assert_eq!(cause.to_string(), "the vault is sealed"),
        other => panic!("{other:?}"),
    }
    rig.vault.is_sealed.store(false, SeqCst);
    assert_eq!(reply(&rig.add(rig.alone(0), Log::default()).await, "again").await, "again 2");
    rig.host.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_shard_commits_beside_one_without_a_quorum_and_one_whose_application_hangs() {
    let rig = Rig::new();
    let (release, released) = mpsc::channel();
    let (hangs, mut has_hung) = tokio::sync::mpsc::unbounded_channel();
    let hang = move || Ok(hangs.send(()).map(|()| released.recv())??);
    let hung = rig.add(rig.alone(0), Log { trap: Some(Box::new(hang)), ..Log::default() }).await;
    let short = rig.add(rig.with_absentee(1, 7), Log::default()).await;
    let sound = rig.add(rig.alone(2), Log::default()).await;
    let [held, stuck] = [hung, short.clone()]
        .map(|node| tokio::spawn(async move { submit(&node, &["trap"]).await }));
    soon(has_hung.recv()).await;

    for number in 1..=20 {
        assert_eq!(reply(&sound, "on").await, format!("on {number}"));
    }
    assert!(!held.is_finished() && !stuck.is_finished());
    assert_eq!(short.status().await.unwrap().height, Height(0));
    release.send(()).unwrap();
    held.await.unwrap().unwrap();
    rig.host.shutdown().await.unwrap();
}

#[tokio::test]
async fn submissions_are_accepted_in_call_order_on_a_validator_and_on_a_follower() {
    let (rig, other) = (Rig::new(), Rig::with_seed(3));
    for (node, before) in rig.followed_by(&other, Log::default).await.iter().zip([0, 102]) {
        // Neither a future that is dropped nor a ticket withdraws anything.
        drop(node.enqueue(list(&["unseen"])));
        drop(soon(node.enqueue(list(&["unclaimed"]))).await.unwrap());
        drop(node.submit(list(&["never polled"])));
        let all: Vec<_> = (3..103).map(|number| (number, node.enqueue(list(&["x"])))).collect();
        for (number, accepted) in all.into_iter().rev() {
            let receipt = soon(soon(accepted).await.unwrap()).await.unwrap();
            assert_eq!(receipt.replies[&0], format!("x {}", before + number));
        }
        assert_eq!(soon(node.enqueue(list(&[]))).await.unwrap_err(), SubmitError::Empty);
    }
    rig.host.shutdown().await.unwrap();
    other.host.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_ticket_comes_before_anything_is_committed_and_tells_of_a_stop() {
    let rig = Rig::new();
    let node = rig.add(rig.with_absentee(0, 7), Log::default()).await;
    let ticket = soon(node.enqueue(list(&["stuck"]))).await.unwrap();
    rig.host.shutdown().await.unwrap();
    assert_eq!(soon(ticket).await, Err(SubmitError::Stopped));
    assert_eq!(soon(node.enqueue(list(&["late"]))).await.unwrap_err(), SubmitError::Stopped);
}

#[tokio::test]
async fn under_a_policy_every_submitter_and_asker_gets_the_one_outcome() {
    let (rig, other) = (Rig::new(), Rig::with_seed(3));
    let log = || Log { policy: Some(Arc::new(Longest)), ..Log::default() };
    let [validator, follower] = rig.followed_by(&other, log).await;
    assert_eq!(reply(&follower, "first").await, "first 1");
    let (one, two) = tokio::join!(submit(&follower, &["pay"]), submit(&validator, &["pay"]));
    assert_eq!(one, two);
    let applied =
        TransactionStatus::Applied { height: one.unwrap().height, reply: Some("pay 2".into()) };
    for node in [&validator, &follower] {
        assert_eq!(reply(node, "pay").await, "pay 2");
        let status = node.transaction_status(Longest.id(b"pay"[..].into())).await;
        assert_eq!(status.unwrap(), applied);
        for (text, reason) in [("rude", "be polite"), ("bomb", "the application's check panicked")]
        {
            let refused = SubmitError::Refused { place: 0, reason: reason.into() };
            assert_eq!(submit(node, &[text]).await, Err(refused));
        }
    }
    assert_eq!(reply(&validator, "last").await, "last 3");
    rig.host.shutdown().await.unwrap();
    other.host.shutdown().await.unwrap();
}

/// Awaits a task of the runtime for each block and each snapshot.
struct Awaiting(Height, tokio::sync::mpsc::UnboundedSender<&'static str>);

fn await_task(
    done: &tokio::sync::mpsc::UnboundedSender<&'static str>,
    what: &'static str,
) -> Result<(), BoxError> {
    let done = done.clone();
    Ok(tokio::runtime::Handle::current()
        .block_on(tokio::spawn(async move { _ = done.send(what) }))?)
}

impl Application for Awaiting {
    fn last_applied(&self) -> (Height, Digest) {
        (self.0, Digest::default())
    }

    fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        self.0 = block.summary.height;
        await_task(&self.1, "apply").map(|()| Applied::default())
    }

    fn flush(&mut self) -> Result<(), BoxError> {
        await_task(&self.1, "flush")
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        Some(self)
    }
}

impl Snapshots for Awaiting {
    fn export(&mut self) -> Result<Export, BoxError> {
        let done = self.1.clone();
        Ok(Box::new(move |_| await_task(&done, "export")))
    }

    fn import(&mut self, height: Height, _: &mut dyn std::io::Read) -> Result<(), BoxError> {
        self.0 = height;
        Ok(())
    }
}

#[tokio::test]
async fn an_application_can_await_on_the_runtime() {
    let (rig, (done, mut seen)) = (Rig::new(), tokio::sync::mpsc::unbounded_channel());
    let mut spec = rig.alone(0);
    spec.timing.snapshot_interval = Duration::from_millis(100);
    let (committee, data) =
        (Committee::new(spec).unwrap(), DataDir::open(rig.dir.path().join("0")));
    let node =
        rig.host.add_shard(committee, data.unwrap(), Awaiting(Height(0), done)).await.unwrap();
    let exported = async {
        while std::iter::from_fn(|| seen.try_recv().ok()).all(|what| what == "apply") {
            submit(&node, &["block"]).await.unwrap();
        }
    };
    soon(exported).await;
    rig.host.shutdown().await.unwrap();
    assert!(std::iter::from_fn(|| seen.try_recv().ok()).any(|what| what == "flush"));
}
