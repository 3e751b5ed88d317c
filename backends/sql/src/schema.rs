//! The schema's version, and creating the tables safely while other instances do the same.

use std::time::Instant;

use rosterd_plugin::{Error, Result, backend::Cursor};

use crate::{
    Class, Dialect, Sql,
    connection::{Fault, Link},
    statements,
};

const VERSION: i64 = 1;

/// Refuses a schema that this version does not know.
pub fn check(version: Option<i64>) -> Result<()> {
    match version {
        Some(VERSION) => Ok(()),
        Some(version) => Err(Error::unavailable(format!(
            "the store has schema version {version}, and this rosterd knows {VERSION}: upgrade it"
        ))),
        None => Err(Error::unavailable("the row of rosterd_head is missing")),
    }
}

impl<D: Dialect> Link<D> {
    /// The version; none until the tables are complete, since the head row is written last.
    fn version(&mut self) -> Result<Option<i64>, Fault> {
        match self.script(statements::VERSION) {
            Err(fault) if fault.class == Class::NoTable => Ok(None),
            version => version,
        }
    }

    fn create(&mut self) -> Result<Option<i64>, Fault> {
        if let Some(version) = self.version()? {
            return Ok(Some(version));
        }
        for table in statements::create_tables::<D>() {
            self.script(table)?;
        }
        // Of several instances, one inserts the head row. The rest conflict, and then find it.
        self.transaction(|link| {
            link.script(format!("{}; {}", D::BEGIN, statements::CREATE_HEAD))?;
            link.log_change(Cursor::first(), "")?;
            link.script("COMMIT")
        })?;
        Ok(Some(VERSION))
    }
}

impl<D: Dialect> Sql<D> {
    /// Brings the schema up to date, and says whether there is one.
    pub(crate) fn migrate(&self, create: bool, deadline: Instant) -> Result<bool> {
        let version = match self.readers.run(&self.dialect, deadline, Link::version)? {
            None if create => self.writers.run(&self.dialect, deadline, Link::create)?,
            None => return Ok(false),
            version => version,
        };
        check(version).map(|()| true)
    }
}
