//! Banned networks: adding, lifting and listing them, for the commands and the requests alike.
//!
//! An operator's ban is an ordinary record in `/bans`, named by its network. An automatic ban is an
//! expiring record. Logins look in neither, but in the copies that `in_force` keeps in memory.

mod in_force;
pub mod network;
mod tables;

use std::time::Duration;

pub use in_force::BanCount;
pub(crate) use in_force::BansInForce;
use ipnet::IpNet;
use jiff::Timestamp;
use rosterd_plugin::{Error, Key, Node, Result, Write, admin::server::Ban, fields::BANS};
use rosterd_store::{Actor, Expiring, Store};

const SINCE: &str = "since";
const UNTIL: &str = "until";
/// The most records of ended bans that one new ban clears away.
const MAX_CLEARED: usize = 256;

/// The record of an operator's ban.
struct Stored {
    key: Key,
    record: Node,
    network: IpNet,
}

impl Stored {
    fn has_ended(&self) -> bool {
        end_of(&self.record).is_some_and(|end| end <= Timestamp::now())
    }
}

/// When a ban ends; none if it does not. One whose end cannot be read holds for good.
fn end_of(record: &Node) -> Option<Timestamp> {
    rosterd_check::parse_date(record.get([UNTIL])?.text()?).ok()
}

fn automatic_bans(store: &Store) -> Expiring<()> {
    store.expiring("bans")
}

/// When a ban ends that begins now and lasts for a time such as `1h`.
pub fn end_after(duration: &str) -> Result<Timestamp> {
    let invalid = || {
        Error::invalid(format!("{duration:?} is no length of a ban: write it like 30m, 1h or 7d"))
    };
    let length = humantime::parse_duration(duration.trim()).map_err(|_| invalid())?;
    if length < Duration::from_secs(1) {
        return Err(invalid());
    }
    let rounded_up = Timestamp::now().checked_add(length).map_err(|_| invalid())?.as_second() + 1;
    Timestamp::from_second(rounded_up).map_err(|_| invalid())
}

/// Bans a network, or gives its ban another end. It returns once that holds on every server.
pub async fn add(store: &Store, network: IpNet, until: Option<Timestamp>) -> Result<()> {
    let name = network::name(network);
    let mut fields = vec![(SINCE, format!("{:.0}", Timestamp::now()).into())];
    fields.extend(until.map(|until| (UNTIL, until.to_string().into())));
    let write = Write::new().replace(Key::new(BANS, &name)?.path(), Node::from_iter(fields));
    drop(store.write(write).await?);
    store.await_revocation().await;
    let end = until.map_or("for good".into(), |until| format!("until {until}"));
    log::info!("banned {name} {end}, by {}", store.actor().name().unwrap_or("rosterd"));
    if let Err(error) = clear_ended(store).await {
        log::debug!("the bans that have ended stay for now: {error}");
    }
    Ok(())
}

/// Removes records of bans that have ended, so that they do not pile up.
async fn clear_ended(store: &Store) -> Result<()> {
    let ended = stored_bans(store).await?.into_iter().filter(Stored::has_ended);
    let delete =
        |ban: Stored| Write::new().if_node(ban.key.path(), ban.record).delete(ban.key.path());
    let writes = ended.take(MAX_CLEARED).map(delete).collect();
    let outcomes = store.with_actor(Actor::NOBODY).write_all(writes).await;
    outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
}

/// Lifts the operator's ban and the automatic ban of a network on every server, and says whether it had
/// either. An IPv6 address stands for its /64 too, since that is what a server bans.
pub async fn delete(store: &Store, network: IpNet) -> Result<bool> {
    let mut write = Write::new();
    for ban in stored_bans(store).await?.iter().filter(|ban| ban.network == network) {
        write = write.delete(ban.key.path());
    }
    let was_manual = !write.steps.is_empty();
    drop(store.write(write).await?);

    let client = network::of_client(network.addr());
    let was_automatic =
        client.contains(&network) && automatic_bans(store).delete(&network::name(client)).await?;
    if !was_manual && !was_automatic {
        return Ok(false);
    }
    store.await_revocation().await;
    let actor = store.actor().name().unwrap_or("rosterd");
    log::info!("lifted the ban of {}, by {actor}", network::name(network));
    Ok(true)
}

/// The bans that hold now: the operator's and then the automatic ones, each in the order of addresses.
pub async fn list(store: &Store) -> Result<Vec<Ban>> {
    let mut found = Vec::new();
    for ban in stored_bans(store).await?.into_iter().filter(|ban| !ban.has_ended()) {
        found.push((false, ban.network, end_of(&ban.record)));
    }
    for (name, ban) in automatic_bans(store).list("").await? {
        found.extend(network::parse(&name).map(|network| (true, network, Some(ban.expires))));
    }
    found.sort();
    let ban = |(is_automatic, network, until): (bool, IpNet, Option<Timestamp>)| Ban {
        network: network::name(network),
        until: until.map(Timestamp::as_second),
        is_automatic,
    };
    Ok(found.into_iter().map(ban).collect())
}

/// Every record in `/bans` whose name is a network that can be banned.
async fn stored_bans(store: &Store) -> Result<Vec<Stored>> {
    let mut bans = Vec::new();
    if !store.is_mounted(BANS) {
        return Ok(bans);
    }
    let mut after = String::new();
    loop {
        let page = store.records_of(BANS, &after, usize::MAX).await?;
        let Some((last, _)) = page.last() else { return Ok(bans) };
        after = last.name().to_owned();
        for (key, record) in page {
            if let Ok(network) = network::parse(key.name()) {
                bans.push(Stored { key, record, network });
            }
        }
    }
}
