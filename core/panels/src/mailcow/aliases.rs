//! mailcow's aliases, and its temporary ones.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rosterd_plugin::Result;
use rosterd_sql::ForeignRow;

use super::Senders;
use crate::{
    output::Output,
    records::{is_self_alias, refuse_for_rule, set_active, split_list, without_closed_mailbox},
    tables::Tables,
};

const ALIASES: &str = "
    SELECT a.*, m.username AS mailbox, m.active AS mailbox_active FROM {alias} a
    LEFT JOIN {mailbox} m ON m.username = a.address";

/// Postfix asks for these only if `alias` has no answer.
const TEMPORARY_ALIASES: &str = "
    SELECT s.* FROM {spamalias} s
    LEFT JOIN {alias} a ON a.address = s.address
    WHERE a.address IS NULL";

/// These backup MX domains take mail only for their own mailboxes and aliases.
const RELAYS_FOR_LISTED: &str =
    "SELECT domain FROM {domain} WHERE backupmx = 1 AND relay_all_recipients = 0";

/// These targets discard the mail, or teach the spam filter with it.
const SPECIAL_TARGETS: [&str; 3] = ["null@localhost", "spam@localhost", "ham@localhost"];

pub fn read(tables: &mut Tables, senders: &mut Senders, output: &mut Output) -> Result<()> {
    let mut refusing_catch_alls = BTreeSet::new();
    tables.each(RELAYS_FOR_LISTED, |row| {
        refusing_catch_alls.insert(format!("@{}", row.text("domain")?.to_lowercase()));
        Ok(())
    })?;
    tables.each(ALIASES, |row| {
        let address = row.text("address")?;
        if is_active(row)? {
            refusing_catch_alls.remove(&address.to_lowercase());
        } else if refusing_catch_alls.contains(&address.to_lowercase()) {
            return output.skip(format_args!("the catch-all {address:?} of a relay is inactive"));
        }
        output.reading_alias(address, |output| alias(row, senders, output))
    })?;
    for catch_all in refusing_catch_alls {
        output.refuse(&catch_all, &[])?;
    }
    tables.each(TEMPORARY_ALIASES, |row| temporary_alias(row, output))
}

/// With 2 an alias delivers, but nobody sends as it.
fn is_active(alias: &ForeignRow) -> Result<bool> {
    Ok(matches!(alias.number("active")?, 1 | 2))
}

fn alias(row: &ForeignRow, senders: &mut Senders, output: &mut Output) -> Result<()> {
    let address = row.text("address")?;
    let is_active = is_active(row)?;
    let is_sender_allowed = row.flag_or("sender_allowed", true)?;
    let mut targets = split_list(row.text("goto")?);
    if is_self_alias(row, &targets)? {
        return Ok(());
    }
    if let Some(special) = targets.iter().find(|target| SPECIAL_TARGETS.contains(target)) {
        output.skip(format_args!("the alias {address:?} leads to mailcow's {special}"))?;
        return if is_active { output.refuse(address, &senders.take(address)) } else { Ok(()) };
    }
    let has_mailbox = !row.text("mailbox")?.is_empty();
    let forwards_alone = is_active && has_mailbox && row.number("mailbox_active")? == 0;
    if forwards_alone {
        targets = without_closed_mailbox(&targets, address);
    }
    output.alias(address, &targets.join(", "), |alias| {
        alias.set_list("senders", senders.take(address));
        set_active(alias, is_active);
        if forwards_alone {
            alias.set("incoming", "accept");
        }
        if row.flag_or("internal", false)? {
            refuse_for_rule(alias, "who may write to it (internal)");
        }
        // The field is needed only where rosterd's own rule would give another answer.
        let may_send_in_mailcow = is_sender_allowed && row.number("active")? == 1;
        let may_send_by_default = !has_mailbox && !address.starts_with('@');
        if is_active && may_send_in_mailcow != may_send_by_default {
            alias.set("targets_may_send", if may_send_in_mailcow { "true" } else { "false" });
        }
        Ok(())
    })
}

fn temporary_alias(row: &ForeignRow, output: &mut Output) -> Result<()> {
    let is_permanent = row.flag_or("permanent", false)?;
    if !is_permanent && row.number("validity")? < Timestamp::now().as_second() {
        return Ok(());
    }
    output.alias(row.text("address")?, &row.free_text("goto")?, |alias| {
        alias.set("targets_may_send", "false");
        if !is_permanent {
            alias.report("not arrived: its end; it stays until an apply after that removes it");
        }
        Ok(())
    })
}
