//! The ledger as Rota sees it.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use borsh::BorshSerialize;
use redb::Database;
use rota::shards::{
    Changes, Mail, Records, ShardApplication, ShardContext, ShardSnapshots, Stored,
};
use rota::{BoxError, Bytes, Digest, Export, Gate, Height, Policy, Priority, Shard, Transaction};

use crate::book::{Book, Opening};
use crate::store::Store;
use crate::transaction::Request;

/// Begins the reply to a request that has changed nothing, and may succeed another time.
const REFUSED: &str = "refused: ";

/// A shard's book, for reading from any thread.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Book>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Book> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

/// A request's id is the hash of its bytes, which is the default. The gate has checked its signatures.
impl Policy for Shared {
    fn check(&self, transaction: Transaction<'_>) -> Result<Priority, String> {
        let request = Request::parse(transaction.bytes);
        request.and_then(|it| self.lock().check(&it, false)).map_err(|refusal| refusal.to_string())
    }

    fn is_final(&self, reply: &[u8]) -> bool {
        !reply.starts_with(REFUSED.as_bytes())
    }
}

pub struct Ledger {
    pub book: Shared,
    network: String,
    store: Store,
    /// The height that it was opened at.
    height: Height,
}

fn root(book: &Book) -> Digest {
    Digest::of("ledger", book)
}

impl Ledger {
    pub fn open(database: Database, opening: &Opening, shard: Shard) -> Result<Self, BoxError> {
        let store = Store(database);
        let (height, book) =
            store.book()?.unwrap_or_else(|| (Height(0), Book::new(opening, shard)));
        Ok(Self {
            network: book.head.network.clone(),
            book: Shared(Arc::new(book.into())),
            store,
            height,
        })
    }
}

impl ShardApplication for Ledger {
    fn begin(&mut self, context: &mut ShardContext<'_>) -> Result<(), BoxError> {
        let mut book = self.book.lock();
        let governor = book.head.governor;
        let payouts = book.head.staking.begin(governor, context);
        book.head.unsent.extend(payouts);
        book.resend(context);
        Ok(())
    }

    fn apply(
        &mut self,
        transaction: Transaction<'_>,
        context: &mut ShardContext<'_>,
    ) -> Result<Option<Bytes>, BoxError> {
        // A faulty validator can get anything ordered, so all is checked again.
        let request = Request::verified(transaction.bytes, &self.network);
        let mut book = self.book.lock();
        // A refusal is an outcome, and not an error: that would stop every honest node.
        let reply = match request.and_then(|request| book.check(&request, true).map(|_| request)) {
            Ok(request) => {
                book.perform(request, context).unwrap_or_else(|it| format!("failed: {it}"))
            }
            Err(refusal) => format!("{REFUSED}{refusal}"),
        };
        Ok(Some(reply.into()))
    }

    fn receive(&mut self, mail: Mail<'_>, context: &mut ShardContext<'_>) -> Result<(), BoxError> {
        self.book.lock().receive(mail, context);
        Ok(())
    }

    fn state_for(&self, to: Shard) -> Result<Vec<u8>, BoxError> {
        Ok(borsh::to_vec(&self.book.lock().estate(to))?)
    }

    /// Only the governor's edict closes a shard, and the ledger trusts its shards with money anyway.
    fn inherits_from(&self, _: Shard) -> bool {
        true
    }

    fn commit(&mut self, height: Height, changes: Changes) -> Result<Digest, BoxError> {
        let mut book = self.book.lock();
        self.store.write(height, &mut book, changes, false)?;
        Ok(root(&book))
    }

    fn stored(&self) -> Result<Stored, BoxError> {
        Ok(Stored {
            height: self.height,
            root: root(&self.book.lock()),
            records: self.store.records()?,
        })
    }

    fn flush(&mut self) -> Result<(), BoxError> {
        self.store.sync()
    }

    fn gate(&self) -> Option<Gate> {
        let network = self.network.clone();
        Some(Arc::new(move |transaction| {
            Request::verified(transaction.bytes, &network).map(drop).map_err(|it| it.to_string())
        }))
    }

    fn policy(&self) -> Option<Arc<dyn Policy>> {
        Some(Arc::new(self.book.clone()))
    }

    fn snapshots(&mut self) -> Option<&mut dyn ShardSnapshots> {
        Some(self)
    }
}

impl ShardSnapshots for Ledger {
    fn export(&mut self) -> Result<Export, BoxError> {
        let frozen = self.book.lock().clone();
        Ok(Box::new(move |mut out| Ok(frozen.serialize(&mut out)?)))
    }

    fn import(
        &mut self,
        height: Height,
        mut bytes: &mut dyn io::Read,
        records: Records,
    ) -> Result<Digest, BoxError> {
        let mut book = self.book.lock();
        *book = borsh::from_reader(&mut bytes)?;
        let records = records.into_iter().map(|(key, value)| (key, Some(value)));
        self.store.write(height, &mut book, records.collect(), true)?;
        Ok(root(&book))
    }
}
