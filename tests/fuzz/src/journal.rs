//! The counter journal.

use std::io::Write;

use rosterd_plugin::{
    Path,
    backend::{Cursor, Revision},
};

// The store keeps this module to itself.
#[allow(dead_code)]
#[path = "../../../core/store/src/counters/journal.rs"]
mod source;

const HEADER: &[u8] = b"rosterd journal 1\n";
const WRITER: &str = "w0123456789abcdef";

/// A frame's sequence number and adds.
type Frame = (u64, Vec<(Path, i64)>);

fn read(bytes: &[u8]) -> std::io::Result<Vec<Frame>> {
    let (mut file, mut frames) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
    file.write_all(bytes).unwrap();
    source::read(&[file.path().into()], WRITER, |frame| frames.push((frame.sequence, frame.adds)))?;
    Ok(frames)
}

/// The input is read as a file and as a frame's body. It also describes a journal: two bytes say
/// where that is torn, and each later line is a frame of `path=delta` words.
pub fn journal(input: &[u8]) {
    let is_ours = input.starts_with(HEADER) || HEADER.starts_with(input);
    assert_eq!(read(input).is_ok(), is_ours || input.iter().all(|&byte| byte == 0));
    let head = [input.len() as u32, crc32fast::hash(&[WRITER.as_bytes(), input].concat())]
        .map(u32::to_le_bytes);
    let sealed = [head.as_flattened(), input].concat();
    let mut rest = &sealed[..];
    let taken = source::decode(&mut rest, WRITER).map_or(0, |_| sealed.len());
    assert_eq!(rest.len(), sealed.len() - taken);

    let Some((place, lines)) = input.split_first_chunk() else { return };
    let add = |word: &str| {
        let (path, delta) = word.rsplit_once('=')?;
        Some((Path::parse(path).ok()?, delta.parse().ok()?))
    };
    let (mut bytes, mut frames, mut spans) = (HEADER.to_vec(), Vec::<Frame>::new(), Vec::new());
    for (sequence, line) in (1..).zip(String::from_utf8_lossy(lines).split('\n').take(16)) {
        let (start, adds) = (bytes.len(), Vec::from_iter(line.split(' ').filter_map(add)));
        let seen = Cursor { revision: Revision(sequence), tag: 1 };
        source::encode(
            &mut bytes,
            WRITER,
            sequence,
            0,
            seen,
            adds.iter().map(|add| (&add.0, add.1)),
        );
        frames.push((sequence, adds));
        spans.push(start..bytes.len());
    }
    let at = HEADER.len() + usize::from(u16::from_le_bytes(*place)) % (bytes.len() - HEADER.len());
    let (mut zeroed, mut flipped) = (bytes[..at].to_vec(), bytes.clone());
    zeroed.resize(bytes.len() + 64, 0);
    flipped[at] ^= 1 << (place[1] % 8);
    // Whatever the damage, just the frames that it spared are read.
    for damaged in [&bytes[..], &bytes[..at], &zeroed, &flipped] {
        let spared = spans.iter().map(|span| damaged.get(span.clone()) == bytes.get(span.clone()));
        let expected = frames.iter().zip(spared).filter(|pair| pair.1).map(|pair| pair.0.clone());
        assert_eq!(read(damaged).unwrap(), Vec::from_iter(expected));
    }
}
