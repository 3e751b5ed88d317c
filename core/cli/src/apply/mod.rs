//! `apply`: makes the changes in the store that a source has had since it was last applied.
//!
//! A [`source`] gives records, and [`content`] sorts them. [`plan`] compares each with what the store
//! holds and with its [`memory`] of the source, by the [`rules`] of a three-way merge. Only if the whole
//! source is sound does [`execute`] commit the [`steps`]. A record and the memory of it change in one
//! commit, so an apply that stops anywhere is finished by the next.

mod batch;
mod content;
mod database;
mod execute;
mod file;
mod follow;
mod former_users;
mod identities;
mod imported;
mod memory;
mod pairs;
mod plan;
mod problems;
mod references;
mod removals;
mod report;
mod rules;
mod sorter;
mod source;
mod steps;
mod stored;
mod target;
mod used_names;

use clap::{Args, ValueHint, builder::NonEmptyStringValueParser};
use content::Content;
use execute::Interrupted;
use futures_executor::block_on;
pub use imported::{ImportedMemory, ImportedSource};
use report::Report;
use rosterd_accounts::Suspension;
use rosterd_host::{Config, Create, Plugins};
use rosterd_plugin::{Error, ErrorKind, Result};
use rosterd_store::{Actor, Store};
use source::Source;
use target::Target;

use crate::{
    database_source::DatabaseOptions,
    exit::{Ended, Out},
    history::tell_how_to_undo,
    reader_options::ReaderOptions,
    web_sessions,
};

/// How often a plan is made, if another apply of the same source keeps outdating it.
const MAX_PLANS: usize = 10;

#[derive(Args)]
pub struct Options {
    /// A file, or a URL such as yaml:users.yaml or mysql://postfix@db/postfix; - reads standard input
    #[arg(value_hint = ValueHint::FilePath)]
    source: String,
    /// What kind of file or database it is [default: by its extension]
    #[arg(long, ignore_case = true, value_parser = source::formats())]
    format: Option<String>,
    /// What the store remembers the source by; a --query needs one [default: its full path, or its URL]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Print the changes, and write nothing
    #[arg(long, conflicts_with = "follow")]
    dry_run: bool,
    /// Apply each new version of the source, until SIGINT or SIGTERM
    #[arg(long)]
    follow: bool,
    /// Also set back what was changed in the store, except credentials, suspensions and counters
    #[arg(long)]
    reset: bool,
    /// Go on even if the source has dropped most of its records
    #[arg(long)]
    allow_removals: bool,
    #[command(flatten)]
    reading: ReaderOptions,
    #[command(flatten)]
    database: DatabaseOptions,
}

/// What it takes to open the store.
pub struct Site<'a> {
    pub config: &'a Config,
    pub plugins: &'a Plugins,
    pub prunes_history: bool,
}

struct Apply<'a> {
    options: &'a Options,
    site: &'a Site<'a>,
    source: Source,
}

pub fn run(options: &Options, site: &Site, out: &mut Out) -> Ended {
    let apply = Apply { options, site, source: Source::new(options)? };
    if options.follow {
        return follow::run(&apply, out);
    }
    apply.apply(&apply.read()?, true, out)
}

impl Apply<'_> {
    fn nothing_applied(&self, error: Error) -> Error {
        error.at(format_args!("nothing was applied from {}", self.source.shown))
    }

    fn read(&self) -> Result<Content> {
        self.source.read(self.site.plugins).map_err(|error| self.nothing_applied(error))
    }

    /// Applies one version of the source, as one command.
    fn apply(&self, content: &Content, may_create_store: bool, out: &mut Out) -> Ended {
        let Site { config, plugins, prunes_history } = *self.site;
        let actor = Actor::command(&rosterd_host::unix_user());
        let open = |create| {
            rosterd_host::open_store(config, plugins, create)
                .map(|store| store.with_actor(actor.clone()))
        };
        // No backend is opened until it is needed, so a source that is refused creates no store.
        let creating = open(Create::IfMissing)?;
        let existing = open(Create::Never)?;
        let mut report = Report::new(out);
        let may_create = if may_create_store { Some(&creating) } else { None };
        let mut applied = self.plan_and_execute(content, &existing, may_create, &mut report);
        let counts = report.counts;
        let has_written = counts.has_changes() && !self.options.dry_run;
        if has_written {
            block_on(existing.await_revocation());
            applied =
                applied.and(block_on(web_sessions::end_after(Suspension::OF_ANYBODY, &existing)));
        }
        let printed = report.finish();
        if applied.is_ok() {
            report::summarise(&self.source.shown, counts, self.options.dry_run);
        }
        if has_written {
            tell_how_to_undo(&existing);
        }
        for store in [existing, creating] {
            crate::close(&store, applied.is_ok(), prunes_history);
        }
        match applied {
            Ok(()) => Ok(printed?),
            Err(error) if has_written || error.kind() == ErrorKind::Unknown => {
                Err(error.at("stopped early; the next apply goes on from here").into())
            }
            Err(error) => Err(self.nothing_applied(error).into()),
        }
    }

    fn plan_and_execute(
        &self,
        content: &Content,
        existing: &Store,
        creating: Option<&Store>,
        report: &mut Report,
    ) -> Result<()> {
        let is_dry_run = self.options.dry_run;
        let mut store = existing;
        for _ in 0..MAX_PLANS {
            let target = Target::new(store, creating.is_some())?;
            let (plan, steps) = block_on(plan::make(self, content, &target))?;
            if let Some(creating) = creating
                && !is_dry_run
                && plan.parts.keys().any(|collection| target.is_missing(collection))
            {
                store = creating;
            }
            for (collection, part) in &plan.parts {
                if part.writes > batch::RECORDS && !is_dry_run {
                    block_on(store.prepare_indexes(collection))?;
                }
            }
            match block_on(execute::run(store, plan, &steps, is_dry_run, report)) {
                Ok(()) if is_dry_run => return Ok(()),
                // The marks come last, or the source's own users would be taken for new owners.
                Ok(()) => {
                    return block_on(
                        store.restore_marks_of_used_names(&content.marks_of_used_names),
                    );
                }
                Err(Interrupted::Failed(error)) => return Err(error),
                Err(Interrupted::Outdated) => {}
            }
        }
        Err(Error::unavailable("another apply of this source is running"))
    }
}
