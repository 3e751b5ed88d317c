//! One database connection behind blocking calls with a deadline.

use std::{ops::ControlFlow, time::Instant};

use futures_util::TryStreamExt;
use rosterd_plugin::Error;
use sqlx::{
    AssertSqlSafe, ColumnIndex, Connection as _, Database, Decode, Encode, Executor, IntoArguments,
    Type,
};
use tokio::runtime::Runtime;

use crate::{Class, Connection, Dialect};

/// A statement's parameter.
#[derive(Clone, Copy)]
pub enum Parameter<'a> {
    Number(i64),
    Text(&'a str),
}

/// A row of a result.
pub trait Row {
    fn number(&self, column: usize) -> sqlx::Result<i64>;
    fn bytes(&self, column: usize) -> sqlx::Result<&[u8]>;
}

impl dyn Row + '_ {
    pub fn text(&self, column: usize) -> sqlx::Result<&str> {
        str::from_utf8(self.bytes(column)?).map_err(|error| sqlx::Error::Decode(error.into()))
    }
}

impl<R: sqlx::Row> Row for R
where
    usize: ColumnIndex<R>,
    for<'r> i64: Decode<'r, R::Database>,
    for<'r> &'r [u8]: Decode<'r, R::Database>,
{
    fn number(&self, column: usize) -> sqlx::Result<i64> {
        self.try_get_unchecked(column)
    }

    fn bytes(&self, column: usize) -> sqlx::Result<&[u8]> {
        self.try_get_unchecked(column)
    }
}

/// Takes rows until it has had enough.
pub type Rows<'a> = dyn FnMut(&dyn Row) -> sqlx::Result<ControlFlow<()>> + 'a;

/// Any sqlx driver, with the bounds that the layer needs stated once.
pub trait Driver: Database {
    /// Runs a prepared statement or, without parameters, a script of several.
    #[doc(hidden)]
    fn run(
        connection: &mut Self::Connection,
        sql: String,
        parameters: Option<&[Parameter]>,
        rows: &mut Rows,
    ) -> impl Future<Output = sqlx::Result<()>>;
}

impl<DB: Database> Driver for DB
where
    DB::Row: Row,
    DB::Arguments: IntoArguments<DB>,
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    for<'q> i64: Encode<'q, DB> + Type<DB>,
    for<'q> &'q str: Encode<'q, DB> + Type<DB>,
{
    async fn run(
        connection: &mut DB::Connection,
        sql: String,
        parameters: Option<&[Parameter<'_>]>,
        rows: &mut Rows<'_>,
    ) -> sqlx::Result<()> {
        // The text comes from `statements` alone: users' text is always a parameter.
        let sql = AssertSqlSafe(sql);
        let mut stream = match parameters {
            None => connection.fetch(sqlx::raw_sql(sql)),
            Some(parameters) => {
                connection.fetch(parameters.iter().fold(sqlx::query(sql), |query, p| match *p {
                    Parameter::Number(number) => query.bind(number),
                    Parameter::Text(text) => query.bind(text),
                }))
            }
        };
        while let Some(row) = stream.try_next().await? {
            if rows(&row)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

/// Why a statement failed.
pub struct Fault {
    pub class: Class,
    pub error: Error,
}

impl Fault {
    pub fn new(class: Class, reason: impl std::fmt::Display) -> Self {
        let error = if class == Class::Denied { Error::denied } else { Error::unavailable };
        Self { class, error: error(reason) }
    }

    fn of<D: Dialect>(error: sqlx::Error) -> Self {
        match error.as_database_error() {
            Some(error) => Self::new(D::classify(error), error.message()),
            None => Self::new(Class::Other, error),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { class: Class::Refused, error }
    }
}

/// A connection with a runtime of its own, which the calling thread drives: no call is handed to
/// another thread and back, and dropping the link closes its socket and so ends its transaction.
pub struct Link<D: Dialect> {
    connection: Connection<D>,
    runtime: Driven,
    pub identity: u64,
    pub deadline: Instant,
}

struct Driven(Option<Runtime>);

impl Driven {
    fn run<D: Dialect, T>(
        &self,
        deadline: Instant,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, Fault> {
        let timed = async { tokio::time::timeout_at(deadline.into(), work).await.ok() };
        let done = self.0.as_ref().and_then(|runtime| runtime.block_on(timed));
        done.ok_or_else(|| Fault::new(Class::Other, "the database did not answer in time"))?
            .map_err(Fault::of::<D>)
    }
}

impl Drop for Driven {
    fn drop(&mut self) {
        // An ordinary drop would wait for a name lookup that hangs.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl<D: Dialect> Link<D> {
    pub fn open(dialect: &D, identity: u64, deadline: Instant) -> Result<Self, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_io_events_per_tick(8)
            .build();
        let runtime = Driven(Some(runtime.map_err(Error::from)?));
        let connection = runtime.run::<D, _>(deadline, dialect.connect())?;
        Ok(Self { connection, runtime, identity, deadline })
    }

    pub fn query(
        &mut self,
        sql: String,
        parameters: &[Parameter],
        rows: &mut Rows,
    ) -> Result<(), Fault> {
        self.runtime.run::<D, _>(
            self.deadline,
            D::Database::run(&mut self.connection, sql, Some(parameters), rows),
        )
    }

    pub fn execute(&mut self, sql: String, parameters: &[Parameter]) -> Result<(), Fault> {
        self.query(sql, parameters, &mut |_| Ok(ControlFlow::Continue(())))
    }

    /// Runs statements that have no parameters, in one round trip. Gives the last number selected.
    pub fn script(&mut self, sql: impl Into<String>) -> Result<Option<i64>, Fault> {
        let mut number = None;
        let mut row = |row: &dyn Row| {
            number = row.number(0).ok();
            Ok(ControlFlow::Continue(()))
        };
        self.runtime.run::<D, _>(
            self.deadline,
            D::Database::run(&mut self.connection, sql.into(), None, &mut row),
        )?;
        Ok(number)
    }

    /// Says goodbye, which lets SQLite fold its log back into the file.
    pub fn close(self, deadline: Instant) {
        drop(self.runtime.run::<D, _>(deadline, self.connection.close()));
    }
}
