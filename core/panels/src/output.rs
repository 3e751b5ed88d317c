//! Passes on a panel's records, and the notes on what does not arrive.

use std::{collections::BTreeMap, fmt::Display};

use rosterd_import::{Item, Location, NoteKind, Reader, Record, RecordBuilder};
use rosterd_plugin::{Error, Result};

use crate::{
    Settings, State,
    tables::{Tables, is_fault_of_row},
    unique::Unique,
};

/// What is added to an admin's name. It keeps them apart from a mailbox of the same name, and out of
/// the domain that their name ends in.
const ADMIN_SUFFIX: &str = "@admin";

pub struct Output<'a> {
    pub settings: &'a Settings,
    location: Location<'a>,
    sink: &'a mut dyn FnMut(Item) -> Result<()>,
    /// What is told once at the end, with how often it was found.
    totals: BTreeMap<&'static str, u64>,
    unique: Unique,
    has_mailbox: bool,
    has_unusable_account: bool,
}

impl<'a> Output<'a> {
    pub fn new(
        reader: &'a Reader,
        settings: &'a Settings,
        sink: &'a mut dyn FnMut(Item) -> Result<()>,
    ) -> Self {
        Self {
            settings,
            location: Location { reader, line: 0 },
            sink,
            totals: BTreeMap::new(),
            unique: Unique::default(),
            has_mailbox: false,
            has_unusable_account: false,
        }
    }

    pub fn domain(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut RecordBuilder) -> Result<()>,
    ) -> Result<()> {
        self.account("domains", name, fill)
    }

    pub fn mailbox(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut RecordBuilder) -> Result<()>,
    ) -> Result<()> {
        self.has_mailbox = true;
        self.account("users", name, fill)
    }

    /// An admin of `domains`, in which `*` is all. They get no mail, and have no mail login.
    pub fn admin(
        &mut self,
        name: &str,
        domains: &[&str],
        fill: impl FnOnce(&mut RecordBuilder) -> Result<()>,
    ) -> Result<()> {
        self.account("users", &format!("{name}{ADMIN_SUFFIX}"), |admin| {
            admin.set_list("manages", if domains.contains(&"*") { &["*"] } else { domains });
            admin.set_list("services", ["web", "http"]);
            admin.set("incoming", "reject");
            fill(admin)
        })
    }

    /// An alias, whose `targets` are read as Postfix reads the result of a lookup. If it is active and
    /// cannot be used, its address refuses mail.
    pub fn alias(
        &mut self,
        address: &str,
        targets: &str,
        fill: impl FnOnce(&mut RecordBuilder) -> Result<()>,
    ) -> Result<()> {
        let mut is_active = true;
        let built = RecordBuilder::new(self.location, "aliases", address).and_then(|mut alias| {
            fill(&mut alias)?;
            is_active = !alias.is_disabled();
            rosterd_import::with_targets(alias, targets)
        });
        let has_arrived = self.pass_on_or_skip("aliases", address, built)?;
        if !has_arrived && is_active {
            self.refuse(address, &[])?;
        }
        Ok(())
    }

    /// Runs `read` on the rows of one alias. If they cannot be read, its address refuses mail.
    pub fn reading_alias(
        &mut self,
        address: &str,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Err(error) = read(self) else { return Ok(()) };
        self.pass_on_or_skip("aliases", address, Err(error))?;
        self.refuse(address, &[])
    }

    /// Makes an address refuse mail. With no record at all, a catch-all would get that mail.
    pub fn refuse(&mut self, address: &str, senders: &[String]) -> Result<()> {
        // No mail reaches an address that cannot be a record's name.
        let Ok(mut alias) = RecordBuilder::new(self.location, "aliases", address) else {
            return Ok(());
        };
        alias.set("incoming", "reject");
        alias.set_list("senders", senders);
        self.pass_on_or_skip("aliases", address, alias.finish())?;
        Ok(())
    }

    /// A user or a domain. If its row cannot be used, it arrives closed and with no other field. So its
    /// mail waits instead of going to a catch-all, and `apply` does not take it for deleted.
    fn account(
        &mut self,
        collection: &str,
        name: &str,
        fill: impl FnOnce(&mut RecordBuilder) -> Result<()>,
    ) -> Result<()> {
        let built = RecordBuilder::new(self.location, collection, name).and_then(|mut account| {
            fill(&mut account)?;
            account.finish()
        });
        if self.pass_on_or_skip(collection, name, built)? {
            return Ok(());
        }
        let Ok(mut closed) = RecordBuilder::new(self.location, collection, name) else {
            self.has_unusable_account = true;
            return Ok(());
        };
        closed.disable("its row cannot be used, and its mail is deferred");
        closed.set("incoming", "defer");
        self.pass_on_or_skip(collection, name, closed.finish())?;
        Ok(())
    }

    /// Passes on what was built from a row, or tells why nothing was. Says whether there was a record.
    fn pass_on_or_skip(
        &mut self,
        collection: &str,
        name: &str,
        built: Result<Vec<Item>>,
    ) -> Result<bool> {
        let mut notes = match built {
            Ok(items) => items,
            Err(error) if is_fault_of_row(&error) => {
                self.skip(error.at(format_args!("{name:?} in /{collection}")))?;
                return Ok(false);
            }
            Err(error) => return Err(error),
        };
        // A record comes after its notes.
        let last = notes.pop();
        let Some(Item::Record(record)) = last else {
            notes.into_iter().chain(last).try_for_each(&mut *self.sink)?;
            return Ok(false);
        };
        self.release(Some(collection))?;
        if record.name == record.key.name() {
            self.pass_on_once(record, notes)?;
        } else {
            self.unique.hold(record, notes);
        }
        Ok(true)
    }

    fn release(&mut self, being_read: Option<&str>) -> Result<()> {
        for (record, notes) in self.unique.release(being_read) {
            self.pass_on_once(record, notes)?;
        }
        Ok(())
    }

    fn pass_on_once(&mut self, record: Record, notes: Vec<Item>) -> Result<()> {
        if !self.unique.is_first(&record) {
            let Record { name, key, .. } = record;
            return self.skip(format_args!("{name:?} is a second row for {key}"));
        }
        notes.into_iter().chain([Item::Record(record)]).try_for_each(&mut *self.sink)
    }

    /// Tells of a row that could not be read as far as its name. It may have been an account's.
    pub fn skip_unknown_row(&mut self, error: &Error) -> Result<()> {
        self.has_unusable_account = true;
        self.skip(format_args!("a row in which {error}"))
    }

    /// Tells of a row that is left out.
    pub fn skip(&mut self, reason: impl Display) -> Result<()> {
        (self.sink)(self.location.skipped(reason))
    }

    pub fn report(&mut self, text: impl Display) -> Result<()> {
        (self.sink)(Item::Note(self.location.note(NoteKind::Reported, text)))
    }

    /// Counts something that is too common to be told for each record.
    pub fn count(&mut self, what: &'static str) {
        *self.totals.entry(what).or_default() += 1;
    }

    /// Tells of the rows in tables that rosterd has no place for. Each comes with what it holds.
    pub fn report_unread(&mut self, tables: &mut Tables, unread: &[(&str, &str)]) -> Result<()> {
        for (table, what) in unread {
            let rows = tables.count(table)?;
            if rows > 0 {
                self.report(format_args!("not arrived: {what} ({rows} in the table {table})"))?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, tables_version: String) -> Result<State> {
        self.release(None)?;
        for (what, count) in std::mem::take(&mut self.totals) {
            self.report(format_args!("{what} ({count} in all)"))?;
        }
        Ok(State {
            tables_version,
            is_empty: !self.has_mailbox,
            has_unusable_account: self.has_unusable_account,
        })
    }
}
