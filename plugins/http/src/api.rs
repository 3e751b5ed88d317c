//! Answers a request that has been read whole, by its route and its token.

use std::net::IpAddr;

use rosterd_plugin::{
    Host, Step,
    admin::{Caller, Credential},
};

use crate::{
    DESCRIPTION, accounts,
    dovecot::{self, Userdb},
    request::Request,
    response::{Reply, Response},
    routes::{self, Action, Captures, DovecotAction, TreeAction},
    tokens::Bearer,
    tree,
    tree_access::Tree,
};

pub struct Api {
    pub host: Host,
    pub userdb: Userdb,
}

impl Api {
    pub async fn answer(&self, bearer: Bearer, remote: Option<IpAddr>, request: &Request) -> Reply {
        let (route, captures) = match routes::find(&request.head.method, request.head.uri.path()) {
            Ok(found) => found,
            Err(refusal) => return Ok(refusal),
        };
        // From here on, a bearer who is no user stands for the listener.
        bearer.allow(&route.action)?;
        let host = &self.host;
        match &route.action {
            Action::Dovecot(action) => self.answer_dovecot(action, &request.body).await,
            Action::Login => accounts::login(host, request).await,
            Action::Password => accounts::password(host, &bearer, request).await,
            Action::Description => Ok(Response::new(200, "application/yaml", DESCRIPTION)),
            Action::Tree(action) => {
                let tree = match bearer {
                    Bearer::User(admin) => Tree::OfUser(admin),
                    _ => Tree::OfListener(self.host),
                };
                answer_tree(&tree, action, captures, request).await
            }
            Action::Resource(resource) => {
                let admin = match bearer {
                    Bearer::User(admin) => admin,
                    _ => host.admin(Caller { credential: Credential::Listener, remote }),
                };
                resource.answer(&admin, captures, request).await
            }
        }
    }

    async fn answer_dovecot(&self, action: &DovecotAction, body: &[u8]) -> Reply {
        Ok(match action {
            DovecotAction::Passdb => dovecot::passdb(&self.host, body).await?,
            DovecotAction::Userdb => self.userdb.answer(body).await?,
            DovecotAction::Users => dovecot::users(&self.host, body).await?,
        })
    }
}

async fn answer_tree(
    tree: &Tree,
    action: &TreeAction,
    captures: Captures<'_>,
    request: &Request,
) -> Reply {
    let path = tree::path(captures.first().map_or("", |(_, path)| path))?;
    match action {
        TreeAction::Get => tree::get(tree, &path, request).await,
        TreeAction::Write => tree::write(tree, path, request).await,
        TreeAction::List => tree::list(tree, &path, request).await,
        TreeAction::Find => tree::find(tree, &path.into(), request).await,
        TreeAction::Sum => tree::sum(tree, &path.into(), request).await,
        TreeAction::Add => tree::count(tree, path, Step::Add, request).await,
        TreeAction::Take => tree::count(tree, path, Step::Take, request).await,
    }
}
