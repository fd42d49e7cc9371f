//! The journal reader.

use rota_storage::fuzz::{read_segment, write_segment};

/// Reads `input` as a segment. Few inputs pass a checksum, so it then takes the input as records
/// and as damage to the segment that holds them, and checks what recovery makes of that.
pub fn journal(input: &[u8]) {
    let _ = read_segment(input);

    let Some((count, mut rest)) = input.split_first() else { return };
    let records: Vec<_> = (0..count % 8).map_while(|_| record(&mut rest)).collect();
    let records: Vec<_> =
        records.iter().map(|(key, value, sync)| (&key[..], &value[..], *sync)).collect();
    let whole = write_segment(records.iter().copied());
    let mut bytes = whole.clone();
    rest.as_chunks().0.iter().take(8).for_each(|edit| damage(&mut bytes, &whole, *edit));

    // Where the first mark ends, and then each record.
    let ends: Vec<_> =
        (0..=records.len()).map(|n| write_segment(records[..n].iter().copied()).len()).collect();
    let is_intact = |from: usize, to: usize| bytes.get(from..to) == Some(&whole[from..to]);
    let synced_before = |n: usize| ends[(0..n).rfind(|i| records[*i].2).map_or(0, |i| i + 1)];
    let has_head = |n: &usize| is_intact(ends[*n], ends[n + 1] - records[*n].1.len());
    let proven = (0..records.len()).filter(has_head).map(synced_before).max().unwrap_or(ends[0]);
    // A damaged value stays under its key if it is known to have been synced.
    let stays = |n: &usize| has_head(n) && (ends[*n] < proven || is_intact(ends[*n], ends[n + 1]));
    let staying = (0..records.len()).take_while(stays).count();
    let intact = if is_intact(0, ends[0]) { ends[staying] } else { 0 };

    match read_segment(&bytes) {
        Ok(kept) => {
            assert_eq!(kept, intact, "recovery keeps the readable prefix, no more and no less");
            assert!(kept >= proven, "recovery drops what an intact record shows was synced");
        }
        Err(at) => {
            assert_eq!(at, intact, "the refusal names the first damaged frame");
            assert!(at < synced_before(records.len()), "a torn tail is taken for damage");
        }
    }
}

/// Keys and values are runs of one byte. A fuzzer learns checksums by watching comparisons, which
/// no peer can do, and would otherwise hide a valid frame in a value and move it into place.
fn record(input: &mut &[u8]) -> Option<(Vec<u8>, Vec<u8>, bool)> {
    let [key, value, fill] = *input.split_off(..3)?.first_chunk()?;
    Some((vec![fill; usize::from(key % 128)], vec![fill; value.into()], key >= 128))
}

fn damage(bytes: &mut Vec<u8>, whole: &[u8], [kind, high, low, length, value]: [u8; 5]) {
    let at = usize::from(u16::from_be_bytes([high, low])) % (bytes.len() + 1);
    let span = bytes[at..].iter_mut().take(length.into());
    match kind % 5 {
        0 => span.take(1).for_each(|byte| *byte ^= value),
        1 => span.for_each(|byte| *byte = value),
        // A write that went to the wrong place.
        2 => span.zip(whole.iter().skip(value.into())).for_each(|(byte, other)| *byte = *other),
        3 => bytes.truncate(at),
        _ => bytes.resize(bytes.len() + usize::from(length), value),
    }
}
