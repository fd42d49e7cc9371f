//! Whose fault a broken promise is.

use std::sync::MutexGuard;

use super::state::Simulation;
use crate::api::{Application, NodeError};
use crate::committee::Committee;
use crate::primitives::Members;
use crate::sim::conduct::Conduct;
use crate::sim::monitor::{Culprit, Property, Violation};

impl<A: Application> Simulation<A> {
    /// Whether the application has named a committee by itself.
    pub(in crate::sim) fn has_own_changes(&self) -> bool {
        !self.conduct().named.is_empty()
    }

    pub(super) fn record_stop(&mut self, host: usize, error: &NodeError) {
        let is_first = self.violation.is_none();
        self.record_verdict(host, Err((Property::NoFalseAlarm, format!("stopped: {error}"))));
        let culprit = match error {
            NodeError::Application(_) if self.conduct().has_named_unknown => Culprit::Settings,
            NodeError::Application(_) | NodeError::Diverged { .. } => Culprit::Application,
            NodeError::RetainWithoutSnapshots
            | NodeError::ForeignData { .. }
            | NodeError::ApplicationAhead { .. } => Culprit::Settings,
            _ => return,
        };
        self.violation.iter_mut().filter(|_| is_first).for_each(|one| one.culprit = culprit);
    }

    /// A promise of progress also needs the hosts that are `down` to be few.
    pub(in crate::sim) fn diagnose(
        &self,
        property: Property,
        mut detail: String,
        down: Option<&[usize]>,
    ) -> Violation {
        let conduct = self.conduct();
        let mut failing = self.faulty;
        failing.extend(down.into_iter().flatten().map(|host| self.hosts[*host].validator));
        let is_overwhelmed = |committee: &&Committee| {
            let is_failing = |member: &_| {
                failing.contains(self.forge.number_of(&committee.validator(*member).key))
            };
            let members: Members = committee.indexes().filter(is_failing).collect();
            !committee.is_under_third(committee.weight_of(members))
        };
        let committees = [&self.first, self.committee()].into_iter().chain(conduct.named.values());
        // No application can make validators disagree on blocks, or sign what they must not.
        let is_about_blocks = matches!(
            property,
            Property::Agreement
                | Property::CommitRule
                | Property::SuspensionCap
                | Property::HonestSignatures
        );
        let culprit = if let Some(height) = conduct.differs_at.filter(|_| !is_about_blocks) {
            detail += &format!(
                "; hosts reached different roots from the same blocks, first at height {height}"
            );
            Culprit::Application
        } else if let Some(committee) = committees.into_iter().find(is_overwhelmed) {
            let hosts: Vec<_> = failing.iter().map(|number| number.get()).collect();
            detail += &format!(
                "; the hosts {hosts:?} are faulty or down, and have a third or more of the weight of epoch {}",
                committee.epoch()
            );
            Culprit::Settings
        } else {
            Culprit::Engine
        };
        Violation { property, at: self.now(), detail, culprit }
    }

    fn conduct(&self) -> MutexGuard<'_, Conduct> {
        self.conduct.lock().expect("a simulation runs on one thread")
    }
}
