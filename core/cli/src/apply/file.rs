//! A source that is a file or a pipe: how its format is told, and how each is read.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    num::NonZeroU64,
    path::{Component, Path, PathBuf},
    time::{Duration, Instant},
};

use rosterd_file::finished::{self, Version};
use rosterd_host::{Plugins, redact};
use rosterd_import::{Format, Item, NoteKind, Role};
use rosterd_plugin::{Backend, Error, Key, Node, Result, json};

use super::{
    Options,
    content::{Collector, Content, Given},
};
use crate::{
    database_source::to_open,
    import::{JSONL, jsonl},
    progress,
    reader_options::ReaderOptions,
};

/// The formats of the file stores, which are also the schemes of their URLs.
pub const FILE_STORES: [&str; 3] = ["plaintext", "yaml", "xml"];
/// How long a program that is writing the file is waited for.
const SAVE_TIMEOUT: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// The records in one read from a file store.
const PAGE: usize = 1024;

/// The format of the file store that `url` names, if it names one.
pub fn file_store_format(url: &str) -> Option<&'static str> {
    let (scheme, _) = url.split_once(':')?;
    FILE_STORES.into_iter().find(|format| format.eq_ignore_ascii_case(scheme))
}

enum Kind {
    FileStore(&'static str),
    JsonLines,
    OtherServer(Format),
}

enum Input {
    Stdin,
    /// A named pipe, or the like. It can be read only once.
    Pipe(PathBuf),
    File(PathBuf),
}

pub struct FileSource {
    /// What messages call it.
    pub shown: String,
    input: Input,
    kind: Kind,
    reading: ReaderOptions,
}

impl FileSource {
    pub fn new(options: &Options) -> Result<Self> {
        let typed = options.source.as_str();
        let format_of_url = file_store_format(typed);
        let path = match format_of_url {
            Some(_) => to_open(typed).file()?,
            None if typed.contains(':') && !Path::new(typed).exists() => {
                return Err(Error::invalid(format!(
                    "{} is no file, and no plaintext:, yaml: or xml: URL",
                    redact(typed)
                )));
            }
            None => PathBuf::from(typed),
        };
        let format = options.format.as_deref().map(str::to_ascii_lowercase);
        let kind = match (format.as_deref(), format_of_url) {
            (Some(format), Some(other)) if format != other => {
                return Err(Error::invalid(format!("the URL says {other}, and --format {format}")));
            }
            (Some(format), _) | (None, Some(format)) => Kind::named(format)?,
            (None, None) if typed == "-" => Kind::JsonLines,
            (None, None) => Kind::by_extension(&path)?,
        };
        let reading = options.reading.clone();
        match kind {
            Kind::FileStore(_) => reading.check_for_file_store()?,
            Kind::JsonLines => reading.check_for_json_lines()?,
            Kind::OtherServer(_) => {}
        }

        let input = if typed == "-" {
            Input::Stdin
        } else if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            Input::Pipe(path)
        } else {
            Input::File(path)
        };
        let shown = if typed == "-" { "standard input" } else { typed }.to_owned();
        Ok(Self { shown, input, kind, reading })
    }

    /// What the store remembers it by, unless it is given a name.
    pub fn name(&self) -> Result<String> {
        match &self.input {
            Input::File(path) => Ok(full_path(path)?.display().to_string()),
            _ => Err(Error::invalid("a pipe has no path to be known by: give a --name")),
        }
    }

    pub fn is_export(&self) -> bool {
        matches!(self.kind, Kind::JsonLines)
    }

    /// Whether it can be read more than once.
    pub fn is_file(&self) -> bool {
        matches!(self.input, Input::File(_))
    }

    /// The file's present version; none while it is being written, and for a pipe.
    pub fn version(&self) -> Result<Option<Version>> {
        let Input::File(path) = &self.input else { return Ok(None) };
        finished::version(path).map_err(Error::invalid)
    }

    /// Reads all of one version. A broken source is invalid, and one that is being written is
    /// unavailable.
    pub fn read(&self, plugins: &Plugins) -> Result<Content> {
        let version = self.await_finished_version()?;
        let bar = progress::records("read", None);
        let mut collector = Collector::default();
        let mut each = |given| {
            bar.inc(1);
            collector.push(given)
        };
        let mut has_skipped = false;
        let read = match self.kind {
            Kind::FileStore(format) => self.read_file_store(format, plugins, &mut each),
            Kind::JsonLines => jsonl::read(self.open()?, |line, _, key, node| {
                let (key, node) = self.reading.complete(key, node)?;
                each(given(line, key, &node, Role::Whole)?)
            }),
            Kind::OtherServer(format) => {
                self.reading.reader(format)?.read(self.open()?, |item| match item {
                    Item::Record(record) => {
                        let found = given(record.line, record.key, &record.node, record.role);
                        each(
                            found
                                .map_err(|error| error.at(format_args!("line {}", record.line)))?,
                        )
                    }
                    Item::Note(note) => {
                        has_skipped |= note.kind == NoteKind::Skipped;
                        bar.suspend(|| log::warn!("{}:{}: {note}", self.shown, note.line));
                        Ok(())
                    }
                })
            }
        };
        if self.version()? != version {
            return Err(Error::unavailable("it changed while it was being read"));
        }
        read.map(|()| collector.finish(has_skipped))
    }

    fn await_finished_version(&self) -> Result<Option<Version>> {
        let deadline = Instant::now() + SAVE_TIMEOUT;
        loop {
            let version = self.version()?;
            if version.is_some() || !self.is_file() {
                return Ok(version);
            }
            if Instant::now() > deadline {
                return Err(Error::unavailable("another program is writing it"));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn open(&self) -> Result<Box<dyn BufRead>> {
        match &self.input {
            Input::Stdin => Ok(Box::new(io::stdin().lock())),
            Input::Pipe(path) | Input::File(path) => {
                let file = File::open(path).map_err(Error::invalid)?;
                Ok(Box::new(BufReader::with_capacity(64 << 10, file)))
            }
        }
    }

    fn open_file_store(
        &self,
        format: &str,
        plugins: &Plugins,
        deadline: Instant,
    ) -> Result<Box<dyn Backend>> {
        let Input::File(path) = &self.input else {
            return Err(Error::invalid(format!("{format} is read from a file, not from a pipe")));
        };
        let options = to_open(&format!("{format}:{}", path.display()));
        // A store that cannot be parsed is unavailable, but such a source is bad input.
        let opened = rosterd_host::open_backend(plugins, &options, deadline);
        opened.map_err(Error::invalid)?.found().ok_or_else(|| Error::invalid("the file is missing"))
    }

    /// The lines of paths in a source whose records come without any. It reads the file again, and
    /// gives none if that fails.
    pub fn lines_of(
        &self,
        paths: &[rosterd_plugin::Path],
        plugins: &Plugins,
    ) -> Option<Vec<Option<NonZeroU64>>> {
        let Kind::FileStore(format) = self.kind else { return None };
        let deadline = Instant::now() + READ_TIMEOUT;
        let backend = self.open_file_store(format, plugins, deadline).ok()?;
        Some(backend.text_file()?.locate(paths, deadline).ok()?.lines)
    }

    fn read_file_store(
        &self,
        format: &str,
        plugins: &Plugins,
        each: &mut impl FnMut(Given) -> Result<()>,
    ) -> Result<()> {
        let deadline = Instant::now() + READ_TIMEOUT;
        let backend = self.open_file_store(format, plugins, deadline)?;
        for collection in backend.collections(deadline)? {
            let mut page = backend.scan(&collection, "", PAGE, deadline)?;
            while let Some(last) = page.last().map(|record| record.key.clone()) {
                for record in page {
                    each(Given {
                        key: record.key,
                        json: record.json,
                        line: None,
                        is_implied: false,
                    })?;
                }
                page = backend.scan(&collection, last.name(), PAGE, deadline)?;
            }
        }
        Ok(())
    }
}

impl Kind {
    fn named(format: &str) -> Result<Self> {
        match FILE_STORES.into_iter().find(|name| *name == format) {
            Some(name) => Ok(Self::FileStore(name)),
            None if format == JSONL => Ok(Self::JsonLines),
            None => format.parse().map(Self::OtherServer),
        }
    }

    fn by_extension(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("conf") => Self::named("plaintext"),
            Some("yml" | "json") => Self::named("yaml"),
            Some(format @ ("yaml" | "xml" | "jsonl" | "csv")) => Self::named(format),
            _ => Err(Error::invalid(format!(
                "the name {} does not tell its format: give a --format",
                path.display()
            ))),
        }
    }
}

pub fn given(line: u64, key: Key, node: &Node, role: Role) -> Result<Given> {
    if matches!(role, Role::Membership | Role::Quota) {
        return Err(Error::invalid(
            "this file adds to the users of another, and so is for `rosterd import` alone",
        ));
    }
    node.check(2)?;
    let json = json::to_string_with_nulls(node);
    Ok(Given { key, json, line: Some(line), is_implied: role == Role::Implied })
}

/// The path from the root, without `..`. Symbolic links stay in it, so that a source is the same one
/// after a link on the way to it has been swapped.
pub fn full_path(path: &Path) -> Result<PathBuf> {
    let mut full = PathBuf::new();
    for component in std::path::absolute(path).map_err(Error::invalid)?.components() {
        full.push(component);
        if component == Component::ParentDir {
            full = full.canonicalize().map_err(|error| Error::invalid(error).at(path.display()))?;
        }
    }
    Ok(full)
}
