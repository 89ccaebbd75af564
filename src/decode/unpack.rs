//! Undoes compression, which it recognises by its first bytes, and gives UTF-8.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;

pub type Reader<'a> = Box<dyn Read + Send + 'a>;

/// Firehose compresses what CloudWatch has compressed, and someone may compress that.
const MOST_LAYERS: usize = 4;

enum Layer {
    Gzip,
    Zstd,
}

fn layer(start: &[u8]) -> Option<Layer> {
    match start {
        [0x1f, 0x8b, ..] => Some(Layer::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Layer::Zstd),
        _ => None,
    }
}

/// Whether `reader` would change these bytes. If not, they can be decoded where they are.
pub fn is_packed(bytes: &[u8]) -> bool {
    layer(bytes).is_some() || Encoding::for_bom(bytes).is_some()
}

/// Every layer is cut off at `limit` bytes. Limiting only the result would not bound the work, because an inner layer
/// can consume any amount of input and give no output.
pub fn reader(mut reader: Reader, limit: u64) -> io::Result<Reader> {
    for _ in 0..MOST_LAYERS {
        let mut start = vec![];
        reader.by_ref().take(4).read_to_end(&mut start)?;
        let layer = layer(&start);
        let whole = Cursor::new(start).chain(reader);
        reader = match layer {
            Some(Layer::Gzip) => Box::new(MultiGzDecoder::new(BufReader::with_capacity(64 << 10, whole)).take(limit)),
            Some(Layer::Zstd) => Box::new(zstd::Decoder::new(whole)?.take(limit)),
            None => return Ok(Box::new(DecodeReaderBytes::new(whole))),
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
