//! A fuzzer's input, read as a row of choices.

/// Gives zeros once it has run out, so that every input means something.
pub(super) struct Script<'a>(pub &'a [u8]);

impl Script<'_> {
    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or_default()
    }

    /// A number below `bound`, which is not 0.
    pub fn below(&mut self, bound: usize) -> usize {
        let high = if bound > 256 { self.byte() } else { 0 };
        usize::from(u16::from_be_bytes([high, self.byte()])) % bound
    }

    /// Makes up to three edits to `frame`, some with bytes of `donor`. Neither is empty.
    pub fn mutate(&mut self, frame: &mut Vec<u8>, donor: &[u8]) {
        for _ in 0..self.below(4) {
            let at = self.place(frame);
            let rest = &mut frame[at..];
            match self.below(8) {
                0 => rest[0] = self.byte(),
                1 => rest[0] = rest[0].wrapping_add(1 + self.byte() % 8),
                2 => rest[0] = rest[0].wrapping_sub(1 + self.byte() % 8),
                3 => overwrite(rest, &(u64::MAX - u64::from(self.byte() % 8)).to_le_bytes()),
                4 => overwrite(rest, &(1u64 << self.below(64) >> 1).to_le_bytes()),
                5 => overwrite(rest, self.piece(donor)),
                6 => drop(frame.splice(at..at, self.piece(donor).iter().copied())),
                _ => drop(frame.drain(at + 1..frame.len().min(at + 1 + self.below(256)))),
            }
        }
    }

    /// Hashes and signatures fill most of a frame, so half the edits aim at what looks like the
    /// start of a small number.
    fn place(&mut self, frame: &[u8]) -> usize {
        let looks_small = |at: &usize| frame[*at] != 0 && frame.get(at + 1) == Some(&0);
        let numbers: Vec<_> = (0..frame.len()).filter(looks_small).collect();
        if self.below(2) == 0 && !numbers.is_empty() {
            numbers[self.below(numbers.len())]
        } else {
            self.below(frame.len())
        }
    }

    fn piece<'a>(&mut self, donor: &'a [u8]) -> &'a [u8] {
        let rest = &donor[self.place(donor)..];
        &rest[..=self.below(rest.len())]
    }
}

fn overwrite(target: &mut [u8], bytes: &[u8]) {
    target.iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
}
