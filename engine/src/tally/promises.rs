//! Each validator's highest NEWVIEW.

use super::highest_reached;
use crate::types::{Promise, Tc};
use crate::{Committee, ValidatorIndex, View, Weight};

/// Only verified promises come here, and only once the QC that they name is known.
pub(crate) struct Promises {
    committee: Committee,
    highest: Vec<Option<Promise>>,
}

impl Promises {
    pub fn new(committee: Committee) -> Self {
        Self { highest: vec![None; committee.size()], committee }
    }

    pub fn is_news(&self, signer: ValidatorIndex, promise: &Promise) -> bool {
        self.highest[signer.get()].is_none_or(|kept| kept.view < promise.view)
    }

    pub fn insert(&mut self, signer: ValidatorIndex, promise: Promise) {
        if self.is_news(signer, &promise) {
            self.highest[signer.get()] = Some(promise);
        }
    }

    /// The highest TC that they make, if it is above `entry`.
    pub fn tc_above(&self, entry: View) -> Option<Tc> {
        let view = self.view_above(entry, |weight| weight >= self.committee.quorum())?;
        let (signers, promises) = self.all().filter(|(_, promise)| promise.view >= view).unzip();
        Some(Tc { view, signers, promises })
    }

    /// The highest view above `view` that an honest validator has surely given up on (P4).
    pub fn abandoned_above(&self, view: View) -> Option<View> {
        self.view_above(view, |weight| self.committee.exceeds_third(weight))
    }

    fn view_above(&self, floor: View, enough: impl Fn(Weight) -> bool) -> Option<View> {
        let views = self.all().map(|(signer, promise)| (signer, promise.view));
        highest_reached(&self.committee, views.filter(|(_, view)| *view > floor), enough)
    }

    fn all(&self) -> impl Iterator<Item = (ValidatorIndex, Promise)> {
        let kept = self.committee.indexes().zip(&self.highest);
        kept.filter_map(|(signer, promise)| Some((signer, (*promise)?)))
    }
}
