//! Checks the records of a store's mounts, and finds the lines of their problems.

use std::{fmt, num::NonZeroU64, path::PathBuf};

use rosterd_check::{
    DataCheck, Problem, Stored,
    limits::{Allocation, Limits},
};
use rosterd_plugin::{
    Error, Key, Node, Result,
    backend::{Record, misnamed_record},
    default_delimiter, json,
};
use rosterd_store::{RawMount, Store, parse_record};

use crate::Config;

const DOMAINS: &str = "domains";
const PAGE: usize = 1024;

/// A problem, with its file and line if the store is a file.
pub struct Finding {
    location: Option<(PathBuf, NonZeroU64)>,
    problem: Problem,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((file, line)) = &self.location {
            write!(f, "{}:{line}: ", file.display())?;
        }
        self.problem.fmt(f)
    }
}

/// The records of all mounts. A collection that no mount holds has none.
pub(crate) struct Mounted<'a>(pub &'a Store);

impl Mounted<'_> {
    fn mount(&self, collection: &str) -> Option<RawMount<'_>> {
        self.0.raw_mounts().find(|mount| mount.holds(collection))
    }
}

impl Stored for Mounted<'_> {
    fn get(&self, keys: &[Key]) -> Result<Vec<Option<String>>> {
        match keys.first().and_then(|key| self.mount(key.collection())) {
            Some(mount) => Ok(mount.call(|backend, deadline| backend.get(keys, deadline))?.records),
            None => Ok(vec![None; keys.len()]),
        }
    }

    fn scan(&self, collection: &str, after: &str, limit: usize) -> Result<Vec<Record>> {
        let Some(mount) = self.mount(collection) else { return Ok(Vec::new()) };
        mount.call(|backend, deadline| backend.scan(collection, after, limit, deadline))
    }
}

/// Checks every record. `progress` gets the number of records that have just been checked, and
/// `report` gets each problem.
pub fn check_data<E: From<Error>>(
    config: &Config,
    store: &Store,
    mut progress: impl FnMut(u64),
    mut report: impl FnMut(Vec<Finding>) -> Result<(), E>,
) -> Result<(), E> {
    let delimiters = delimiters(config)?;
    let stored = Mounted(store);
    let mut check = DataCheck::new(&stored, store.schema(), &delimiters)?;
    for mount in store.raw_mounts() {
        // A file is in memory anyway, and its problems wait so that it is parsed once for them all.
        let is_file = mount.call(|backend, _| Ok(backend.text_file().is_some()))?;
        let mut waiting = Vec::new();
        for collection in collections(mount)? {
            check.collection(&collection, |records, problems| {
                progress(records);
                waiting.extend(problems);
                if is_file { Ok(()) } else { report(locate(mount, std::mem::take(&mut waiting))?) }
            })?;
        }
        if mount.holds(DOMAINS) {
            waiting.extend(exceeded_limits(store)?);
        }
        report(locate(mount, waiting)?)?;
    }
    Ok(())
}

/// What a check has found, such as `1 problem in 20 records`.
pub fn summary(problems: u64, records: u64) -> String {
    let plural = |number| if number == 1 { "" } else { "s" };
    format!("{problems} problem{} in {records} record{}", plural(problems), plural(records))
}

/// The records of all mounts, with one that is about to be written in its place.
struct WithRecord<'a> {
    mounted: Mounted<'a>,
    record: &'a Record,
}

impl Stored for WithRecord<'_> {
    fn get(&self, keys: &[Key]) -> Result<Vec<Option<String>>> {
        let mut found = self.mounted.get(keys)?;
        if let Some(position) = keys.iter().position(|key| *key == self.record.key) {
            found[position] = Some(self.record.json.clone());
        }
        Ok(found)
    }

    fn scan(&self, collection: &str, after: &str, limit: usize) -> Result<Vec<Record>> {
        self.mounted.scan(collection, after, limit)
    }
}

/// The problems that `check` would find in a record if it were written. Blocks.
pub fn check_record(
    config: &Config,
    store: &Store,
    key: &Key,
    node: &Node,
) -> Result<Vec<Problem>> {
    let record = Record { key: key.clone(), json: json::to_string(node) };
    let stored = WithRecord { mounted: Mounted(store), record: &record };
    DataCheck::new(&stored, store.schema(), &delimiters(config)?)?
        .records(std::slice::from_ref(&record))
}

/// The domains that have more than their limits allow, as after one was lowered or a file was edited.
fn exceeded_limits(store: &Store) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    let mut after = String::new();
    loop {
        let page = match Mounted(store).scan(DOMAINS, &after, PAGE) {
            // That record has been reported.
            Err(error) if misnamed_record(&error).is_some() => return Ok(problems),
            page => page?,
        };
        let Some(last) = page.last() else { return Ok(problems) };
        last.key.name().clone_into(&mut after);
        for Record { key, json } in page {
            let domain = parse_record(&key, &json).unwrap_or_default();
            if !Limits::of(&domain).are_set() {
                continue;
            }
            let reason = match pollster::block_on(store.allocation(&key, &domain)) {
                Ok((limits, allocation)) => allocation.excess(Allocation::default(), limits),
                Err(error) => Some(format!("its limits cannot be checked: {error}")),
            };
            problems.extend(reason.map(|reason| Problem { path: key.path(), reason }));
        }
    }
}

/// The collections that callers find in a mount.
pub(crate) fn collections(mount: RawMount) -> Result<Vec<String>> {
    let mut names = mount.call(|backend, deadline| backend.collections(deadline))?;
    names.retain(|name| mount.holds(name));
    Ok(names)
}

/// Gives problems their lines, and puts them in that order, if the mount is a file.
pub(crate) fn locate(mount: RawMount, problems: Vec<Problem>) -> Result<Vec<Finding>> {
    let mut findings: Vec<_> =
        problems.into_iter().map(|problem| Finding { location: None, problem }).collect();
    if findings.is_empty() {
        return Ok(findings);
    }
    mount.call(|backend, deadline| {
        let Some(file) = backend.text_file() else { return Ok(()) };
        let paths: Vec<_> = findings.iter().map(|finding| finding.problem.path.clone()).collect();
        let found = file.locate(&paths, deadline)?;
        for (finding, line) in findings.iter_mut().zip(found.lines) {
            finding.location = line.map(|line| (found.file.clone(), line));
        }
        findings.sort_by_key(|finding| finding.location.as_ref().map(|(_, line)| *line));
        Ok(())
    })?;
    Ok(findings)
}

/// The characters that begin an address's tag, as the first `postfix` listener has them.
pub(crate) fn delimiters(config: &Config) -> Result<String> {
    let features = config.features()?;
    let postfix = features.iter().find(|feature| feature.name == "postfix");
    let setting = postfix.and_then(|postfix| postfix.settings.get(["delimiter"]));
    Ok(setting.and_then(Node::text).map_or_else(default_delimiter, str::to_owned))
}
