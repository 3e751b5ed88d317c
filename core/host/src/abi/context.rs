//! What the `context` pointer in a feature's `Host` leads to.
//!
//! A plugin may keep its `Host` for ever, so that pointer must stay valid. It points to a
//! small [`ContextCell`], which is never freed. The cell holds the store and the accounts only
//! until the feature is stopped. After that every call answers unavailable, and the cache is freed.

use std::{path::PathBuf, sync::Arc};

use arc_swap::ArcSwapOption;
use rosterd_abi::{Handle, host::Host};
use rosterd_accounts::{Accounts, Suspension};
use rosterd_admin::{Administration, Server};
use rosterd_events::Member;
use rosterd_plugin::{Error, Result};
use rosterd_store::{Actor, Store};

use super::{events::Subscriptions, watch::OpenWatches};
use crate::{actor::CLIENT, jobs::Jobs, leases::Leases};

/// What a running feature's calls reach.
pub(super) struct Context {
    pub store: Store,
    pub accounts: Accounts,
    pub administration: Administration,
    /// What is added to a login name that has no domain.
    pub default_domain: Option<String>,
    pub watches: OpenWatches,
    pub background: Arc<Background>,
}

/// What a feature does without a client. None of it takes effect until the server begins it.
pub(crate) struct Background {
    pub member: Member,
    pub jobs: Jobs,
    pub leases: Leases,
}

impl Background {
    pub fn new(plugin: &str, store_file: Option<PathBuf>) -> Self {
        Self {
            member: Member::new(plugin),
            jobs: Jobs::new(plugin),
            leases: Leases::new(plugin, store_file),
        }
    }
}

impl Context {
    /// The client whose connection is being served, or else the feature's listener.
    pub fn client(&self) -> Actor {
        CLIENT.try_get().unwrap_or_else(|_| self.store.actor().clone())
    }

    /// The store, for that client's writes.
    pub fn store_for_client(&self) -> Store {
        self.store.with_actor(self.client())
    }
}

/// A feature's [`Context`], or nothing once the feature is stopped.
pub(super) struct ContextCell {
    context: ArcSwapOption<Context>,
    /// These hold nothing of the store, so a job can empty its queue after a change of mounts too.
    pub subscriptions: Subscriptions,
}

impl ContextCell {
    /// # Safety
    /// `host` must be the `context` of a `Host` that [`FeatureHost::raw`] gave out.
    pub unsafe fn from_handle(host: Handle) -> &'static Self {
        // SAFETY: the caller promises that `host` points to a cell that a `FeatureHost` leaked,
        // so it is valid for the life of the process.
        unsafe { host.get() }
    }

    /// The context, for a call that waits.
    pub fn get(&self) -> Result<Arc<Context>> {
        self.context.load_full().ok_or_else(stopped)
    }

    /// Runs a call that does not wait. Unlike [`ContextCell::get`] it changes no reference count,
    /// for which the threads that serve cached reads would contend.
    pub fn with<T>(&self, call: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        call(self.context.load().as_deref().ok_or_else(stopped)?)
    }

    /// Ends the web sessions of those whom the feature has just disabled.
    pub async fn end_sessions_after(&self, suspension: Suspension) {
        if !suspension.is_empty()
            && let Ok(context) = self.get()
        {
            // The box keeps the future of every other write small.
            Box::pin(context.accounts.end_sessions_after(suspension)).await;
        }
    }
}

pub(super) fn stopped() -> Error {
    Error::unavailable("the plugin has been stopped")
}

/// One feature's access to the store and the accounts. Dropping it ends that access.
pub struct FeatureHost {
    cell: &'static ContextCell,
    background: Arc<Background>,
}

impl FeatureHost {
    /// A host whose jobs never begin. `store` carries the listener's access rules.
    pub fn new(store: Store, accounts: Accounts) -> Self {
        Self::with_background(store, accounts, None, None, Background::new("plugin", None))
    }

    pub(crate) fn with_background(
        store: Store,
        accounts: Accounts,
        default_domain: Option<String>,
        server: Option<Arc<dyn Server>>,
        background: Background,
    ) -> Self {
        let background = Arc::new(background);
        let administration =
            Administration::new(&store, accounts.clone(), default_domain.clone(), server);
        let context = Context {
            administration,
            store,
            accounts,
            default_domain,
            watches: OpenWatches::default(),
            background: Arc::clone(&background),
        };
        let cell = Box::leak(Box::new(ContextCell {
            context: ArcSwapOption::from_pointee(context),
            subscriptions: Subscriptions::default(),
        }));
        Self { cell, background }
    }

    pub(crate) fn background(&self) -> &Background {
        &self.background
    }

    /// What the plugin is given.
    pub fn raw(&self) -> Host {
        let context = Handle(std::ptr::from_ref(self.cell).cast_mut().cast());
        Host { context, extension: super::feature_extension }
    }

    /// Makes all later calls unavailable. Those that have begun finish.
    pub fn revoke(&self) {
        self.background.jobs.stop();
        self.cell.context.store(None);
    }
}

impl Drop for FeatureHost {
    fn drop(&mut self) {
        self.revoke();
    }
}
