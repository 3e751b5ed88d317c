//! The `web` plugin: pages for operators, domains' admins and users.
//!
//! It has no access rules of its own. Each page makes `admin` requests with the visitor's session, and
//! the host keeps them within that person's reach.
//!
//! | Part | Job |
//! |---|---|
//! | `routes` | lists every URL |
//! | `visitor` | says where a request comes from, and whether it may be served |
//! | `visit` | says who is logged in, and wraps a page in its layout |
//! | `submitted` | reads a form that was sent |
//! | `pages` | has a module for each page |
//! | `record_form` | turns a record's known fields into a form, and back |
//! | `view` | has the parts that pages are made of; `templates/` has their HTML |

mod collection;
mod cookies;
mod first_admin;
mod old_value;
mod pages;
mod record_form;
mod routes;
mod samples;
mod settings;
mod submitted;
mod view;
mod visit;
mod visitor;

use std::{
    os::fd::OwnedFd,
    sync::{Arc, atomic::AtomicBool},
};

use ipnet::IpNet;
use rosterd_http_server::HttpServer;
use rosterd_plugin::{
    Host, Result, Service,
    admin::{Admin, Caller, Credential},
    protocol::Listener,
};

use crate::{samples::Samples, settings::Settings};

rosterd_plugin::export_service!(web, Web);

/// One listener.
pub struct Web(HttpServer);

/// What all requests to a listener share.
struct Site {
    host: Host,
    /// Where people find the pages, if the entry says so. It has no slash at its end.
    url: Option<String>,
    proxies: Vec<IpNet>,
    samples: Samples,
    /// Whether nobody managed `*` when that was last looked up.
    lacks_operator: AtomicBool,
}

impl Site {
    /// The way to make a request for the plugin itself.
    fn as_listener(&self) -> Admin {
        self.host.admin(Caller { credential: Credential::Listener, remote: None })
    }
}

impl Service for Web {
    type Settings = Settings;
    const PUBLIC: bool = true;

    fn check_settings(_: Host, settings: Settings, listener: &Listener) -> Result<()> {
        settings.url()?;
        settings.proxies()?;
        settings.tls(listener).map(drop)
    }

    fn start(host: Host, settings: Settings, listener: &Listener) -> Result<Self> {
        let tls = settings.tls(listener)?;
        let site = Arc::new(Site {
            host,
            url: settings.url()?,
            proxies: settings.proxies()?,
            samples: Samples::default(),
            lacks_operator: AtomicBool::new(false),
        });
        let own_url = settings::own_url(listener, tls.is_some());
        host.spawn(first_admin::announce(Arc::clone(&site), own_url))?;
        host.spawn(samples::collect(Arc::clone(&site)))?;
        Ok(Self(HttpServer::start("web", listener, routes::router(site), tls)?))
    }

    async fn serve(&self, socket: OwnedFd) {
        self.0.serve(socket).await;
    }

    fn turned_away(&self, out: &mut Vec<u8>) {
        self.0.turned_away(out);
    }

    fn drain(&self) {
        self.0.drain();
    }
}
