//! Proof that a validator signed two blocks for one view.

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};

use super::certificate::Signed;
use crate::primitives::{Epoch, ValidatorIndex, View};

/// In which role a validator signed twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum EvidenceKind {
    /// It proposed two blocks.
    Proposals = 0,
    /// It voted for two blocks.
    Votes = 1,
}

/// Two conflicting signatures. Its borsh encoding and the committee are all that it takes to
/// [`verify`](Evidence::verify) it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    /// Who signed.
    pub offender: ValidatorIndex,
    /// As what.
    pub kind: EvidenceKind,
    pub(crate) signed: [Signed; 2],
    /// Whether the two proposals are early ones. One of each kind proves nothing.
    pub(crate) is_early: bool,
    /// The epoch of the signatures, where that does not go without saying (E7).
    pub(crate) epoch: Option<Epoch>,
}

impl Evidence {
    pub(crate) fn new(offender: ValidatorIndex, kind: EvidenceKind, signed: [Signed; 2]) -> Self {
        Self { offender, kind, signed, is_early: false, epoch: None }
    }

    /// The view for which it signed twice.
    pub fn view(&self) -> View {
        self.signed[0].block.view
    }

    pub(crate) fn with_epoch(&self, epoch: Option<Epoch>) -> Self {
        Self { epoch, ..self.clone() }
    }
}

/// Added to the byte of the kind if an epoch follows it.
const HAS_EPOCH: u8 = 2;
const EARLY_PROPOSALS: u8 = 4;

impl BorshSerialize for Evidence {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        let kind = if self.is_early { EARLY_PROPOSALS } else { self.kind as u8 };
        let tag = kind + self.epoch.map_or(0, |_| HAS_EPOCH);
        (self.offender, tag).serialize(writer)?;
        self.epoch.iter().try_for_each(|epoch| epoch.serialize(writer))?;
        self.signed.serialize(writer)
    }
}

impl BorshDeserialize for Evidence {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let (offender, tag) = <(ValidatorIndex, u8)>::deserialize_reader(reader)?;
        let (kind, is_early) = match tag & !HAS_EPOCH {
            EARLY_PROPOSALS => (EvidenceKind::Proposals, true),
            kind => (borsh::from_slice(&[kind])?, false),
        };
        let epoch =
            (tag & HAS_EPOCH != 0).then(|| Epoch::deserialize_reader(reader)).transpose()?;
        let signed = BorshDeserialize::deserialize_reader(reader)?;
        Ok(Self { offender, kind, signed, is_early, epoch })
    }
}
