//! Builds one record, with the notes on what could not be carried over.

use std::fmt::Display;

use rosterd_check::credentials::MAX_LABEL;
use rosterd_plugin::{
    Children, Error, Key, Node, Result,
    fields::{APP_PASSWORDS, Right, Schema},
    limits,
};

use crate::{DefaultDomain, Item, Note, NoteKind, Record, Role, lines::Location, secrets, values};

/// The services of a mail server.
pub const MAIL_SERVICES: [&str; 5] = ["imap", "pop3", "smtp", "submission", "sieve"];

/// One record that is being built, with the notes on what could not be carried over.
pub struct RecordBuilder<'a> {
    /// Where it was read.
    pub location: Location<'a>,
    name: String,
    key: Key,
    fields: Node,
    /// The fields that rosterd has no use for. They are stored under the format's name.
    kept: Children,
    notes: Vec<Item>,
}

impl<'a> RecordBuilder<'a> {
    /// An empty record.
    pub fn new(location: Location<'a>, collection: &str, name: &str) -> Result<Self> {
        let name = if DefaultDomain::applies_to(collection) {
            location.reader.completed(name.trim())
        } else {
            name.trim().to_owned()
        };
        // The key's own error quotes the name, which on a broken line may run into the password.
        let key = Key::new(collection, &name).map_err(|_| {
            Error::invalid(match name.len() {
                0 => "the name is empty",
                1..=limits::NAME => "the name has a control character",
                _ => "the name is over the limit of 1 KiB",
            })
        })?;
        Ok(Self {
            location,
            name,
            key,
            fields: Node::EMPTY,
            kept: Children::new(),
            notes: Vec::new(),
        })
    }

    /// A user with no fields.
    pub fn user(location: Location<'a>, name: &str) -> Result<Self> {
        Self::new(location, "users", name)
    }

    /// A user of an FTP server, whom the import must not allow to send or read mail.
    pub fn ftp_user(location: Location<'a>, name: &str, home: &str) -> Result<Self> {
        let mut user = Self::user(location, name)?;
        user.set_list("services", ["ftp"]);
        user.set_text("ftp/home", home);
        Ok(user)
    }

    /// A user of a mail server, whom the import must not allow to use FTP.
    pub fn mail_user(location: Location<'a>, name: &str) -> Result<Self> {
        let mut user = Self::user(location, name)?;
        user.set_list("services", MAIL_SERVICES);
        Ok(user)
    }

    /// Its name before folding.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it has been given a password that logins can use.
    pub fn has_password(&self) -> bool {
        self.stored_password().is_some()
    }

    /// Whether it has been disabled.
    pub fn is_disabled(&self) -> bool {
        self.fields.get(["disabled"]).is_some()
    }

    /// Sets one of rosterd's own fields, such as `quota/bytes`.
    pub fn set(&mut self, path: &'static str, value: impl Into<Node>) {
        self.set_below(path.split('/'), value.into());
    }

    /// Sets a field that Dovecot's userdb is given as it is.
    pub fn set_userdb(&mut self, name: &str, value: &str) {
        self.set_below(["userdb", name], value.into());
    }

    /// The main password's hash, if it has one that logins can use.
    pub fn stored_password(&self) -> Option<&Node> {
        self.fields.get(["password"])
    }

    /// Adds an app password. A label that cannot be a name, or is taken, is changed.
    pub fn add_app_password(&mut self, label: &str, content: Node) {
        let label: String =
            label.trim().replace(char::is_control, " ").chars().take(MAX_LABEL - 8).collect();
        let has_letters = !label.bytes().all(|byte| byte.is_ascii_digit());
        let label = if has_letters { label } else { format!("imported {label}").trim().into() };
        let mut free_label = label.clone();
        for number in 2.. {
            if self.fields.get([APP_PASSWORDS, &free_label]).is_none() {
                break;
            }
            free_label = format!("{label} ({number})");
        }
        self.set_below([APP_PASSWORDS, &free_label], content);
    }

    fn set_below<'n>(&mut self, names: impl IntoIterator<Item = &'n str>, value: Node) {
        let mut field = &mut self.fields;
        for name in names {
            let children =
                field.children_mut().expect("no format sets a field below one with a value");
            field = children.entry(name.into()).or_default();
        }
        *field = value;
    }

    /// Sets a field, unless `text` is blank.
    pub fn set_text(&mut self, path: &'static str, text: &str) {
        if !text.trim().is_empty() {
            self.set(path, text.trim());
        }
    }

    /// Sets a list without repeats, unless it is empty.
    pub fn set_list<S: AsRef<str>>(
        &mut self,
        path: &'static str,
        items: impl IntoIterator<Item = S>,
    ) {
        let mut seen = std::collections::HashSet::new();
        let items = items.into_iter().filter(|item| seen.insert(item.as_ref().to_owned()));
        let list = Node::list(items.map(|item| item.as_ref().into()));
        if !list.is_empty() {
            self.set(path, list);
        }
    }

    /// Keeps a field that rosterd has no use for, unless it is empty.
    pub fn keep(&mut self, name: &str, value: impl Into<Node>) {
        let value = value.into();
        if !value.is_empty() {
            self.keep_even_empty(name, value);
        }
    }

    /// Keeps a field that rosterd has no use for.
    pub fn keep_even_empty(&mut self, name: &str, value: Node) {
        self.kept.insert(name.into(), secrets::conceal(name, value));
    }

    /// Keeps a limit that rosterd does not enforce, and reports it unless it is off.
    pub fn keep_limit(&mut self, name: &str, value: &str) {
        self.keep(name, value.trim());
        if !matches!(value.trim(), "" | "0") {
            self.report_unenforced_limit(name);
        }
    }

    /// Tells of a limit that rosterd does not enforce.
    pub fn report_unenforced_limit(&mut self, name: &str) {
        self.report(format_args!("the limit {name} is not enforced"));
    }

    /// Sets `uid` and `gid` from a server that refuses logins as root.
    pub fn set_owner(&mut self, uid: &str, gid: &str) {
        self.set_text("uid", uid);
        self.set_text("gid", gid);
        if values::count("uid", uid) == Ok(0) || uid.trim() == "root" {
            self.disable("its uid is root's");
        }
    }

    /// Sets `quota/bytes` or `quota/messages`. A limit of 0 is none, and is stored, since it
    /// overrides the default of a group or a domain.
    pub fn set_quota(&mut self, path: &'static str, limit: i64) {
        if limit >= 0 {
            self.set(path, limit);
        }
    }

    /// Sets `rights` to those of [`Right::ALL`] that are `granted`.
    pub fn set_rights(&mut self, granted: [bool; 6]) {
        let mut rights = Vec::new();
        for (right, is_granted) in Right::ALL.into_iter().zip(granted) {
            if is_granted {
                rights.push(right);
            }
        }
        if rights.is_empty() {
            rights.push(Right::None);
        }
        self.set_list("rights", rights.into_iter().map(Right::name));
    }

    /// Lets the user log in only from `sources`. If there are none, the user is disabled.
    pub fn allow_only<S: AsRef<str>>(&mut self, sources: impl IntoIterator<Item = S>) {
        let sources: Vec<_> = sources.into_iter().collect();
        if sources.is_empty() {
            self.disable("no address is allowed to log in");
        }
        let mut networks = Vec::new();
        for source in sources.iter().map(S::as_ref) {
            match values::network(source) {
                Some(network) => networks.push(network),
                None => self.disable_for_rule(format_args!("logins from {source:?}")),
            }
        }
        self.set_list("allow_from", networks);
    }

    /// Disables the user for a rule on where, when or how they may log in.
    pub fn disable_for_rule(&mut self, rule: impl Display) {
        self.disable(format_args!("rosterd cannot enforce its rule on {rule}"));
    }

    /// Sets `disabled`, and tells why.
    pub fn disable(&mut self, reason: impl Display) {
        self.set("disabled", "true");
        self.note(NoteKind::Disabled, reason);
    }

    /// Tells of something that did not arrive as it was.
    pub fn report(&mut self, reason: impl Display) {
        self.note(NoteKind::Reported, reason);
    }

    fn note(&mut self, kind: NoteKind, reason: impl Display) {
        let key = Some(self.key.clone());
        self.notes.push(Item::Note(Note { key, ..self.location.note(kind, reason) }));
    }

    /// Leaves the record out.
    pub fn skip(mut self, reason: impl Display) -> Vec<Item> {
        self.note(NoteKind::Skipped, reason);
        self.notes
    }

    /// Checks the record, and gives it after its notes.
    pub fn finish(self) -> Result<Vec<Item>> {
        self.finish_as(Role::Whole)
    }

    /// As [`Self::finish`], for a record that may not be whole.
    pub fn finish_as(self, role: Role) -> Result<Vec<Item>> {
        let Self { location, name, key, fields, kept, mut notes } = self;
        let mut fields = fields.into_children();
        if !kept.is_empty() {
            fields.insert(location.reader.format.name().into(), kept.into());
        }
        let node = Node::from(fields);
        node.check(2).map_err(|_| {
            Error::invalid("a field has an empty or unprintable name, or is nested too deep")
        })?;
        // The store would refuse such a record, and so stop the import midway.
        if let Some(problem) = rosterd_check::in_record(Schema::built_in(), &key, &node).pop() {
            return Err(problem.into());
        }
        notes.push(Item::Record(Record { line: location.line, name, key, node, role }));
        Ok(notes)
    }
}
