//! Reading one record, with what a form for it needs.

use rosterd_plugin::{
    Key,
    admin::records::{Describe, DomainUsage, FormField, Read, Record, Share, Usage},
    fields::{Field, Schema},
};

use super::{Answered, tree::allow_collection};
use crate::{
    Answer, DOMAINS, USERS,
    call::{Call, absent},
    reach::{DISABLED, Opened},
};

impl Answered for Describe {
    async fn answer(self, call: Call<'_>) -> Answer<Vec<FormField>> {
        let key = Key::new(&self.collection, "*")?;
        let Some(reach) = &call.reach else {
            return Ok(operators_form(&*call.unchecked.current_whole_schema().await, &key));
        };
        allow_collection(&self.collection)?;
        Ok(form(&Opened { schema: &reach.schema, key, role: reach.role(), stored: None }))
    }
}

/// The fields of a record, which include those that are declared for it alone.
fn fields_of<'a>(schema: &'a Schema, key: &Key) -> impl Iterator<Item = &'a Field> {
    let alone = format!("{}/{}", key.collection(), key.name());
    let collection = key.collection().to_owned();
    let is_its = move |field: &&Field| field.is_on(&collection) || field.is_on(&alone);
    schema.fields().filter(is_its).filter(|field| !field.is_secret)
}

fn operators_form(schema: &Schema, key: &Key) -> Vec<FormField> {
    let entry =
        |field: &Field| FormField { field: field.clone(), is_editable: !field.is_automatic };
    fields_of(schema, key).map(entry).collect()
}

fn form(record: &Opened) -> Vec<FormField> {
    let entry = |field: &Field| {
        let is_locked = field.name == DISABLED && record.is_disabled_by_operator();
        FormField { field: field.clone(), is_editable: record.can_edit(field) && !is_locked }
    };
    fields_of(record.schema, &record.key).filter(|field| record.can_see(field)).map(entry).collect()
}

impl Answered for Read {
    async fn answer(self, call: Call<'_>) -> Answer<Record> {
        let key = call.key(&self.collection, &self.name).await?;
        // A form must start from what any server has written, or saving it would be a conflict.
        // In an outage, what is cached is better than nothing.
        drop(call.unchecked.catch_up(&key.path()).await);
        let fields = call.read(&key).await?.ok_or_else(|| absent(&key))?;
        let accounts = &call.admin.accounts;
        let mut with_defaults = fields.clone();
        let mut disabled_by = Vec::new();
        if key.collection() == USERS {
            let profile = accounts.whole_profile(key.name().as_bytes()).await?;
            with_defaults = profile.found().ok_or_else(|| absent(&key))?;
            disabled_by = accounts.disabled_by(key.name()).await?;
        }
        let schema = call.schema();
        let form = match &call.reach {
            Some(reach) => {
                let record = reach.open(&key).await?;
                with_defaults = record.visible_in_record(&with_defaults);
                disabled_by.retain(|key| reach.has_name(key));
                form(&record)
            }
            None => {
                schema.place(key.path().names()).remove_secrets(&mut with_defaults);
                operators_form(&schema, &key)
            }
        };
        let disabled_by = disabled_by.iter().map(Key::to_string).collect();
        Ok(Record { name: key.name().into(), fields, with_defaults, disabled_by, form })
    }
}

impl Answered for DomainUsage {
    async fn answer(self, call: Call<'_>) -> Answer<Usage> {
        let key = call.key(DOMAINS, &self.name).await?;
        let record = call.unchecked.get(&key.path()).await?.found().ok_or_else(|| absent(&key))?;
        let (limits, taken) = call.unchecked.allocation(&key, &record).await?;
        Ok(Usage {
            users: Share { taken: taken.users, limit: limits.users },
            aliases: Share { taken: taken.aliases, limit: limits.aliases },
            bytes: Share { taken: taken.bytes.try_into().unwrap_or(u64::MAX), limit: limits.bytes },
        })
    }
}
