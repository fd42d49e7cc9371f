//! What the tree's entries mean: each starts a range of keys that runs up to the next entry, and
//! names the segment that holds the latest record of every key in that range.
//!
//! Keys that grow with time need one range for each prefix and segment, however many they are.
//! Keys in no order still work, but need up to a range each.

use std::collections::BTreeMap;

use super::key_list::KeyLists;
use super::query::{Entry, Query};
use super::tree::{Reader, TreeError};
use crate::error::StorageError;

/// Above every key.
const END: &[u8] = &[0xff; rota_engine::MAX_KEY_BYTES + 1];

pub enum Failure {
    Journal(StorageError),
    Tree(TreeError),
}

impl From<TreeError> for Failure {
    fn from(error: TreeError) -> Self {
        Self::Tree(error)
    }
}

pub struct Ranges<'a> {
    pub tree: Reader<'a>,
    pub lists: &'a KeyLists,
    /// The ranges of older segments are empty, since those were pruned.
    pub first: u64,
}

impl Ranges<'_> {
    pub fn search(&self, query: Query) -> Result<Vec<Entry>, Failure> {
        let mut found = Vec::new();
        let from = if query.reverse { query.high } else { query.low };
        let mut range = self.tree.at_or_before(from)?;
        if range.is_none() && !query.reverse {
            range = self.tree.after(from)?;
        }
        while let Some((start, segment)) = range.filter(|(start, _)| &start[..] <= query.high) {
            let next = if query.low == query.high { None } else { self.tree.after(&start)? };
            let end = next.as_ref().map_or(END, |(end, _)| end);
            if segment >= self.first {
                // One more than is wanted, since `end` itself belongs to the next range.
                let wanted = query.limit - found.len();
                let (low, high) = (query.low.max(&start), query.high.min(end));
                let part = Query { low, high, limit: wanted.saturating_add(1), ..query };
                let entries = self.lists.search(segment, part).map_err(Failure::Journal)?;
                found.extend(entries.into_iter().filter(|(key, _)| key != end).take(wanted));
            }
            range = match query.reverse {
                _ if found.len() == query.limit => None,
                false => next,
                true if &start[..] > query.low => self.tree.before(&start)?,
                true => None,
            };
        }
        Ok(found)
    }

    /// The entries that add `segment` to a tree that holds no range of a pruned segment. Returns
    /// `None` if told to stop first.
    pub fn additions(
        &self,
        segment: u64,
        stop: impl Fn() -> bool,
    ) -> Result<Option<BTreeMap<Vec<u8>, u64>>, Failure> {
        let first_from = |low: &[u8]| {
            let query = Query { low, high: END, limit: 1, reverse: false };
            self.lists.search(segment, query).map(|mut found| found.pop()).map_err(Failure::Journal)
        };
        let (mut next, mut starts) = (first_from(&[])?, BTreeMap::new());
        while let Some((key, _)) = &next {
            if stop() {
                return Ok(None);
            }
            starts.insert(key.clone(), segment);
            // The range runs up to the next older key, where that key's own range resumes.
            let above = [key, &[0][..]].concat();
            let query = Query { low: &above, high: END, limit: 1, reverse: false };
            let Some((older, at)) = self.search(query)?.pop() else { break };
            next = first_from(&older)?;
            starts.insert(older, at.segment);
        }
        Ok(Some(starts))
    }
}
