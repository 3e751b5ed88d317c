//! Running a server: watching it, reloading it, its package, and its limits.

mod limits;
mod packaging;
mod reload;
mod status;

const RESP: &str = "{name: resp, listen: 'unix:a.sock'}";
