//! The ledger as Rota sees it.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use borsh::BorshSerialize;
use redb::Database;
use rota::shards::{
    Changes, Mail, Records, ShardApplication, ShardContext, ShardSnapshots, Stored,
};
use rota::{BoxError, Bytes, Digest, Export, Gate, Height, Shard, Transaction};

use crate::book::{Book, Opening};
use crate::store::Store;

/// A shard's book, for reading from any thread.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Book>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Book> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

pub struct Ledger {
    pub book: Shared,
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
        Ok(Self { book: Shared(Arc::new(book.into())), store, height })
    }
}

impl ShardApplication for Ledger {
    fn begin(&mut self, context: &mut ShardContext<'_>) -> Result<(), BoxError> {
        let mut book = self.book.lock();
        let unsent = std::mem::take(&mut book.head.unsent);
        book.deliver(unsent, context);
        Ok(())
    }

    fn apply(
        &mut self,
        transaction: Transaction<'_>,
        context: &mut ShardContext<'_>,
    ) -> Result<Option<Bytes>, BoxError> {
        let mut book = self.book.lock();
        let done = book.check(transaction.bytes).and_then(|request| book.perform(request, context));
        // A refusal is an outcome, and not an error: that would stop every honest node.
        Ok(Some(done.unwrap_or_else(|refusal| refusal.to_string()).into()))
    }

    fn receive(&mut self, mail: Mail<'_>, context: &mut ShardContext<'_>) -> Result<(), BoxError> {
        if let Mail::Room { .. } = mail {
            return self.begin(context);
        }
        self.book.lock().receive(mail, context);
        Ok(())
    }

    fn state_for(&self, to: Shard) -> Result<Vec<u8>, BoxError> {
        Ok(borsh::to_vec(&self.book.lock().estate(to))?)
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
        let book = self.book.clone();
        Some(Arc::new(move |transaction| {
            book.lock().check(transaction.bytes).map(drop).map_err(|refusal| refusal.to_string())
        }))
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
