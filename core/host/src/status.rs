//! What a server tells operators: `/status` for the command, `/metrics` and `/healthz`.

use std::{
    collections::BTreeMap,
    io::{self, Read, Write},
    path::PathBuf,
    time::Duration,
};

use hyper::{
    Request, Response, StatusCode, body::Incoming, header::CONTENT_TYPE, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use rosterd_plugin::{Error, Result};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{mpsc, oneshot},
    task::JoinSet,
};

use crate::{
    Config,
    config::Address,
    metrics,
    running::Running,
    socket::{Socket, Stream},
};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REQUEST: usize = 8192;
const MAX_CLIENTS: usize = 64;

/// Asks the server's main loop for its status.
type StatusRequests = mpsc::Sender<oneshot::Sender<Value>>;

fn control_socket(config: &Config) -> PathBuf {
    config.state_dir.join("control.sock")
}

pub fn gather(running: &Running) -> Value {
    let mounts = running.store.status();
    let (logins, hash) = running.accounts.status();
    let stages = mounts
        .iter()
        .flat_map(|mount| mount.stages.iter().map(|stage| (mount.mount.as_str(), stage)));
    let stages = stages.chain([("", &hash)]).map(|(mount, stage)| {
        let mut stage = json!(stage);
        stage["mount"] = mount.into();
        stage
    });
    let listeners = running.entries.iter().filter_map(|entry| {
        let listening = entry.listening.as_ref()?;
        let feature = &entry.started.feature;
        let free_slots = listening.free_slots.available_permits();
        Some(json!({
            "plugin": feature.name,
            "listen": listening.address.to_string(),
            "connections": feature.max_connections() as usize - free_slots,
        }))
    });
    let (events, vetoes) = running.accounts.events().status();
    let logins = logins.iter().map(|(outcome, count)| json!({"outcome": outcome, "count": count}));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "healthy": mounts.iter().all(|mount| mount.available),
        "writable": mounts.iter().all(|mount| mount.writable),
        "stages": Vec::from_iter(stages),
        "mounts": mounts,
        "listeners": Vec::from_iter(listeners),
        "logins": Vec::from_iter(logins),
        "bans": running.accounts.ban_counts(),
        "events": events,
        "vetoes": vetoes,
        "jobs": jobs(running),
        "leases": leases(running),
    })
}

/// A row for each plugin that is a task or has a job running.
fn jobs(running: &Running) -> Vec<Value> {
    let mut by_plugin = BTreeMap::new();
    for entry in &running.entries {
        let threads = entry.started.host.background().jobs.threads();
        if threads > 0 || entry.listening.is_none() {
            *by_plugin.entry(&entry.started.feature.name).or_insert(0) += threads;
        }
    }
    let row = |(plugin, threads)| json!({"plugin": plugin, "threads": threads});
    by_plugin.into_iter().map(row).collect()
}

fn leases(running: &Running) -> Vec<Value> {
    let mut by_name = BTreeMap::new();
    for entry in &running.entries {
        for (lease, is_held) in entry.started.host.background().leases.status() {
            *by_name.entry((&entry.started.feature.name, lease)).or_insert(false) |= is_held;
        }
    }
    let row = |((plugin, lease), held)| json!({"plugin": plugin, "lease": lease, "held": held});
    by_name.into_iter().map(row).collect()
}

/// Listens on the control socket and the `metrics` address, until the result is dropped.
pub fn serve(config: &Config, ask: &StatusRequests) -> Result<JoinSet<()>> {
    let mut listeners = JoinSet::new();
    for address in [Address::Unix(control_socket(config))].iter().chain(&config.metrics) {
        listeners.spawn(accept(Socket::bind(address)?, ask.clone()));
    }
    Ok(listeners)
}

async fn accept(socket: Socket, ask: StatusRequests) {
    let mut clients = JoinSet::new();
    loop {
        while clients.try_join_next().is_some() {}
        if clients.len() >= MAX_CLIENTS {
            clients.join_next().await;
        }
        match socket.accept().await {
            Ok(Stream::Unix(stream)) => drop(clients.spawn(serve_client(stream, ask.clone()))),
            Ok(Stream::Tcp(stream, _)) => drop(clients.spawn(serve_client(stream, ask.clone()))),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

/// Answers one request, so that no client keeps one of the few places.
async fn serve_client(stream: impl AsyncRead + AsyncWrite + Unpin, ask: StatusRequests) {
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(stream), service_fn(|request| answer(request, &ask)));
    drop(tokio::time::timeout(TIMEOUT, connection).await);
}

async fn answer(request: Request<Incoming>, ask: &StatusRequests) -> io::Result<Response<String>> {
    let (reply, status) = oneshot::channel();
    drop(ask.send(reply).await);
    let status = status.await.map_err(io::Error::other)?;
    let (code, body) = match request.uri().path() {
        "/metrics" => (StatusCode::OK, metrics::text(&status)),
        "/healthz" if status["healthy"] == true => (StatusCode::OK, "ok\n".into()),
        "/healthz" => (StatusCode::SERVICE_UNAVAILABLE, "a store is unavailable\n".into()),
        "/status" => (StatusCode::OK, status.to_string()),
        _ => (StatusCode::NOT_FOUND, "try /metrics or /healthz\n".into()),
    };
    let response =
        Response::builder().status(code).header(CONTENT_TYPE, "text/plain; version=0.0.4");
    response.body(body).map_err(io::Error::other)
}

/// The status of the server that runs on a configuration.
pub fn ask_status(config: &Config) -> Result<Value> {
    let socket = control_socket(config);
    let ask = || -> io::Result<Value> {
        let mut stream = std::os::unix::net::UnixStream::connect(&socket)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(b"GET /status HTTP/1.1\r\n\r\n")?;
        let mut response = String::new();
        stream.read_to_string(&mut response)?;
        let (_head, body) = response.split_once("\r\n\r\n").unwrap_or_default();
        Ok(serde_json::from_str(body)?)
    };
    ask().map_err(|error| {
        Error::from(error).at(format_args!("no server answers on {}", socket.display()))
    })
}
