//! The index's kernel for AVX2. The property tests hold it to the portable one.

use std::arch::x86_64::*;

use super::{Index, ODD_BITS};

/// With fewer opening brackets than this, their number is a good enough bound on a text's depth.
const SHALLOW: i64 = 127;

/// All ones for each of four blocks that starts in a string. Bits 0 to 3 of the place say which blocks have an odd
/// number of quotes, and bit 4 whether the first starts in a string.
static STARTS_IN_STRING: [[i64; 4]; 32] = {
    let (mut table, mut n) = ([[0; 4]; 32], 0usize);
    while n < 32 * 4 {
        let (place, block) = (n / 4, n % 4);
        table[place][block] = -((place & (16 | ((1 << block) - 1))).count_ones() as i64 % 2);
        n += 1;
    }
    table
};

/// For each set of bytes to drop from eight, the places of the others.
static KEPT: [u64; 256] = {
    let (mut table, mut n) = ([0; 256], 0);
    while n < 256 * 8 {
        let (dropped, place) = (n / 8, 7 - n % 8);
        if dropped & (1 << place) == 0 {
            table[dropped] = table[dropped] << 8 | place as u64;
        }
        n += 1;
    }
    table
};

pub fn is_available() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt")
}

#[target_feature(enable = "bmi1,bmi2,popcnt")]
pub fn closing(index: &Index, open: usize) -> Option<usize> {
    index.count_to_closing(open)
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn unescape_quotes(text: &[u8], content: &mut [u8]) -> (usize, usize) {
    let (mut read, mut written) = (0, 0);
    while let (Some(block), Some(room)) = (text[read..].first_chunk::<33>(), content[written..].first_chunk_mut::<32>())
    {
        let find = |from: usize, byte: u8| {
            // SAFETY: `from` is 0 or 1, so the unaligned load stays within the block's 33 bytes.
            let bytes = unsafe { _mm256_loadu_si256(block[from..].as_ptr().cast()) };
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte as i8))) as u32
        };
        let (slashes, before_quotes) = (find(0, b'\\'), find(1, b'"'));
        let mut length = 0;
        for (eight, dropped) in block.as_chunks::<8>().0.iter().zip(slashes.to_le_bytes()) {
            let (bytes, places) = (i64::from_le_bytes(*eight), KEPT[usize::from(dropped)] as i64);
            let kept = _mm_cvtsi128_si64(_mm_shuffle_epi8(_mm_cvtsi64_si128(bytes), _mm_cvtsi64_si128(places)));
            room[length..length + 8].copy_from_slice(&kept.to_le_bytes());
            length += dropped.count_zeros() as usize;
        }
        let others = slashes & !before_quotes;
        if others != 0 {
            let first = others.trailing_zeros();
            let dropped = (slashes & ((1 << first) - 1)).count_ones();
            return (read + first as usize, written + (first - dropped) as usize);
        }
        (read, written) = (read + 32, written + length);
    }
    (read, written)
}

/// Does what `Index::fill` does, for four blocks at a time: each lane of a vector holds one block's bitmap.
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn fill(index: &mut Index, text: &[u8]) {
    let Some(last) = text.last_chunk::<64>() else { return index.fill(text) };
    let (blocks, rest) = text.as_chunks::<64>();
    let words = (blocks.len() / 4 + 1) * 4;
    index.prepare(words);
    let (stops, opens, closes) = (&mut index.stops[..words], &mut index.opens[..words], &mut index.closes[..words]);

    let (stop_table, brace_table, fold) =
        (table(const { by_nibble(*b"\"\\") }), table(const { by_nibble(*b"{}") }), _mm256_set1_epi8(0x20));
    let mut seen = _mm256_setzero_si256();
    let mut classify = |block: &[u8; 64]| {
        // SAFETY: the two unaligned loads cover the block's 64 bytes.
        let (low, high) =
            unsafe { (_mm256_loadu_si256(block.as_ptr().cast()), _mm256_loadu_si256(block[32..].as_ptr().cast())) };
        seen = _mm256_or_si256(seen, _mm256_or_si256(low, high));
        let bits = |test: &dyn Fn(__m256i) -> __m256i| {
            let half = |bytes| u64::from(_mm256_movemask_epi8(test(bytes)) as u32);
            half(low) | half(high) << 32
        };
        [
            bits(&|bytes| _mm256_cmpeq_epi8(_mm256_shuffle_epi8(stop_table, bytes), bytes)),
            bits(&|bytes| _mm256_cmpeq_epi8(_mm256_shuffle_epi8(brace_table, bytes), _mm256_or_si256(bytes, fold))),
            bits(&|bytes| _mm256_slli_epi16(bytes, 5)),
        ]
    };
    // Until the second pass these hold both kinds of stop, both kinds of bracket, and the bit that tells them apart.
    let mut keep = |n: usize, [stop, bracket, which]: [u64; 3]| {
        (stops[n], opens[n], closes[n]) = (stop.to_le_bytes(), bracket, which);
    };
    (words - 4..words).for_each(|n| keep(n, [0; 3]));
    keep(blocks.len(), classify(last).map(|bits| bits >> 1 >> (63 - rest.len())));
    blocks.iter().enumerate().for_each(|(n, block)| keep(n, classify(block)));

    let (zero, ones, odd) = (_mm256_setzero_si256(), _mm256_set1_epi64x(-1), _mm256_set1_epi64x(ODD_BITS as i64));
    let marks =
        |starts| _mm256_xor_si256(_mm256_sub_epi64(_mm256_or_si256(_mm256_slli_epi64(starts, 1), odd), starts), odd);
    let stops = stops.as_chunks_mut::<4>().0;
    let (opens, closes) = (opens.as_chunks_mut::<4>().0, closes.as_chunks_mut::<4>().0);
    let (mut escaping, mut in_string, mut solid, mut opened, mut closed) = (zero, 0, zero, zero, zero);
    let all_quotes = index.quotes[..words].as_chunks_mut::<4>().0;
    for (((stops, kept_quotes), opens), closes) in stops.iter_mut().zip(all_quotes).zip(opens).zip(closes) {
        // SAFETY: each of these arrays is 32 bytes long, and any bits are valid in it.
        let load = |words: *const __m256i| unsafe { _mm256_loadu_si256(words) };
        // SAFETY: as above.
        let store = |words: *mut __m256i, bits| unsafe { _mm256_storeu_si256(words, bits) };
        let (both, which) = (load(stops.as_ptr().cast()), load(closes.as_ptr().cast()));
        let (mut quotes, slashes) = (_mm256_andnot_si256(which, both), _mm256_and_si256(which, both));

        // Most of a record has no backslash.
        if _mm256_testz_si256(_mm256_or_si256(slashes, escaping), ones) == 0 {
            // Whether a block ends in an escape does not depend on the one before, unless it is all backslashes.
            solid = _mm256_or_si256(solid, _mm256_cmpeq_epi64(slashes, ones));
            let ends = _mm256_srli_epi64(_mm256_and_si256(marks(slashes), slashes), 63);
            let before = std::mem::replace(&mut escaping, _mm256_permute4x64_epi64(ends, 0b10_01_00_11));
            let first_is_escaped = _mm256_blend_epi32(escaping, before, 0b11);
            let starts = _mm256_andnot_si256(first_is_escaped, slashes);
            quotes = _mm256_andnot_si256(
                _mm256_xor_si256(marks(starts), _mm256_or_si256(slashes, first_is_escaped)),
                quotes,
            );
            store(stops.as_mut_ptr().cast(), _mm256_or_si256(quotes, slashes));
        }

        store(kept_quotes.as_mut_ptr().cast(), quotes);
        let mut strings = quotes;
        for shift in [1, 2, 4, 8, 16, 32] {
            strings = _mm256_xor_si256(strings, _mm256_sllv_epi64(strings, _mm256_set1_epi64x(shift)));
        }
        let flips = _mm256_movemask_pd(_mm256_castsi256_pd(strings)) as usize;
        let strings = _mm256_xor_si256(strings, load(STARTS_IN_STRING[flips | in_string << 4].as_ptr().cast()));
        in_string ^= flips.count_ones() as usize & 1;

        let brackets = _mm256_andnot_si256(strings, load(opens.as_ptr().cast()));
        let (open, close) = (_mm256_andnot_si256(which, brackets), _mm256_and_si256(which, brackets));
        let empty = _mm256_and_si256(open, _mm256_srli_epi64(close, 1));
        let (open, close) = (_mm256_xor_si256(open, empty), _mm256_xor_si256(close, _mm256_slli_epi64(empty, 1)));
        store(opens.as_mut_ptr().cast(), open);
        store(closes.as_mut_ptr().cast(), close);
        (opened, closed) = (_mm256_add_epi64(opened, count_ones(open)), _mm256_add_epi64(closed, count_ones(close)));
    }
    index.ascii = _mm256_movemask_epi8(seen) == 0;
    let is_set = |lanes| _mm256_movemask_epi8(lanes) != 0;
    if is_set(solid) {
        return index.fill(text);
    }
    let (opened, closed) = (sum(opened), sum(closed));
    let deepest = if opened < SHALLOW { opened } else { deepest(index) };
    index.conclude(opened - closed, deepest, in_string == 1);
}

/// No less than the deepest nesting, and near it.
#[target_feature(enable = "popcnt")]
fn deepest(index: &Index) -> i64 {
    let (mut depth, mut deepest) = (0, 0);
    for (opens, closes) in index.opens.iter().zip(&index.closes).take(index.words) {
        depth += i64::from(opens.count_ones());
        deepest = deepest.max(depth);
        depth -= i64::from(closes.count_ones());
    }
    deepest
}

/// Puts each byte at the place of its low four bits. Every other place has a value that no byte that leads there equals.
const fn by_nibble(bytes: [u8; 2]) -> [u8; 16] {
    let mut table = [0x80; 16];
    (table[bytes[0] as usize % 16], table[bytes[1] as usize % 16]) = (bytes[0], bytes[1]);
    table
}

#[target_feature(enable = "avx2")]
fn table(bytes: [u8; 16]) -> __m256i {
    // SAFETY: the unaligned load covers the 16 bytes.
    _mm256_broadcastsi128_si256(unsafe { _mm_loadu_si128(bytes.as_ptr().cast()) })
}

/// For each lane.
#[target_feature(enable = "avx2")]
fn count_ones(lanes: __m256i) -> __m256i {
    let counts = table([0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4]);
    let low_count = |bytes| _mm256_shuffle_epi8(counts, _mm256_and_si256(bytes, _mm256_set1_epi8(15)));
    _mm256_sad_epu8(_mm256_add_epi8(low_count(lanes), low_count(_mm256_srli_epi16(lanes, 4))), _mm256_setzero_si256())
}

#[target_feature(enable = "avx2")]
fn sum(lanes: __m256i) -> i64 {
    let halves = _mm_add_epi64(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    _mm_cvtsi128_si64(halves) + _mm_extract_epi64(halves, 1)
}
