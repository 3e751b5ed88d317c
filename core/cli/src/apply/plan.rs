//! Compares a source with the store and checks it, all before anything is written.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use indicatif::ProgressBar;
use rosterd_check::{Problem, is_declarations, with_declarations};
use rosterd_plugin::{
    Error, Key, Node, Result,
    fields::{Index, Schema},
    json,
};
use rosterd_store::{DepartedUsers, parse_record};
use sha2::{Digest, Sha256};

use super::{
    Apply, Options,
    content::{Content, Records, collection_order},
    former_users::FormerUsers,
    identities::{IdentityChanges, check_first_export},
    memory::{Entry, Memory, remembered_identities},
    pairs::{Pair, Pairs},
    problems::Problems,
    removals::{Removals, is_reduced, refuse_if_suspect},
    report::Counts,
    rules::{Decision, Rules, Versions, comparable},
    sorter::{Sorted, Sorter},
    steps::{Action, Stage, Step},
    stored::{self, Stored},
    target::Target,
    used_names::UsedNameSearch,
};
use crate::{owners::identity_of, progress};

/// One collection that the source gives, or gave last time.
pub struct Part {
    pub memory: Memory,
    /// For the header, once all is applied; none if the source no longer has the collection.
    pub digest: Option<String>,
    /// How many of its records are to be written.
    pub writes: usize,
}

impl Part {
    /// Whether the store remembers just what the source now gives.
    pub fn is_applied(&self) -> bool {
        self.digest.is_some()
            && self.memory.digest() == self.digest.as_deref()
            && !self.memory.has_new_tables()
    }
}

pub struct Plan {
    pub rules: Rules,
    pub parts: BTreeMap<String, Part>,
    /// Of the steps that only print.
    pub counts: Counts,
    /// In a dry run, how many users each group and domain would gain, or lose.
    pub member_changes: HashMap<Key, i64>,
}

struct Planner<'a> {
    options: &'a Options,
    target: &'a Target<'a>,
    bar: ProgressBar,
    rules: Rules,
    steps: Sorter,
    counts: Counts,
    member_changes: HashMap<Key, i64>,
    problems: Problems<'a>,
    identities: IdentityChanges,
    /// The records to write in the current collection.
    writes: usize,
    /// What is taken away from the current collection.
    removals: Removals,
}

/// Gives the plan and its steps. It logs each problem of a broken source, and then fails.
pub async fn make(
    apply: &Apply<'_>,
    content: &Content,
    target: &Target<'_>,
) -> Result<(Plan, Sorted)> {
    let Apply { options, source, site } = apply;
    let mut memories = target.memories(&source.name).await?;
    for collection in content.digests.keys() {
        target.refuse_file_store(collection)?;
        if !memories.iter().any(|memory| memory.collection == *collection) {
            memories.push(Memory::new(&source.name, collection));
        }
    }
    memories.sort_by(|a, b| collection_order(&a.collection).cmp(&collection_order(&b.collection)));

    if memories.iter().all(|memory| memory.header.is_none()) {
        log::info!("the store has not had the source {:?} before", source.name);
    }
    let rules = rules_for(apply, content, &memories, target).await?;
    if rules.is_first_apply && source.is_export() && target.has_database_for("users") {
        check_first_export(content, &rules.departed, target.store).await?;
    }

    let bar = progress::records("compared", None);
    let mut planner = Planner {
        options,
        target,
        problems: Problems::new(source, site.plugins, bar.clone()),
        bar,
        rules,
        steps: Sorter::default(),
        counts: Counts::default(),
        member_changes: HashMap::new(),
        identities: IdentityChanges::default(),
        writes: 0,
        removals: Removals::default(),
    };
    let mut records = content.records()?;
    let mut parts = BTreeMap::new();
    let mut removals = Vec::new();
    for mut memory in memories {
        memory.tables_version = content.database.as_ref().map(|state| state.tables_version.clone());
        memory.is_in_first_apply = source.is_database() && planner.rules.is_first_apply;
        planner.removals.has_new_tables = memory.has_new_tables();
        let collection = memory.collection.clone();
        let of_records = content.digests.get(&collection);
        let digest = of_records.map(|&own| digest(own, &planner.rules.schema, &collection));
        let mut part = Part { memory, digest, writes: 0 };
        planner.plan_collection(&part, &mut records).await?;
        part.writes = std::mem::take(&mut planner.writes);
        removals.push(std::mem::take(&mut planner.removals));
        parts.insert(collection, part);
    }
    planner.refuse_broken_source(content, &removals)?;
    if let Some(users) = parts.get("users").filter(|_| target.has_database_for("users")) {
        planner.check_identities(content, &users.memory).await?;
    }
    let Planner { rules, steps, counts, member_changes, .. } = planner;
    Ok((Plan { rules, parts, counts, member_changes }, steps.finish()))
}

async fn rules_for(
    apply: &Apply<'_>,
    content: &Content,
    memories: &[Memory],
    target: &Target<'_>,
) -> Result<Rules> {
    let Apply { options, source, .. } = apply;
    let departed = if target.has_database_for("users") {
        target.store.departed_users().await?
    } else {
        DepartedUsers::default()
    };
    let initial = memories.iter().filter(|memory| memory.is_initial());
    let mut rules = Rules {
        schema: target.store.whole_schema().await?,
        resets: options.reset,
        is_from_database: source.is_database(),
        is_first_apply: memories
            .iter()
            .all(|memory| memory.header.is_none() || memory.is_initial()),
        initial: initial.map(|memory| memory.collection.clone()).collect(),
        departed: Arc::new(departed),
        former_users: Arc::default(),
        identities_from_other_sources: Arc::default(),
    };
    if rules.is_first_apply && !rules.departed.is_empty() {
        rules.identities_from_other_sources = Arc::new(remembered_identities(target.store).await?);
    }
    let has_changed = |memory: &&Memory| {
        let of_records = content.digests.get(&memory.collection);
        let now = of_records.map(|&own| digest(own, &rules.schema, &memory.collection));
        memory.header.is_some() && (now.is_none() || memory.digest() != now.as_deref())
    };
    let changed = memories.iter().filter(has_changed).collect();
    let users = &Memory::new(&source.name, "users");
    let names = UsedNameSearch { content, rules: &rules, target, users, changed }.run().await?;
    let departed = Arc::clone(&rules.departed);
    rules.former_users = Arc::new(FormerUsers { departed, names, resets: options.reset });
    Ok(rules)
}

/// The types of the fields count too, since they decide how a unit and a `null` are stored.
fn digest(of_records: u128, schema: &Schema, collection: &str) -> String {
    let mut digest = Sha256::new().chain_update(of_records.to_le_bytes());
    for field in schema.fields_on(collection) {
        digest.update(format!("{} {} {}\n", field.name, field.kind.name(), field.is_list));
    }
    hex::encode(digest.finalize())
}

impl Planner<'_> {
    async fn plan_collection(&mut self, part: &Part, records: &mut Records<'_>) -> Result<()> {
        let memory = &part.memory;
        let target = self.target;
        if memory.header.is_none()
            && let Some(problem) =
                rosterd_check::in_collection_name(&self.rules.schema, &memory.collection)
            && !target.has_records(&memory.collection).await?
        {
            self.problems.report(records.peek().and_then(|first| first.line), problem);
        }

        let is_unchanged = part.is_applied();
        let reads_rows = memory.header.is_some() && !is_unchanged;
        let rows = if reads_rows { Some(memory.rows(target.store)) } else { None };
        let mut pairs = Pairs { records, memory, rows };
        let mut last_chunk = Vec::new();
        let mut chunk = pairs.next_chunk().await?;
        while !chunk.is_empty() || !last_chunk.is_empty() {
            // The store reads one chunk while the last is compared and the next is gathered.
            let keys = chunk.iter().map(|pair| pair.key.clone()).collect();
            let (stored, next_chunk) = tokio::join!(biased; stored::read(keys, memory, target), async {
                self.bar.inc(last_chunk.len() as u64);
                for (pair, stored) in last_chunk {
                    self.plan_record(pair, stored, is_unchanged)?;
                }
                pairs.next_chunk().await
            });
            last_chunk = chunk.into_iter().zip(stored?).collect();
            chunk = next_chunk?;
        }
        Ok(())
    }

    /// With `is_unchanged`, the source gave the same last time, and `pair` lacks what is remembered.
    fn plan_record(&mut self, pair: Pair, stored: Stored, is_unchanged: bool) -> Result<()> {
        let Stored { json: stored, has_identity, remembered_identity } = stored;
        let Pair { key, given, remembered, repeated_on } = pair;
        let line = given.as_ref().and_then(|given| given.line);
        for again in repeated_on {
            let problem = match line.unwrap_or_default() {
                0 => format!("{key} is there twice, in names that differ only in case or form"),
                first => format!("{key} is on line {first} already"),
            };
            self.problems.log(Some(again), problem);
        }
        self.removals.remembered += u64::from(is_unchanged || remembered.is_some());
        let is_plainly_applied = match (&stored, &given) {
            // This may be somebody else, which only the rules can tell.
            _ if has_identity => false,
            (Some(stored), Some(given)) if is_unchanged || remembered.is_some() => {
                self.rules.is_plainly_applied(&key, stored, &given.json)
            }
            _ => false,
        };
        if is_unchanged && is_plainly_applied {
            return Ok(());
        }
        let given = given.map(|given| self.rules.entry(&given)).transpose()?;
        let remembered = remembered.map(|entry| comparable(&key, entry, given.as_ref()));
        let remembered = if is_unchanged { given.as_ref() } else { remembered.as_ref() };
        let source_has_changed = remembered != given.as_ref();
        if !source_has_changed && is_plainly_applied {
            return Ok(());
        }

        let stored = stored.map(|json| parse_record(&key, &json)).transpose()?;
        let versions = Versions {
            key: &key,
            stored: stored.as_ref(),
            remembered,
            remembered_identity: remembered_identity.as_deref(),
            given: given.as_ref(),
        };
        let mut decision = self.rules.decide(versions);
        if stored.is_none()
            && self.rules.is_new_owner(&key)
            && let Some(new) = &mut decision.record
        {
            self.rules.remove_earlier_owners_place(new);
        }
        if source_has_changed {
            self.check(versions, decision.record.as_ref(), line);
        }
        self.identities.note(&self.rules, versions, decision.record.as_ref());
        self.push_step(versions, &decision)
    }

    /// Counts what has been decided for a record, and adds the step that does or prints it.
    fn push_step(&mut self, versions: Versions, decision: &Decision) -> Result<()> {
        let Versions { key, stored: old, remembered, given, .. } = versions;
        let new = decision.record.as_ref();
        let learns_identity =
            versions.has_unknown_identity() && !self.rules.is_somebody_else(versions);
        let writes = remembered != given || old != new || learns_identity;
        let stage = if writes { Stage::of(&self.rules, key, old, new) } else { Stage::Reports };
        self.removals.removed += u64::from(self.rules.is_removal(key, old, new));
        self.removals.reduced += u64::from(is_reduced(remembered, given));
        if is_declarations(key) {
            let declarations = new.cloned().unwrap_or_default();
            self.rules.schema = Arc::new(with_declarations(&self.rules.schema, &declarations).0);
        }
        if self.options.dry_run {
            self.note_members(key, old, -1);
            self.note_members(key, new, 1);
        }

        // Whether a group may go is found out later, in a dry run too.
        let action = if stage == Stage::GroupRemovals || (writes && !self.options.dry_run) {
            self.writes += 1;
            Action::Write(given.cloned())
        } else if old != new || decision.kept_count() > 0 {
            self.counts.add(old, decision);
            Action::Print(self.rules.describe(versions, decision))
        } else {
            return Ok(());
        };
        Step { stage, key: key.clone(), action }.push_to(&mut self.steps)
    }

    /// Reports what a checked write would refuse, unless it was applied before or is stored already.
    fn check(&mut self, versions: Versions, result: Option<&Node>, line: Option<u64>) {
        let Versions { key, stored, remembered, given: Some(given), .. } = versions else { return };
        // The two would be merged, and the stored user's credentials would open the other one's mail.
        if let (None, Some(stored), Some(identity)) =
            (remembered, stored, identity_of(key, &given.value))
            && identity_of(key, stored) != Some(identity)
        {
            let advice = "rename or delete that user first";
            self.problems.log(
                line,
                format!("{key} is somebody with another identity in the store; {advice}"),
            );
        }
        let mut problems = self.problems_since(key, remembered.map(|entry| &entry.value), given);
        if !problems.is_empty() {
            let new_to_the_store = self.problems_since(key, stored, given);
            problems.retain(|problem| new_to_the_store.contains(problem));
        }
        for problem in problems {
            self.problems.report(line, problem);
        }
        let row = given.to_row(key, None);
        let mut written = result.into_iter().chain([&row]);
        if let Some(too_large) = written.find_map(|record| json::record(record, key).err()) {
            self.problems.log(line, too_large);
        }
    }

    fn problems_since(&self, key: &Key, old: Option<&Node>, new: &Entry) -> Vec<Problem> {
        let schema = &self.rules.schema;
        if !is_declarations(key) {
            return rosterd_check::in_change(schema, &key.path(), old, &new.value);
        }
        let known = old.map(|old| rosterd_check::in_record(schema, key, old)).unwrap_or_default();
        let mut problems = rosterd_check::in_record(schema, key, &new.value);
        problems.retain(|problem| !known.contains(problem));
        problems
    }

    /// Adds `change` to the count of each group and of the domain that a user's `record` belongs to.
    fn note_members(&mut self, key: &Key, record: Option<&Node>, change: i64) {
        let Some(record) = record else { return };
        for collection in ["groups", "domains"] {
            let index = Index::of_heirs(collection);
            let Some(index) = index.filter(|index| index.collection() == key.collection()) else {
                continue;
            };
            for name in index.terms(key.name(), record) {
                if let Ok(group) = Key::new(collection, &name) {
                    *self.member_changes.entry(group).or_default() += change;
                }
            }
        }
    }

    async fn check_identities(&mut self, content: &Content, users: &Memory) -> Result<()> {
        let store = self.target.store;
        self.identities.refuse_shared_mail(content, store).await?;
        for (key, line) in self.identities.kept_users(content, users, store).await? {
            self.counts.kept += 1;
            let action = Action::Print(vec![line]);
            Step { stage: Stage::Reports, key, action }.push_to(&mut self.steps)?;
        }
        Ok(())
    }

    fn refuse_broken_source(&mut self, content: &Content, removals: &[Removals]) -> Result<()> {
        let problems = self.problems.finish();
        if problems > 0 {
            return Err(Error::invalid(format!("it has {}", progress::count(problems, "problem"))));
        }
        if self.options.allow_removals {
            return Ok(());
        }
        refuse_if_suspect(content, removals)
    }
}
