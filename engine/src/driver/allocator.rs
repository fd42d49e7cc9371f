//! Keeps the system's allocator from handing the buffers of batches back to the kernel.

/// More than a node frees at once when it commits a full block.
const KEPT_BYTES: usize = 16 << 20;

/// glibc keeps twice as much free memory as the largest block that it has seen freed, and returns the
/// rest (`M_MMAP_THRESHOLD` in mallopt(3)). With batches alone that is 1 MiB, and at saturation a
/// fifth of the CPU then goes on page faults. This block is never touched, so it costs nothing.
pub(super) fn keep_freed_buffers() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(KEPT_BYTES)));
}
