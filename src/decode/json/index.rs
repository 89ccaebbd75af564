//! Finds the quotes and brackets of a JSON text, 64 bytes at a time, with the best instructions that the CPU has.

use std::sync::LazyLock;

/// Bitmaps with one bit for each byte of a text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    /// Backslashes, and quotes that are not escaped. Kept as bytes, so that a search can start at any of them.
    stops: Vec<[u8; 8]>,
    /// The brackets outside strings that open and that close, less adjacent pairs such as `{}`.
    brackets: Vec<[u64; 2]>,
    /// The text leaves no string or bracket open.
    pub balanced: bool,
    /// It closes more brackets than it opens.
    pub headless: bool,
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
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Kernel {
    /// The slowest first.
    pub fn available() -> Vec<Self> {
        let mut kernels = vec![Self(Instructions::Portable)];
        kernels.extend(vector::available().into_iter().map(Self));
        kernels
    }
}

impl Default for Kernel {
    fn default() -> Self {
        static BEST: LazyLock<Kernel> = LazyLock::new(|| Kernel::available().pop().expect("one is portable"));
        *BEST
    }
}

/// Where one block has quotes, backslashes, `{` or `[`, and `}` or `]`.
type Classes = [u64; 4];

impl Index {
    pub fn new(kernel: Kernel) -> Self {
        Self { kernel, ..Self::default() }
    }

    pub fn build(&mut self, text: &[u8]) {
        match self.kernel.0 {
            Instructions::Portable => self.fill(text, classify, prefix_parity),
            // SAFETY: `Kernel::available` saw that the CPU has these functions' features.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => unsafe { vector::fill_avx2(self, text) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512 => unsafe { vector::fill_avx512(self, text) },
        }
    }

    #[inline(always)]
    fn fill(&mut self, text: &[u8], classify: impl Fn(&[u8; 64]) -> Classes, prefix_parity: impl Fn(u64) -> u64) {
        const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
        let (blocks, rest) = text.as_chunks::<64>();
        let mut last = [b' '; 64];
        last[..rest.len()].copy_from_slice(rest);
        // One more word of stops lets a search read eight bytes from anywhere.
        self.stops.resize(blocks.len() + 2, [0; 8]);
        self.stops[blocks.len() + 1] = [0; 8];
        self.brackets.resize(blocks.len() + 1, [0; 2]);

        let (mut first_is_escaped, mut in_string, mut depth, mut deepest) = (0, 0, 0i64, 0);
        for (n, (stops, brackets)) in self.stops.iter_mut().zip(&mut self.brackets).enumerate() {
            let [quotes, slashes, opens, closes] = classify(blocks.get(n).unwrap_or(&last));
            // A subtraction carries through each run of backslashes, and leaves alternate ones marked.
            let starts = slashes & !first_is_escaped;
            let marks = ((starts << 1) | ODD).wrapping_sub(starts) ^ ODD;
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
            *stops = (quotes | slashes).to_le_bytes();
            *brackets = [opens, closes];
        }
        self.balanced = depth == 0 && in_string == 0;
        self.headless = depth < 0;
        self.depth_bound = deepest as usize + 1;
    }

    /// The first backslash or unescaped quote at or after `from`.
    #[inline(always)]
    pub fn next_stop(&self, mut from: usize) -> Option<usize> {
        let bytes = self.stops.as_flattened();
        loop {
            let window = u64::from_le_bytes(*bytes.get(from / 8..)?.first_chunk()?) >> (from % 8);
            if window != 0 {
                return Some(from + window.trailing_zeros() as usize);
            }
            from = from / 8 * 8 + 64;
        }
    }

    /// The bracket that closes the one at `open`, which must not be one of an adjacent pair.
    #[inline(always)]
    pub fn closing(&self, open: usize) -> Option<usize> {
        match self.kernel.0 {
            Instructions::Portable => self.count_to_closing(open),
            // SAFETY: `Kernel::available` saw that the CPU has this function's features.
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 | Instructions::Avx512 => unsafe { vector::closing(self, open) },
        }
    }

    #[inline(always)]
    fn count_to_closing(&self, open: usize) -> Option<usize> {
        let (mut depth, mut ahead) = (0, u64::MAX << (open % 64));
        for (n, [opens, closes]) in self.brackets.iter().enumerate().skip(open / 64) {
            let (opens, mut closes) = (opens & ahead, closes & ahead);
            ahead = u64::MAX;
            if closes.count_ones() < depth {
                depth = depth + opens.count_ones() - closes.count_ones();
                continue;
            }
            let mut closed = 0;
            while closes != 0 {
                closed += 1;
                if depth + (opens & (closes ^ (closes - 1))).count_ones() <= closed {
                    return Some(n * 64 + closes.trailing_zeros() as usize);
                }
                closes &= closes - 1;
            }
            depth = depth + opens.count_ones() - closed;
        }
        None
    }
}

/// Compares eight bytes at a time, in ordinary registers.
fn classify(block: &[u8; 64]) -> Classes {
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

#[cfg(not(target_arch = "x86_64"))]
mod vector {
    pub(super) fn available() -> Vec<super::Instructions> {
        vec![]
    }
}

#[cfg(target_arch = "x86_64")]
mod vector {
    use std::arch::x86_64::*;

    use super::{Index, Instructions};

    pub(super) fn available() -> Vec<Instructions> {
        let avx2 = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
            && is_x86_feature_detected!("pclmulqdq");
        let avx512 = avx2 && is_x86_feature_detected!("avx512bw");
        avx2.then_some(Instructions::Avx2).into_iter().chain(avx512.then_some(Instructions::Avx512)).collect()
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt,pclmulqdq")]
    pub fn fill_avx2(index: &mut Index, text: &[u8]) {
        let classify = |block: &[u8; 64]| {
            // SAFETY: the two unaligned loads cover the block's 64 bytes.
            let halves = unsafe { [block.as_ptr(), block.as_ptr().add(32)].map(|at| _mm256_loadu_si256(at.cast())) };
            let folded = halves.map(|half| _mm256_or_si256(half, _mm256_set1_epi8(0x20)));
            let equal = |[low, high]: [__m256i; 2], byte: u8| {
                let bits = |half| _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8))) as u32;
                u64::from(bits(low)) | u64::from(bits(high)) << 32
            };
            [equal(halves, b'"'), equal(halves, b'\\'), equal(folded, b'{'), equal(folded, b'}')]
        };
        index.fill(text, classify, |bits| prefix_parity(bits));
    }

    #[target_feature(enable = "avx512bw,bmi1,bmi2,popcnt,pclmulqdq")]
    pub fn fill_avx512(index: &mut Index, text: &[u8]) {
        let classify = |block: &[u8; 64]| {
            // SAFETY: the unaligned load covers the block's 64 bytes.
            let bytes = unsafe { _mm512_loadu_si512(block.as_ptr().cast()) };
            let folded = _mm512_or_si512(bytes, _mm512_set1_epi8(0x20));
            let equal = |bytes, byte: u8| _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte as i8));
            [equal(bytes, b'"'), equal(bytes, b'\\'), equal(folded, b'{'), equal(folded, b'}')]
        };
        index.fill(text, classify, |bits| prefix_parity(bits));
    }

    #[inline]
    #[target_feature(enable = "pclmulqdq")]
    fn prefix_parity(bits: u64) -> u64 {
        _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_set_epi64x(0, bits as i64), _mm_set1_epi8(-1), 0)) as u64
    }

    #[target_feature(enable = "bmi1,bmi2,popcnt")]
    pub fn closing(index: &Index, open: usize) -> Option<usize> {
        index.count_to_closing(open)
    }
}
