//! A shard's book and Rota's records, in one database.

use redb::{Database, Durability, ReadableDatabase, ReadableTable, TableDefinition};
use rota::shards::{Changes, Records};
use rota::{BoxError, Height, PublicKey};

use crate::book::Book;

type Table = TableDefinition<'static, &'static [u8], &'static [u8]>;

/// One row, with the height.
const HEAD: Table = TableDefinition::new("head 1");
const ACCOUNTS: Table = TableDefinition::new("accounts 1");
const RECORDS: Table = TableDefinition::new("records");

/// Rota replays what a crash loses, so only some blocks are synced.
const SYNC_EVERY: u64 = 64;

pub struct Store(pub Database);

impl Store {
    /// Writes what has changed in `book` and in the records, or with `anew` all that there is to be.
    pub fn write(
        &self,
        height: Height,
        book: &mut Book,
        changes: Changes,
        anew: bool,
    ) -> Result<(), BoxError> {
        let mut transaction = self.0.begin_write()?;
        if anew {
            transaction.delete_table(ACCOUNTS).and_then(|_| transaction.delete_table(RECORDS))?;
            book.changed.extend(book.accounts.keys());
        } else if !height.0.is_multiple_of(SYNC_EVERY) {
            transaction.set_durability(Durability::None)?;
        }
        let mut accounts = Changes::new();
        for key in std::mem::take(&mut book.changed) {
            accounts.insert(key.0.into(), book.accounts.get(&key).map(borsh::to_vec).transpose()?);
        }
        let head = [(Vec::new(), Some(borsh::to_vec(&(height, &book.head))?))].into();
        for (table, rows) in [(HEAD, head), (ACCOUNTS, accounts), (RECORDS, changes)] {
            let mut table = transaction.open_table(table)?;
            for (key, value) in rows {
                match value {
                    Some(value) => table.insert(&key[..], &value[..])?,
                    None => table.remove(&key[..])?,
                };
            }
        }
        Ok(transaction.commit()?)
    }

    pub fn sync(&self) -> Result<(), BoxError> {
        Ok(self.0.begin_write()?.commit()?)
    }

    /// None before the first write.
    pub fn book(&self) -> Result<Option<(Height, Book)>, BoxError> {
        let Some((_, head)) = self.rows(HEAD)?.pop_first() else { return Ok(None) };
        let (height, head) = borsh::from_slice(&head)?;
        let mut book = Book { head, accounts: Default::default(), changed: Default::default() };
        for (key, account) in self.rows(ACCOUNTS)? {
            book.accounts.insert(PublicKey(key[..].try_into()?), borsh::from_slice(&account)?);
        }
        Ok(Some((height, book)))
    }

    pub fn records(&self) -> Result<Records, BoxError> {
        self.rows(RECORDS)
    }

    fn rows(&self, table: Table) -> Result<Records, BoxError> {
        let table = match self.0.begin_read()?.open_table(table) {
            Err(redb::TableError::TableDoesNotExist(_)) => return Ok(Records::new()),
            other => other?,
        };
        let mut rows = Records::new();
        for row in table.iter()? {
            let (key, value) = row?;
            rows.insert(key.value().into(), value.value().into());
        }
        Ok(rows)
    }
}
