//! The index's kernel for AVX-512. The property tests hold it to the portable one.

use std::arch::x86_64::*;

use super::{Index, ODD_BITS, avx2};

pub fn is_available() -> bool {
    avx2::is_available() && is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vpopcntdq")
}

/// Does what `Index::fill` does, for eight blocks at a time: each lane of a vector holds one block's bitmap.
#[target_feature(enable = "avx512bw,avx512vpopcntdq,avx2,bmi1,bmi2,popcnt")]
pub fn fill(index: &mut Index, text: &[u8]) {
    let words = (text.len() / 512 + 1) * 8;
    index.prepare(words);
    index.quotes.resize(index.stops.len(), 0);
    let (quotes, stops) = (&mut index.quotes[..words], &mut index.stops[..words]);
    let (opens, closes) = (&mut index.opens[..words], &mut index.closes[..words]);
    let (quotes, stops) = (quotes.as_chunks_mut::<8>().0, stops.as_chunks_mut::<8>().0);
    let (opens, closes) = (opens.as_chunks_mut::<8>().0, closes.as_chunks_mut::<8>().0);

    let mut seen = _mm512_setzero_si512();
    let mut classify = |group: usize, lane: usize, bytes: __m512i| {
        seen = _mm512_or_si512(seen, bytes);
        let equal = |bytes, byte: u8| _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte as i8));
        let folded = _mm512_or_si512(bytes, _mm512_set1_epi8(0x20));
        (quotes[group][lane], stops[group][lane]) = (equal(bytes, b'"'), equal(bytes, b'\\').to_le_bytes());
        (opens[group][lane], closes[group][lane]) = (equal(folded, b'{'), equal(folded, b'}'));
    };
    let (groups, rest) = text.as_chunks::<512>();
    for (group, bytes) in groups.iter().enumerate() {
        for (lane, block) in bytes.as_chunks::<64>().0.iter().enumerate() {
            // SAFETY: the unaligned load covers the block's 64 bytes.
            classify(group, lane, unsafe { _mm512_loadu_si512(block.as_ptr().cast()) });
        }
    }
    for lane in 0..8 {
        let part = &rest[rest.len().min(64 * lane)..];
        let present = _bzhi_u64(u64::MAX, part.len().min(64) as u32);
        // SAFETY: the load touches only the bytes in its mask, which are all in `part`.
        classify(groups.len(), lane, unsafe { _mm512_maskz_loadu_epi8(present, part.as_ptr().cast()) });
    }

    let (zero, ones, odd) = (_mm512_setzero_si512(), _mm512_set1_epi64(-1), _mm512_set1_epi64(ODD_BITS as i64));
    let marks =
        |starts| _mm512_xor_si512(_mm512_sub_epi64(_mm512_or_si512(_mm512_slli_epi64(starts, 1), odd), starts), odd);
    let (mut escaping, mut in_string, mut solid, mut depth, mut deepest) = (zero, 0u8, 0, 0, 0);
    for (((quotes, stops), opens), closes) in quotes.iter().zip(stops).zip(opens).zip(closes) {
        // SAFETY: each of these arrays is 64 bytes long, and any bits are valid in it.
        let load = |words: *const __m512i| unsafe { _mm512_loadu_si512(words) };
        // SAFETY: as above.
        let store = |words: *mut __m512i, bits| unsafe { _mm512_storeu_si512(words, bits) };
        let (quotes, slashes) = (load(quotes.as_ptr().cast()), load(stops.as_ptr().cast()));

        // Whether a block ends in an escape does not depend on the one before, unless it is all backslashes.
        solid |= _mm512_cmpeq_epi64_mask(slashes, ones);
        let before = std::mem::replace(&mut escaping, _mm512_srli_epi64(_mm512_and_si512(marks(slashes), slashes), 63));
        let first_is_escaped = _mm512_alignr_epi64(escaping, before, 7);
        let starts = _mm512_andnot_si512(first_is_escaped, slashes);
        let quotes =
            _mm512_andnot_si512(_mm512_xor_si512(marks(starts), _mm512_or_si512(slashes, first_is_escaped)), quotes);
        store(stops.as_mut_ptr().cast(), _mm512_or_si512(quotes, slashes));

        let mut strings = quotes;
        for shift in [1, 2, 4, 8, 16, 32] {
            strings = _mm512_xor_si512(strings, _mm512_sllv_epi64(strings, _mm512_set1_epi64(shift)));
        }
        let flips = _mm512_cmplt_epi64_mask(strings, zero);
        let ends_inside = [1, 2, 4].into_iter().fold(flips, |lanes, shift| lanes ^ (lanes << shift)) ^ in_string;
        let strings = _mm512_mask_xor_epi64(strings, ends_inside ^ flips, strings, ones);
        in_string = (ends_inside as i8 >> 7) as u8;

        let open = _mm512_andnot_si512(strings, load(opens.as_ptr().cast()));
        let close = _mm512_andnot_si512(strings, load(closes.as_ptr().cast()));
        let empty = _mm512_and_si512(open, _mm512_srli_epi64(close, 1));
        let (open, close) = (_mm512_xor_si512(open, empty), _mm512_xor_si512(close, _mm512_slli_epi64(empty, 1)));
        store(opens.as_mut_ptr().cast(), open);
        store(closes.as_mut_ptr().cast(), close);
        let both = _mm512_or_si512(_mm512_popcnt_epi64(open), _mm512_slli_epi64(_mm512_popcnt_epi64(close), 32));
        let counts = _mm512_reduce_add_epi64(both);
        depth += counts & 0xffff_ffff;
        deepest = depth.max(deepest);
        depth -= counts >> 32;
    }
    index.ascii = _mm512_movepi8_mask(seen) == 0;
    if solid == 0 { index.conclude(depth, deepest, in_string != 0) } else { index.fill(text) }
}
