//! Reading a store of format 1, which is a redb file.

mod overlay;

use std::fs::File;
use std::io;
use std::path::Path;

use redb::backends::FileBackend;
use redb::{Database, ReadableTable, TableDefinition};
use rota_engine::Height;

use self::overlay::Overlay;
use super::codec::decode;
use super::commitment::Layout;
use super::error::{KvError, at};
use super::snapshot::{Contents, Item};

const CACHE_BYTES: usize = 16 << 20;

/// The height, the root and the counters.
pub(super) const CHECKPOINT: TableDefinition<(), &[u8]> = TableDefinition::new("checkpoint");
/// By bucket, class and name.
pub(super) const RECORDS: TableDefinition<(u16, u8, &[u8]), &[u8]> =
    TableDefinition::new("records");
pub(super) const VALUES: TableDefinition<&[u8], &[u8]> = TableDefinition::new("values");

/// Gives `take` the state in the file at `path` and its height, if there is one. It changes nothing.
pub(super) fn read<T>(
    path: &Path,
    take: impl FnOnce(Height, Contents<'_>) -> Result<T, KvError>,
) -> Result<Option<T>, KvError> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file.map_err(at(path))?,
    };
    // The database would take it for a new one.
    if file.metadata().map_err(at(path))?.len() == 0 {
        return Err(KvError::Damaged("its file is empty"));
    }
    let mut builder = Database::builder();
    // It trusts what it reads later, so it must check its tree of checksums now.
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    let database = builder.create_with_backend(Overlay::new(FileBackend::new(file)))?;
    // Only a write transaction takes a table that was never used for an empty one.
    let transaction = database.begin_write()?;
    let checkpoint = transaction.open_table(CHECKPOINT)?.get(())?.map(|it| decode(it.value()));
    let Some((height, root, counters)) = checkpoint.transpose()? else { return Ok(None) };
    let (records, values) = (transaction.open_table(RECORDS)?, transaction.open_table(VALUES)?);
    let records = records.iter()?.map(|row| {
        let (address, encoded) = row?;
        let (_, class, name) = address.value();
        Ok(Item::Record { class, name: name.into(), encoded: encoded.value().into() })
    });
    let values = values.iter()?.map(|row| {
        let (key, value) = row?;
        Ok(Item::Value { key: key.value().into(), value: value.value().into() })
    });
    let items = records.filter(|item| !item.as_ref().is_ok_and(Item::is_entry)).chain(values);
    let (layout, items) = (Layout::Buckets, Box::new(items));
    take(height, Contents { root, counters, layout, items, fault: KvError::Damaged }).map(Some)
}
