//! Ending users' sessions in Dovecot, through a socket of its doveadm server.
//!
//! A command is a line of fields with tabs between them. Its reply is a line of output, and then a
//! line that is `+`, or else `-` and the reason. Dovecot asks for no password on a socket of mode 0600.

use std::{collections::HashSet, net::IpAddr, path::PathBuf};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

use crate::delivery::Failure;

/// The services that work on a mailbox without its user's login, to deliver or to back it up.
const WITHOUT_LOGIN: [&str; 3] = ["lmtp", "doveadm", "indexer-worker"];

pub struct Doveadm {
    pub socket: PathBuf,
}

struct Connection(BufReader<UnixStream>);

/// Whether `kick` would read a name as the address or network of clients. It has no escape for that.
fn is_address(name: &str) -> bool {
    let address = name.split_once('/').map_or(name, |(address, _)| address);
    address.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

/// The narrowest pattern that matches a name. `kick` has no escape for `*` and `?`, but a `?` matches
/// only one character. Another user whom it matches can log in again at once.
fn narrowest_pattern(name: &str) -> String {
    name.replace('*', "?")
}

impl Doveadm {
    /// The names of the users who have logged in. They are mixed with the other plain fields of `who`,
    /// such as `imap` or a count, because its columns depend on Dovecot's version. In each version a
    /// row's service is one of the two fields after its name.
    pub async fn possible_users(&self) -> Result<HashSet<String>, Failure> {
        let sessions = Connection::open(self).await?.run(&["who"]).await?;
        let is_list = |field: &str| field.starts_with('(') && field.ends_with(')');
        let fields = Vec::from_iter(sessions.split('\t'));
        let mut names = HashSet::new();
        for (position, field) in fields.iter().enumerate() {
            let mut next_two = fields[position + 1..].iter().take(2);
            if !is_list(field) && !next_two.any(|next| WITHOUT_LOGIN.contains(next)) {
                names.insert(String::from(*field));
            }
        }
        Ok(names)
    }

    /// Ends the sessions of these users.
    ///
    /// Dovecot goes through all its sessions for each kick, and a suspended domain can have thousands
    /// of users. So it is first asked who is there at all.
    pub async fn kick(&self, users: &[&str]) -> Result<(), Failure> {
        let mut connection = Connection::open(self).await?;
        let sessions = connection.run(&["who"]).await?;
        let fields: HashSet<_> = sessions.split('\t').collect();
        for user in users.iter().filter(|user| fields.contains(*user)) {
            if is_address(user) {
                log::warn!(
                    "the sessions of {user:?} stay open: Dovecot would take that name for the \
                     address of clients"
                );
            } else {
                connection.run(&["kick", "--", &narrowest_pattern(user)]).await?;
            }
        }
        Ok(())
    }
}

impl Connection {
    async fn open(doveadm: &Doveadm) -> Result<Self, Failure> {
        let stream = UnixStream::connect(&doveadm.socket).await.map_err(Failure::temporary)?;
        let mut connection = Self(BufReader::new(stream));
        connection.send("VERSION\tdoveadm-server\t1\t0").await?;
        loop {
            match connection.receive().await?.as_str() {
                "+" => return Ok(connection),
                "-" => {
                    let reason = "Dovecot asks for a password: give its socket the mode 0600";
                    return Err(Failure { reason: reason.into(), is_final: true });
                }
                _version => {}
            }
        }
    }

    /// Runs a command and gives its output. No name has a control character, so none needs an escape.
    async fn run(&mut self, command: &[&str]) -> Result<String, Failure> {
        // The first two fields are the flags and the mail user, and neither is needed.
        self.send(&format!("\t\t{}", command.join("\t"))).await?;
        let output = self.receive().await?;
        match self.receive().await?.as_str() {
            // The user may have logged out meanwhile.
            "+" | "-NOTFOUND" => Ok(output),
            status => Err(Failure::temporary(format_args!("`{}` ended with {status}", command[0]))),
        }
    }

    async fn send(&mut self, line: &str) -> Result<(), Failure> {
        self.0.write_all(format!("{line}\n").as_bytes()).await.map_err(Failure::temporary)
    }

    async fn receive(&mut self) -> Result<String, Failure> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).await.map_err(Failure::temporary)?;
        if line.pop() != Some(b'\n') {
            return Err(Failure::temporary("Dovecot closed the connection; its log says why"));
        }
        Ok(String::from_utf8_lossy(&line).into_owned())
    }
}
