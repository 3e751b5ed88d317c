//! The style sheet, the script and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    response::IntoResponse,
};
use sha2::{Digest, Sha256};

use crate::{collection::no_such_page, visit::Reply};

const FILES: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", include_str!("../../assets/style.css")),
    ("script.js", "text/javascript; charset=utf-8", include_str!("../../assets/script.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

/// The URL changes with the content, so a browser can keep the file.
pub fn url(file: &str) -> String {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let all = FILES.map(|(_, _, content)| content).concat();
        hex::encode(&Sha256::digest(all)[..4])
    });
    format!("/assets/{file}?v={}", *VERSION)
}

pub async fn send(Path(file): Path<String>) -> Reply {
    let (_, kind, content) =
        FILES.into_iter().find(|(name, _, _)| *name == file).ok_or_else(no_such_page)?;
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=86400")], content).into_response())
}
