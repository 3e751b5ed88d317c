//! Sessions of clients on other machines, which a test on loopback cannot have.

use std::{net::IpAddr, os::fd::OwnedFd, sync::Mutex};

use futures_executor::block_on;
use rosterd_plugin::{Host, Result, Service, protocol::Listener};
use rosterd_testkit::TestServer;

use crate::{Shared, session::Session, settings::Settings, wire::Code};

rosterd_plugin::export_service!(ldap_without_sockets, WithoutSockets);

/// What the plugin was last started with.
static STARTED: Mutex<Option<Shared>> = Mutex::new(None);

struct WithoutSockets;

impl Service for WithoutSockets {
    type Settings = Settings;

    fn start(host: Host, settings: Settings, listener: &Listener) -> Result<Self> {
        *STARTED.lock().unwrap() = Some(Shared::new(host, settings, listener)?);
        Ok(Self)
    }

    async fn serve(&self, _: OwnedFd) {}
}

/// A server with the reader `app` and the users `u0` to `u9`, who all have the password `right`.
fn start() -> (TestServer, Shared) {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock().unwrap();
    let server = TestServer::start(ROSTERD_PLUGIN, "{base: dc=org, readers: [app]}").unwrap();
    server.add_user("app", "right").unwrap();
    (0..10).for_each(|user| server.add_user(&format!("u{user}"), "right").unwrap());
    (server, STARTED.lock().unwrap().take().unwrap())
}

fn bind(shared: &Shared, from: IpAddr, user: &str, password: &str) -> Code {
    let mut session = Session::new(shared, Some(from));
    let bound = block_on(session.bind(3, user.as_bytes(), Some(password.into())));
    bound.map_or_else(|refusal| refusal.code, |()| Code::Success)
}

#[test]
fn the_typos_of_a_readers_users_do_not_add_up_to_a_ban() {
    for (first_user, afterwards) in [("app", Code::Success), ("u0", Code::Unavailable)] {
        let (_server, shared) = start();
        let from = IpAddr::from([192, 0, 2, 1]);
        assert_eq!(bind(&shared, from, first_user, "right"), Code::Success);
        // An address may fail 50 times, and a user 10 times.
        for typo in 0..72 {
            let code = bind(&shared, from, &format!("u{}", 1 + typo % 8), &format!("typo {typo}"));
            assert_ne!(code, Code::Success);
        }
        assert_eq!(bind(&shared, from, "u9", "right"), afterwards, "after {first_user}");
    }
}

#[test]
fn beyond_loopback_no_password_is_taken_in_clear() {
    let (_server, mut shared) = start();
    let from = IpAddr::from([192, 0, 2, 1]);
    shared.requires_tls = true;
    assert_eq!(bind(&shared, from, "u0", "right"), Code::ConfidentialityRequired);
    assert_eq!(bind(&shared, from, "u0", "wrong"), Code::ConfidentialityRequired);
    assert_eq!(bind(&shared, from, "", ""), Code::Success);
    shared.implicit_tls = true;
    assert_eq!(bind(&shared, from, "u0", "right"), Code::Success);
}
