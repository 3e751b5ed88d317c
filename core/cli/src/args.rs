//! The command line's grammar and help.

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueHint};
use rosterd_plugin::{Path, Pattern};

use crate::{alias, apply, ban, domain, fields, history, import, user_credentials, user_list};

/// The account and settings store for FTP and mail servers.
#[derive(Parser)]
#[command(
    name = "rosterd",
    version,
    after_help = "\
A path is a JSON Pointer: /<collection>/<record>/<field>/... Write / inside a name as ~1, and ~ as ~0.

Examples:
  rosterd set /users/john/fullname 'John Doe'
  rosterd add /users/john/credits/global 1024
  rosterd get /users/john
  rosterd serve

Exit status: 0 yes, 1 no, 2 bad input, 74 a write whose outcome is unknown, 75 unavailable."
)]
pub struct Cli {
    /// The configuration [default: $ROSTERD_CONFIG, ./rosterd.yaml, /etc/rosterd/rosterd.yaml]
    #[arg(long, short, global = true, value_name = "FILE", conflicts_with = "store")]
    pub config: Option<PathBuf>,
    /// Use this store and no configuration, as in sqlite:roster.db
    #[arg(long, short, global = true, value_name = "URL")]
    pub store: Option<String>,
    /// Look for plugins here first
    #[arg(long, global = true, value_name = "DIR", env = "ROSTERD_PLUGIN_DIR", value_hint = ValueHint::DirPath)]
    pub plugin_dir: Vec<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    #[command(flatten)]
    Read(Read),
    #[command(flatten)]
    Change(Change),
    /// Check a whole file or another program's database, then write its records
    #[command(
        after_help = "Examples:\n  rosterd import backup.jsonl\n  zcat backup.jsonl.gz | rosterd import -\n  rosterd import --format dovecot --dry-run /etc/dovecot/users\n  rosterd import --format postfixadmin --mail-base /var/vmail mysql://postfix@db/postfix"
    )]
    Import(import::Options),
    /// Make the changes that a file or a database has had since it was last applied
    #[command(
        after_help = "Examples:\n  rosterd apply --dry-run users.yaml\n  rosterd apply --follow /srv/accounts/users.yaml\n  ./list-accounts | rosterd apply - --name billing\n  rosterd apply --follow --format mailu sqlite:/mailu/data/main.db"
    )]
    Apply(apply::Options),
    /// List who changed what, newest first
    #[command(
        after_help = "Examples:\n  rosterd history /users/john\n  rosterd history --since 2h\n  rosterd history --follow --json | logger -t rosterd"
    )]
    History(history::Options),
    /// Take a change back, except for what has been changed again since
    #[command(after_help = "Example:\n  rosterd undo 6640f1c2a7b30d41e9")]
    Undo(history::Undo),
    /// Copy every record from one store to another
    #[command(
        after_help = "Examples:\n  rosterd copy yaml:users.yaml sqlite:roster.db\n  rosterd copy sqlite:roster.db mysql://roster@db/roster --follow"
    )]
    Copy(Copy),
    /// Add, change, rename, check, show and list accounts
    #[command(
        subcommand,
        after_help = "Examples:\n  rosterd user add john@example.org\n  rosterd user check john@example.org --password-stdin < password.txt"
    )]
    User(User),
    /// Add, list, show, suspend and remove a customer's domain
    #[command(
        subcommand,
        after_help = "Examples:\n  rosterd domain add example.org --max-users 50 --quota 2G\n  rosterd domain add example.net --alias-of example.org\n  rosterd domain disable example.org"
    )]
    Domain(domain::Command),
    /// Add, remove and list aliases
    #[command(
        subcommand,
        after_help = "Examples:\n  rosterd alias add sales@example.org john@example.org mary@example.org\n  rosterd alias list --to john@example.org"
    )]
    Alias(alias::Command),
    /// Ban an address or a network on every server, lift a ban, and list them
    #[command(
        subcommand,
        after_help = "Examples:\n  rosterd ban add 198.51.100.0/24 --for 1h\n  rosterd ban list\n  rosterd ban del 198.51.100.0/24"
    )]
    Ban(ban::Command),
    /// List the FTP and SFTP sessions on every server
    #[command(after_help = "Example:\n  rosterd who --json")]
    Who {
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
    },
    /// End a user's FTP and SFTP sessions on every server
    #[command(after_help = "Example:\n  rosterd kick john@example.org")]
    Kick {
        /// The user
        name: String,
    },
    /// List or test plugins
    #[command(subcommand)]
    Plugin(Plugin),
    /// Run the server until SIGTERM; SIGHUP reloads the configuration
    #[command(
        after_help = "Examples:\n  rosterd serve --web\n  rosterd --config /etc/rosterd/rosterd.yaml serve"
    )]
    Serve {
        /// Also start the web pages, and print a link for the first admin if there is none
        #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = rosterd_host::DEFAULT_WEB_ADDRESS)]
        web: Option<String>,
    },
    /// Check the configuration, the plugins, the stores and every record
    #[command(
        after_help = "Examples:\n  rosterd check\n  rosterd --config new.yaml check --no-data"
    )]
    Check {
        /// Leave out the records and the indexes, and so write nothing
        #[arg(long)]
        no_data: bool,
    },
    /// List the known fields, with their types and meanings
    #[command(
        after_help = "Examples:\n  rosterd fields\n  rosterd fields --json-schema > roster.schema.json"
    )]
    Fields(fields::Options),
    /// Show the running server's mounts, stages, listeners and logins
    #[command(after_help = "Example:\n  rosterd status --json")]
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
    /// Print a shell's completions
    #[command(
        after_help = "Example:\n  rosterd completions bash > ~/.local/share/bash-completion/completions/rosterd"
    )]
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Read {
    /// Print a value, or a subtree as YAML
    #[command(
        after_help = "Examples:\n  rosterd get /users/john/fullname\n  rosterd get /users/john --json"
    )]
    Get {
        path: Path,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the children of a path, one a line
    #[command(after_help = "Example:\n  rosterd ls /users")]
    Ls {
        #[arg(default_value = "/")]
        path: Path,
    },
    /// Total the counters that match: * is a name or part of one, ** any depth
    #[command(
        after_help = "Examples:\n  rosterd sum '/users/*/credits/global'\n  rosterd sum '/users/*/stats/global/2007/*/filesuploaded' --by 2"
    )]
    Sum {
        pattern: Pattern,
        /// Give a total for each name that the K-th * matches
        #[arg(long, value_name = "K")]
        by: Option<usize>,
    },
    /// Print the paths that match: * is a name or part of one, ** any depth
    #[command(
        after_help = "Examples:\n  rosterd find '/users/*/disabled'\n  rosterd find '/users/*@example.org/groups/*' staff"
    )]
    Find {
        pattern: Pattern,
        /// Only those that hold this value
        #[arg(allow_negative_numbers = true)]
        value: Option<OsString>,
    },
    /// Print changes as they commit, from any instance, as JSON Lines
    #[command(after_help = "Example:\n  rosterd watch /users/john/credits")]
    Watch {
        #[arg(default_value = "/")]
        path: Path,
    },
    /// Print records as JSON Lines
    #[command(after_help = "Examples:\n  rosterd export > backup.jsonl\n  rosterd export /users")]
    Export {
        /// One collection or record
        #[arg(default_value = "/")]
        path: Path,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Change {
    /// Write a value, or replace a subtree; a last name - appends to a list
    #[command(after_help = "\
Examples:
  rosterd set /users/john/fullname 'John Doe'
  rosterd set /users/john/publickeys/- --stdin < key.pub
  rosterd set /users/john/quota --json '{\"bytes\": 1073741824}'
  rosterd set /users/john/home /srv/new --if /srv/old")]
    Set(Set),
    /// Remove a subtree
    #[command(after_help = "Example:\n  rosterd del /users/john/quota")]
    Del {
        path: Path,
        /// Do not ask before deleting a whole collection
        #[arg(long, short)]
        yes: bool,
    },
    /// Move a subtree to a path that does not exist
    #[command(after_help = "Example:\n  rosterd mv /users/john /users/jack")]
    Mv { from: Path, to: Path },
    /// Change a counter in a record that exists, and print it
    #[command(after_help = "Example:\n  rosterd add /users/john/credits/global -512")]
    Add {
        path: Path,
        #[arg(allow_negative_numbers = true)]
        delta: i64,
    },
    /// Subtract from a counter if it stays at or above 0, and print it
    #[command(
        after_help = "Example:\n  rosterd take /users/john/credits/global 512 || echo 'too few'"
    )]
    Take {
        path: Path,
        #[arg(allow_negative_numbers = true, value_name = "N")]
        amount: i64,
    },
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("content").required(true))]
pub struct Set {
    pub path: Path,
    #[arg(group = "content", allow_negative_numbers = true)]
    pub value: Option<OsString>,
    /// Take the value from standard input, byte for byte
    #[arg(long, group = "content")]
    pub stdin: bool,
    /// Replace the subtree with this; - reads standard input
    #[arg(long, group = "content", allow_negative_numbers = true)]
    pub json: Option<OsString>,
    /// Write only if the path holds this value
    #[arg(long = "if", value_name = "OLD", allow_hyphen_values = true)]
    pub old: Option<OsString>,
}

#[derive(Args)]
pub struct Copy {
    /// The URL of the store to read
    pub from: String,
    /// The URL of the store to write
    pub to: String,
    /// Go on applying changes; SIGINT or SIGTERM catches up once more and ends
    #[arg(long)]
    pub follow: bool,
    /// Remove the records that FROM does not have
    #[arg(long)]
    pub delete: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Plugin {
    /// Show each plugin, what it offers and where it comes from
    List,
    /// Run the conformance suite on a store that is new or empty
    #[command(
        after_help = "Example:\n  rosterd --plugin-dir target/release plugin test redb:scratch.redb"
    )]
    Test(crate::plugin_test::Options),
    /// Be one of the other processes of `plugin test`
    #[command(hide = true)]
    TestPeer,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum User {
    /// Add a user with a password
    Add(WithPassword),
    /// Set a user's password
    Passwd(WithPassword),
    /// Try a login, without allow_from and services
    Check(WithPassword),
    /// Refuse a user's logins; mail still arrives
    Disable { name: String },
    /// Allow a user's logins again
    Enable { name: String },
    /// Remove a user, and take them out of every alias
    Del { name: String },
    /// Give a user another name; their mail, files and aliases go along
    Rename { old: String, new: String },
    /// Print a user with the defaults of their groups and domain, without passwords
    Show { name: String },
    /// Print the names of the users, one a line
    #[command(
        after_help = "Examples:\n  rosterd user list --domain example.org\n  rosterd user list --over-quota 90% --json\n  rosterd user list --group staff --idle 1y"
    )]
    List(user_list::Options),
    /// Make, list and remove passwords for a user's devices
    #[command(
        subcommand,
        after_help = "Example:\n  rosterd user app-password add amy@example.org phone --service imap --service smtp"
    )]
    AppPassword(user_credentials::AppPassword),
    /// Turn a user's second factor on or off
    #[command(subcommand)]
    Totp(user_credentials::Totp),
    /// Make, list and remove bearer tokens that act as a user in the REST API
    #[command(subcommand)]
    Token(user_credentials::Token),
    /// Print a link with which a user sets their password, once and within 72 hours
    Invite { name: String },
}

#[derive(Args)]
pub struct WithPassword {
    pub name: String,
    /// Read the password from standard input; one line end is dropped
    #[arg(long)]
    pub password_stdin: bool,
}
