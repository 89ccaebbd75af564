//! Undoes compression and UTF-16, which it recognises by their first bytes.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;

pub type Reader<'a> = Box<dyn Read + Send + 'a>;

/// Firehose compresses what CloudWatch has compressed, and someone may compress that.
const MOST_LAYERS: usize = 4;

enum Layer {
    Gzip,
    Zstd,
    /// With the byte-order mark that it lacks.
    Utf16(&'static [u8]),
}

fn layer(start: &[u8]) -> Option<Layer> {
    match start {
        [0x1f, 0x8b, ..] => Some(Layer::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Layer::Zstd),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Some(Layer::Utf16(&[])),
        [1..0x80, 0, 1..0x80, 0, ..] => Some(Layer::Utf16(&[0xff, 0xfe])),
        [0, 1..0x80, 0, 1..0x80, ..] => Some(Layer::Utf16(&[0xfe, 0xff])),
        _ => None,
    }
}

pub fn is_packed(bytes: &[u8]) -> bool {
    layer(bytes).is_some()
}

/// No layer gives more than `limit` bytes, since an inner one could make nothing of any amount.
pub fn reader(mut reader: Reader, limit: u64) -> io::Result<Reader> {
    for _ in 0..MOST_LAYERS {
        let mut start = vec![];
        reader.by_ref().take(4).read_to_end(&mut start)?;
        let layer = layer(&start);
        let whole = Cursor::new(start).chain(reader);
        reader = match layer {
            Some(Layer::Gzip) => Box::new(MultiGzDecoder::new(BufReader::with_capacity(64 << 10, whole)).take(limit)),
            Some(Layer::Zstd) => Box::new(zstd::Decoder::new(whole)?.take(limit)),
            Some(Layer::Utf16(mark)) => return Ok(Box::new(DecodeReaderBytes::new(mark.chain(whole)))),
            None => return Ok(Box::new(whole)),
        };
    }
    Ok(reader)
}

/// Up to `limit` bytes of the content, and whether the packing was sound that far.
pub fn bytes(packed: &[u8], limit: u64) -> (Vec<u8>, bool) {
    let mut content = vec![];
    let sound = reader(Box::new(packed), limit).and_then(|reader| reader.take(limit).read_to_end(&mut content)).is_ok();
    (content, sound)
}
