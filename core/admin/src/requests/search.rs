//! A page of records, by the start of their names, their domain or their group.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use rosterd_plugin::{
    Error, Key, Node, Result,
    admin::records::{RecordPage, Row, Search},
    fields::Index,
};
use rosterd_store::Page;

use super::{Answered, page_size, tree::allow_collection};
use crate::{ALIASES, Answer, USERS, call::Call, reach::Opened};

/// What a row of a user gets from their groups and domain.
const DEFAULTS: [&str; 4] = ["disabled", "expires", "quota", "services"];
/// A search that has found too few records by now gives a short page.
const TIME_LIMIT: Duration = Duration::from_secs(1);

impl Answered for Search {
    async fn answer(mut self, call: Call<'_>) -> Answer<RecordPage> {
        if call.reach.is_some() {
            allow_collection(&self.collection)?;
        }
        if self.group.is_some() || self.manages.is_some() {
            call.require_operator()?;
        }
        if !self.prefix.is_empty() {
            // This folds its letter case where the collection's names are folded.
            self.prefix = Key::new(&self.collection, &self.prefix)?.name().into();
        }
        let limit = page_size(self.limit);
        let mut after = self.after.clone().unwrap_or_default().max(just_before(&self.prefix));
        let began = Instant::now();
        let mut records = Vec::new();
        // One record more than the limit shows that there is a next page.
        let has_more = loop {
            let page = read(&self, &call, &after, limit + 1 - records.len()).await?;
            let has_prefix = |key: &Key| key.name().starts_with(&self.prefix);
            records.extend(page.records.into_iter().filter(|(key, _)| has_prefix(key)));
            if records.len() > limit {
                break true;
            }
            let Some(next) = page.next.filter(has_prefix) else { break false };
            if !records.is_empty() && began.elapsed() > TIME_LIMIT {
                break true;
            }
            after = next.name().into();
        };
        records.truncate(limit);
        let next = records.last().filter(|_| has_more).map(|(key, _)| key.name().to_owned());
        let rows = records.into_iter().map(|(key, record)| row(&call, key, record));
        Ok(RecordPage { records: try_join_all(rows).await?, next })
    }
}

/// The next records that pass every filter but the prefix. They are whole.
async fn read(search: &Search, call: &Call<'_>, after: &str, limit: usize) -> Result<Page> {
    let mut filters = filters(search)?;
    if let Some(reach) = &call.reach {
        let (opened, next) =
            reach.page(&search.collection, search.domain.as_deref(), after, limit).await?;
        let whole = |opened: Opened| Some((opened.key, opened.stored?));
        return Ok(Page { records: opened.into_iter().filter_map(whole).collect(), next });
    }
    let store = call.whole_tree();
    let Some((index, term)) = filters.pop() else {
        let records = store.records_of(&search.collection, after, limit).await?;
        return Ok(Page { next: records.last().map(|(key, _)| key.clone()), records });
    };
    let mut page = store.lookup_about(index, &term, after, limit).await?;
    for (index, term) in filters {
        page.records.retain(|(key, record)| index.terms(key.name(), record).contains(&term));
    }
    Ok(page)
}

/// The indexes and terms that a record must have.
fn filters(search: &Search) -> Result<Vec<(Index, String)>> {
    let mut filters = Vec::new();
    for (index, term) in
        [(Index::MembersOfGroup, &search.group), (Index::ManagersOfDomain, &search.manages)]
    {
        let Some(term) = term else { continue };
        if search.collection != USERS {
            return Err(Error::invalid("only users are in a group, or manage a domain"));
        }
        filters.push((index, index.term(term)));
    }
    if let Some(domain) = &search.domain {
        let index = match search.collection.as_str() {
            USERS => Index::UsersOfDomain,
            ALIASES => Index::AliasesOfDomain,
            _ => return Err(Error::invalid("only users and aliases are in a domain")),
        };
        filters.push((index, index.term(domain)));
    }
    Ok(filters)
}

/// A text that sorts just before `prefix`, since a page begins after a name and not with it.
fn just_before(prefix: &str) -> String {
    let mut text = prefix.to_owned();
    if let Some(last) = text.pop() {
        text.extend(('\0'..last).next_back());
        text.push(char::MAX);
    }
    text
}

async fn row(call: &Call<'_>, key: Key, mut record: Node) -> Result<Row> {
    let role = call.reach.as_ref().map(|reach| (reach, reach.role_in_page(&key, &record)));
    if key.collection() == USERS {
        call.admin.accounts.add_defaults(&key, &mut record, &DEFAULTS).await?;
    }
    let name = key.name().to_owned();
    let fields = match role {
        Some((reach, role)) => {
            Opened { schema: &reach.schema, key, role, stored: None }.visible_in_record(&record)
        }
        None => record,
    };
    Ok(Row { name, fields })
}
