//! An FTP client that does one step at a time, so that a test can stop in the middle of a transfer.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddrV4, TcpStream},
    time::Duration,
};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use crate::{Site, run};

const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Ftp {
    control: BufReader<TcpStream>,
    pub last_reply: String,
}

fn dial(port: u16) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

impl Ftp {
    fn new(stream: TcpStream) -> Self {
        Self { control: BufReader::new(stream), last_reply: String::new() }
    }

    /// A connection that has been greeted.
    pub fn connect(port: u16) -> Option<Self> {
        let mut client = Self::new(dial(port).ok()?);
        client.reply().starts_with("220").then_some(client)
    }

    /// A connection from a chosen loopback address, whose greeting has not been read.
    pub fn dial_from(address: &str, port: u16) -> Self {
        let socket =
            net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)
                .unwrap();
        net::bind(&socket, &SocketAddrV4::new(address.parse().unwrap(), 0)).unwrap();
        net::connect(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)).unwrap();
        let stream = TcpStream::from(socket);
        stream.set_read_timeout(Some(REPLY_TIMEOUT)).unwrap();
        Self::new(stream)
    }

    pub fn into_socket(self) -> TcpStream {
        self.control.into_inner()
    }

    /// The reply to `PASS`.
    pub fn try_login(&mut self, user: &str, password: &str) -> String {
        self.ask(&format!("USER {user}"));
        self.ask(&format!("PASS {password}"))
    }

    #[track_caller]
    pub fn login(port: u16, user: &str, password: &str) -> Self {
        let mut client = Self::connect(port).unwrap();
        let reply = client.try_login(user, password);
        assert!(reply.starts_with("230"), "{user}: {reply}");
        client
    }

    /// The next reply, or nothing if the server has closed. As in a careless client, any line that
    /// begins with three digits and a space ends it.
    pub fn reply(&mut self) -> String {
        let mut reply = String::new();
        loop {
            let start = reply.len();
            let ended = match self.control.read_line(&mut reply) {
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("no reply"),
                read => !matches!(read, Ok(1..)),
            };
            if ended || matches!(reply.as_bytes()[start..], [b'1'..=b'5', _, _, b' ', ..]) {
                self.last_reply.clone_from(&reply);
                return reply;
            }
        }
    }

    /// Sends `ABOR` as Telnet does, with its last byte urgent.
    pub fn abort(&mut self) {
        rustix::net::send(
            self.control.get_ref(),
            b"\xff\xf4\xff\xf2ABOR\r\n",
            rustix::net::SendFlags::OOB,
        )
        .unwrap();
    }

    pub fn say(&self, command: impl AsRef<[u8]>) {
        drop(self.control.get_ref().write_all(&[command.as_ref(), b"\r\n"].concat()));
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.ask_bytes(command.as_bytes())
    }

    pub fn ask_bytes(&mut self, command: &[u8]) -> String {
        self.say(command);
        self.reply()
    }

    /// Asserts how the reply begins.
    #[track_caller]
    pub fn expect(&mut self, command: &str, code: &str) {
        let reply = self.ask(command);
        assert!(reply.starts_with(code), "{command}: {reply}");
    }

    /// Starts a transfer, and gives its data connection or else the code that refuses it.
    #[track_caller]
    fn try_begin(&mut self, command: &[u8]) -> Result<TcpStream, String> {
        let reply = self.ask("EPSV");
        let data = dial(reply.split('|').nth(3).expect(&reply).parse().unwrap()).unwrap();
        let code = String::from_iter(self.ask_bytes(command).chars().take(3));
        if code == "150" { Ok(data) } else { Err(code) }
    }

    #[track_caller]
    pub fn begin(&mut self, command: &str) -> TcpStream {
        self.try_begin(command.as_bytes()).unwrap()
    }

    /// The code of the reply that ends a transfer.
    pub fn end(&mut self, data: TcpStream) -> String {
        drop(data);
        self.reply().chars().take(3).collect()
    }

    /// A command that sends data, and the code that it ends with.
    #[track_caller]
    pub fn send(&mut self, command: &str, content: &[u8]) -> String {
        self.send_bytes(command.as_bytes(), content)
    }

    #[track_caller]
    pub fn send_bytes(&mut self, command: &[u8], content: &[u8]) -> String {
        let begun = self.try_begin(command).inspect(|mut data| drop(data.write_all(content)));
        begun.map_or_else(|code| code, |data| self.end(data))
    }

    /// A command that fetches data, or else the code that it fails with.
    #[track_caller]
    pub fn fetch(&mut self, command: &str) -> Result<Vec<u8>, String> {
        self.fetch_bytes(command.as_bytes())
    }

    #[track_caller]
    pub fn fetch_bytes(&mut self, command: &[u8]) -> Result<Vec<u8>, String> {
        let (mut data, mut content) = (self.try_begin(command)?, Vec::new());
        drop(data.read_to_end(&mut content));
        let code = self.end(data);
        if code == "226" { Ok(content) } else { Err(code) }
    }
}

/// One whole visit that uploads a file, to a server that may fail at any point. `login` is
/// `user:password`. It says whether the server has confirmed the file.
pub fn upload_with_curl(site: &Site, port: u16, login: &str, name: &str, content: &[u8]) -> bool {
    let mut curl = site.program("curl", &["-q", "--noproxy", "*", "--max-time", "20", "-sT", "-"]);
    run(curl.args(["--user", login, &format!("ftp://127.0.0.1:{port}/{name}")]), content).status
        == 0
}
