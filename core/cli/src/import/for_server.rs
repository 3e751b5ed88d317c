//! `import` as a task of a server, for the web pages and REST.

use clap::{Args, Command, FromArgMatches};
use futures_executor::block_on;
use rosterd_admin::{Import, ImportSource, Importer, Progress};
use rosterd_plugin::{Error, Result};
use rosterd_store::Store;

use super::{Audience, Options, format_names};

/// What messages call a file that came with the request.
const UPLOAD: &str = "the file";

pub struct ForServer;

impl Importer for ForServer {
    fn formats(&self) -> Vec<String> {
        format_names().map(String::from).collect()
    }

    fn import(
        &self,
        import: &Import,
        is_preview: bool,
        store: &Store,
        progress: &Progress,
    ) -> Result<String> {
        let mut options = read_options(import)?;
        options.dry_run |= is_preview;
        let schema = block_on(store.whole_schema())?;
        let summary =
            block_on(super::import(&options, store, schema, &Audience::Task(progress.clone())))?;
        if !options.dry_run
            && let Err(error) = block_on(store.finish_writing(false))
        {
            log::warn!("an import is done, but the upkeep of the indexes is not: {error}");
        }
        Ok(summary)
    }
}

fn read_options(import: &Import) -> Result<Options> {
    let (source, upload) = match &import.source {
        ImportSource::File(bytes) => (UPLOAD, Some(bytes.clone())),
        ImportSource::Database(url) => (url.as_str(), None),
    };
    let command = Command::new("import").no_binary_name(true).disable_help_flag(true);
    let arguments = import.options.iter().map(String::as_str).chain(["--", source]);
    let matches = Options::augment_args(command).try_get_matches_from(arguments);
    let options =
        matches.and_then(|matches| Options::from_arg_matches(&matches)).map_err(|error| {
            let message = error.render().to_string();
            Error::invalid(message.lines().next().unwrap_or_default().trim_start_matches("error: "))
        })?;
    if upload.is_none() && options.database()?.is_none() {
        return Err(Error::invalid("this format is that of a file: upload one"));
    }
    Ok(Options { upload, ..options })
}
