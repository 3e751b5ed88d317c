//! A control or data connection, in the clear or under TLS.

use std::{fs::File, io, sync::Arc};

use rustix::buffer::spare_capacity;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::TcpStream,
    task::coop::consume_budget,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

pub enum Stream {
    Clear(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

impl Stream {
    pub async fn secure(self, config: &Arc<rustls::ServerConfig>) -> io::Result<Self> {
        let Self::Clear(stream) = self else { return Ok(self) };
        Ok(Self::Tls(TlsAcceptor::from(Arc::clone(config)).accept(stream).await?.into()))
    }

    pub fn is_secure(&self) -> bool {
        matches!(self, Self::Tls(_))
    }

    /// Appends to `buffer`, within its capacity.
    pub async fn read(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        consume_budget().await;
        match self {
            // `read_buf` takes a short read to mean that nothing is left. An `ABOR` that is sent
            // as urgent data arrives in two.
            Self::Clear(stream) => {
                let read = || Ok(rustix::io::read(&*stream, spare_capacity(buffer))?);
                stream.async_io(Interest::READABLE, read).await
            }
            Self::Tls(stream) => stream.read_buf(buffer).await,
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Clear(stream) => stream.write_all(bytes).await,
            Self::Tls(stream) => {
                stream.write_all(bytes).await?;
                stream.flush().await
            }
        }
    }

    /// Sends up to `length` bytes of a file, and says how many. Only TLS needs the `buffer`.
    pub async fn send(
        &mut self,
        file: &File,
        mut offset: u64,
        length: usize,
        buffer: &mut Vec<u8>,
    ) -> io::Result<usize> {
        consume_budget().await;
        if let Self::Clear(stream) = self {
            let send = || Ok(rustix::fs::sendfile(&*stream, file, Some(&mut offset), length)?);
            return stream.async_io(Interest::WRITABLE, send).await;
        }
        buffer.resize(length.min(64 << 10), 0);
        let length = rustix::io::pread(file, &mut buffer[..], offset)?;
        self.write(&buffer[..length]).await.map(|()| length)
    }

    /// Says that no more will come.
    pub async fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Clear(stream) => stream.shutdown().await,
            Self::Tls(stream) => stream.shutdown().await,
        }
    }
}
