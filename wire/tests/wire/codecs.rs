//! The codecs: every framing that clients write, damaged streams, and bombs.

use std::io::Write;

use corelog_wire::compression::{Compression, DecompressError};
use corelog_wire::limits::RETAINED_SCRATCH_BYTES;
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use crate::hostile::{arbitrary, for_seeds, mutate, within_memory};

pub const CODECS: [Compression; 4] =
    [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

fn compress(codec: Compression, plain: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    codec.compress(plain, &mut out);
    out
}

fn decompress(codec: Compression, input: &[u8]) -> Result<Vec<u8>, DecompressError> {
    codec.with_decompressed(input, 1 << 20, <[u8]>::to_vec)
}

fn text(bytes: usize) -> Vec<u8> {
    (0_u32..).flat_map(|line| format!("line {line}\n").into_bytes()).take(bytes).collect()
}

fn lz4(info: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn output_that_just_fits_is_taken_and_one_byte_more_is_not() {
    for codec in CODECS {
        for bytes in [1, 100, 16 << 10, 64 << 10, 300_000] {
            let plain = text(bytes);
            let input = compress(codec, &plain);
            assert_eq!(codec.with_decompressed(&input, bytes, |out| out == plain), Ok(true));
            let max_bytes = bytes - 1;
            assert_eq!(
                codec.with_decompressed(&input, max_bytes, <[u8]>::len),
                Err(DecompressError::TooLarge { max_bytes }),
                "{codec:?}"
            );
        }
    }
}

#[test]
fn empty_and_incompressible_input_round_trips() {
    let mut noise = vec![0; 200_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for codec in CODECS {
        assert_eq!(decompress(codec, &compress(codec, b"")), Ok(Vec::new()), "{codec:?}");
        assert!(decompress(codec, &compress(codec, &noise)).unwrap() == noise);
    }
}

#[test]
fn gzip_members_and_zstd_frames_are_joined() {
    for codec in [Compression::Gzip, Compression::Zstd] {
        let input = [compress(codec, b"one "), compress(codec, b"two")].concat();
        assert_eq!(decompress(codec, &input).unwrap(), b"one two");
    }
}

#[test]
fn snappy_is_read_without_framing_too() {
    for plain in [text(100_000), vec![0; 1 << 20]] {
        let input = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        assert!(decompress(Compression::Snappy, &input).unwrap() == plain);
    }
}

#[test]
fn lz4_options_are_read_and_its_checksums_checked() {
    let plain = text(300_000);
    let large = || FrameInfo::new().block_size(BlockSize::Max4MB);
    let sized = lz4(large().content_size(Some(plain.len() as u64)), &plain);
    assert!(decompress(Compression::Lz4, &sized).unwrap() == plain);
    for (info, checksum_from_end) in
        [(large().block_checksums(true), 5), (large().content_checksum(true), 1)]
    {
        let mut input = lz4(info, &plain);
        assert!(decompress(Compression::Lz4, &input).unwrap() == plain);
        let at = input.len() - checksum_from_end;
        input[at] ^= 1;
        assert!(decompress(Compression::Lz4, &input).is_err());
    }
}

#[test]
fn streams_that_a_consumer_would_refuse_are_refused() {
    let linked = lz4(FrameInfo::new().block_mode(BlockMode::Linked), b"abc");
    assert!(decompress(Compression::Lz4, &linked).is_err());

    // A frame with one empty block, and a window of 2^27 or 2^28 bytes.
    let zstd = |window_log: u8| [0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3, 1, 0, 0];
    assert_eq!(decompress(Compression::Zstd, &zstd(27)), Ok(Vec::new()));
    assert!(decompress(Compression::Zstd, &zstd(28)).is_err());
}

#[test]
fn a_stream_that_is_cut_or_has_a_tail_is_malformed() {
    for codec in CODECS {
        let input = compress(codec, &text(500));
        let malformed = Err(DecompressError::Malformed(codec));
        // Xerial's framing has no end mark, so its 16-byte header alone is a whole stream.
        for end in (0..input.len()).filter(|&end| (codec, end) != (Compression::Snappy, 16)) {
            assert_eq!(decompress(codec, &input[..end]), malformed, "cut at {end}");
        }
        assert_eq!(decompress(codec, &[&input[..], b"x"].concat()), malformed);
        assert_eq!(decompress(codec, &input), Ok(text(500)));
    }
}

#[test]
fn a_bomb_takes_no_more_memory_than_the_bound() {
    let max_bytes = 256 << 10;
    let zeros = vec![0; 8 << 20];
    let mut bombs = CODECS.map(|codec| (codec, compress(codec, &zeros))).to_vec();
    bombs.push((Compression::Snappy, snap::raw::Encoder::new().compress_vec(&zeros).unwrap()));
    bombs.push((Compression::Lz4, lz4(FrameInfo::new().block_size(BlockSize::Max4MB), &zeros)));
    for (codec, bomb) in bombs {
        // The counter sees a growing buffer twice: at its old size and at its new one.
        let result = within_memory(2 * max_bytes + (128 << 10), || {
            codec.with_decompressed(&bomb, max_bytes, <[u8]>::len)
        });
        assert_eq!(result, Err(DecompressError::TooLarge { max_bytes }));
    }
}

#[test]
fn a_snappy_length_that_cannot_be_true_takes_no_memory() {
    let claims_100_mib = [0x80, 0x80, 0x80, 0x32, 0, 0];
    let result = within_memory(0, || {
        Compression::Snappy.with_decompressed(&claims_100_mib, usize::MAX, <[u8]>::len)
    });
    assert_eq!(result, Err(DecompressError::Malformed(Compression::Snappy)));
}

#[test]
fn a_large_buffer_is_not_kept() {
    let input = compress(Compression::Zstd, &vec![0; 2 * RETAINED_SCRATCH_BYTES]);
    let memory = allocation_counter::measure(|| {
        Compression::Zstd.with_decompressed(&input, usize::MAX, |_| ()).unwrap();
    });
    assert!(memory.bytes_current <= 0, "{memory:?}");
}

#[test]
fn hostile_streams_stay_within_the_bound() {
    let max_bytes = 64 << 10;
    for codec in CODECS {
        let valid = compress(codec, &text(2000));
        for_seeds(3000, |rng| {
            let input = if rng.u8(..8) == 0 { arbitrary(rng, 64) } else { mutate(rng, &valid) };
            let result = within_memory(4 * max_bytes, || {
                codec.with_decompressed(&input, max_bytes, <[u8]>::len)
            });
            assert!(result.unwrap_or(0) <= max_bytes);
        });
    }
}
