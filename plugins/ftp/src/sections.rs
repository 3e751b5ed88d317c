//! Sections: the named folders in `/config/ftp/sections`.

use std::collections::BTreeMap;

use rosterd_plugin::{Error, Host};
use serde::Deserialize;

use crate::{place::Place, refusal::Result};

/// The section of whatever is in no other.
pub const GLOBAL: &str = "global";

#[derive(Deserialize)]
struct Live {
    #[serde(default)]
    sections: BTreeMap<String, String>,
}

pub struct Sections(Vec<(String, Place)>);

impl Sections {
    pub async fn read(host: Host) -> Result<Self> {
        let section = |(name, folder): (String, String)| match Place::default().descend(&folder) {
            Ok(folder) => Ok((name, folder)),
            Err(why) => Err(Error::invalid(format!("/config/ftp/sections: {name}: {why}"))),
        };
        let live: Live = host.settings().await?;
        Ok(Self(live.sections.into_iter().map(section).collect::<Result<_, _>>()?))
    }

    /// The innermost section that holds `place`.
    pub fn of(&self, place: &Place) -> &str {
        let holders = self.0.iter().filter_map(|(name, top)| Some((place.below(top)?.len(), name)));
        holders.min().map_or(GLOBAL, |(_, name)| name)
    }

    /// Whether a section's folder is `place` or lies in it.
    pub fn any_within(&self, place: &Place) -> bool {
        self.0.iter().any(|(_, top)| top.below(place).is_some())
    }
}
