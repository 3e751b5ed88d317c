//! A folder in which a test runs rosterd as an operator would.

use std::{
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use redis::Value;
use rustix::process::Signal;

use crate::{Process, Ran, binary, built, run, wait_for, wait_until};

/// A temporary folder, and the store that commands and servers in it use.
pub struct Site {
    folder: tempfile::TempDir,
    pub store: String,
    /// The `rosterd` that it runs.
    pub binary: PathBuf,
}

impl Default for Site {
    fn default() -> Self {
        Self::on("sqlite:roster.db")
    }
}

impl Site {
    pub fn on(store: &str) -> Self {
        Self {
            folder: tempfile::Builder::new().prefix("rosterd").tempdir().unwrap(),
            store: store.into(),
            binary: binary(),
        }
    }

    /// A site with the release that `scripts/test-upgrade` names in `ROSTERD_PREVIOUS_BIN`. Without
    /// that variable it has this release.
    pub fn of_earlier_release(store: &str) -> Self {
        let mut site = Self::on(store);
        if let Some(binary) = std::env::var_os("ROSTERD_PREVIOUS_BIN") {
            site.binary = binary.into();
        }
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Puts `library` into the folder `plugins` as the plugin `name`.
    pub fn install(&self, name: &str, library: &Path) {
        std::fs::create_dir_all(self.path("plugins")).unwrap();
        std::os::unix::fs::symlink(library, self.path(&format!("plugins/librosterd_{name}.so")))
            .unwrap();
    }

    /// Installs one of the plugins in `tests/probe`.
    pub fn install_probe(&self, name: &str) {
        self.install(name, &built("librosterd_probe.so"));
    }

    /// Any program, run in the folder.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.folder.path())
            .env_remove("ROSTERD_CONFIG")
            .env("RUST_BACKTRACE", "0");
        command
    }

    /// `rosterd`, on the site's store unless `args` begin with an option of their own.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary, &[]);
        if !matches!(args.first(), Some(&"--config" | &"--store")) {
            command.args(["--store", &self.store]);
        }
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.run_with(args, "")
    }

    pub fn run_with(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        run(&mut self.command(args), input.as_ref())
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.run(args).ok()
    }

    /// The lines of an export, without the marks of used names.
    #[track_caller]
    pub fn exported_records(&self) -> String {
        let export = self.ok(&["export"]);
        let records = export.lines().filter(|line| !line.starts_with(r#"{"path":"/.rosterd"#));
        Vec::from_iter(records).join("\n")
    }

    /// Stores the records of a JSON object unchecked, as a backup or an earlier release could have.
    #[track_caller]
    pub fn store_unchecked(&self, collection: &str, records: &str) {
        let records: serde_json::Map<_, _> = serde_json::from_str(records).unwrap();
        let line = |(name, value): (String, _)| {
            let path = format!("{collection}/{}", name.replace('~', "~0").replace('/', "~1"));
            format!("{}\n", serde_json::json!({"path": path, "value": value}))
        };
        self.run_with(&["import", "-"], records.into_iter().map(line).collect::<String>()).ok();
    }

    /// A command in the background.
    pub fn start(&self, name: &str, args: &[&str]) -> Process {
        Process::start(&mut self.command(args), self.path(&format!("{name}.log")))
    }

    /// A server on the site's store, with `resp` on `<name>.sock`.
    pub fn serve(&self, name: &str) -> Server {
        self.serve_mounted(name, "")
    }

    /// The same, with settings for the mount such as `flush_every: 5m`.
    pub fn serve_mounted(&self, name: &str, settings: &str) -> Server {
        let mount = format!("{{store: {:?}, {settings}}}", self.store);
        self.serve_config(
            name,
            &format!(
                "mounts: {{/: {mount}}}\nplugins: [{{name: resp, listen: 'unix:{name}.sock'}}]"
            ),
        )
    }

    /// A server with the configuration `<name>.yaml`, once it is ready.
    pub fn serve_config(&self, name: &str, config: &str) -> Server {
        self.write(&format!("{name}.yaml"), config);
        let mut process = self.start(name, &["--config", &format!("{name}.yaml"), "serve"]);
        process.await_ready(|process| process.log().contains("INFO ready"));
        Server { process, socket: self.path(&format!("{name}.sock")) }
    }

    /// Gives the server called `name` a new configuration, and returns the line that it logs about it.
    pub fn reload(&self, name: &str, server: &Server, config: &str) -> String {
        let before = server.log().matches("reloaded").count();
        self.write(&format!("{name}.yaml"), config);
        server.signal(Signal::HUP);
        wait_for("it has tried to reload", || {
            let log = server.log();
            log.lines().filter(|line| line.contains("reloaded")).nth(before).map(str::to_owned)
        })
    }
}

/// A running `rosterd serve`. Dropping it is `kill -9`.
pub struct Server {
    process: Process,
    pub socket: PathBuf,
}

impl Server {
    pub fn client(&self) -> Client {
        Client::unix(&self.socket).unwrap()
    }

    /// One command on a new connection: see [`Client::ask`].
    pub fn ask(&self, command: &[&str]) -> String {
        self.client().ask(command)
    }

    /// Waits until `GET path` gives `expected`.
    #[track_caller]
    pub fn await_value(&self, path: &str, expected: &str) {
        let mut client = self.client();
        wait_until(&format!("{path} is {expected}"), || client.ask(&["GET", path]) == expected);
    }
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

/// A connection of the `redis` crate.
pub struct Client(pub redis::Connection);

impl Client {
    pub fn connect(url: &str) -> redis::RedisResult<Self> {
        let connection = redis::Client::open(url)?.get_connection()?;
        connection.set_read_timeout(Some(Duration::from_secs(20)))?;
        Ok(Self(connection))
    }

    pub fn unix(socket: &Path) -> redis::RedisResult<Self> {
        Self::connect(&format!("unix://{}", socket.display()))
    }

    /// The reply as text: a value, `nil`, `[a, b]`, `-CODE message`, or `-CLOSED` if there is none.
    pub fn ask(&mut self, command: &[&str]) -> String {
        let reply =
            self.0.send_packed_command(&redis::Cmd::new().arg(command).get_packed_command());
        reply.map_or_else(|_| "-CLOSED".into(), |()| self.receive())
    }

    /// The next reply or message.
    pub fn receive(&mut self) -> String {
        self.0.recv_response().map_or_else(|_| "-CLOSED".into(), |value| show(&value))
    }
}

fn show(value: &Value) -> String {
    match value {
        Value::Nil => "nil".into(),
        Value::Okay => "OK".into(),
        Value::Int(number) => number.to_string(),
        Value::SimpleString(text) => text.clone(),
        Value::BulkString(bytes) => String::from_utf8_lossy(bytes).into(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(", "))
        }
        Value::ServerError(error) => {
            format!("-{} {}", error.code(), error.details().unwrap_or_default())
        }
        other => format!("{other:?}"),
    }
}
