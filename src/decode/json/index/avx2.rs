//! The index's kernel for AVX2. The property tests hold it to the portable one.

use std::arch::x86_64::*;

use super::{Index, ODD_BITS};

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

/// Does what `Index::fill` does, for four blocks at a time: each lane of a vector holds one block's bitmap.
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn fill(index: &mut Index, text: &[u8]) {
    let Some(last) = text.last_chunk::<64>() else { return index.fill(text) };
    let (blocks, rest) = text.as_chunks::<64>();
    let words = (blocks.len() / 4 + 1) * 4;
    index.prepare(words);
    index.quotes.resize(index.stops.len(), 0);
    let (quotes, stops) = (&mut index.quotes[..words], &mut index.stops[..words]);
    let (opens, closes) = (&mut index.opens[..words], &mut index.closes[..words]);

    let mut seen = _mm256_setzero_si256();
    let mut classify = |block: &[u8; 64]| {
        // SAFETY: the two unaligned loads cover the block's 64 bytes.
        let (low, high) =
            unsafe { (_mm256_loadu_si256(block.as_ptr().cast()), _mm256_loadu_si256(block[32..].as_ptr().cast())) };
        seen = _mm256_or_si256(seen, _mm256_or_si256(low, high));
        [(0, b'"'), (0, b'\\'), (0x20, b'{'), (0x20, b'}')].map(|(fold, byte)| {
            let (fold, byte) = (_mm256_set1_epi8(fold), _mm256_set1_epi8(byte as i8));
            let bits = |half| _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_or_si256(half, fold), byte)) as u32;
            u64::from(bits(low)) | u64::from(bits(high)) << 32
        })
    };
    let mut keep = |n: usize, [quote, slash, open, close]: [u64; 4]| {
        (quotes[n], stops[n], opens[n], closes[n]) = (quote, slash.to_le_bytes(), open, close);
    };
    (words - 4..words).for_each(|n| keep(n, [0; 4]));
    keep(blocks.len(), classify(last).map(|bits| bits >> 1 >> (63 - rest.len())));
    blocks.iter().enumerate().for_each(|(n, block)| keep(n, classify(block)));

    let (zero, ones, odd) = (_mm256_setzero_si256(), _mm256_set1_epi64x(-1), _mm256_set1_epi64x(ODD_BITS as i64));
    let marks =
        |starts| _mm256_xor_si256(_mm256_sub_epi64(_mm256_or_si256(_mm256_slli_epi64(starts, 1), odd), starts), odd);
    let (quotes, stops) = (quotes.as_chunks::<4>().0, stops.as_chunks_mut::<4>().0);
    let (opens, closes) = (opens.as_chunks_mut::<4>().0, closes.as_chunks_mut::<4>().0);
    let (mut escaping, mut in_string, mut solid, mut depth, mut deepest) = (zero, zero, zero, 0, 0);
    for (((quotes, stops), opens), closes) in quotes.iter().zip(stops).zip(opens).zip(closes) {
        // SAFETY: each of these arrays is 32 bytes long, and any bits are valid in it.
        let load = |words: *const __m256i| unsafe { _mm256_loadu_si256(words) };
        // SAFETY: as above.
        let store = |words: *mut __m256i, bits| unsafe { _mm256_storeu_si256(words, bits) };
        let (quotes, slashes) = (load(quotes.as_ptr().cast()), load(stops.as_ptr().cast()));

        // Whether a block ends in an escape does not depend on the one before, unless it is all backslashes.
        solid = _mm256_or_si256(solid, _mm256_cmpeq_epi64(slashes, ones));
        let ends = _mm256_srli_epi64(_mm256_and_si256(marks(slashes), slashes), 63);
        let before = std::mem::replace(&mut escaping, _mm256_permute4x64_epi64(ends, 0b10_01_00_11));
        let first_is_escaped = _mm256_blend_epi32(escaping, before, 0b11);
        let starts = _mm256_andnot_si256(first_is_escaped, slashes);
        let quotes =
            _mm256_andnot_si256(_mm256_xor_si256(marks(starts), _mm256_or_si256(slashes, first_is_escaped)), quotes);
        store(stops.as_mut_ptr().cast(), _mm256_or_si256(quotes, slashes));

        let mut strings = quotes;
        for shift in [1, 2, 4, 8, 16, 32] {
            strings = _mm256_xor_si256(strings, _mm256_sllv_epi64(strings, _mm256_set1_epi64x(shift)));
        }
        let flips = _mm256_cmpgt_epi64(zero, strings);
        let pairs = _mm256_xor_si256(flips, _mm256_slli_si256(flips, 8));
        let so_far = _mm256_xor_si256(pairs, _mm256_blend_epi32(_mm256_permute4x64_epi64(pairs, 0x55), zero, 0x0f));
        let strings = _mm256_xor_si256(_mm256_xor_si256(strings, in_string), _mm256_xor_si256(so_far, flips));
        in_string = _mm256_xor_si256(in_string, _mm256_permute4x64_epi64(so_far, 0xff));

        let open = _mm256_andnot_si256(strings, load(opens.as_ptr().cast()));
        let close = _mm256_andnot_si256(strings, load(closes.as_ptr().cast()));
        let empty = _mm256_and_si256(open, _mm256_srli_epi64(close, 1));
        store(opens.as_mut_ptr().cast(), _mm256_xor_si256(open, empty));
        store(closes.as_mut_ptr().cast(), _mm256_xor_si256(close, _mm256_slli_epi64(empty, 1)));
        let count = |words: &[u64; 4]| words.iter().map(|word| i64::from(word.count_ones())).sum::<i64>();
        depth += count(opens);
        deepest = depth.max(deepest);
        depth -= count(closes);
    }
    index.ascii = _mm256_movemask_epi8(seen) == 0;
    let is_set = |lanes| _mm256_movemask_epi8(lanes) != 0;
    if is_set(solid) { index.fill(text) } else { index.conclude(depth, deepest, is_set(in_string)) }
}
