//! Carries a plan out: its steps in batches, with the next one filling while the last one commits.

use std::{collections::BTreeSet, mem::take, pin::Pin};

use rosterd_accounts::names;
use rosterd_plugin::{Error, Key, Node, Result, Write, fields::Index};
use rosterd_store::{Records, Store, parse_record};

use super::{
    batch::{Batch, Done, HeaderEdit, Outcome, RecordEdit},
    memory::Entry,
    plan::{Part, Plan},
    references,
    report::Report,
    rules::Versions,
    sorter::Sorted,
    steps::{Action, Stage, Step},
};

const DOMAINS: &str = "domains";

/// Why a plan was not carried out to its end.
pub enum Interrupted {
    /// Another apply of the same source wrote before this one did. A new plan may succeed.
    Outdated,
    Failed(Error),
}

impl From<Error> for Interrupted {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

struct Executor<'a, 'out> {
    store: &'a Store,
    plan: &'a mut Plan,
    report: &'a mut Report<'out>,
    is_dry_run: bool,
    /// The batch that is being filled. Its collections are on one mount.
    batch: Batch,
    collections_in_batch: BTreeSet<String>,
    committing: Option<Pin<Box<dyn Future<Output = Result<Outcome>>>>>,
    has_committed: bool,
    /// The collections in which a dropped record had to stay. The next apply tries again.
    unfinished: BTreeSet<String>,
}

/// Each line of `steps` is a [`Step`].
pub async fn run(
    store: &Store,
    mut plan: Plan,
    steps: &Sorted,
    is_dry_run: bool,
    report: &mut Report<'_>,
) -> Result<(), Interrupted> {
    let mut executor = Executor {
        store,
        plan: &mut plan,
        report,
        is_dry_run,
        batch: Batch::default(),
        collections_in_batch: BTreeSet::new(),
        committing: None,
        has_committed: false,
        unfinished: BTreeSet::new(),
    };
    let ran = executor.run_steps(steps).await;
    // After a failure a commit may still be on its way, and what it changes must be told.
    let committed = executor.await_commit().await;
    ran.and(committed)?;
    report.counts += plan.counts;
    Ok(())
}

impl Executor<'_, '_> {
    async fn run_steps(&mut self, steps: &Sorted) -> Result<(), Interrupted> {
        // A killed apply may have left references to users whose names this one gives to others. If they
        // cannot be removed, the suspensions in this apply must still be made.
        if let Err(error) = self.remove_references().await {
            log::warn!("other records still name users whom an earlier apply deleted: {error}");
        }
        let mut lines = steps.lines()?;
        let mut last_stage = Stage::Removals;
        while let Some(line) = lines.next_line()? {
            let Step { stage, key, action } = Step::parse(&line)?;
            if stage != last_stage && matches!(stage, Stage::GroupRemovals | Stage::Reports) {
                self.commit_all().await?;
            }
            last_stage = stage;
            match action {
                Action::Print(lines) => self.report.print(&lines),
                Action::Write(_) if stage == Stage::GroupRemovals => {
                    self.remove_group_or_domain(key).await?
                }
                Action::Write(given) => self.push(key, given, line.len()).await?,
            }
        }
        self.commit_all().await?;
        self.remove_references().await?;
        if !self.is_dry_run {
            self.finish_headers().await?;
        }
        Ok(())
    }

    async fn remove_references(&self) -> Result<()> {
        if self.is_dry_run {
            return Ok(());
        }
        references::remove_deleted_users(self.store, &self.plan.parts).await
    }

    fn part(&mut self, collection: &str) -> Result<&mut Part> {
        let part = self.plan.parts.get_mut(collection);
        part.ok_or_else(|| Error::unavailable("a file in $TMPDIR has been damaged"))
    }

    async fn push(
        &mut self,
        key: Key,
        given: Option<Entry>,
        bytes: usize,
    ) -> Result<(), Interrupted> {
        if self.batch.is_full() {
            self.commit_batch().await?;
        }
        self.include(key.collection(), |part| Some(part.memory.new_header(None))).await?;
        let row_key = self.part(key.collection())?.memory.row_key(&key)?;
        self.batch.records.push(RecordEdit { key, row_key, given });
        self.batch.bytes += bytes;
        Ok(())
    }

    /// Makes the batch one that may change `collection`, and gives that the header `new_header`.
    async fn include(
        &mut self,
        collection: &str,
        new_header: impl FnOnce(&Part) -> Option<Node>,
    ) -> Result<(), Interrupted> {
        if self.collections_in_batch.contains(collection) {
            return Ok(());
        }
        if let Some(other) = self.collections_in_batch.first()
            && self.store.mount_point_of(other)? != self.store.mount_point_of(collection)?
        {
            self.commit_batch().await?;
        }
        let part = self.part(collection)?;
        let new = new_header(part);
        let expected = std::mem::replace(&mut part.memory.header, new.clone());
        let key = part.memory.header_key()?;
        self.batch.headers.push(HeaderEdit { key, expected, new });
        self.collections_in_batch.insert(collection.into());
        Ok(())
    }

    async fn commit_batch(&mut self) -> Result<(), Interrupted> {
        self.await_commit().await?;
        let Some(collection) = take(&mut self.collections_in_batch).pop_first() else {
            return Ok(());
        };
        let batch = take(&mut self.batch);
        let rules = self.plan.rules.clone();
        let keys = batch.keys();
        let edit = move |records: &mut Records| batch.run(&rules, records);
        self.committing = Some(Box::pin(self.store.rewrite_at(&collection, keys, edit)));
        Ok(())
    }

    async fn await_commit(&mut self) -> Result<(), Interrupted> {
        let Some(commit) = self.committing.take() else { return Ok(()) };
        match commit.await? {
            Outcome::Done(Done { lines, counts, new_owners, .. }) => {
                self.has_committed = true;
                self.report.print(&lines);
                self.report.counts += counts;
                if let Err(error) = warn_of_aliases(&new_owners, self.store).await {
                    log::warn!("cannot tell whether an alias takes a new user's mail: {error}");
                }
                Ok(())
            }
            // If both planned again, they could overtake each other for ever.
            Outcome::Overtaken if self.has_committed => {
                Err(Error::unavailable("another apply of this source has taken over").into())
            }
            Outcome::Overtaken => Err(Interrupted::Outdated),
        }
    }

    async fn commit_all(&mut self) -> Result<(), Interrupted> {
        self.commit_batch().await?;
        self.await_commit().await
    }

    /// Removes a group or a domain, unless users who stay need it.
    async fn remove_group_or_domain(&mut self, key: Key) -> Result<(), Interrupted> {
        let json = self.store.raw_get(vec![key.clone()]).await?.records.pop().flatten();
        let record = json.map(|json| parse_record(&key, &json)).transpose()?.unwrap_or_default();
        if self.is_needed(&key, &record).await? {
            let reason = match key.collection() {
                DOMAINS => "it still has users; `rosterd domain del` deletes them too",
                _ => "it has members who would lose its rules",
            };
            self.report.print(&[format!("kept {key}: the source has dropped it, but {reason}")]);
            self.report.counts.kept += 1;
            self.unfinished.insert(key.collection().into());
        } else if self.is_dry_run {
            let dropped = Entry { value: Node::EMPTY, is_implied: false };
            let versions = Versions {
                key: &key,
                stored: Some(&record),
                remembered: Some(&dropped),
                remembered_identity: None,
                given: None,
            };
            let decision = self.plan.rules.decide(versions);
            self.report.print(&self.plan.rules.describe(versions, &decision));
            self.report.counts.add(Some(&record), &decision);
        } else {
            self.push(key, None, 0).await?;
        }
        Ok(())
    }

    async fn is_needed(&self, key: &Key, record: &Node) -> Result<bool> {
        let index = Index::of_heirs(key.collection());
        let Some(index) = index.filter(|index| self.store.is_mounted(index.collection())) else {
            return Ok(false);
        };
        // A group's members lose nothing unless it has rules, but a domain's users lose their mail.
        if key.collection() != DOMAINS {
            match self.store.refuse_removal(key, record, &Write::new()).await {
                Ok(()) => return Ok(false),
                Err(error) if !error.kind().is_refusal() => return Err(error),
                Err(_) => {}
            }
        }
        // In a dry run, the members who would leave are still there.
        let counted_as = Key::new(key.collection(), &index.term(key.name()))?;
        let mut members = self.plan.member_changes.get(&counted_as).copied().unwrap_or(0);
        let mut after = String::new();
        loop {
            let page = self.store.lookup(index, key.name(), &after).await?;
            members += page.records.len() as i64;
            match page.next {
                Some(next) if members <= 0 => after = next.name().into(),
                _ => return Ok(members > 0),
            }
        }
    }

    /// Says in each header which content has been applied. One that says so already is not written.
    async fn finish_headers(&mut self) -> Result<(), Interrupted> {
        let mut collections = Vec::new();
        for (collection, part) in &self.plan.parts {
            if !part.is_applied() && !self.unfinished.contains(collection) {
                collections.push(collection.clone());
            }
        }
        let finished = |part: &Part| Some(part.memory.new_header(Some(part.digest.as_deref()?)));
        for collection in collections {
            self.include(&collection, finished).await?;
        }
        self.commit_all().await
    }
}

/// The last owner of a name may have kept it as an alias, which would take the new owner's mail.
async fn warn_of_aliases(new_owners: &[Key], store: &Store) -> Result<()> {
    if new_owners.is_empty() || !store.is_mounted("aliases") {
        return Ok(());
    }
    let aliases = new_owners.iter().map(|user| Key::new("aliases", user.name()));
    let aliases = store.raw_get(aliases.collect::<Result<_>>()?).await?.records;
    for (user, _) in new_owners.iter().zip(aliases).filter(|(_, alias)| alias.is_some()) {
        for warning in names::warnings_about(store, user).await? {
            log::warn!("{warning}");
        }
    }
    Ok(())
}
