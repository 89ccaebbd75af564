//! Finds the quotes and brackets of a JSON text, 64 bytes at a time, with the best instructions that the CPU has.

#![allow(unsafe_code, reason = "vector instructions, and one conversion that they prove sound")]

#[cfg(target_arch = "x86_64")]
mod avx2;

use std::sync::LazyLock;

const ODD_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;

/// Bitmaps with one bit for each byte of a text.
#[derive(Debug, Default)]
pub struct Index {
    /// Backslashes, and quotes that are not escaped. Kept as bytes, so that a search can start at any of them.
    stops: Vec<[u8; 8]>,
    /// Those quotes alone.
    quotes: Vec<u64>,
    /// The brackets outside strings that open and that close, less adjacent pairs such as `{}`.
    opens: Vec<u64>,
    closes: Vec<u64>,
    /// How many words of each bitmap are in use.
    words: usize,
    /// The text leaves no string or bracket open.
    pub balanced: bool,
    /// The text closes more brackets than it opens.
    pub headless: bool,
    /// The text is all ASCII. `build` relies on this for its soundness.
    ascii: bool,
    /// The text is nested no deeper than this.
    pub depth_bound: usize,
    kernel: Kernel,
}

/// A set of instructions. Only `available` makes one, so holding one proves that this CPU can run it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kernel(Instructions);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Instructions {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
}

impl Kernel {
    /// The slowest first.
    pub fn available() -> Vec<Self> {
        let all = [
            (Instructions::Portable, true),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx2, avx2::is_available()),
        ];
        all.into_iter().filter(|(_, is_there)| *is_there).map(|(instructions, _)| Self(instructions)).collect()
    }
}

impl Default for Kernel {
    fn default() -> Self {
        static BEST: LazyLock<Kernel> = LazyLock::new(|| Kernel::available().pop().expect("one is portable"));
        *BEST
    }
}

impl Index {
    pub fn new(kernel: Kernel) -> Self {
        Self { kernel, ..Self::default() }
    }

    /// Indexes the text. If it is all ASCII, as most records are, this gives it back as a string.
    pub fn build<'t>(&mut self, text: &'t [u8]) -> Option<&'t str> {
        match self.kernel.0 {
            Instructions::Portable => self.fill(text),
            // SAFETY: `Kernel::available` saw that the CPU has this function's features.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => unsafe { avx2::fill(self, text) },
        }
        // SAFETY: each kernel has just set `ascii` for this text, and ASCII is UTF-8.
        self.ascii.then(|| unsafe { str::from_utf8_unchecked(text) })
    }

    fn fill(&mut self, text: &[u8]) {
        let (blocks, rest) = text.as_chunks::<64>();
        let mut last = [b' '; 64];
        last[..rest.len()].copy_from_slice(rest);
        self.prepare(blocks.len() + 1);

        let (mut first_is_escaped, mut in_string, mut depth, mut deepest) = (0, 0, 0i64, 0);
        for n in 0..self.words {
            let [quotes, slashes, opens, closes] = classify(blocks.get(n).unwrap_or(&last));
            // A subtraction carries through each run of backslashes, and leaves alternate ones marked.
            let starts = slashes & !first_is_escaped;
            let marks = ((starts << 1) | ODD_BITS).wrapping_sub(starts) ^ ODD_BITS;
            let quotes = quotes & !(marks ^ (slashes | first_is_escaped));
            first_is_escaped = (marks & slashes) >> 63;

            let strings = prefix_parity(quotes) ^ in_string;
            in_string = (strings as i64 >> 63) as u64;
            let (opens, closes) = (opens & !strings, closes & !strings);
            let empty = opens & (closes >> 1);
            let (opens, closes) = (opens ^ empty, closes ^ (empty << 1));
            depth += i64::from(opens.count_ones());
            deepest = deepest.max(depth);
            depth -= i64::from(closes.count_ones());
            (self.stops[n], self.quotes[n]) = ((quotes | slashes).to_le_bytes(), quotes);
            (self.opens[n], self.closes[n]) = (opens, closes);
        }
        self.ascii = text.is_ascii();
        self.conclude(depth, deepest, in_string != 0);
    }

    #[inline(always)]
    fn prepare(&mut self, words: usize) {
        // One more word lets a search for a stop read eight bytes from anywhere.
        let padded = words + 1;
        if self.stops.len() < padded {
            self.stops.resize(padded, [0; 8]);
            self.quotes.resize(padded, 0);
            self.opens.resize(padded, 0);
            self.closes.resize(padded, 0);
        }
        self.words = words;
        self.stops[words] = [0; 8];
    }

    #[inline(always)]
    fn conclude(&mut self, depth: i64, deepest: i64, in_string: bool) {
        self.balanced = depth == 0 && !in_string;
        self.headless = depth < 0;
        self.depth_bound = deepest as usize + 1;
    }

    #[inline(always)]
    pub fn stops(&self) -> Stops<'_> {
        Stops(self.stops[..self.words + 1].as_flattened())
    }

    /// The first quote at or after `from` that is not escaped.
    pub fn next_quote(&self, from: usize) -> Option<usize> {
        let (words, mut n) = (&self.quotes[..self.words], from / 64);
        let mut quotes = words.get(n)? & (!0 << (from % 64));
        while quotes == 0 {
            n += 1;
            quotes = *words.get(n)?;
        }
        Some(n * 64 + quotes.trailing_zeros() as usize)
    }

    /// The bracket that closes the one at `open`, which must not be one of an adjacent pair.
    #[inline(always)]
    pub fn closing(&self, open: usize) -> Option<usize> {
        match self.kernel.0 {
            Instructions::Portable => self.count_to_closing(open),
            // SAFETY: `Kernel::available` saw that the CPU has this function's features.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => unsafe { avx2::closing(self, open) },
        }
    }

    /// Copies the start of a string's text, with each `\"` undone. It stops at any other escape, or sooner, and gives
    /// how much it has read and written. `content` may be overwritten past that.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, reason = "only vectors make it pay"))]
    pub fn unescape_quotes(&self, text: &[u8], content: &mut [u8]) -> (usize, usize) {
        match self.kernel.0 {
            Instructions::Portable => (0, 0),
            // SAFETY: `Kernel::available` saw that the CPU has this function's features.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => unsafe { avx2::unescape_quotes(text, content) },
        }
    }

    #[inline(always)]
    fn count_to_closing(&self, open: usize) -> Option<usize> {
        let (all_opens, all_closes) = (self.opens.get(..self.words)?, self.closes.get(..self.words)?);
        let (mut n, mut depth, ahead) = (open / 64, 1, !1 << (open % 64));
        let (mut opens, mut closes) = (all_opens.get(n)? & ahead, all_closes[n] & ahead);
        loop {
            if closes.count_ones() >= depth
                && let Some(bit) = closing_bit(depth, opens, closes)
            {
                return Some(n * 64 + bit);
            }
            (depth, n) = (depth + opens.count_ones() - closes.count_ones(), n + 1);
            (opens, closes) = (*all_opens.get(n)?, all_closes[n]);
        }
    }
}

/// Where a text has backslashes, and quotes that are not escaped.
#[derive(Clone, Copy)]
pub struct Stops<'a>(&'a [u8]);

impl Stops<'_> {
    /// The bits of at least 57 bytes, from `from` on.
    #[inline(always)]
    pub fn window(self, from: usize) -> Option<u64> {
        let bytes = self.0.get(from / 8..from / 8 + 8)?;
        Some(u64::from_le_bytes(bytes.try_into().ok()?) >> (from % 8))
    }

    /// The first at or after `from`.
    #[inline(always)]
    pub fn next(self, mut from: usize) -> Option<usize> {
        loop {
            match self.window(from)? {
                0 => from = from / 8 * 8 + 64,
                window => return Some(from + window.trailing_zeros() as usize),
            }
        }
    }
}

/// The bracket in one block that closes the last of `depth` that were open before it.
#[inline(always)]
fn closing_bit(depth: u32, opens: u64, mut closes: u64) -> Option<usize> {
    let mut closed = 0;
    while closes != 0 {
        closed += 1;
        if depth + (opens & (closes ^ (closes - 1))).count_ones() <= closed {
            return Some(closes.trailing_zeros() as usize);
        }
        closes &= closes - 1;
    }
    None
}

/// Where a block has quotes, backslashes, `{` or `[`, and `}` or `]`. It compares eight bytes at a time.
fn classify(block: &[u8; 64]) -> [u64; 4] {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let equal = |word: u64, byte: u8| {
        let difference = word ^ (EACH * u64::from(byte));
        let zero = !(((difference & (EACH * 0x7f)) + EACH * 0x7f) | difference) & (EACH * 0x80);
        (zero >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56
    };
    let mut classes = [0; 4];
    for (n, word) in block.as_chunks::<8>().0.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // This turns square brackets into braces.
        let folded = word | (EACH * 0x20);
        let found = [equal(word, b'"'), equal(word, b'\\'), equal(folded, b'{'), equal(folded, b'}')];
        for (class, bits) in classes.iter_mut().zip(found) {
            *class |= bits << (8 * n);
        }
    }
    classes
}

/// Sets each bit that has an odd number of set bits at or below it.
fn prefix_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ (bits << shift))
}
