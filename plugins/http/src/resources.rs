//! Turns a REST call into one of the host's `admin` requests, and the host's reply into the response.
//!
//! The request is one JSON object. Its keys come from the route's path, from the query of a `GET`, and
//! from the body of any other method. For example, `POST /v1/users/amy/tokens` with the body
//! `{"label": "billing"}` is the request `add-token` with `{"user": "amy", "label": "billing"}`. The
//! host refuses a key that it does not know, and checks the caller's reach.

use std::collections::BTreeMap;

use http::{Method, header::CACHE_CONTROL};
use percent_encoding::percent_decode_str;
use rosterd_plugin::{
    Error, Path,
    admin::{Admin, Failure},
};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    request::{Request, json_for},
    response::{Reply, Response},
    routes::Captures,
};

/// How a route is passed on.
pub struct Resource {
    /// The name of the `admin` request.
    pub request: &'static str,
    /// The status of a success that has a reply. One that has none is 204.
    status: u16,
    /// A key that the route itself gives.
    flag: Option<(&'static str, bool)>,
    /// The request takes a list of `names`, and the route has one `{name}`.
    is_for_one_name: bool,
}

impl Resource {
    pub const fn new(request: &'static str) -> Self {
        Self { request, status: 200, flag: None, is_for_one_name: false }
    }

    pub const fn creates(self) -> Self {
        Self { status: 201, ..self }
    }

    pub const fn starts_task(self) -> Self {
        Self { status: 202, ..self }
    }

    pub const fn with(self, key: &'static str, value: bool) -> Self {
        Self { flag: Some((key, value)), ..self }
    }

    pub const fn for_one_name(self) -> Self {
        Self { is_for_one_name: true, ..self }
    }

    pub async fn answer(&self, admin: &Admin, captures: Captures<'_>, request: &Request) -> Reply {
        let arguments = self.arguments(captures, request)?;
        let json = serde_json::to_string(&arguments.0).map_err(Error::invalid)?;
        refuse_stored_nulls(&json)?;
        let reply = admin.call_with_json(self.request, &json).await?;
        if reply == "null" {
            return Ok(Response::empty(204));
        }
        let response = Response::new(self.status, "application/json", reply + "\n");
        // Some replies hold a secret that is shown once.
        Ok(response.with(CACHE_CONTROL, "no-store".into()))
    }

    fn arguments(&self, captures: Captures, request: &Request) -> Result<Arguments, Failure> {
        let mut arguments = if matches!(request.head.method, Method::GET | Method::HEAD) {
            Arguments::of_query(request)?
        } else {
            Arguments::of_body(request)?
        };
        for (key, encoded) in captures {
            let text = percent_decode_str(encoded).decode_utf8();
            let text = text.map_err(|_| invalid(key, "is not UTF-8"))?;
            if self.is_for_one_name && key == "name" {
                arguments.add("names", [text])?;
            } else {
                arguments.add(key, text)?;
            }
        }
        if let Some((key, value)) = self.flag {
            arguments.add(key, value)?;
        }
        Ok(arguments)
    }
}

fn invalid(key: &str, reason: &str) -> Failure {
    Failure::from(Error::invalid(format!("`{key}` {reason}"))).in_field(key)
}

/// The keys of a request. Their values stay as they were typed, so that a number loses no digit.
#[derive(Default)]
struct Arguments(BTreeMap<String, Box<RawValue>>);

impl Arguments {
    /// An empty parameter reads as none.
    fn of_query(request: &Request) -> Result<Self, Failure> {
        let mut arguments = Self::default();
        for (key, value) in request.parameters().filter(|(_, value)| !value.is_empty()) {
            if key == "limit" {
                let limit: std::num::NonZeroUsize =
                    value.parse().map_err(|_| invalid(&key, "must be a number from 1 up"))?;
                arguments.add(&key, limit)?;
            } else {
                arguments.add(&key, value)?;
            }
        }
        Ok(arguments)
    }

    fn of_body(request: &Request) -> Result<Self, Failure> {
        if let Some((key, _)) = request.parameters().next() {
            return Err(invalid(&key, "is in the query, but this route takes a JSON body"));
        }
        if request.content().trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let keys = serde_json::from_slice(request.content());
        Ok(Self(keys.map_err(|error| Error::invalid(error).at("the body is no JSON object"))?))
    }

    fn add(&mut self, key: &str, value: impl Serialize) -> Result<(), Failure> {
        match self.0.insert(key.into(), to_raw_value(&value).map_err(Error::invalid)?) {
            None => Ok(()),
            Some(_) => Err(invalid(key, "is given twice, or is given by the URL already")),
        }
    }
}

/// The parts of `create` and `edit` that are stored.
#[derive(Deserialize)]
struct Stored<'a> {
    collection: String,
    name: String,
    #[serde(borrow)]
    fields: Option<&'a RawValue>,
    #[serde(borrow, default)]
    changes: Vec<Change<'a>>,
}

#[derive(Deserialize)]
struct Change<'a> {
    field: String,
    #[serde(borrow)]
    new: Option<&'a RawValue>,
}

/// Applies the rule of `PUT /v1/tree` to a record's fields: `null` is never stored as a word.
fn refuse_stored_nulls(request: &str) -> Result<(), Failure> {
    // Any other request stores no fields, and the host says what is wrong with a malformed one.
    let Ok(stored) = serde_json::from_str::<Stored>(request) else { return Ok(()) };
    let Ok(record) = Path::new([&stored.collection, &stored.name]) else { return Ok(()) };
    if let Some(fields) = stored.fields {
        let checked = json_for(&record, fields.get().as_bytes());
        checked.map_err(|error| Failure::from(error.at("fields")).in_field("fields"))?;
    }
    for Change { field, new } in stored.changes {
        let Some(new) = new else { continue };
        let path = Path::parse(format!("{record}/{field}"));
        let checked = path.and_then(|path| json_for(&path, new.get().as_bytes()));
        checked.map_err(|error| Failure::from(error).in_field(&field))?;
    }
    Ok(())
}
