//! `import`: check all of the input first, then commit it in batches.

mod audience;
mod departed;
mod export;
mod for_server;
pub mod jsonl;
mod merge;
mod other_server;
mod panel;
mod problems;
mod report;
mod spool;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::PathBuf,
    sync::Arc,
};

use audience::Audience;
use clap::{
    Args,
    builder::{NonEmptyStringValueParser, PossibleValuesParser},
};
use departed::{Screen, SourceKind};
pub use for_server::ForServer;
use indicatif::ProgressBar;
use rosterd_accounts::Suspension;
use rosterd_host::{Create, redact};
use rosterd_import::{Format, Reader};
use rosterd_panels::Panel;
use rosterd_plugin::{Error, Result, fields::Schema};
use rosterd_store::Store;

use crate::{
    apply::ImportedSource,
    database_source::{DatabaseOptions, DatabaseSource},
    exit::Ended,
    history::tell_how_to_undo,
    progress,
    reader_options::ReaderOptions,
    web_sessions,
};

/// What `export` writes.
pub const JSONL: &str = "jsonl";

#[derive(Args)]
pub struct Options {
    /// The file, or a database's URL such as mysql://postfix@db/postfix; - reads standard input
    #[arg(value_name = "SOURCE")]
    file: PathBuf,
    /// What kind of file or database it is [default: jsonl, which `export` writes]
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(format_names()))]
    format: Option<String>,
    /// Say what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Overwrite records that exist and differ, and bring back deleted users; jsonl needs no option
    #[arg(long)]
    replace: bool,
    /// For a panel, the --name that a later apply will give it [default: its URL]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    #[command(flatten)]
    reading: ReaderOptions,
    #[command(flatten)]
    database: DatabaseOptions,
    /// What came with a request to a server, in place of the file.
    #[arg(skip)]
    upload: Option<Arc<[u8]>>,
}

pub fn format_names() -> impl Iterator<Item = &'static str> {
    [JSONL].into_iter().chain(Format::ALL.map(Format::name)).chain(Panel::ALL.map(Panel::name))
}

impl Options {
    /// What to do about a store that does not exist.
    pub fn create(&self) -> Create {
        if self.dry_run { Create::Never } else { Create::IfMissing }
    }

    /// The reader for another server's file. An export needs none.
    fn reader(&self) -> Result<Option<Reader>> {
        match self.format.as_deref().unwrap_or(JSONL).parse() {
            Ok(format) => self.reading.reader(format).map(Some),
            Err(_) => self.reading.check_for_json_lines().map(|()| None),
        }
    }

    fn open(&self, audience: &Audience) -> Result<(impl BufRead + use<>, ProgressBar)> {
        let (input, size): (Box<dyn Read>, _) = if let Some(bytes) = &self.upload {
            (Box::new(io::Cursor::new(Arc::clone(bytes))), Some(bytes.len() as u64))
        } else if self.file.as_os_str() == "-" {
            (Box::new(io::stdin()), None)
        } else {
            let file = File::open(&self.file).map_err(Error::invalid)?;
            let size = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            (Box::new(file), size)
        };
        let bar = audience.show(progress::bytes("checking", size));
        Ok((BufReader::with_capacity(64 << 10, bar.wrap_read(input)), bar))
    }

    fn database(&self) -> Result<Option<DatabaseSource>> {
        let url = self.file.to_string_lossy();
        DatabaseSource::new(&url, self.format.as_deref(), &self.database, &self.reading)
    }

    /// What messages call the source. What is no file may be a mistyped URL with a password.
    fn shown(&self) -> String {
        let typed = self.file.display().to_string();
        if self.file.exists() { typed } else { redact(&typed) }
    }

    fn nothing_imported(&self, error: Error) -> Error {
        error.at(format_args!("nothing was imported from {}", self.shown()))
    }
}

/// `schema` has the operator's fields too.
pub async fn run(options: &Options, store: &Store, schema: Arc<Schema>) -> Ended {
    let imported = import(options, store, schema, &Audience::Terminal).await;
    if let Ok(summary) = &imported {
        log::info!("{summary}");
    }
    tell_how_to_undo(store);
    Ok(imported.map(drop)?)
}

/// Gives what it has done in a sentence.
async fn import(
    options: &Options,
    store: &Store,
    schema: Arc<Schema>,
    audience: &Audience,
) -> Result<String> {
    let imported = check_and_write(options, store, schema, audience).await;
    // One that stopped early has an id in the history if it has written anything.
    let may_have_written = imported.is_ok() || store.actor().id().is_some();
    if may_have_written && !options.dry_run {
        web_sessions::end_after(Suspension::OF_ANYBODY, store).await?;
    }
    imported
}

async fn check_and_write(
    options: &Options,
    store: &Store,
    schema: Arc<Schema>,
    audience: &Audience,
) -> Result<String> {
    let database = options.database()?;
    let panel = database.as_ref().filter(|database| database.is_panel());
    if options.name.is_some() && panel.is_none() {
        return Err(Error::invalid("--name is only for a panel's database"));
    }
    let mut report = report::Report::new(options.shown(), audience.clone());
    let checked = if let Some(database) = &database {
        other_server::check_database(database, store, &mut report)
            .map(|(spool, state)| (spool, Some(state)))
    } else if let Some(reader) = options.reader()? {
        other_server::check_file(options, &reader, store, &mut report).map(|spool| (spool, None))
    } else {
        return export::import(options, store, schema, audience).await;
    };
    let (spool, state) = checked.map_err(|error| options.nothing_imported(error))?;

    report.bar.finish_and_clear();
    report.bar = audience.show(progress::records("importing", Some(spool.records())));
    let panel = match (panel, state) {
        (Some(panel), Some(state)) => {
            Some(ImportedSource::new(options.name.as_deref(), panel, &state)?)
        }
        _ => None,
    };
    let kind = match &panel {
        Some(panel) => SourceKind::Panel(panel),
        None if database.is_some() => SourceKind::Query,
        None => SourceKind::File,
    };
    let mut screen = Screen::read(options, kind, store).await?;
    let merged = if let (Some(panel), false) = (&panel, options.dry_run) {
        panel::write(spool, panel, options.replace, &mut screen, store, &mut report).await
    } else {
        merge::run(spool, options, &mut screen, store, &mut report).await
    };
    let summary = report.summarise(options.dry_run);
    let Err(error) = merged else { return Ok(summary) };
    audience.tell(summary);
    if error.kind().is_refusal() {
        return Err(error.at("stopped early; mend this, and run it again to go on"));
    }
    Err(error.at("stopped early; run it again to go on"))
}
