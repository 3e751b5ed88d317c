//! Every URL. The test of each role's reach reads this list, and fails for a route that it lacks.

use std::sync::Arc;

use axum::{
    Router,
    handler::Handler,
    middleware::{from_fn, from_fn_with_state},
    routing::{self, MethodRouter},
};

use crate::{
    Site,
    collection::no_such_page,
    pages::{
        assets, bans, bulk, export, files, history, home, list, login, mail, new_record, online,
        record, second_factor, security, status, tasks, tree, welcome,
    },
    visit::{self, Refused},
    visitor,
};

type Route = (&'static str, MethodRouter);

fn get<T: 'static>(path: &'static str, handler: impl Handler<T, ()>) -> Route {
    (path, routing::get(handler))
}

fn post<T: 'static>(path: &'static str, handler: impl Handler<T, ()>) -> Route {
    (path, routing::post(handler))
}

fn for_anyone() -> Vec<Route> {
    vec![
        get("/assets/{file}", assets::send),
        get("/login", login::show),
        post("/login", login::log_in),
        post("/login/code", login::give_code),
        get("/setup", welcome::show_setup),
        post("/setup", welcome::create_first_admin),
        get("/invitation/{secret}", welcome::show_invitation),
        post("/invitation/{secret}", welcome::accept_invitation),
    ]
}

fn after_login() -> Vec<Route> {
    vec![
        get("/", home::show),
        post("/logout", login::log_out),
        // Records
        get("/{collection}", list::show),
        post("/{collection}", bulk::apply),
        get("/export/{collection}", export::send),
        get("/new/{collection}", new_record::show),
        post("/new/{collection}", new_record::create),
        get("/{collection}/{name}", record::show),
        post("/{collection}/{name}", record::save),
        get("/domains/{name}/usage", record::show_usage),
        // A user
        post("/users/{name}/rename", record::rename),
        get("/users/{name}/mail", mail::show),
        post("/users/{name}/mail", mail::save_vacation),
        post("/users/{name}/forward", mail::save_forward),
        get("/users/{name}/files", files::show),
        post("/users/{name}/files", files::save),
        get("/users/{name}/history", history::show_of_user),
        get("/users/{name}/security", security::show),
        post("/users/{name}/password", security::changes::set_password),
        post("/users/{name}/app-passwords", security::changes::add_app_password),
        post("/users/{name}/app-passwords/delete", security::changes::delete_app_password),
        post("/users/{name}/tokens", security::changes::add_token),
        post("/users/{name}/tokens/delete", security::changes::delete_token),
        post("/users/{name}/sessions/end", security::changes::end_sessions),
        get("/users/{name}/totp", second_factor::show),
        post("/users/{name}/totp", second_factor::enable),
        post("/users/{name}/totp/disable", security::changes::disable_totp),
        // The history
        get("/history", history::show),
        post("/history/{id}/undo", history::undo),
        // The server
        get("/online", online::show),
        post("/online/kick", online::kick),
        get("/bans", bans::show),
        post("/bans", bans::add),
        post("/bans/delete", bans::delete),
        get("/status", status::show),
        get("/check", tasks::show_check),
        post("/check", tasks::start_check),
        get("/import", tasks::show_import),
        post("/import", tasks::start_import),
        get("/tasks/{id}", tasks::show),
        post("/tasks/{id}/confirm", tasks::confirm_import),
        get("/tree", tree::show),
        post("/tree", tree::change),
    ]
}

fn router_of(routes: Vec<Route>) -> Router {
    routes.into_iter().fold(Router::new(), |router, (path, methods)| router.route(path, methods))
}

pub fn router(site: Arc<Site>) -> Router {
    let not_found = async || Refused(no_such_page());
    router_of(after_login())
        .fallback(not_found)
        .method_not_allowed_fallback(not_found)
        .layer(from_fn(visit::require_login))
        .merge(router_of(for_anyone()))
        .layer(from_fn_with_state(site, visitor::receive))
}
