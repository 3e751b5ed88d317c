//! Building a script, and the only way in which users' text gets into one.

use std::{fmt::Write, marker::PhantomData};

use crate::{connector::Request, dialect::Dialect};

/// A text as SQL. It is quoted only if it has no character that any setting or character set of
/// any database could give a meaning. Every other text is written in hexadecimal.
pub fn literal<D: Dialect>(text: &str) -> String {
    if !D::STORES_BYTES && is_plain(text) {
        return ["'", text, "'"].concat();
    }
    let [before, after] = D::HEX_TEXT;
    format!("{before}{}{after}", hex::encode(text))
}

fn is_plain(text: &str) -> bool {
    // `&` and `|` have no early end, so the processor can look at many bytes at once.
    let mut all_are_plain = true;
    for byte in text.bytes() {
        let is_printable = (b' '..=b'~').contains(&byte) | (byte == b'\t') | (byte == b'\n');
        all_are_plain &= is_printable & (byte != b'\'') & (byte != b'\\');
    }
    all_are_plain
}

/// The statements in some SQL. No quoted text has a quote in it, so each quote opens or closes one.
pub fn split(sql: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let ends_statement = move |character| {
        if character == '\'' {
            is_quoted = !is_quoted;
        }
        character == ';' && !is_quoted
    };
    sql.split(ends_statement).map(str::trim).filter(|statement| !statement.is_empty())
}

/// Statements that are sent together.
pub struct Script<D> {
    /// What begins the transaction, if this script does.
    begin: String,
    /// Statements that cannot fail, which hold the records that a database must not log.
    sent_ahead: String,
    lists_sent_ahead: usize,
    statements: Vec<Request>,
    /// The parameters of the statement that is being built.
    parameters: Vec<String>,
    size: usize,
    dialect: PhantomData<D>,
}

impl<D: Dialect> Script<D> {
    pub fn new(begin: &str) -> Self {
        Self {
            begin: begin.to_owned(),
            sent_ahead: String::new(),
            lists_sent_ahead: 0,
            statements: Vec::new(),
            parameters: Vec::new(),
            size: 0,
            dialect: PhantomData,
        }
    }

    pub fn push(&mut self, statement: impl Into<String>) {
        let sql = statement.into();
        self.size += sql.len();
        self.statements.push(Request { sql, parameters: std::mem::take(&mut self.parameters) });
    }

    /// A text of any length as SQL, for the next statement that is pushed.
    pub fn long_text(&mut self, text: &str) -> String {
        if text.len() <= D::MAX_LITERAL_BYTES {
            return literal::<D>(text);
        }
        self.size += text.len();
        self.parameters.push(text.to_owned());
        "?".into()
    }

    /// Adds what ends a transaction that writes.
    pub fn push_commit(&mut self, dialect: &D) {
        if let Some(statement) = dialect.end_write() {
            self.push(statement);
        }
        self.push("COMMIT");
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.sent_ahead.len() + self.size
    }

    /// Puts texts into a setting that lasts as long as the transaction, and gives an expression for
    /// them as an array. See [`Dialect::LOGS_FAILED_SCRIPTS`].
    pub fn send_ahead<'a>(&mut self, texts: impl Iterator<Item = &'a str>) -> String {
        self.lists_sent_ahead += 1;
        let name = format!("'rosterd.records_{}'", self.lists_sent_ahead);
        let items = texts.map(literal::<D>).collect::<Vec<_>>().join(", ");
        let set = format!("set_config({name}, CAST(ARRAY[{items}]::text[] AS text), true)");
        _ = write!(self.sent_ahead, "SELECT 0 WHERE {set} IS NULL; ");
        format!("(SELECT current_setting({name})::text[])")
    }

    /// The script as one request. It must have no parameters, and have sent nothing ahead.
    pub fn into_sql(self) -> String {
        self.begin + &join(&self.statements)
    }

    /// The requests to send, in order.
    pub fn into_requests(self, one_statement_each: bool) -> Vec<Request> {
        let mut requests = Vec::<Request>::new();
        if !self.sent_ahead.is_empty() {
            requests.push(self.sent_ahead.into());
        }
        if one_statement_each {
            requests.extend(self.statements);
        } else {
            requests.push(join(&self.statements).into());
        }
        if let Some(first) = requests.first_mut() {
            first.sql.insert_str(0, &self.begin);
        }
        requests
    }
}

fn join(statements: &[Request]) -> String {
    statements.iter().map(|statement| statement.sql.as_str()).collect::<Vec<_>>().join("; ")
}
