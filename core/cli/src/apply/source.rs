//! Where the records come from, a file or another program's database, and what that is called.

use clap::builder::PossibleValuesParser;
use rosterd_host::Plugins;
use rosterd_plugin::Result;

use super::{
    Options,
    content::Content,
    database::Database,
    file::{FILE_STORES, FileSource},
};
use crate::{database_source::DatabaseSource, import};

pub fn formats() -> PossibleValuesParser {
    PossibleValuesParser::new(FILE_STORES.into_iter().chain(import::format_names()))
}

pub enum Origin {
    File(FileSource),
    Database(Database),
}

pub struct Source {
    /// What the store remembers it by.
    pub name: String,
    /// What messages call it.
    pub shown: String,
    pub origin: Origin,
}

impl Source {
    pub fn new(options: &Options) -> Result<Self> {
        let Options { source, format, database, reading, .. } = options;
        let origin = match DatabaseSource::new(source, format.as_deref(), database, reading)? {
            Some(database) => Origin::Database(Database::new(database)),
            None => Origin::File(FileSource::new(options)?),
        };
        let name = match (&options.name, &origin) {
            (Some(name), _) => name.clone(),
            (None, Origin::File(file)) => file.name()?,
            (None, Origin::Database(database)) => database.name()?,
        };
        let shown = match &origin {
            Origin::File(file) => file.shown.clone(),
            Origin::Database(database) => database.shown(),
        };
        Ok(Self { name, shown, origin })
    }

    pub fn is_database(&self) -> bool {
        matches!(self.origin, Origin::Database(_))
    }

    pub fn is_export(&self) -> bool {
        matches!(&self.origin, Origin::File(file) if file.is_export())
    }

    /// Reads all of one version.
    pub fn read(&self, plugins: &Plugins) -> Result<Content> {
        match &self.origin {
            Origin::File(file) => file.read(plugins),
            Origin::Database(database) => database.read(),
        }
    }
}
