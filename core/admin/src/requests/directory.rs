//! What a directory needs beside the logins.

use rosterd_plugin::{
    Error, Node, Outcome, Path, Write,
    admin::directory::{CheckCredential, RecordReaders},
    fields::LDAP_READERS,
};

use super::Answered;
use crate::{Answer, call::Call, reach::one_form};

impl Answered for CheckCredential {
    async fn answer(self, _: Call<'_>) -> Answer<()> {
        Ok(())
    }
}

/// It needs no `secrets: true`, since a longer list only takes users out of the admins' reach.
impl Answered for RecordReaders {
    async fn answer(self, call: Call<'_>) -> Answer<()> {
        if call.user.is_some() {
            return Err(Error::denied("only a plugin can record its readers").into());
        }
        let store = &call.unchecked;
        if !store.is_mounted(LDAP_READERS[0]) {
            return Ok(());
        }
        let path = Path::new(LDAP_READERS)?;
        let stored = store.get(&path).await?.found();
        let mut readers: Vec<String> = match &stored {
            Some(list) => list.decode().map_err(|error| Error::invalid(error).at(&path))?,
            None => Vec::new(),
        };
        let recorded = readers.len();
        for user in self.users {
            if !readers.iter().any(|reader| one_form(reader) == one_form(&user)) {
                readers.push(user);
            }
        }
        if readers.len() == recorded || store.rewrites_store(LDAP_READERS[0])? {
            return Ok(());
        }
        call.require_writing()?;
        let unless_changed = match stored {
            Some(list) => Write::new().if_node(path.clone(), list),
            None => Write::new().if_absent(path.clone()),
        };
        let list = Node::list(readers.into_iter().map(Node::from));
        match store.write(unless_changed.replace(path, list)).await? {
            Outcome::Done(_) => Ok(()),
            _ => Err(Error::unavailable("another server has just changed the readers").into()),
        }
    }
}
