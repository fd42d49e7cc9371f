//! How a block's header commits to its batches.

use super::batch::BatchRef;
use super::block::BlockFormat;
use crate::primitives::Digest;

/// The hash of `batches`, which are in the order in which they are applied.
pub(super) fn payload_digest<'a>(
    format: BlockFormat,
    batches: impl Iterator<Item = &'a BatchRef>,
) -> Digest {
    let kind = match format {
        BlockFormat::One => "rota payload",
        BlockFormat::Two => "rota payload 2",
    };
    Digest::of(kind, &batches.collect::<Vec<_>>())
}
