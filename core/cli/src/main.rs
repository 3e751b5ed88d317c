//! The `rosterd` command.

mod alias;
mod allocator;
mod apply;
mod args;
mod ban;
mod batches;
mod built_in;
mod change;
mod check;
mod copy;
mod database_source;
mod domain;
mod exit;
mod fields;
mod history;
mod import;
mod inspect;
mod listing;
mod mix_ups;
mod owners;
mod plugin_test;
mod progress;
mod question;
mod read;
mod reader_options;
mod status;
mod user;
mod user_credentials;
mod user_list;
mod user_references;
mod web_sessions;
mod who;
mod yaml;

use std::{
    io::{BufWriter, Write},
    process::ExitCode,
    sync::Arc,
};

use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use exit::{Ended, Out, Stop};
use rosterd_host::{Config, Create};
use rosterd_store::{Actor, Store};

fn main() -> ExitCode {
    let cli = Cli::parse();
    rosterd_host::logging::init(matches!(cli.command, Command::Serve { .. }));
    let mut out = BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
    let ended = run(cli, &mut out);
    let flushed = out.flush();
    exit::report(ended.and(flushed.map_err(Into::into)))
}

fn run(cli: Cli, out: &mut Out) -> Ended {
    match cli.command {
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rosterd", &mut script);
            return Ok(out.write_all(&script)?);
        }
        Command::Man { folder } => return Ok(clap_mangen::generate_to(Cli::command(), folder)?),
        _ => {}
    }
    let config = match (&cli.config, &cli.store) {
        (Some(file), _) => Config::read(file)?,
        (_, Some(url)) => Config::for_store(url),
        _ => Config::find()?,
    };
    let peer_arguments = plugin_test::peer_arguments(&cli);
    let given = built_in::plugins(cli.plugin_dir);
    let plugins = given.with_folders_of(&config);
    let open = |create| rosterd_host::open_store(&config, &plugins, create);
    let open_to_write = |create| {
        Ok::<_, Stop>(open(create)?.with_actor(Actor::command(&rosterd_host::unix_user())))
    };
    // Only a configuration file says how long the history is kept.
    let prunes_history = config.is_from_file();
    if matches!(&cli.command, Command::Read(args::Read::Get { path, .. }) if path.depth() >= 2) {
        stay_on_this_core();
    }
    match cli.command {
        Command::Read(read) => {
            with_store(open(Create::Never)?, false, async |store| read::run(read, store, out).await)
        }
        Command::Change(change) => {
            // Only a plain `set` can succeed on an empty store. If another change created one,
            // running servers would serve it and report every user as absent.
            let creates = matches!(&change, args::Change::Set(set) if set.old.is_none());
            let store = open_to_write(if creates { Create::IfMissing } else { Create::Never })?;
            with_store(store, prunes_history, async |store| change::run(change, store, out).await)
        }
        Command::Import(options) => {
            // Input that is refused must leave no new store behind, so this look creates none.
            let schema = fields::schema(&config, &plugins)?;
            let store = open_to_write(options.create())?;
            with_store(store, prunes_history, async |store| {
                import::run(&options, store, schema).await
            })
        }
        Command::Apply(options) => apply::run(
            &options,
            &apply::Site { config: &config, plugins: &plugins, prunes_history },
            out,
        ),
        Command::History(options) => with_store(open(Create::Never)?, false, async |store| {
            history::list(&options, store, out).await
        }),
        Command::Undo(options) => {
            let store = open_to_write(Create::Never)?;
            with_store(store, prunes_history, async |store| {
                history::undo(&options, store, out).await
            })
        }
        Command::User(user) => {
            let create =
                if matches!(user, args::User::Add(_)) { Create::IfMissing } else { Create::Never };
            with_store(open_to_write(create)?, prunes_history, async |store| {
                user::run(user, &config, store, out).await
            })
        }
        Command::Domain(command) => {
            with_store(open_to_write(command.create())?, prunes_history, async |store| {
                domain::run(command, store, out).await
            })
        }
        Command::Alias(command) => {
            with_store(open_to_write(command.create())?, prunes_history, async |store| {
                alias::run(command, &config, store, out).await
            })
        }
        Command::Ban(command) => {
            with_store(open_to_write(Create::Never)?, prunes_history, async |store| {
                ban::run(command, store, out).await
            })
        }
        Command::Who { json } => with_store(open(Create::Never)?, false, async |store| {
            who::list(store, &config, json, out).await
        }),
        Command::Kick { name } => {
            let store = open_to_write(Create::Never)?;
            with_store(store, prunes_history, async |store| who::kick(store, &config, &name).await)
        }
        Command::Copy(options) => copy::run(&options, &plugins),
        Command::Plugin(args::Plugin::List) => inspect::list_plugins(&plugins, out),
        Command::Plugin(args::Plugin::Test(options)) => {
            plugin_test::run(options, &plugins, peer_arguments, out)
        }
        Command::Plugin(args::Plugin::TestPeer) => plugin_test::peer(&plugins),
        Command::Serve { web } => {
            allocator::prepare_for_server();
            Ok(rosterd_host::serve(
                config.with_web(web),
                &given,
                Arc::new(import::ForServer),
                allocator::release_free_memory,
            )?)
        }
        Command::Status { json } => status::run(&config, json, out),
        Command::Check { no_data } => check::run(&config, &plugins, !no_data, out),
        Command::Fields(options) => fields::run(&options, &config, &plugins, out),
        Command::Completions { .. } | Command::Man { .. } => Ok(()),
    }
}

/// Runs a command on a store, and closes the store.
fn with_store(
    store: Store,
    prunes_history: bool,
    command: impl AsyncFnOnce(&Store) -> Ended,
) -> Ended {
    let ended = futures_executor::block_on(command(&store));
    close(&store, ended.is_ok(), prunes_history);
    ended
}

/// Closes a store, and before that does the upkeep that a successful command leaves behind.
fn close(store: &Store, has_succeeded: bool, prunes_history: bool) {
    if has_succeeded
        && let Err(error) = futures_executor::block_on(store.finish_writing(prunes_history))
    {
        log::warn!(
            "the write is done, but the upkeep of the indexes and the history is not: {error}"
        );
    }
    store.close();
}

/// Pins the process to one core. A single read passes control between SQLite's thread and this one
/// many times, and waking another core each time takes longer than the work itself.
fn stay_on_this_core() {
    use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
    let mut core = CpuSet::new();
    core.set(sched_getcpu());
    _ = sched_setaffinity(None, &core);
}
