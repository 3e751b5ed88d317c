//! One HTTP request on a connection of its own.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::net::UnixStream,
    path::PathBuf,
};

use crate::Page;

#[derive(Clone)]
pub enum Address {
    /// A port on loopback.
    Port(u16),
    Socket(PathBuf),
}

/// `line` is the method and the URL. Each of `headers` ends in CRLF.
pub fn request(address: &Address, line: &str, headers: &str, body: &[u8]) -> io::Result<Page> {
    let message = |host: &str| {
        let length = body.len();
        let head =
            format!("{line} HTTP/1.1\r\nHost: {host}\r\n{headers}Content-Length: {length}\r\n\r\n");
        [head.as_bytes(), body].concat()
    };
    match address {
        Address::Port(port) => {
            let host = format!("127.0.0.1:{port}");
            exchange(TcpStream::connect(&host)?, &message(&host))
        }
        Address::Socket(path) => exchange(UnixStream::connect(path)?, &message("localhost")),
    }
}

fn exchange(mut stream: impl Read + Write, message: &[u8]) -> io::Result<Page> {
    stream.write_all(message)?;
    let mut stream = BufReader::new(stream);
    let status = read_line(&mut stream)?[9..12].parse().unwrap();
    let mut page = Page { status, headers: Vec::new(), body: String::new() };
    while let Some((name, value)) = read_line(&mut stream)?.split_once(':') {
        page.headers.push((name.to_lowercase(), value.trim().into()));
    }
    if page.header("transfer-encoding") != "chunked" {
        page.body = read_text(&mut stream, page.header("content-length").parse().unwrap_or(0))?;
        return Ok(page);
    }
    while let Ok(length @ 1..) = usize::from_str_radix(&read_line(&mut stream)?, 16) {
        page.body += &read_text(&mut stream, length)?;
        read_line(&mut stream)?;
    }
    Ok(page)
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    if !line.ends_with('\n') {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(line.trim_end().into())
}

fn read_text(stream: &mut impl Read, length: usize) -> io::Result<String> {
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes)?;
    String::from_utf8(bytes).map_err(io::Error::other)
}
