//! Each validator's highest NEWVIEW.

use crate::committee::Committee;
use crate::parts::common::highest_reached;
use crate::primitives::{ValidatorIndex, View, Weight};
use crate::types::{NewView, Tc};

/// Only verified NEWVIEWs come here, and only once the QC that they name is known.
pub(crate) struct NewViews {
    committee: Committee,
    highest: Vec<Option<NewView>>,
}

impl NewViews {
    pub fn new(committee: Committee) -> Self {
        Self { highest: vec![None; committee.size()], committee }
    }

    pub fn is_news(&self, signer: ValidatorIndex, signed: &NewView) -> bool {
        self.highest[signer.get()].is_none_or(|kept| kept.view < signed.view)
    }

    pub fn insert(&mut self, signer: ValidatorIndex, signed: NewView) {
        if self.is_news(signer, &signed) {
            self.highest[signer.get()] = Some(signed);
        }
    }

    /// The highest TC that they make, if it is above `entry`.
    pub fn tc_above(&self, entry: View) -> Option<Tc> {
        let view = self.view_above(entry, |weight| weight >= self.committee.quorum())?;
        let (signers, newviews) = self.all().filter(|(_, signed)| signed.view >= view).unzip();
        Some(Tc { view, signers, newviews })
    }

    /// The highest view above `view` that an honest validator has surely given up on (P4).
    pub fn abandoned_above(&self, view: View) -> Option<View> {
        self.view_above(view, |weight| self.committee.exceeds_third(weight))
    }

    fn view_above(&self, floor: View, enough: impl Fn(Weight) -> bool) -> Option<View> {
        let views = self.all().map(|(signer, signed)| (signer, signed.view));
        highest_reached(&self.committee, views.filter(|(_, view)| *view > floor), enough)
    }

    fn all(&self) -> impl Iterator<Item = (ValidatorIndex, NewView)> {
        let kept = self.committee.indexes().zip(&self.highest);
        kept.filter_map(|(signer, signed)| Some((signer, (*signed)?)))
    }
}
