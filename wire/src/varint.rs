//! Kafka's variable-length integers: seven bits a byte, low bits first, zigzag for signed values.

use bytes::BufMut;

/// Takes an unsigned integer of at most `MAX_BYTES` bytes off the front of `bytes`.
#[inline(always)]
fn take_unsigned<const MAX_BYTES: usize>(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for index in 0..MAX_BYTES {
        let byte = *bytes.get(index)?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Some(value);
        }
    }
    None
}

/// Takes an unsigned varint. Its five bytes have room for 35 bits, and all are returned.
#[inline(always)]
pub(crate) fn take_unsigned_varint(bytes: &mut &[u8]) -> Option<u64> {
    take_unsigned::<5>(bytes)
}

/// Refuses excess bits: clients disagree on what they mean, so one of them would misread the batch.
#[inline(always)]
pub(crate) fn take_i32(bytes: &mut &[u8]) -> Option<i32> {
    let zigzag = u32::try_from(take_unsigned_varint(bytes)?).ok()?;
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

#[inline(always)]
pub(crate) fn take_i64(bytes: &mut &[u8]) -> Option<i64> {
    let zigzag = take_unsigned::<10>(bytes)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

pub(crate) fn put_unsigned(out: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

pub(crate) fn put_signed(out: &mut impl BufMut, value: i64) {
    put_unsigned(out, zigzag(value));
}

/// The number of bytes that [`put_signed`] writes.
pub(crate) fn signed_bytes(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_values_round_trip() {
        let narrow = [0, -1, 63, 64, -65, i32::MAX.into(), i32::MIN.into()];
        for value in narrow.into_iter().chain([1 << 31, i64::MAX, i64::MIN]) {
            let mut bytes = Vec::new();
            put_signed(&mut bytes, value);
            assert_eq!(signed_bytes(value), bytes.len());
            assert_eq!(take_i64(&mut &bytes[..]), Some(value));
            assert_eq!(take_i32(&mut &bytes[..]), i32::try_from(value).ok());
        }
    }

    #[test]
    fn unfinished_and_overlong_integers_are_refused() {
        assert_eq!(take_i32(&mut &[0x80][..]), None);
        assert_eq!(take_i32(&mut &[0x80, 0x80, 0x80, 0x80, 0x80, 0][..]), None);
        assert_eq!(take_i64(&mut &[0x80; 11][..]), None);
    }
}
