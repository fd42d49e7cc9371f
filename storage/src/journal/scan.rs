//! Reads a segment from its start, and tells a torn tail from damage.

use std::io::{self, Read, Seek, SeekFrom};

use super::atoms::{self, ATOM_BYTES};
use super::frame::{Codec, HEADER_BYTES, Kind, MAX_HEAD_BYTES};
use super::location::{Keys, Location};

const READ_BYTES: usize = 256 << 10;

/// What a segment holds up to its first frame that is torn, or whose head is not intact.
#[derive(Default)]
pub struct Scan {
    pub keys: Keys,
    /// Where those records and marks end.
    pub end: u32,
    /// The furthest that any frame says the segment was synced.
    pub synced: u32,
    /// Whether some record is not yet covered by a later frame's `synced`.
    pub unconfirmed: bool,
    /// Whether an intact seal follows `end`.
    pub sealed: bool,
    /// Whether anything but zeros follows `end`, a seal aside.
    pub torn: bool,
    /// Whether the frame at `end` is bad in a way that no interrupted write explains.
    pub garbled: bool,
}

impl Scan {
    /// Whether bytes that are known to have been synced failed their check. A segment's first
    /// mark is synced before the segment is used.
    pub fn damaged(&self) -> bool {
        self.end == 0 || (self.synced > self.end && !self.sealed)
    }
}

/// `synced` is how much is known to have been synced, whatever the frames say.
pub fn scan(source: impl Read + Seek, codec: Codec, segment: u64, synced: u32) -> io::Result<Scan> {
    let mut window = Window { source, start: 0, bytes: Vec::new() };
    let mut scan = Scan { synced, ..Scan::default() };
    let mut records_end = 0;
    // The blank atoms that the next value was written with, and the head and length of a frame
    // whose value is bad.
    let (mut blank, mut bad_value) = (0, None);
    loop {
        let offset = u64::from(scan.end);
        let head = window.at(offset, MAX_HEAD_BYTES)?;
        let Some((header, key)) = codec.parse_head(head, offset) else { break };
        let key = key.to_vec();
        let len = header.head_len() as u32 + header.value_len;
        let Some(end) = scan.end.checked_add(len) else { break };
        let value = window.at(offset + header.head_len() as u64, header.value_len as usize)?;
        let (is_intact, stated) = (codec.value_is_intact(&header, value), value.try_into().ok());
        // A damaged value keeps its place under its key, so it fails only the reads of that key.
        if !is_intact && !was_synced(&mut window, codec, &mut scan)? {
            bad_value = Some((header, len as usize));
            break;
        }
        blank =
            stated.filter(|_| is_intact && header.kind == Kind::Mark).map_or(0, u32::from_le_bytes);
        scan.synced = scan.synced.max(header.synced);
        match header.kind {
            Kind::Record | Kind::Packed | Kind::Lost => {
                scan.keys.insert(key, Location { segment, offset: scan.end, len });
                records_end = end;
            }
            Kind::Mark => {}
            Kind::Seal => {
                scan.sealed = true;
                break;
            }
        }
        scan.end = end;
    }
    if !scan.sealed {
        search_tail(&mut window, codec, &mut scan)?;
        scan.garbled = !match bad_value {
            Some((head, len)) => {
                atoms::explain_value(window.at(scan.end.into(), len + ATOM_BYTES)?, &head, blank)
            }
            None => {
                let tail = window.at(scan.end.into(), MAX_HEAD_BYTES + ATOM_BYTES)?;
                atoms::explain_head(tail, scan.end, codec)
            }
        };
    }
    scan.unconfirmed = records_end > scan.synced;
    Ok(scan)
}

/// Whether the bad frame at the scan's end is known to have been synced, and so is not torn.
fn was_synced<R: Read + Seek>(
    window: &mut Window<R>,
    codec: Codec,
    scan: &mut Scan,
) -> io::Result<bool> {
    if !scan.damaged() {
        search_tail(window, codec, scan)?;
        scan.torn = false;
    }
    Ok(scan.damaged())
}

/// Intact frames after a bad one prove nothing, since a power cut keeps unsynced pages in any
/// order. Only a frame that says the bad one had been synced does. No length can be trusted here,
/// so every offset is tried.
fn search_tail<R: Read + Seek>(
    window: &mut Window<R>,
    codec: Codec,
    scan: &mut Scan,
) -> io::Result<()> {
    for offset in u64::from(scan.end).. {
        let bytes = window.at(offset, MAX_HEAD_BYTES)?;
        let Some(&first) = bytes.first() else { break };
        scan.torn |= first != 0;
        if bytes.len() >= HEADER_BYTES
            && let Some((header, _)) = codec.parse_head(bytes, offset)
        {
            scan.synced = scan.synced.max(header.synced);
            if scan.damaged() {
                break;
            }
        }
    }
    Ok(())
}

/// Holds one part of the source at a time, so that memory follows the largest record.
struct Window<R> {
    source: R,
    start: u64,
    bytes: Vec<u8>,
}

impl<R: Read + Seek> Window<R> {
    /// `len` bytes from `offset`, or fewer where the source ends.
    fn at(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        if offset < self.start || offset + len as u64 > self.start + self.bytes.len() as u64 {
            self.source.seek(SeekFrom::Start(offset))?;
            self.start = offset;
            self.bytes.clear();
            self.source.by_ref().take(len.max(READ_BYTES) as u64).read_to_end(&mut self.bytes)?;
        }
        let rest = &self.bytes[(offset - self.start) as usize..];
        Ok(&rest[..len.min(rest.len())])
    }
}
