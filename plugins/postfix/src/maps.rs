//! The six maps. `aliases` is worked out by the [`Expander`], and `senders` in the module of that name.

use rosterd_plugin::{
    Error, ErrorKind, Key, Node, Result, fold_case,
    routing::{
        Address, Expander, HostRecords, Incoming, Route, Router, deferred, incoming, quote,
        unquote, unusable,
    },
};

/// The transport that keeps mail in Postfix's queue.
const HOLD: &str = "retry:4.2.1 The mailbox takes no mail at the moment";
/// The transport that makes Postfix refuse a recipient.
const REFUSE: &str = "error:5.2.1 The mailbox takes no mail";

pub struct Maps {
    pub router: Router<HostRecords>,
    /// Whether a mailbox can be given mail for a local part that is not ASCII.
    pub smtputf8: bool,
}

fn comma_list(items: &[String]) -> Option<String> {
    if items.is_empty() { None } else { Some(items.join(",")) }
}

/// The field `transport`, unless it is missing or empty.
fn transport_in(fields: &Node) -> Option<&Node> {
    fields.get(["transport"]).filter(|transport| !transport.is_empty())
}

fn transport_line(transport: &Node, address: &Address<'_>) -> Result<String> {
    match transport.text() {
        Some(line) if !line.contains(char::is_control) => Ok(line.into()),
        _ => Err(unusable(format_args!("the transport of {}", address.whole), "one line")),
    }
}

impl Maps {
    pub async fn look_up(&self, map: &[u8], key: &[u8]) -> Result<Option<String>> {
        let key = unquote(str::from_utf8(key).unwrap_or_default());
        // A key that no record could be called is not even given to a catch-all.
        let address = Key::new("aliases", &key).ok().and_then(|_| self.router.address(&key));
        // The large futures are boxed, so that the other maps do not pay for moving them.
        let answer = match (map, address) {
            (b"domains", _) => self.domain(&key, false).await,
            (b"relays", _) => self.domain(&key, true).await,
            (b"mailboxes", Some(address)) => self.mailbox(&address).await,
            (b"aliases", Some(address)) => Box::pin(self.alias(&address)).await,
            (b"senders", Some(address)) => {
                Box::pin(self.senders(&address)).await.map(|logins| comma_list(&logins))
            }
            (b"transport", Some(address)) => self.transport(&address).await,
            (b"mailboxes" | b"aliases" | b"senders" | b"transport", None) => Ok(None),
            _ => {
                return Err(Error::invalid(
                    "the maps are domains, relays, mailboxes, aliases, senders and transport",
                ));
            }
        };
        // This is logged only here, since a bad record that an earlier one overrides defers nothing.
        if let Err(error) = &answer
            && error.kind() == ErrorKind::Invalid
        {
            log::warn!("postfix: {error}; mail for it is deferred");
        }
        answer
    }

    async fn domain(&self, name: &str, wants_relay: bool) -> Result<Option<String>> {
        match self.router.domain(name).await? {
            Some(domain) if domain.is_relay()? == wants_relay => Ok(Some(fold_case(name).into())),
            _ => Ok(None),
        }
    }

    fn expander(&self) -> Expander<'_> {
        Expander { router: &self.router, smtputf8: self.smtputf8 }
    }

    async fn mailbox(&self, address: &Address<'_>) -> Result<Option<String>> {
        if !self.expander().can_deliver_to(address) {
            return Ok(None);
        }
        let user = self.router.mailbox_of(address, &["incoming"]).await?;
        let Some(user) = user else { return Ok(None) };
        match Incoming::of(&user.profile, &user.name)? {
            Incoming::Accept => Ok(Some(user.name)),
            Incoming::Defer => Err(deferred(&user.name)),
            Incoming::Reject => Ok(None),
        }
    }

    async fn alias(&self, address: &Address<'_>) -> Result<Option<String>> {
        let targets = self.expander().expand(address).await?;
        Ok(comma_list(&Vec::from_iter(targets.iter().map(|target| quote(target).into_owned()))))
    }

    /// The user's `transport`, else their groups', else their domain's.
    ///
    /// `incoming: reject` shows here only in a relay domain, whose recipients Postfix looks up in no
    /// other map. Elsewhere it would bounce what is already queued, and smtpd would remember it after
    /// it is lifted.
    async fn transport(&self, address: &Address<'_>) -> Result<Option<String>> {
        // Reading a user loads their domain too, so the domain costs no second round trip below.
        let user = self.router.mailbox_of(address, &["transport", "incoming"]).await?;
        let of_user = user.as_ref().and_then(|user| transport_in(&user.profile));
        // This comes first, because in an outage a domain that has no record is unavailable.
        if let Some(transport) = of_user
            && incoming(user.as_ref(), None)? == Incoming::Accept
        {
            return transport_line(transport, address).map(Some);
        }
        let domain = self.router.domain(address.domain).await?;
        match (incoming(user.as_ref(), domain.as_ref())?, &domain) {
            (Incoming::Defer, _) => return Ok(Some(HOLD.into())),
            (Incoming::Reject, Some(domain)) if domain.is_relay()? => {
                return Ok(Some(REFUSE.into()));
            }
            _ => {}
        }
        if user.is_none()
            && let Some(domain) = &domain
            && domain.is_relay()?
            && let Some(Route::Alias(alias)) = Box::pin(self.router.route(address)).await?
            && alias.rejects()?
        {
            return Ok(Some(REFUSE.into()));
        }
        let of_domain = domain.as_ref().and_then(|domain| transport_in(&domain.record));
        of_user.or(of_domain).map(|transport| transport_line(transport, address)).transpose()
    }
}
