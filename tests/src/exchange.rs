//! One exchange of raw bytes with a unix socket.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::Path,
};

/// Sends bytes, ends the input, and gives all that comes back.
pub fn exchange(socket: &Path, input: &[u8]) -> String {
    let mut stream = UnixStream::connect(socket).unwrap();
    // A server that refuses the start of the input does not wait for the rest.
    drop(stream.write_all(input).and_then(|()| stream.shutdown(std::net::Shutdown::Write)));
    let mut output = Vec::new();
    drop(stream.read_to_end(&mut output));
    String::from_utf8_lossy(&output).into()
}

/// The whole response to an HTTP request with the token `secret`. Each of `headers` ends in CRLF.
pub fn http_response(socket: &Path, request: &str, headers: &str, body: &str) -> String {
    let head = format!(
        "{request} HTTP/1.1\r\nAuthorization: Bearer secret\r\n{headers}Content-Length: {}",
        body.len()
    );
    exchange(socket, format!("{head}\r\n\r\n{body}").as_bytes())
}

/// The status and the body of [`http_response`].
pub fn http_call(socket: &Path, request: &str, headers: &str, body: &str) -> String {
    let response = http_response(socket, request, headers, body);
    format!("{} {}", &response[9..12], response.split_once("\r\n\r\n").unwrap().1.trim_end())
}
