//! One request and its response, which hyper reads and writes on bytes that the host moves.
//!
//! hyper is given a pipe in memory as its socket, and a service that only hands the request out and
//! waits for the response to be handed in. So it never waits for anything but the next call here, and
//! needs no runtime.
//!
//! The input is cut into pieces so that no piece goes beyond the end of a request. For example, a
//! `PUT` with a `Content-Length` of 5 and a `GET` right behind it are three pieces: the first head,
//! the 5 bytes, and the second head. That has three effects. A token is checked before any of the
//! body is taken. The host sends and counts each response before the next request begins. And hyper
//! holds nothing between requests, so each gets a new one and an idle connection has no buffers.

use std::{
    convert::Infallible,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use http::{
    header::{CONNECTION, ETAG},
    request::Parts,
};
use hyper::{
    body::{Body, Incoming},
    rt::{Read, ReadBufCursor, Write},
    server::conn::http1,
    service::Service,
};
use parking_lot::Mutex;
use rosterd_plugin::protocol::{Flow, Frame};

use crate::response::Response;

const MAX_HEAD: usize = 96 << 10;
const MAX_BODY: usize = 8 << 20;
/// The most of a body that is copied to hyper at once.
const MAX_PIECE: usize = 32 << 10;
/// What hyper allocates for reading and writing, before its buffers grow.
const INITIAL_BUFFERS: usize = 16 << 10;

pub struct Exchange {
    hyper: http1::Connection<Pipe, Pipe>,
    pipe: Pipe,
    /// hyper has ended the connection, and must not be polled again.
    is_closed: bool,
    /// The bytes that hyper has been given.
    received: usize,
    /// What is still to come of the body, from the end of the head until the end of the body.
    incoming: Option<Incoming>,
    body: Vec<u8>,
}

/// Frames the first piece of a request. An unfinished head stays with the host, where it takes less
/// memory, unless it is too long or is plainly not HTTP. hyper then refuses it.
pub fn first_piece(input: &[u8]) -> Frame {
    match through_empty_line(input) {
        Some(length) => Frame::Request(length),
        None if input.len() < MAX_HEAD && input.first().is_some_and(u8::is_ascii_uppercase) => {
            Frame::Incomplete
        }
        None => Frame::Request(input.len()),
    }
}

/// The length of `input` up to the end of the first line that is empty, or may be: the piece before
/// may have ended within that line.
fn through_empty_line(input: &[u8]) -> Option<usize> {
    let mut line_start = 0;
    for line_feed in memchr::memchr_iter(b'\n', input) {
        if matches!(&input[line_start..line_feed], b"" | b"\r") {
            return Some(line_feed + 1);
        }
        line_start = line_feed + 1;
    }
    None
}

/// hyper writes `Etag`, and shell scripts look for the `ETag` of the standard and the manual.
fn spell_etag(response: &mut [u8]) {
    const USUAL: &[u8] = b"\r\nETag:";
    if let Some(position) = memchr::memmem::find(response, b"\r\nEtag:") {
        response[position..][..USUAL.len()].copy_from_slice(USUAL);
    }
}

fn too_large() -> Response {
    Response::problem(413, "the body is over the limit of 8 MiB")
}

impl Exchange {
    pub fn new() -> Self {
        let pipe = Pipe::default();
        let hyper = http1::Builder::new()
            .max_buf_size(MAX_HEAD)
            .max_header_size(MAX_HEAD)
            .title_case_headers(true)
            .auto_date_header(false)
            // The host notices when a client leaves, so hyper need not read ahead to find out.
            .half_close(true)
            // hyper then passes a response's body on without copying it first.
            .writev(true)
            .serve_connection(pipe.clone(), pipe.clone());
        Self { hyper, pipe, is_closed: false, received: 0, incoming: None, body: Vec::new() }
    }

    /// Frames a later piece. A body ends after its length, and anything else with an empty line.
    pub fn next_piece(&self, input: &[u8]) -> Frame {
        let input = &input[..input.len().min(MAX_PIECE)];
        let remaining = self.incoming.as_ref().and_then(|incoming| incoming.size_hint().exact());
        Frame::Request(match remaining {
            Some(remaining) => remaining.min(input.len() as u64) as usize,
            None => through_empty_line(input).unwrap_or(input.len()),
        })
    }

    /// Gives hyper a piece. It returns the head if this piece completes it.
    pub fn receive(&mut self, piece: &[u8], out: &mut Vec<u8>) -> Option<Parts> {
        self.received += piece.len();
        self.pipe.0.lock().input.extend_from_slice(piece);
        if self.incoming.is_some() {
            return None;
        }
        self.run_hyper(out);
        let (head, incoming) = self.pipe.0.lock().request.take()?.into_parts();
        self.incoming = Some(incoming);
        Some(head)
    }

    /// Whether hyper has refused the head, and has written the response that says so.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Takes in what has come of the body, and returns the body once it is whole. The first call lets
    /// a client go on that waits for `100 Continue`.
    pub fn read_body(&mut self, out: &mut Vec<u8>) -> Result<Option<Vec<u8>>, Response> {
        let mut hyper_has_run = false;
        while let Some(incoming) = &mut self.incoming {
            if incoming.size_hint().lower() > (MAX_BODY - self.body.len()) as u64 {
                return Err(too_large());
            }
            match Pin::new(incoming).poll_frame(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Some(Ok(frame))) => {
                    let data = frame.into_data().unwrap_or_default();
                    if self.body.len() + data.len() > MAX_BODY {
                        return Err(too_large());
                    }
                    self.body.extend_from_slice(&data);
                    hyper_has_run = false;
                }
                Poll::Ready(Some(Err(error))) => {
                    let cause = std::error::Error::source(&error).unwrap_or(&error);
                    return Err(Response::problem(400, &format!("bad request: {cause}")));
                }
                Poll::Ready(None) => self.incoming = None,
                Poll::Pending if hyper_has_run => return Ok(None),
                Poll::Pending => {
                    self.run_hyper(out);
                    hyper_has_run = true;
                }
            }
        }
        Ok(Some(std::mem::take(&mut self.body)))
    }

    /// Writes the response to a request that has been read whole.
    pub fn respond(mut self, response: Response, out: &mut Vec<u8>) -> Flow {
        let response = http::Response::from(response);
        let has_etag = response.headers().contains_key(ETAG);
        let start = out.len();
        self.pipe.0.lock().response = Some(response);
        self.run_hyper(out);
        if has_etag {
            spell_etag(&mut out[start..]);
        }
        if self.is_closed { Flow::Close } else { Flow::Continue }
    }

    /// Writes the response to a request whose body is not wanted, and ends the connection.
    pub fn refuse(self, response: Response, out: &mut Vec<u8>) -> Flow {
        self.respond(response.with(CONNECTION, "close".into()), out);
        Flow::Close
    }

    /// The memory that the unfinished request takes. hyper does not say how large its buffer is, so
    /// this counts the most that it can be: twice what it has held, once more for a head that is in use.
    pub fn buffered(&self) -> usize {
        let hyper = INITIAL_BUFFERS + 3 * self.received.min(MAX_HEAD);
        hyper + self.pipe.0.lock().input.capacity() + self.body.capacity()
    }

    /// Lets hyper do all that it can, and adds what it writes to `out`.
    fn run_hyper(&mut self, out: &mut Vec<u8>) {
        if self.is_closed {
            return;
        }
        std::mem::swap(out, &mut self.pipe.0.lock().output);
        let polled = Pin::new(&mut self.hyper).poll(&mut Context::from_waker(Waker::noop()));
        std::mem::swap(out, &mut self.pipe.0.lock().output);
        self.is_closed = polled.is_ready();
        if let Poll::Ready(Err(error)) = polled {
            log::debug!("a request is refused: {error}");
        }
    }
}

/// hyper's socket, its service and that service's future. None of them wakes a task, since
/// [`Exchange`] polls hyper whenever it has put something in.
#[derive(Clone, Default)]
struct Pipe(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    input: Vec<u8>,
    output: Vec<u8>,
    request: Option<http::Request<Incoming>>,
    response: Option<http::Response<String>>,
}

impl Read for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context,
        mut buffer: ReadBufCursor,
    ) -> Poll<io::Result<()>> {
        let input = &mut self.0.lock().input;
        if input.is_empty() {
            return Poll::Pending;
        }
        let length = input.len().min(buffer.remaining());
        buffer.put_slice(&input[..length]);
        input.drain(..length);
        Poll::Ready(Ok(()))
    }
}

impl Write for Pipe {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.lock().output.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl Service<http::Request<Incoming>> for Pipe {
    type Response = http::Response<String>;
    type Error = Infallible;
    type Future = Self;

    fn call(&self, request: http::Request<Incoming>) -> Self {
        self.0.lock().request = Some(request);
        self.clone()
    }
}

impl Future for Pipe {
    type Output = Result<http::Response<String>, Infallible>;

    fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<Self::Output> {
        match self.0.lock().response.take() {
            Some(response) => Poll::Ready(Ok(response)),
            None => Poll::Pending,
        }
    }
}
