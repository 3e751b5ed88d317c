//! Reports the values in an export that rosterd cannot use.

use std::{collections::HashSet, path::Path, sync::Arc};

use indicatif::ProgressBar;
use rosterd_plugin::{Key, Node, fields::Schema};

use super::Audience;

/// Further problems are only counted. `rosterd check` lists them all.
const MAX_SHOWN: u64 = 100;

pub struct Problems {
    file: String,
    /// It is hidden while a message is printed.
    bar: ProgressBar,
    audience: Audience,
    schema: Arc<Schema>,
    collections: HashSet<String>,
    count: u64,
}

impl Problems {
    pub fn new(file: &Path, bar: ProgressBar, schema: Arc<Schema>, audience: Audience) -> Self {
        Self {
            file: file.display().to_string(),
            bar,
            audience,
            schema,
            collections: HashSet::new(),
            count: 0,
        }
    }

    pub fn check(&mut self, line: u64, key: &Key, record: &Node) {
        let mut problems = rosterd_check::in_record(&self.schema, key, record);
        if !self.collections.contains(key.collection()) {
            self.collections.insert(key.collection().into());
            problems.extend(rosterd_check::in_collection_name(&self.schema, key.collection()));
        }
        for problem in problems {
            self.count += 1;
            if self.count <= MAX_SHOWN {
                self.audience.warn(&self.bar, format_args!("{}:{line}: {problem}", self.file));
            }
        }
        if rosterd_check::is_declarations(key) {
            self.schema = Arc::new(rosterd_check::with_declarations(&self.schema, record).0);
        }
    }

    pub fn summarise(self) {
        self.bar.finish_and_clear();
        if self.count > 0 {
            let problems = crate::progress::count(self.count, "problem");
            let advice = "an import stores such values as they are, and `rosterd check` lists them";
            self.audience.warn(&self.bar, format_args!("{problems}; {advice}"));
        }
    }
}
