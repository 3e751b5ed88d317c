//! The search and compare operations.
//!
//! A search goes through the fixed entries, the users and the groups, each in the order of their names.
//! The cookie of a page says how far it has come, so the server keeps nothing between pages.

use std::{
    io,
    time::{Duration, Instant},
};

use rosterd_plugin::Error;

use crate::{
    connection::Connection,
    directory::{
        Attributes, Directory, Dn, Entry, Kind, Needs, Place, Plan, Selection, Test, Truth, fixed,
    },
    session::Session,
    wire::{
        Code, PAGED_RESULTS, Refusal,
        request::{self, Comparison, Control, Filter, Scope, Search},
        response,
    },
};

/// The most records that are read at once. Between batches, other connections have their turn.
const BATCH: usize = 1024;

/// Why a search has not reached its end.
enum Interrupted {
    Refused(Refusal),
    Abandoned,
    Disconnected(io::Error),
}

impl From<Refusal> for Interrupted {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Error> for Interrupted {
    fn from(error: Error) -> Self {
        Self::Refused(error.into())
    }
}

impl From<io::Error> for Interrupted {
    fn from(error: io::Error) -> Self {
        Self::Disconnected(error)
    }
}

/// How far a search has come.
struct Position {
    kind: Kind,
    /// The last name of that kind which has been dealt with.
    after: String,
    /// The entries sent so far, on all pages.
    sent: u64,
}

impl Position {
    const START: Self = Self { kind: Kind::Fixed, after: String::new(), sent: 0 };

    fn cookie(&self) -> String {
        format!("{} {} {}", self.kind as usize, self.sent, self.after)
    }

    fn of_cookie(cookie: &[u8]) -> Option<Self> {
        if cookie.is_empty() {
            return Some(Self::START);
        }
        let mut parts = str::from_utf8(cookie).ok()?.splitn(3, ' ');
        let kind = *Kind::ALL.get(parts.next()?.parse::<usize>().ok()?)?;
        let sent = parts.next()?.parse::<u32>().ok()?.into();
        Some(Self { kind, sent, after: parts.next()?.into() })
    }
}

pub async fn answer(
    session: &mut Session<'_>,
    id: i64,
    search: Search,
    controls: &[Control],
    out: &mut Connection,
) -> io::Result<()> {
    let paging = controls.iter().find(|control| control.oid == PAGED_RESULTS);
    let done = match run(session, id, &search, paging, out).await {
        Ok(next) if paging.is_some() => {
            let cookie = next.map(|position| position.cookie()).unwrap_or_default();
            response::page_done(id, Code::Success, cookie.as_bytes())
        }
        Ok(_) => response::result(id, response::SEARCH_DONE, Code::Success),
        Err(Interrupted::Refused(refusal)) => {
            response::refusal(id, response::SEARCH_DONE, &refusal)
        }
        Err(Interrupted::Abandoned) => return Ok(()),
        Err(Interrupted::Disconnected(error)) => return Err(error),
    };
    out.send(&done).await
}

fn parse_dn(dn: &[u8]) -> Result<Dn, Refusal> {
    let dn = str::from_utf8(dn).ok().and_then(Dn::parse);
    dn.ok_or_else(|| Refusal::new(Code::InvalidDnSyntax, "the DN is malformed"))
}

/// Sends the entries of one page, or all of them. Gives where the next page begins, if there is one.
async fn run(
    session: &mut Session<'_>,
    id: i64,
    search: &Search,
    paging: Option<&Control>,
    out: &mut Connection,
) -> Result<Option<Position>, Interrupted> {
    let page = Page::new(id, search, paging)?;
    let place = session.shared.tree.place_of(&parse_dn(&search.base)?);
    if place == Place::Root && search.scope == Scope::Base {
        let attributes = Attributes::new(&[]);
        let entry = fixed::root_dse(&session.shared.tree, session.shared.tls.is_some());
        if Test::new(&search.filter, &attributes, &session.shared.tree).of(&entry) == Truth::True {
            let selection = Selection::new(&search.attributes, &attributes);
            out.send(&page.encode(&entry, &attributes, &selection)).await?;
        }
        return Ok(None);
    }
    let directory = session.directory().await?;
    if page.room == 0 {
        return Ok(None);
    }
    page.fill(session, &directory, &place, out).await
}

struct Page<'a> {
    id: i64,
    search: &'a Search,
    position: Position,
    /// How many more entries fit.
    room: u64,
    deadline: Option<Instant>,
}

impl<'a> Page<'a> {
    fn new(id: i64, search: &'a Search, paging: Option<&Control>) -> Result<Self, Refusal> {
        let time_limit = Duration::from_secs(search.time_limit);
        let deadline = if time_limit.is_zero() { None } else { Some(Instant::now() + time_limit) };
        let mut page = Self { id, search, position: Position::START, room: u64::MAX, deadline };
        if let Some(control) = paging {
            let malformed = || Refusal::new(Code::ProtocolError, "the paging control is malformed");
            let paging = request::parse_paging(&control.value).map_err(|_| malformed())?;
            page.position = Position::of_cookie(&paging.cookie).ok_or_else(malformed)?;
            page.room = paging.size;
        }
        Ok(page)
    }

    async fn fill(
        mut self,
        session: &mut Session<'_>,
        directory: &Directory<'_>,
        place: &Place,
        out: &mut Connection,
    ) -> Result<Option<Position>, Interrupted> {
        let attributes = &directory.attributes;
        let test = Test::new(&self.search.filter, attributes, directory.tree);
        let selection = Selection::new(&self.search.attributes, attributes);
        let needs = Needs::new(attributes, &selection, &test);
        for kind in Kind::ALL {
            if kind < self.position.kind {
                continue;
            }
            if kind > self.position.kind {
                self.position.kind = kind;
                self.position.after.clear();
            }
            let plan = Plan::new(kind, place, self.search.scope, &test, attributes);
            if plan.is_empty() {
                continue;
            }
            let sources = directory.sources(kind, plan).await?;
            // One entry more than fits shows that another page follows.
            let mut limit = self.room.saturating_add(1).min(BATCH as u64) as usize;
            let mut after = self.position.after.clone();
            loop {
                let batch = directory.read(kind, &sources, &after, limit, &needs).await?;
                for record in &batch.records {
                    let entry = directory.entry(kind, record, &needs);
                    if test.of(&entry) != Truth::True {
                        continue;
                    }
                    if self.search.size_limit > 0 && self.position.sent >= self.search.size_limit {
                        return Err(Refusal::new(Code::SizeLimitExceeded, "").into());
                    }
                    if self.room == 0 {
                        return Ok(Some(self.position));
                    }
                    out.send(&self.encode(&entry, attributes, &selection)).await?;
                    if kind == Kind::User {
                        directory.note_sent(record, &entry);
                    }
                    self.position.after.clone_from(&record.name);
                    self.position.sent += 1;
                    self.room -= 1;
                }
                let Some(next) = batch.next else { break };
                after = next;
                limit = BATCH;
                Box::pin(self.pause(session, out)).await?;
            }
        }
        Ok(None)
    }

    /// Lets others run, and finds whether the search should go on.
    async fn pause(
        &self,
        session: &mut Session<'_>,
        out: &mut Connection,
    ) -> Result<(), Interrupted> {
        out.flush().await?;
        tokio::task::yield_now().await;
        if out.is_abandoned(self.id)? {
            return Err(Interrupted::Abandoned);
        }
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(Refusal::new(Code::TimeLimitExceeded, "").into());
        }
        session.directory().await?;
        Ok(())
    }

    fn encode(&self, entry: &Entry, attributes: &Attributes, selection: &Selection) -> Vec<u8> {
        let most_values = if self.search.types_only { 0 } else { usize::MAX };
        let selected = entry.attributes().filter(|(id, _)| selection.includes(*id));
        let named =
            selected.map(|(id, values)| (attributes[id].name.as_str(), values.take(most_values)));
        response::entry(self.id, &entry.dn, named)
    }
}

pub async fn compare(
    session: &mut Session<'_>,
    dn: &[u8],
    attribute: String,
    value: Vec<u8>,
) -> Result<Code, Refusal> {
    let directory = session.directory().await?;
    let attributes = &directory.attributes;
    let place = directory.tree.place_of(&parse_dn(dn)?);
    let Some(id) = attributes.find(&attribute) else {
        return Err(Refusal::new(Code::UndefinedAttributeType, "the attribute is unknown"));
    };
    let selection = Selection::new(std::slice::from_ref(&attribute), attributes);
    let filter = Filter::Compare { attribute, comparison: Comparison::Equal, value };
    let test = Test::new(&filter, attributes, directory.tree);
    let needs = Needs::new(attributes, &selection, &test);
    for kind in Kind::ALL {
        let plan = Plan::new(kind, &place, Scope::Base, &Test::Always(Truth::True), attributes);
        let sources = directory.sources(kind, plan).await?;
        let batch = directory.read(kind, &sources, "", BATCH, &needs).await?;
        let Some(record) = batch.records.first() else { continue };
        let entry = directory.entry(kind, record, &needs);
        return Ok(match test.of(&entry) {
            Truth::True => Code::CompareTrue,
            Truth::Undefined => Code::InvalidAttributeSyntax,
            Truth::False if entry.values(id).next().is_none() => Code::NoSuchAttribute,
            Truth::False => Code::CompareFalse,
        });
    }
    Ok(Code::NoSuchObject)
}
