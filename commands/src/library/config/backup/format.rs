//! A backup's bytes: [`MAGIC`], the version, a [`Header`], the state in chunks, and a checksum.
//!
//! Each chunk follows its length, and an empty one ends them, so a backup can be written to a stream
//! whose length nobody knows. Numbers are little-endian.

use std::io::{self, BufWriter, ErrorKind, Read, Write};

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::{BoxError, Digest, Export, Height, Shard};

const MAGIC: [u8; 12] = *b"rota backup\n";
pub const VERSION: u32 = 1;
/// More than the longest network name and the rest.
const MAX_HEADER_BYTES: u64 = 1024;
const CHUNK_BYTES: usize = 256 << 10;

/// Where the state was taken from.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Header {
    pub network: String,
    pub shard: Shard,
    pub height: Height,
}

pub enum Fault {
    Foreign,
    Version(u32),
    Damaged(&'static str),
    Io(io::Error),
    /// The bytes are sound, and whoever took the state refused it.
    State(BoxError),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof => Self::Damaged("it is cut short"),
            ErrorKind::InvalidData => Self::Damaged("its header cannot be read"),
            _ => Self::Io(error),
        }
    }
}

pub fn write(out: &mut dyn Write, header: &Header, export: Export) -> Result<(), BoxError> {
    out.write_all(&borsh::to_vec(&(MAGIC, VERSION, header))?)?;
    let mut hasher = blake3::Hasher::new();
    let mut chunks = BufWriter::with_capacity(CHUNK_BYTES, ChunkWriter(out, &mut hasher));
    export(&mut chunks)?;
    chunks.into_inner().map_err(io::IntoInnerError::into_error)?;
    let id = Digest(hasher.finalize().into());
    out.write_all(&borsh::to_vec(&(0u32, checksum(header, id)))?)?;
    Ok(out.flush()?)
}

/// Gives `take` the state, and checks all bytes, whatever that reads. Gives the state's hash too.
pub fn read(
    mut input: impl Read,
    take: impl FnOnce(&mut dyn Read) -> Result<(), BoxError>,
) -> Result<(Header, Digest), Fault> {
    if read_array(&mut input)? != MAGIC {
        return Err(Fault::Foreign);
    }
    let version = u32::from_le_bytes(read_array(&mut input)?);
    if version != VERSION {
        return Err(Fault::Version(version));
    }
    let header = Header::deserialize_reader(&mut input.by_ref().take(MAX_HEADER_BYTES))?;
    let mut chunks = ChunkReader { input, hasher: blake3::Hasher::new(), left: Some(0) };
    let taken = take(&mut chunks);
    io::copy(&mut chunks, &mut io::sink())?;
    let ChunkReader { mut input, hasher, .. } = chunks;
    let id = Digest(hasher.finalize().into());
    if read_array(&mut input)? != checksum(&header, id).0 || input.read(&mut [0])? > 0 {
        return Err(Fault::Damaged("it fails its checksum"));
    }
    taken.map(|()| (header, id)).map_err(Fault::State)
}

fn checksum(header: &Header, id: Digest) -> Digest {
    Digest::of("rota backup", &(header, id))
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

struct ChunkWriter<'a>(&'a mut dyn Write, &'a mut blake3::Hasher);

impl Write for ChunkWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        if !chunk.is_empty() {
            self.0.write_all(&(chunk.len() as u32).to_le_bytes())?;
            self.0.write_all(chunk)?;
            self.1.update(chunk);
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

struct ChunkReader<R> {
    input: R,
    hasher: blake3::Hasher,
    /// Of the present chunk. `None` after the last.
    left: Option<usize>,
}

impl<R: Read> Read for ChunkReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == Some(0) {
            let length = u32::from_le_bytes(read_array(&mut self.input)?) as usize;
            self.left = (length > 0).then_some(length);
        }
        let Some(left) = &mut self.left else { return Ok(0) };
        let length = buffer.len().min(*left);
        self.input.read_exact(&mut buffer[..length])?;
        self.hasher.update(&buffer[..length]);
        *left -= length;
        Ok(length)
    }
}
