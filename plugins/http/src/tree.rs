//! The resources for the tree.

use http::{
    Method,
    header::{ETAG, IF_MATCH, IF_NONE_MATCH},
};
use rosterd_plugin::{
    Declined, Error, Node, Outcome, Path, Pattern, Result, Step, Write, json, parse_counter,
};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{
    request::Request,
    response::{Reply, Response, array, quoted},
    tree_access::Tree,
};

/// Reads the JSON Pointer at the end of a URL, which follows the resource's name and a slash.
///
/// In `/files/a%2Fb`, the `%2F` is a slash inside a name. But a client that is generated from
/// `openapi.yaml` escapes every slash in its one path parameter, and sends `/users%2Fjohn`. So where
/// no plain slash separates the names, `%2F` does, and one at the start is the pointer's own first slash.
pub fn path(names: &str) -> Result<Path> {
    let names = names.replace("%2f", "%2F");
    let pointer = if names.contains('/') {
        format!("/{}", names.replace("%2F", "~1"))
    } else {
        format!("/{}", names.strip_prefix("%2F").unwrap_or(&names).replace("%2F", "/"))
    };
    Path::parse(Vec::from_iter(percent_encoding::percent_decode_str(&pointer)))
}

pub fn absent(path: &Path) -> Response {
    Response::problem(404, &format!("{path} is absent"))
}

fn etag(node: &Node) -> String {
    let digest = Sha256::digest(json::to_string(node));
    format!("\"{:032x}\"", digest.first_chunk().map_or(0, |half| u128::from_be_bytes(*half)))
}

/// Whether an `If-Match` or `If-None-Match` header names `etag`.
fn header_matches(header: &str, etag: &str) -> bool {
    header.split(',').any(|listed| ["*", etag].contains(&listed.trim()))
}

pub async fn get(tree: &Tree, path: &Path, request: &Request) -> Reply {
    let Some(node) = tree.get(path).await? else { return Ok(absent(path)) };
    let etag = etag(&node);
    let known = request.header(IF_NONE_MATCH).is_some_and(|header| header_matches(&header, &etag));
    Ok(if known { Response::empty(304) } else { Response::json(&node) }.with(ETAG, etag))
}

/// `PUT` or `DELETE`. The store checks the condition again as it commits.
pub async fn write(tree: &Tree, path: Path, request: &Request) -> Reply {
    let changed = || Response::problem(412, &format!("{path} is not as the condition says"));
    let mut write = match request.header(IF_NONE_MATCH).as_deref() {
        None => Write::new(),
        Some("*") => Write::new().if_absent(path.clone()),
        Some(_) => return Err(Error::invalid("a write takes only If-None-Match: *").into()),
    };
    match request.header(IF_MATCH).as_deref() {
        None => {}
        Some("*") => write = write.if_present(path.clone()),
        Some(header) => match tree.get(&path).await? {
            Some(node) if header_matches(header, &etag(&node)) => {
                write = write.if_node(path.clone(), node)
            }
            _ => return Ok(changed()),
        },
    }
    let deletes = request.head.method == Method::DELETE;
    let step = if deletes { Step::Delete } else { Step::Replace(request.json_for(&path)?) };
    let write = write.typed(path.clone(), step);
    Ok(match tree.write(&write).await?.number() {
        None => changed(),
        Some(0) if deletes => absent(&path),
        Some(item @ 1..) if !deletes => {
            Response::object(201, [("item", quoted(&item.to_string()))])
        }
        Some(_) => Response::empty(204),
    })
}

/// Changes a counter by the number in the body. `step` is an add or a take.
pub async fn count(tree: &Tree, path: Path, step: fn(i64) -> Step, request: &Request) -> Reply {
    let body = request.json()?;
    // An empty counter is 0, but an empty amount is a mistake.
    let amount = match body.value() {
        Some(b"") | None => return Err(Error::invalid("the body: expected a whole number").into()),
        Some(value) => parse_counter(value).map_err(|error| error.at("the body"))?,
    };
    let outcome = tree.write(&Write::new().step(path.clone(), step(amount))).await?;
    if outcome == Outcome::Declined(Declined::Absent) {
        return Ok(absent(&Path::new(path.names().take(2))?));
    }
    Ok(match outcome.number() {
        Some(number) => Response::json(&number.into()),
        None => Response::problem(409, &format!("{path} holds too little")),
    })
}

pub async fn list(tree: &Tree, path: &Path, request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        after: Option<String>,
        limit: Option<std::num::NonZeroUsize>,
    }
    let Query { after, limit } = request.query()?;
    let after = after.unwrap_or_default();
    let limit = limit.map_or(1000, Into::into);
    let Some(names) = tree.list(path, &after, limit).await? else {
        return Ok(absent(path));
    };
    Ok(Response::object(200, [("names", array(names.iter().map(String::as_str)))]))
}

pub async fn sum(tree: &Tree, pattern: &Pattern, request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        by: Option<std::num::NonZeroUsize>,
    }
    let Query { by: Some(by) } = request.query()? else {
        return Ok(Response::json(&tree.sum(pattern).await?.into()));
    };
    let totals = tree.sum_by(pattern, by.get()).await?;
    Ok(Response::object(
        200,
        totals.iter().map(|(name, total)| (name.as_str(), quoted(&total.to_string()))),
    ))
}

pub async fn find(tree: &Tree, pattern: &Pattern, request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        value: Option<String>,
        after: Option<String>,
    }
    let Query { value, after } = request.query()?;
    // An empty value is one to look for, and must not match every path.
    let value = if request.has_parameter("value") { Some(value.unwrap_or_default()) } else { None };
    let after = after.map(Path::parse).transpose()?;
    let page = tree.find(pattern, value, after).await?;
    let mut fields = vec![("paths", array(page.matches.iter().map(|found| found.path.as_str())))];
    fields.extend(page.next.map(|next| ("next", quoted(next.as_str()))));
    Ok(Response::object(200, fields))
}
