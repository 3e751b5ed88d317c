//! The commands of a user who is logged in.

use rosterd_file_area::{
    Account, ClientPath, FileError, NewAttributes,
    browse::{self, Item, Listing},
    change,
    rename::{self, Existing},
    upload::Start,
};

use crate::{
    command::{Command, parse_time_and_path},
    config::Config,
    control::{Control, wait},
    data_port::DataPort,
    download, general,
    listing::{self, Facts, Style},
    reply::Reply,
    site,
    transfer::Transfer,
    upload,
};

/// The reply to a command. Both sides are sent alike: the error side only lets `?` end the command.
type Answer = Result<Reply, Reply>;

/// A connection that is about to log in, and the reply that it waits for.
pub struct NewLogin {
    pub control: Control,
    pub reply: Option<Reply>,
}

/// The state that one command leaves for the next.
pub struct Session<'a> {
    config: &'a Config,
    account: &'a Account,
    working_folder: ClientPath,
    /// Set by `TYPE A`. A client that sends no `TYPE` gets its bytes unchanged.
    is_text: bool,
    /// Set by `EPSV ALL`, after which nothing else may prepare a data connection.
    only_epsv: bool,
    /// For the next transfer.
    port: Option<DataPort>,
    /// From `REST`, for the next transfer.
    offset: u64,
    /// From `ALLO`, for the next transfer.
    announced_size: Option<u64>,
    /// Whether the last command was a transfer, which an `ABOR` would be meant for.
    has_just_transferred: bool,
    /// From `RNFR`, for the next command.
    rename_from: Option<ClientPath>,
    /// From a `SIZE` of a file that was still arriving, for the next `APPE`.
    partial_size: Option<(ClientPath, u64)>,
}

fn no_resuming_as_text() -> Reply {
    Reply::new(501, "An offset means nothing where line ends are converted: send TYPE I")
}

fn quoted(path: &ClientPath) -> Vec<u8> {
    let path = path.to_bytes();
    let parts = Vec::from_iter(path.split(|&byte| byte == b'"'));
    [b"\"", &parts.join(&b"\"\""[..])[..], b"\""].concat()
}

impl<'a> Session<'a> {
    pub fn new(config: &'a Config, account: &'a Account) -> Self {
        Self {
            config,
            account,
            working_folder: ClientPath::home(),
            is_text: false,
            only_epsv: false,
            port: None,
            offset: 0,
            announced_size: None,
            has_just_transferred: false,
            rename_from: None,
            partial_size: None,
        }
    }

    /// Confirms the login, and answers commands until the connection ends or the client wants to log
    /// in again.
    pub async fn run(mut self, mut control: Control) -> Option<NewLogin> {
        let mut reply = Reply::new(230, "Logged in");
        loop {
            wait(self.account, control.reply(reply)).await.ok()?;
            let command = wait(self.account, control.command()).await.ok()?;
            let rename_from = self.rename_from.take();
            let follows_transfer = std::mem::take(&mut self.has_just_transferred);
            let answer = match command.verb.as_str() {
                _ if let Some(reply) = general::refuse_malformed(&command) => Err(reply),
                "QUIT" => {
                    self.account.give_up_place();
                    control.close_with(Reply::goodbye()).await;
                    return None;
                }
                "REIN" | "USER" => {
                    control.facts = Facts::ALL;
                    control.put_back(&command);
                    return Some(NewLogin { control, reply: None });
                }
                "PASS" => Err(Reply::new(503, "You are logged in")),
                _ if let Some(reply) = general::answer(self.config, &mut control, &command) => {
                    Ok(reply)
                }
                "RETR" | "STOR" | "STOU" | "APPE" | "LIST" | "NLST" | "MLSD" => {
                    self.has_just_transferred = true;
                    self.transfer(&command, &mut control).await
                }
                _ if let Some(reply) =
                    self.set_up_transfer(&command, &control, follows_transfer) =>
                {
                    Ok(reply)
                }
                _ => self.file_command(&command, control.facts, rename_from).await,
            };
            reply = answer.unwrap_or_else(|failure| failure);
        }
    }

    /// Runs a command that says how the next transfer goes. Returns none if it is another.
    fn set_up_transfer(
        &mut self,
        command: &Command,
        control: &Control,
        follows_transfer: bool,
    ) -> Option<Reply> {
        let keyword = command.keyword();
        Some(match (command.verb.as_str(), keyword.as_str()) {
            ("TYPE", "A" | "A N" | "L 7" | "L7" | "I" | "L 8" | "L8") => {
                self.is_text = !matches!(keyword.as_str(), "I" | "L 8" | "L8");
                Reply::ok()
            }
            ("MODE", "S") | ("STRU", "F") => Reply::ok(),
            ("TYPE", _) | ("MODE", "B" | "C" | "Z") | ("STRU", "P" | "R") => {
                Reply::new(504, "That is not offered")
            }
            ("MODE" | "STRU", _) => Reply::new(501, "Unknown argument"),
            ("ACCT", _) => Reply::new(202, "That is not needed"),
            ("ALLO", size) => {
                self.announced_size = size.parse().ok();
                Reply::ok()
            }
            ("EPSV", "ALL") => {
                self.only_epsv = true;
                Reply::ok()
            }
            ("PASV" | "EPRT" | "PORT", _) if self.only_epsv => {
                Reply::new(501, "That is not allowed after EPSV ALL")
            }
            (verb @ ("EPSV" | "PASV" | "EPRT" | "PORT"), argument) => {
                self.port = None;
                match DataPort::prepare(verb, argument, control.ends, self.config) {
                    Ok((port, reply)) => {
                        self.port = Some(port);
                        reply
                    }
                    Err(reply) => reply,
                }
            }
            ("ABOR", _) => {
                self.port = None;
                self.offset = 0;
                self.announced_size = None;
                if follows_transfer {
                    Reply::new(226, "The transfer has ended")
                } else {
                    Reply::new(225, "No transfer is under way")
                }
            }
            ("REST", offset) => match offset.parse() {
                Ok(1..) if self.is_text => no_resuming_as_text(),
                Ok(offset) => {
                    self.offset = offset;
                    Reply::new(350, "Send RETR or STOR")
                }
                Err(_) => Reply::new(501, "Expected a number of bytes"),
            },
            _ => return None,
        })
    }

    /// Runs a command that uses a data connection.
    async fn transfer(&mut self, command: &Command, control: &mut Control) -> Answer {
        let offset = std::mem::take(&mut self.offset);
        let announced_size = self.announced_size.take();
        let Some(port) = self.port.take() else {
            return Err(Reply::new(425, "Send EPSV, PASV, EPRT or PORT first"));
        };
        if self.config.requires_tls && !control.protects_data {
            return Err(Reply::new(521, "TLS is required: send PROT P"));
        }
        if self.is_text && offset > 0 {
            return Err(no_resuming_as_text());
        }
        let facts = control.facts;
        let mut transfer = Transfer {
            account: self.account,
            control,
            port,
            is_text: self.is_text,
            opening_text: "Opening the data connection".into(),
        };
        let argument = command.argument.as_slice();
        let (path, start) = match command.verb.as_str() {
            "RETR" => {
                download::send(transfer, &self.resolve(argument)?, offset).await?;
                return Ok(Reply::new(226, "File sent"));
            }
            "STOR" => (self.resolve(argument)?, Start::At(offset)),
            "STOU" if offset > 0 => return Err(Reply::new(450, "That cannot follow REST")),
            "APPE" => {
                let path = self.resolve(argument)?;
                let expected_size = match self.partial_size.take() {
                    Some((partial, size)) if partial == path => Some(size),
                    _ => None,
                };
                (path, Start::End { expected_size })
            }
            "STOU" => {
                let prefix = String::from_utf8_lossy(argument);
                let name = format!("{prefix}{:016x}", fastrand::u64(..));
                transfer.opening_text = format!("FILE: {name}");
                (self.resolve(name.as_bytes())?, Start::At(0))
            }
            verb => {
                let text = match verb {
                    "LIST" => self.listing(argument, Style::Long).await?,
                    "NLST" => self.listing(argument, Style::Names).await?,
                    _ => self.folder_facts(argument, facts).await?,
                };
                transfer.send_text(&text).await?;
                return Ok(Reply::new(226, "Listing sent"));
            }
        };
        upload::receive(transfer, &path, start, announced_size).await?;
        Ok(Reply::new(226, "File received"))
    }

    async fn listing(&self, argument: &[u8], style: Style) -> Result<Vec<u8>, FileError> {
        listing::render(self.account, &self.working_folder, argument, style).await
    }

    async fn folder_facts(&self, argument: &[u8], facts: Facts) -> Result<Vec<u8>, Reply> {
        match browse::list(self.account, &self.resolve(argument)?).await? {
            Listing::Folder(items) => Ok(Style::Facts(facts).lines(&items)),
            Listing::File(_) => Err(Reply::new(501, "That is not a folder: use MLST")),
        }
    }

    /// Runs a command on files that uses only the control connection.
    async fn file_command(
        &mut self,
        command: &Command,
        facts: Facts,
        rename_from: Option<ClientPath>,
    ) -> Answer {
        let account = self.account;
        let argument = command.argument.as_slice();
        Ok(match command.verb.as_str() {
            "PWD" | "XPWD" => Reply::new(257, quoted(&self.working_folder)),
            "CWD" | "XCWD" if argument.is_empty() => self.change_folder(b"/").await?,
            "CWD" | "XCWD" => self.change_folder(argument).await?,
            "CDUP" | "XCUP" => self.change_folder(b"..").await?,
            "MKD" | "XMKD" => {
                let path = self.resolve(argument)?;
                change::make_folder(account, &path, None).await?;
                Reply::new(257, quoted(&path))
            }
            "RMD" | "XRMD" => {
                change::remove_folder(account, &self.resolve(argument)?).await?;
                Reply::done()
            }
            "DELE" => {
                change::delete(account, &self.resolve(argument)?).await?;
                Reply::done()
            }
            "RNFR" => {
                let path = self.resolve(argument)?;
                rename::check_source(account, &path).await?;
                self.rename_from = Some(path);
                Reply::new(350, "Send RNTO")
            }
            "RNTO" => {
                let from = rename_from.ok_or_else(|| Reply::new(503, "Send RNFR first"))?;
                rename::rename(account, &from, &self.resolve(argument)?, Existing::Replace).await?;
                Reply::done()
            }
            "SIZE" => self.size(argument).await?,
            "MDTM" => {
                let entry = browse::stat(account, &self.resolve(argument)?).await?.entry;
                Reply::new(213, listing::modified(&entry).to_string())
            }
            "MFMT" => self.set_time(argument).await?,
            "MLST" => {
                let path = self.resolve(argument)?;
                let item = Item::new(path.to_bytes(), browse::stat(account, &path).await?.entry);
                Reply::multiline(250, "Facts", Style::Facts(facts).lines(&[item]))
            }
            "STAT" if argument.is_empty() => {
                let kind = if self.is_text { "ASCII" } else { "Binary" };
                Reply::multiline(
                    211,
                    "Status",
                    format!("Logged in as {}\nTYPE: {kind}", account.name()),
                )
            }
            "STAT" => Reply::multiline(213, "Status", self.listing(argument, Style::Long).await?),
            "SITE" => site::answer(account, &self.working_folder, argument).await?,
            _ => Reply::new(502, "That is not offered"),
        })
    }

    async fn size(&mut self, argument: &[u8]) -> Answer {
        let path = self.resolve(argument)?;
        let browse::Stat { entry, is_partial } = browse::stat(self.account, &path).await?;
        if !entry.kind.is_file() {
            return Err(FileError::NotFound.into());
        }
        self.partial_size = if is_partial { Some((path, entry.size)) } else { None };
        Ok(Reply::new(213, entry.size.to_string()))
    }

    async fn set_time(&self, argument: &[u8]) -> Answer {
        let Some((time, name)) = parse_time_and_path(argument) else {
            return Err(Reply::new(501, "Syntax error: expected MFMT YYYYMMDDhhmmss path"));
        };
        let path = self.resolve(name)?;
        let attributes = NewAttributes { modified: Some(time), ..NewAttributes::default() };
        let entry = change::set_attributes(self.account, &path, attributes).await?;
        let fact = format!("Modify={}; ", listing::modified(&entry));
        Ok(Reply::new(213, [fact.as_bytes(), name].concat()))
    }

    async fn change_folder(&mut self, argument: &[u8]) -> Answer {
        let path = self.resolve(argument)?;
        browse::check_folder(self.account, &path).await?;
        self.working_folder = path;
        Ok(Reply::done())
    }

    fn resolve(&self, argument: &[u8]) -> Result<ClientPath, FileError> {
        self.working_folder.resolve(argument)
    }
}
