//! The tree, as far as the caller reaches.

use rosterd_accounts::Suspension;
use rosterd_plugin::{
    Children, Error, Key, Matches, Node, Outcome, Path, Pattern, Result, Write,
    admin::tree::{Find, Get, List, Sum},
    json, limits,
};
use rosterd_store::{
    Page,
    matching::{self, Totals},
};

use super::Answered;
use crate::{
    Answer,
    call::Call,
    reach::{COLLECTIONS, Reach},
};

const PAGE: usize = 1000;

impl Answered for Get {
    async fn answer(self, call: Call<'_>) -> Answer<Option<Node>> {
        match &call.reach {
            Some(reach) => Ok(get(reach, &self.path).await?),
            None => Ok(call.whole_tree().get(&self.path).await?.found()),
        }
    }
}

async fn get(reach: &Reach, path: &Path) -> Result<Option<Node>> {
    if let Some(key) = path.key() {
        let record = reach.open(&key).await?;
        record.allow_reading(path)?;
        return Ok(record.visible().and_then(|visible| visible.get(path.fields()).cloned()));
    }
    let mut root = Children::new();
    let mut size = 0;
    let mut after = None;
    loop {
        let page = next_page(reach, &path.clone().into(), after.as_ref()).await?;
        for (key, record) in page.records {
            size += key.name().len() + json::to_string(&record).len();
            if let Some(records) = root.entry(key.collection().into()).or_default().children_mut() {
                records.insert(key.name().into(), record);
            }
        }
        if size > limits::FILE_STORE {
            return Err(Error::invalid(format!("{path} is too large to read at once: list it")));
        }
        after = page.next;
        if after.is_none() {
            return Ok(Node::from(root).get(path.names()).cloned());
        }
    }
}

/// The next of the caller's records in which `pattern` can match.
async fn next_page(reach: &Reach, pattern: &Pattern, after: Option<&Key>) -> Result<Page> {
    let scope = pattern.prefix();
    if let Some(key) = scope.key() {
        let record = reach.open(&key).await?;
        let found = record.visible().filter(|_| after.is_none());
        return Ok(Page {
            records: Vec::from_iter(found.map(|found| (record.key, found))),
            next: None,
        });
    }
    if let Some(collection) = scope.collection() {
        allow_collection(&collection)?;
        let after = after.map_or("", Key::name);
        return reach.visible_page(&collection, pattern.domain(), after, PAGE).await;
    }
    for collection in COLLECTIONS {
        let after = match after {
            Some(after) if after.collection() > collection => continue,
            Some(after) if after.collection() == collection => after.name(),
            _ => "",
        };
        let page = reach.visible_page(collection, None, after, PAGE).await?;
        let last = page.next.clone().or(page.records.last().map(|(key, _)| key.clone()));
        if last.is_some() {
            return Ok(Page { next: last, ..page });
        }
    }
    Ok(Page::default())
}

pub fn allow_collection(collection: &str) -> Result<()> {
    if COLLECTIONS.contains(&collection) {
        return Ok(());
    }
    Err(Error::denied(format!("/{collection} is outside your reach")))
}

impl Answered for List {
    async fn answer(self, call: Call<'_>) -> Answer<Option<Vec<String>>> {
        let Self { path, after, limit } = self;
        let Some(reach) = &call.reach else {
            return Ok(call.whole_tree().list(&path, &after, limit).await?.found());
        };
        let names = match (path.key(), path.collection()) {
            (Some(_), _) => {
                let Some(node) = get(reach, &path).await? else { return Ok(None) };
                let names = node.ordered().into_iter().map(|(name, _)| name.to_owned());
                let is_later = |name: &String| {
                    after.is_empty() || rosterd_plugin::compare_names(name, &after).is_gt()
                };
                names.filter(is_later).collect()
            }
            (None, Some(collection)) => record_names(reach, &collection, after, limit).await?,
            (None, None) => {
                COLLECTIONS.into_iter().filter(|name| **name > *after).map(String::from).collect()
            }
        };
        Ok(Some(names.into_iter().take(limit).collect()))
    }
}

/// Reads on until there is a name, since an empty page would say that there are no more.
async fn record_names(
    reach: &Reach,
    collection: &str,
    mut after: String,
    limit: usize,
) -> Result<Vec<String>> {
    allow_collection(collection)?;
    loop {
        let (records, next) = reach.page(collection, None, &after, limit.clamp(1, PAGE)).await?;
        match next {
            Some(next) if records.is_empty() => after = next.name().into(),
            _ => return Ok(records.iter().map(|record| record.key.name().into()).collect()),
        }
    }
}

impl Answered for Find {
    async fn answer(self, call: Call<'_>) -> Answer<Matches> {
        let value = self.value.as_deref().map(str::as_bytes);
        let Some(reach) = &call.reach else {
            return Ok(call.whole_tree().find(&self.pattern, value, self.after.as_ref()).await?);
        };
        let mut after = self.after.and_then(|after| after.key());
        loop {
            let mut page = next_page(reach, &self.pattern, after.as_ref()).await?;
            if page.records.is_empty() && page.next.is_some() {
                after = page.next;
                continue;
            }
            // The page may have ended at a record that the caller must not learn of.
            page.next = page.next.and(page.records.last().map(|(key, _)| key.clone()));
            return Ok(matching::find_in(&reach.schema, &self.pattern, value, &page)?);
        }
    }
}

impl Answered for Sum {
    async fn answer(self, call: Call<'_>) -> Answer<Vec<(String, i64)>> {
        let Some(reach) = &call.reach else {
            return Ok(call.whole_tree().sum(&self.pattern, self.by).await?);
        };
        let mut totals = Totals::new(&reach.schema, &self.pattern, self.by)?;
        let mut after = None;
        loop {
            let page = next_page(reach, &self.pattern, after.as_ref()).await?;
            totals.add(&page)?;
            after = page.next;
            if after.is_none() {
                return Ok(totals.finish()?);
            }
        }
    }
}

impl Answered for Write {
    async fn answer(self, call: Call<'_>) -> Answer<Outcome> {
        call.write(self, Write::new()).await
    }
}

impl Call<'_> {
    /// Commits a write that the caller may make, together with steps that are not checked.
    pub async fn write(&self, write: Write, unchecked: Write) -> Answer<Outcome> {
        let suspension = Suspension::by([&write]);
        let outcome = self.commit(write, unchecked).await?;
        if matches!(outcome, Outcome::Done(_)) {
            self.admin.accounts.end_sessions_after(suspension).await;
        }
        Ok(outcome)
    }

    async fn commit(&self, mut write: Write, unchecked: Write) -> Answer<Outcome> {
        self.require_writing()?;
        let Some(reach) = &self.reach else {
            if unchecked.steps.is_empty() {
                return Ok(self.whole_tree().write(write).await?);
            }
            self.whole_tree().allow(&write)?;
            write.steps.extend(unchecked.steps);
            return Ok(self.unchecked.write(write).await?);
        };
        let mut plan = reach.plan(&write).await?;
        if let Some(declined) = plan.declined() {
            return Ok(declined);
        }
        let mut write = std::mem::take(&mut plan.write);
        write.steps.extend(unchecked.steps);
        Ok(plan.outcome(self.unchecked.write(write).await?))
    }
}
