//! The file commands, as libunftp asks for them.

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
    time::SystemTime,
};

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};
use unftp_core::{
    auth::DefaultUser as User,
    storage::{
        ErrorKind, FEATURE_RESTART, Fileinfo, Metadata, Permissions, Result, StorageBackend,
    },
};

use crate::{browse, change, connection::Client, disk::Entry, download, upload};

impl Metadata for Entry {
    fn len(&self) -> u64 {
        self.size
    }

    fn is_dir(&self) -> bool {
        self.kind.is_dir()
    }

    fn is_file(&self) -> bool {
        self.kind.is_file()
    }

    fn is_symlink(&self) -> bool {
        self.kind.is_symlink()
    }

    fn modified(&self) -> Result<SystemTime> {
        Ok(self.modified)
    }

    // The server's own ids and modes say nothing about what a user may do.
    fn gid(&self) -> u32 {
        0
    }

    fn uid(&self) -> u32 {
        0
    }

    fn permissions(&self) -> Permissions {
        Permissions(if self.is_dir() { 0o755 } else { 0o644 })
    }
}

impl Client {
    async fn listing(&self, path: PathBuf) -> Result<Vec<Fileinfo<PathBuf, Entry>>> {
        let (account, place) = self.0.locate(&path)?;
        let entries = browse::list(account, &place).await?.into_iter();
        Ok(entries.map(|(name, metadata)| Fileinfo { path: name.into(), metadata }).collect())
    }
}

#[async_trait]
impl StorageBackend<User> for Client {
    type Metadata = Entry;

    fn name(&self) -> &str {
        "rosterd"
    }

    fn supported_features(&self) -> u32 {
        FEATURE_RESTART
    }

    async fn metadata<P: AsRef<Path> + Send + Debug>(&self, _: &User, path: P) -> Result<Entry> {
        let (account, place) = self.0.locate(path.as_ref())?;
        Ok(browse::entry(account, &place).await?)
    }

    async fn list<P>(&self, _: &User, path: P) -> Result<Vec<Fileinfo<PathBuf, Entry>>>
    where
        P: AsRef<Path> + Send + Debug,
    {
        self.0.check_encryption()?;
        self.listing(path.as_ref().into()).await
    }

    /// For `STAT`, which has no data connection. The first and last lines of a reply follow its
    /// code, so they cannot be entries.
    async fn list_vec<P>(&self, _: &User, path: P) -> Result<Vec<String>>
    where
        P: AsRef<Path> + Send + Debug,
    {
        let entries = self.listing(path.as_ref().into()).await?;
        let lines = entries.iter().map(ToString::to_string);
        Ok(["Status:".into()].into_iter().chain(lines).chain(["End".into()]).collect())
    }

    async fn get_into<'a, P, W>(
        &self,
        _: &User,
        path: P,
        offset: u64,
        out: &'a mut W,
    ) -> Result<u64>
    where
        W: AsyncWrite + Unpin + Sync + Send + ?Sized,
        P: AsRef<Path> + Send + Debug,
    {
        let path = path.as_ref();
        let work = async {
            let (account, place) = self.0.locate(path)?;
            download::send(&self.0, account, &place, offset, out).await
        };
        Ok(self.0.transfer(offset, work).await?)
    }

    /// Only `SITE MD5` would read this way, past the credits.
    async fn get<P: AsRef<Path> + Send + Debug>(
        &self,
        _: &User,
        _: P,
        _: u64,
    ) -> Result<Box<dyn AsyncRead + Send + Sync + Unpin>> {
        Err(ErrorKind::CommandNotImplemented.into())
    }

    async fn put<P, R>(&self, _: &User, input: R, path: P, offset: u64) -> Result<u64>
    where
        P: AsRef<Path> + Send + Debug,
        R: AsyncRead + Send + Sync + Unpin + 'static,
    {
        let path = path.as_ref();
        let work = async {
            let (account, place) = self.0.locate(path)?;
            upload::receive(&self.0, account, &place, offset, input).await
        };
        Ok(self.0.transfer(offset, work).await?)
    }

    async fn del<P: AsRef<Path> + Send + Debug>(&self, _: &User, path: P) -> Result<()> {
        let _busy = self.0.busy.lock().await;
        let (account, place) = self.0.locate(path.as_ref())?;
        Ok(change::delete(account, &place).await?)
    }

    async fn mkd<P: AsRef<Path> + Send + Debug>(&self, _: &User, path: P) -> Result<()> {
        let _busy = self.0.busy.lock().await;
        let (account, place) = self.0.locate(path.as_ref())?;
        Ok(change::make_folder(account, &place).await?)
    }

    async fn rename<P: AsRef<Path> + Send + Debug>(&self, _: &User, from: P, to: P) -> Result<()> {
        let _busy = self.0.busy.lock().await;
        let ((account, from), (_, to)) =
            (self.0.locate(from.as_ref())?, self.0.locate(to.as_ref())?);
        Ok(change::rename(account, &from, &to).await?)
    }

    async fn rmd<P: AsRef<Path> + Send + Debug>(&self, _: &User, path: P) -> Result<()> {
        let _busy = self.0.busy.lock().await;
        let (account, place) = self.0.locate(path.as_ref())?;
        Ok(change::remove_folder(account, &place).await?)
    }

    async fn cwd<P: AsRef<Path> + Send + Debug>(&self, _: &User, path: P) -> Result<()> {
        let (account, place) = self.0.locate(path.as_ref())?;
        *self.0.folder.lock() = Some(account.home.folder(&place)?.place);
        Ok(())
    }
}
