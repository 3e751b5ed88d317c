//! `import`: check all of the input first, then commit it in batches.

mod jsonl;
mod spool;

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::PathBuf,
};

use clap::{Args, ValueEnum};
use rosterd_plugin::{Error, Result};
use rosterd_store::Store;
use spool::Spool;

use crate::{batches::Batches, exit::Ended, progress};

#[derive(Args)]
pub struct Options {
    /// The file; - reads standard input
    file: PathBuf,
    /// What kind of file it is
    #[arg(long, default_value = "jsonl")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// What `export` writes
    Jsonl,
}

pub async fn run(options: &Options, store: &Store) -> Ended {
    let spool = check(options, store).map_err(|error| {
        error.at(format_args!("nothing was imported from {}", options.file.display()))
    })?;
    let (total, mut batches) = (spool.records(), Batches::new(store));
    let bar = progress::records("importing", Some(total));
    let commit = async {
        for record in spool.into_records()? {
            batches.put(record?).await?;
            bar.inc(1);
        }
        batches.finish().await
    };
    let committed = commit.await;
    bar.finish_and_clear();
    committed.map_err(|error| {
        error.at(format_args!("stopped after {} of {total} records", batches.committed))
    })?;
    log::info!("imported {total} records");
    Ok(())
}

fn check(options: &Options, store: &Store) -> Result<Spool> {
    let (input, size): (Box<dyn Read>, _) = if options.file.as_os_str() == "-" {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(&options.file).map_err(Error::invalid)?;
        let size = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        (Box::new(file), size)
    };
    let input =
        BufReader::with_capacity(64 << 10, progress::bytes("checking", size).wrap_read(input));
    let mut spool = Spool::new()?;
    match options.format {
        Format::Jsonl => jsonl::read(input, |line, written, key, node| {
            store.check_writable(key.collection())?;
            spool.push(line, written, &key, node)
        })?,
    }
    spool.refuse_twins()?;
    Ok(spool)
}
