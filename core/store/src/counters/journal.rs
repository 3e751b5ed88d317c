//! The journal's files: `<writer>.<number>.journal`, each a header and then checksummed frames.
//!
//! A frame is its length and CRC-32 (`u32`s), then `sequence`, `settled`, the Unix time, a cursor's
//! revision and tag, and for each add its delta, its path's length and its path. Numbers are
//! little-endian and, but for the first two, 64 bits wide. The CRC begins with the writer's id, which
//! no client knows, so that the remains of a torn frame cannot be made to spell another.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write as _},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path as FilePath, PathBuf},
};

use rosterd_plugin::{
    Path,
    backend::{Cursor, Revision},
};

use crate::clock::unix_time;

const HEADER: &[u8] = b"rosterd journal 1\n";
/// A file is filled with zeros to this size first: syncing then has no metadata to write.
const FILE_SIZE: usize = 1 << 20;

/// One write, or with no adds, a note of what is settled.
pub struct Frame {
    pub sequence: u64,
    /// The last sequence number that was known to be in the store.
    pub settled: u64,
    pub time: u64,
    /// The state of the store on which the adds were made.
    pub seen: Cursor,
    pub adds: Vec<(Path, i64)>,
}

fn checksum(writer: &str, body: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(writer.as_bytes());
    crc.update(body);
    crc.finalize()
}

pub fn encode<'a>(
    out: &mut Vec<u8>,
    writer: &str,
    sequence: u64,
    settled: u64,
    seen: Cursor,
    adds: impl Iterator<Item = (&'a Path, i64)>,
) {
    let start = out.len();
    out.extend([0; 8]);
    for number in [sequence, settled, unix_time(), seen.revision.0, seen.tag] {
        out.extend(number.to_le_bytes());
    }
    for (counter, delta) in adds {
        out.extend(delta.to_le_bytes());
        out.extend((counter.as_str().len() as u64).to_le_bytes());
        out.extend(counter.as_str().as_bytes());
    }
    let (head, body) = out[start..].split_at_mut(8);
    head[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
    head[4..].copy_from_slice(&checksum(writer, body).to_le_bytes());
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// Takes the next frame off `bytes`, if a whole one is there.
pub fn decode(bytes: &mut &[u8], writer: &str) -> Option<Frame> {
    let mut rest = *bytes;
    let (length, crc) =
        (u32::from_le_bytes(take(&mut rest)?), u32::from_le_bytes(take(&mut rest)?));
    let mut body =
        rest.split_off(..length as usize).filter(|body| checksum(writer, body) == crc)?;
    let number = |body: &mut &[u8]| take(body).map(u64::from_le_bytes);
    let (sequence, settled, time) = (number(&mut body)?, number(&mut body)?, number(&mut body)?);
    let seen = Cursor { revision: Revision(number(&mut body)?), tag: number(&mut body)? };
    let mut adds = Vec::new();
    while !body.is_empty() {
        let (delta, length) = (number(&mut body)?.cast_signed(), number(&mut body)?);
        adds.push((Path::parse(body.split_off(..length as usize)?).ok()?, delta));
    }
    *bytes = rest;
    Some(Frame { sequence, settled, time, seen, adds })
}

/// The journal files in a folder, oldest first for each writer.
pub fn files(folder: &FilePath) -> io::Result<BTreeMap<String, Vec<PathBuf>>> {
    let mut writers = BTreeMap::<_, Vec<_>>::new();
    for entry in fs::read_dir(folder)? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        if let Some((writer, _)) =
            name.to_string_lossy().strip_suffix(".journal").and_then(|n| n.split_once('.'))
        {
            writers.entry(writer.to_owned()).or_default().push(path);
        }
    }
    writers.values_mut().for_each(|files| files.sort());
    Ok(writers)
}

/// Reads the frames of one writer's files in order. A torn tail is a write that never returned.
pub fn read(files: &[PathBuf], writer: &str, mut each: impl FnMut(Frame)) -> io::Result<()> {
    for file in files {
        let bytes = fs::read(file)?;
        let unfinished = bytes.iter().all(|&byte| byte == 0) || HEADER.starts_with(&bytes);
        let Some(mut rest) = bytes.strip_prefix(HEADER).or(unfinished.then_some(&[][..])) else {
            return Err(io::Error::other(format!(
                "{} is not a journal that this version can read",
                file.display()
            )));
        };
        let mut skipped = None;
        // Zeros at the end are room that was never used, but a frame may end in some.
        let unused = rest.iter().rev().take_while(|&&byte| byte == 0).count();
        while rest.len() > unused {
            let Some(frame) = decode(&mut rest, writer) else {
                skipped.get_or_insert(bytes.len() - rest.len());
                rest = &rest[1..];
                continue;
            };
            skipped.take().inspect(|at| {
                log::error!("{}: the adds at byte {at} are damaged, and lost", file.display())
            });
            each(frame);
        }
        skipped.inspect(|at| log::warn!("{}: ignoring a torn write at byte {at}", file.display()));
    }
    Ok(())
}

/// The files of the running writer.
pub struct Journal {
    folder: PathBuf,
    writer: String,
    /// Each file with the last sequence number in it.
    files: Vec<(PathBuf, u64)>,
    created: u64,
    /// The last file and where the next frame goes.
    end: Option<(File, usize)>,
}

impl Journal {
    pub fn new(folder: PathBuf, writer: String) -> Self {
        Self { folder, writer, files: Vec::new(), created: 0, end: None }
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.files.iter().map(|file| file.0.clone()).collect()
    }

    /// Makes frames durable. After a failure the next call starts a new file.
    pub fn append(&mut self, frames: &[u8], last: u64) -> io::Result<()> {
        let room = self.end.take().filter(|(_, end)| end + frames.len() <= FILE_SIZE);
        let (file, end) = room.map_or_else(|| self.create(), Ok)?;
        self.files.last_mut().into_iter().for_each(|file| file.1 = last);
        file.write_all_at(frames, end as u64)?;
        file.sync_data()?;
        self.end = Some((file, end + frames.len()));
        Ok(())
    }

    fn create(&mut self) -> io::Result<(File, usize)> {
        self.created += 1;
        let path = self.folder.join(format!("{}.{:012}.journal", self.writer, self.created));
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        let mut blank = HEADER.to_vec();
        blank.resize(FILE_SIZE, 0);
        // Page by page, so that the kernel does not keep large folios, all of which a sync would write.
        let filled = blank.chunks(4096).try_for_each(|page| file.write_all(page));
        if let Err(error) = filled
            .and_then(|()| file.sync_all())
            .and_then(|()| File::open(&self.folder)?.sync_all())
        {
            drop(fs::remove_file(&path));
            return Err(error);
        }
        self.files.push((path, 0));
        Ok((file, HEADER.len()))
    }

    /// Removes the files that the store includes, but for the one being written.
    pub fn trim(&mut self, settled: u64) {
        let finished = self.files.len() - usize::from(self.end.is_some());
        self.files
            .extract_if(..finished, |file| file.1 <= settled)
            .for_each(|file| drop(fs::remove_file(file.0)));
    }

    /// Removes every file that the store includes.
    pub fn close(&mut self, settled: u64) {
        self.end = None;
        self.trim(settled);
    }
}
