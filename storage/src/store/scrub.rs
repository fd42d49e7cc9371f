//! Writes back the sectors that parity has restored, and keeps the parity itself sound.

use std::sync::PoisonError;

use super::records::Records;
use crate::error::Result;
use crate::journal::groups::Groups;
use crate::journal::parity::GROUP_BYTES;

/// One step of the scrub reads this many groups.
const STEP_GROUPS: usize = (1 << 20) / GROUP_BYTES;

impl Records {
    /// Heals the groups in which reads have met damage. Until that works, they go on restoring it.
    pub(super) fn heal_noted(&self) {
        if self.writable().is_ok() {
            for (segment, offset) in self.journal.take_damage() {
                self.heal(segment, offset as usize / GROUP_BYTES).ok();
            }
        }
    }

    /// Heals the next few groups, and begins again after the last.
    pub(super) fn scrub(&self) -> Result<()> {
        let mut place = self.scrubbed.lock().unwrap_or_else(PoisonError::into_inner);
        for _ in 0..STEP_GROUPS {
            let (segment, group) = (*place).max((self.index.first(), 0));
            // A segment that fails is passed over, so that it does not hold up the others.
            *place = (if segment < self.index.active() { segment + 1 } else { 0 }, 0);
            match self.heal(segment, group) {
                Ok(len) if (group + 1) * GROUP_BYTES < len => *place = (segment, group + 1),
                Err(error) if segment >= self.index.first() => return Err(error),
                _ if *place == (0, 0) => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// Tells how much of the segment is synced.
    fn heal(&self, segment: u64, group: usize) -> Result<usize> {
        let groups = Groups::open(&self.journal, segment)?;
        // The writer is held up only for a group that it may still add to. A failure here is not its own.
        let mut synced = None;
        if segment == self.index.active() {
            let healed = self.write(|writer| {
                synced = (writer.number == segment).then_some(writer.synced as usize);
                if synced.is_none_or(|synced| (group + 1) * GROUP_BYTES <= synced) {
                    return Ok(None);
                }
                // Parity restores only what is synced, and a sector is written back whole.
                writer.sync()?;
                synced = Some(writer.end as usize);
                Ok(Some(groups.heal(group, writer.end as usize)))
            })?;
            if let Some((is_whole, synced)) = healed.transpose()?.zip(synced) {
                return self.rebuild_parity_unless(is_whole, segment, &groups).map(|()| synced);
            }
        }
        let synced =
            synced.map_or_else(|| self.journal.len(segment).map(|len| len as usize), Ok)?;
        self.rebuild_parity_unless(groups.heal(group, synced)?, segment, &groups).map(|()| synced)
    }

    fn rebuild_parity_unless(&self, is_whole: bool, segment: u64, groups: &Groups) -> Result<()> {
        if is_whole {
            return Ok(());
        }
        let active = self.write(|writer| {
            let is_active = writer.number == segment;
            is_active.then(|| writer.sync().map(|()| writer.rebuild_parity(groups))).transpose()
        })?;
        active
            .unwrap_or_else(|| groups.rebuild_parity(self.journal.len(segment)? as usize).map(drop))
    }
}
