//! Postfix, Dovecot and Roundcube, as `examples/mail` starts them.

use std::net::TcpStream;

use crate::{Process, Site, binary, root};

pub struct MailSystem {
    script: Process,
    pub site: Site,
    base: u16,
}

impl MailSystem {
    pub fn start(store: &str) -> Self {
        // Below the ports that the system hands out.
        let (site, base) = (Site::on(store), fastrand::u16(100..200));
        let mut command = site.program(root().join("examples/mail/mail.sh"), &["."]);
        command.env("PORT", base.to_string()).env("STORE", store).env("ROSTERD", binary());
        let mut mail =
            Self { script: Process::start(&mut command, site.path("mail.log")), site, base };
        let ports = [25, 43, 80].map(|port| mail.port(port));
        mail.script.await_ready(|_| {
            ports.iter().all(|&port| TcpStream::connect(("127.0.0.1", port)).is_ok())
        });
        mail
    }

    /// The port whose last two digits are `last`.
    pub fn port(&self, last: u16) -> u16 {
        self.base * 100 + last
    }
}

impl Drop for MailSystem {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.script.stop();
            return;
        }
        self.script.signal_all(rustix::process::Signal::TERM);
        for log in ["rosterd.log", "postfix.log", "dovecot.log", "roundcube.log"] {
            crate::process::show_end(&self.site.path(log));
        }
    }
}
