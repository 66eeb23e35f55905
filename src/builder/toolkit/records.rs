//! Files of records, each a few runs of bytes after their lengths. They hold what is too large for memory.

use std::io::{self, BufRead, Write};

pub fn write(to: &mut impl Write, parts: &[&[u8]]) -> io::Result<()> {
    for part in parts {
        to.write_all(&u32::try_from(part.len()).map_err(io::Error::other)?.to_le_bytes())?;
        to.write_all(part)?;
    }
    Ok(())
}

/// Fills `parts` with the next record. Gives false at the end.
pub fn read(from: &mut impl BufRead, parts: &mut [Vec<u8>]) -> io::Result<bool> {
    if from.fill_buf()?.is_empty() {
        return Ok(false);
    }
    for part in parts {
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        part.resize(u32::from_le_bytes(length) as usize, 0);
        from.read_exact(part)?;
    }
    Ok(true)
}
