//! The tree as a token reaches it.

use rosterd_plugin::{
    Host, Matches, Node, Outcome, Path, Pattern, Write,
    admin::{
        Admin, Failure,
        tree::{Find, Get, List, Sum},
    },
};

pub enum Tree {
    /// What the entry's `read_only` and `secrets` allow.
    OfListener(Host),
    /// What the host lets a user reach.
    OfUser(Admin),
}

impl Tree {
    pub async fn get(&self, path: &Path) -> Result<Option<Node>, Failure> {
        match self {
            Self::OfListener(host) => Ok(host.get(path).await?.found()),
            Self::OfUser(admin) => admin.call(&Get { path: path.clone() }).await,
        }
    }

    pub async fn write(&self, write: &Write) -> Result<Outcome, Failure> {
        match self {
            Self::OfListener(host) => Ok(host.write(write).await?),
            Self::OfUser(admin) => admin.call(write).await,
        }
    }

    pub async fn list(
        &self,
        path: &Path,
        after: &str,
        limit: usize,
    ) -> Result<Option<Vec<String>>, Failure> {
        match self {
            Self::OfListener(host) => Ok(host.list(path, after, limit).await?.found()),
            Self::OfUser(admin) => {
                admin.call(&List { path: path.clone(), after: after.into(), limit }).await
            }
        }
    }

    pub async fn find(
        &self,
        pattern: &Pattern,
        value: Option<String>,
        after: Option<Path>,
    ) -> Result<Matches, Failure> {
        match self {
            Self::OfListener(host) => {
                let value = value.as_deref().map(str::as_bytes);
                Ok(host.find(pattern, value, after.as_ref()).await?)
            }
            Self::OfUser(admin) => {
                admin.call(&Find { pattern: pattern.clone(), value, after }).await
            }
        }
    }

    pub async fn sum(&self, pattern: &Pattern) -> Result<i64, Failure> {
        match self {
            Self::OfListener(host) => Ok(host.sum(pattern).await?),
            Self::OfUser(admin) => {
                let totals = admin.call(&Sum { pattern: pattern.clone(), by: None }).await?;
                Ok(totals.first().map_or(0, |(_, total)| *total))
            }
        }
    }

    pub async fn sum_by(
        &self,
        pattern: &Pattern,
        by: usize,
    ) -> Result<Vec<(String, i64)>, Failure> {
        match self {
            Self::OfListener(host) => Ok(host.sum_by(pattern, by).await?),
            Self::OfUser(admin) => {
                admin.call(&Sum { pattern: pattern.clone(), by: Some(by) }).await
            }
        }
    }
}
