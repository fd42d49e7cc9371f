//! What an embedder starts and holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, JoinSet};

use super::calling::Calling;
use super::driver::Incoming;
use super::ending::{Doubt, Relief, Witnesses};
use super::home::Home;
use super::keeper::{Answer, Keeper, Work};
use super::letter::{Letter, MAX_CALLINGS};
use crate::shards::chain::{Feed, Outlook, ShardApplication, Stage};
use crate::shards::model::{Genesis, ShardProof, ShardTransactionProof, unpack};
use crate::{
    AsyncSigner, BoxError, Committee, DataError, Epoch, Height, Host, HostError, Message,
    Messenger, NodeError, Nodes, Options, Proof, PublicKey, Shard, Signer, ThreadedSigner,
};

/// One peer's inquiries are answered, and its answers read, no more often than this.
const SPACING: Duration = Duration::from_millis(100);

pub type Maker<A> = Arc<dyn Fn(Shard, &Path) -> Result<A, BoxError> + Send + Sync>;

/// Why a [`ShardHost`] did not start, did not stop cleanly, or cannot answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ShardHostError {
    /// The home's roll of shards cannot be made, read or written.
    #[error("{}: {cause}", path.display())]
    Roll {
        /// The file.
        path: PathBuf,
        /// The failure.
        cause: io::Error,
    },
    /// A shard's data directory cannot be made or opened.
    #[error(transparent)]
    Data(#[from] DataError),
    /// A shard's node failed, or is not served here.
    #[error(transparent)]
    Host(#[from] HostError),
    /// A shard's application cannot be made, or has not stored the layer's records.
    #[error("shard {shard}: the application failed: {error}")]
    Application {
        /// The shard.
        shard: Shard,
        /// The failure.
        error: BoxError,
    },
    /// The host is called to a shard, and has as many as it may.
    #[error("the host has {0} shards already, which is its max_shards")]
    TooMany(usize),
    /// The home has a shard of another network.
    #[error("shard {0} does not belong to this genesis")]
    Foreign(Shard),
    /// The system gave no thread for the signer.
    #[error("the signer's thread did not start: {0}")]
    Thread(io::Error),
}

/// What a [`ShardHost`] starts from.
#[non_exhaustive]
pub struct HostSetup {
    /// The network's first committees.
    pub genesis: Genesis,
    /// Where the shards are kept.
    pub home: Home,
    /// This host's own settings, for each of its shards.
    pub options: Options,
    /// The committees that a host with no shard asks whether it has been called to one. It believes
    /// more than a third of any of them. They are at first those of the genesis: give recent ones in
    /// their place once the first validators have left.
    pub guides: Vec<Committee>,
    /// It takes on no further shard while it has this many, since any shard can list any key. The
    /// default is 64. Those of the genesis, and those that it has served before, start regardless.
    pub max_shards: usize,
    /// The key that this program holds in order to [go on under it](ShardHost::key_replaced). Each
    /// shard gets it as by [`Node::set_next_key`](crate::Node::set_next_key).
    pub next_key: Option<PublicKey>,
}

impl HostSetup {
    /// With the default options.
    pub fn new(genesis: Genesis, home: Home) -> Self {
        let guides = genesis.committees().values().cloned().collect();
        Self { genesis, home, options: Options::default(), guides, max_shards: 64, next_key: None }
    }
}

pub struct Running {
    pub feed: Feed,
    pub notes: mpsc::Sender<Incoming>,
    pub witnesses: Witnesses,
    pub relief: Relief,
}

/// What the keeper shares with the handle and with the task that sorts letters.
#[derive(Default)]
pub struct Shared {
    running: Mutex<BTreeMap<Shard, Running>>,
    /// The shards that have stopped here for good.
    over: Mutex<BTreeSet<Shard>>,
    pub is_asking: AtomicBool,
    /// The key that has taken this one's place in every shard that runs.
    pub heir: watch::Sender<Option<PublicKey>>,
}

impl Shared {
    pub fn running(&self) -> MutexGuard<'_, BTreeMap<Shard, Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn over(&self) -> MutexGuard<'_, BTreeSet<Shard>> {
        self.over.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn feed(&self, shard: Shard) -> Option<Feed> {
        self.running().get(&shard).map(|running| running.feed.clone())
    }

    fn is_over(&self, doubt: Doubt) -> bool {
        let parent =
            doubt.plan.and_then(|(parent, _)| Some(self.running().get(&parent)?.feed.outlook()));
        parent.is_some_and(|parent| doubt.is_called_off(&parent.directory))
            || self.over().contains(&doubt.shard)
    }

    pub fn outlooks(&self) -> Vec<Arc<Outlook>> {
        self.running().values().map(|running| running.feed.outlook()).collect()
    }
}

/// A [`Host`] that serves whichever shards its key is called to, and carries their mail.
///
/// It takes over the host's [`Messenger`]: the application must not use that. Dropping it stops the
/// shards without waiting for them.
pub struct ShardHost {
    nodes: Nodes,
    shared: Arc<Shared>,
    keeper: JoinHandle<(Host, Home)>,
    /// The keeper stops when this does.
    sorter: JoinSet<()>,
}

impl ShardHost {
    /// Starts the shards that `host` has served before or that the genesis gives it, and from then
    /// on any other whose committee lists its key. `signer` is the host's own.
    ///
    /// `make` gives a shard's application, which may keep files in the directory that it is given.
    /// If a founded shard does not start, that is logged and tried again.
    ///
    /// # Errors
    /// If a shard of the genesis does not start, or the home is of another network. The host is then shut down.
    pub async fn start<A: ShardApplication>(
        host: Host,
        signer: Arc<dyn Signer>,
        setup: HostSetup,
        make: impl Fn(Shard, &Path) -> Result<A, BoxError> + Send + Sync + 'static,
    ) -> Result<Self, ShardHostError> {
        match ThreadedSigner::new(signer) {
            Ok(signer) => Self::start_async(host, Arc::new(signer), setup, make).await,
            Err(error) => {
                host.shutdown().await.ok();
                Err(ShardHostError::Thread(error))
            }
        }
    }

    /// Like [`start`](Self::start), for a host from [`Host::bind_async`]. While its signer is out, the
    /// host signs no mail, and the shard's other validators carry it.
    ///
    /// # Errors
    /// As for `start`.
    pub async fn start_async<A: ShardApplication>(
        host: Host,
        signer: Arc<dyn AsyncSigner>,
        HostSetup { genesis, home, options, guides, max_shards, next_key }: HostSetup,
        make: impl Fn(Shard, &Path) -> Result<A, BoxError> + Send + Sync + 'static,
    ) -> Result<Self, ShardHostError> {
        let (nodes, messenger, shared) =
            (host.nodes().clone(), host.messenger(), Arc::<Shared>::default());
        let (make, work) = (Arc::new(make), Work::default());
        let mut keeper = Keeper {
            host,
            signer,
            genesis,
            guides,
            home,
            max_shards,
            next_key,
            options,
            make,
            shared: shared.clone(),
            work,
        };
        if let Err(error) = keeper.resume().await {
            keeper.host.shutdown().await.ok();
            return Err(error);
        }
        let ((answers, received), mut sorter) = (mpsc::channel(64), JoinSet::new());
        sorter.spawn(sort(messenger, shared.clone(), answers));
        Ok(Self { nodes, shared, keeper: tokio::spawn(keeper.run(received)), sorter })
    }

    /// The node of each shard that it serves, as they come and go.
    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    /// The network's open shards and their committees, as far as the served shard `by` has heard.
    pub fn committees(&self, by: Shard) -> BTreeMap<Shard, Committee> {
        let Some(outlook) = self.shared.feed(by).map(|feed| feed.outlook()) else {
            return BTreeMap::new();
        };
        let directory = &outlook.directory;
        let shards = directory.others().chain(outlook.stage.is_open().then_some(by));
        shards.filter_map(|shard| Some((shard, directory.committee(shard)?.clone()))).collect()
    }

    /// How many bytes wait in the outboxes of the served shard `of`, for each receiver that has any.
    pub fn backlog(&self, of: Shard) -> BTreeMap<Shard, u64> {
        let lanes = self.shared.feed(of).into_iter().flat_map(|feed| feed.all().lanes);
        lanes.map(|lane| (lane.to, lane.channel.bytes)).filter(|(_, bytes)| *bytes > 0).collect()
    }

    /// As [`Node::proof`](crate::Node::proof), for those who trust any ancestor of the shard.
    ///
    /// # Errors
    /// If the shard is not served, has stopped or has pruned the block.
    pub async fn proof(
        &self,
        shard: Shard,
        height: Height,
    ) -> Result<Option<ShardProof>, HostError> {
        self.vouch(shard, self.nodes.get(shard)?.proof(height, Epoch(0)).await)
    }

    /// As [`Node::result_proof`](crate::Node::result_proof), for those who trust any ancestor of
    /// the shard. It covers the last 4,096 states that this node has reached since it started.
    ///
    /// # Errors
    /// If the shard is not served, or has stopped.
    pub async fn result_proof(
        &self,
        shard: Shard,
        height: Height,
    ) -> Result<Option<ShardProof>, HostError> {
        self.vouch(shard, self.nodes.get(shard)?.result_proof(height, Epoch(0)).await)
    }

    /// As [`Node::transaction_proof`](crate::Node::transaction_proof), for those who trust any ancestor
    /// of the shard.
    ///
    /// # Errors
    /// If the shard is not served, has stopped or has pruned the block.
    pub async fn transaction_proof(
        &self,
        shard: Shard,
        height: Height,
        place: u64,
    ) -> Result<Option<ShardTransactionProof>, HostError> {
        let proof = self.nodes.get(shard)?.transaction_proof(height, place, Epoch(0)).await;
        let proof = proof.map_err(|error| HostError::Node { shard, error })?;
        let steps = self.shared.feed(shard).and_then(|feed| feed.descent());
        Ok(steps.zip(proof).map(|(steps, proof)| ShardTransactionProof { steps, proof }))
    }

    /// Waits until one key has taken this host's place in every shard that it serves, and gives that
    /// key. Once the host has been shut down, its home opens under that key. Cancel-safe.
    pub async fn key_replaced(&self) -> PublicKey {
        let mut heir = self.shared.heir.subscribe();
        loop {
            if let Some(key) = *heir.borrow_and_update() {
                return key;
            }
            heir.changed().await.expect("this handle keeps the sender");
        }
    }

    /// Stops all shards, and returns once the port and the home are free.
    ///
    /// # Errors
    /// If a shard had failed, or fails while it stops.
    pub async fn shutdown(mut self) -> Result<(), HostError> {
        self.sorter.shutdown().await;
        match self.keeper.await {
            Ok((host, _home)) => host.shutdown().await,
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }

    fn vouch(
        &self,
        shard: Shard,
        proof: Result<Option<Proof>, NodeError>,
    ) -> Result<Option<ShardProof>, HostError> {
        let proof = proof.map_err(|error| HostError::Node { shard, error })?;
        Ok(proof.zip(self.shared.feed(shard)).and_then(|(proof, feed)| feed.vouch(proof)))
    }
}

/// Hands each letter to whom it concerns.
async fn sort(
    messenger: Messenger,
    shared: Arc<Shared>,
    answers: mpsc::Sender<(PublicKey, Answer)>,
) {
    let mut recent = BTreeMap::<(PublicKey, &str), Instant>::new();
    let mut is_due = |key, kind| {
        recent.retain(|_, at| at.elapsed() < SPACING);
        !recent.contains_key(&(key, kind)) && recent.insert((key, kind), Instant::now()).is_none()
    };
    while let Some(Message { from: key, bytes }) = messenger.receive().await {
        match unpack(&bytes) {
            Ok(Letter::Note { from, to, note }) => {
                let notes = shared.running().get(&to).map(|running| running.notes.clone());
                if let Some(notes) = notes {
                    notes.send(((from, key), note)).await.ok();
                }
            }
            Ok(Letter::Inquiry { guides, served }) if is_due(key, "inquiry") => {
                let outlooks = shared.outlooks();
                let open = outlooks.iter().filter(|outlook| outlook.stage != Stage::Awaiting);
                let mut callings = Vec::new();
                for Outlook { directory, .. } in open.map(|it| &**it) {
                    let is_guide = guides.contains(&directory.own);
                    let all = Calling::all(directory, &key).into_iter();
                    callings.extend(all.filter(|one| is_guide || directory.is_sure_of(one.shard)));
                }
                callings.sort_by_key(|calling| calling.shard);
                callings.dedup();
                Letter::callings(&callings, &served).send(&messenger, &key);
            }
            Ok(Letter::Callings(all))
                if shared.is_asking.load(Relaxed) && is_due(key, "callings") =>
            {
                let all = all.iter().take(MAX_CALLINGS).filter_map(|one| unpack(one).ok());
                answers.try_send((key, Answer::Callings(all.collect()))).ok();
            }
            Ok(Letter::Question(question)) if is_due(key, "question") => {
                if let Some(testimony) = question.answer(&shared.outlooks(), &key) {
                    Letter::Testimony(testimony).send(&messenger, &key);
                }
            }
            Ok(Letter::Testimony(bytes)) if is_due(key, "testimony") => {
                answers.try_send((key, Answer::Testimony(bytes))).ok();
            }
            Ok(Letter::Doubt(doubt)) if shared.is_over(doubt) => {
                Letter::Over(doubt.shard).send(&messenger, &key);
            }
            Ok(Letter::Over(shard)) => {
                if let Some(Running { feed, witnesses, .. }) = shared.running().get_mut(&shard) {
                    witnesses.add(&feed.outlook(), key);
                }
            }
            Ok(Letter::Leaving(shard, epoch))
                if shared.feed(shard).is_some_and(|feed| feed.is_known_in(epoch)) =>
            {
                Letter::Relieved(shard, epoch).send(&messenger, &key);
            }
            Ok(Letter::Relieved(shard, epoch)) => {
                if let Some(Running { feed, relief, .. }) = shared.running().get_mut(&shard) {
                    relief.add(feed.outlook().directory.own_committee(), epoch, key);
                }
            }
            _ => {}
        }
    }
}
