//! Known fields: what each holds and what it means to rosterd.
//!
//! Any field can be stored on any record. One that is declared is also checked when it is written,
//! listed by `rosterd fields`, and treated as its declaration says.

mod attribute;
mod built_in;
mod defaults;
mod field;
mod file_names;
mod index;
mod schema;
mod values;

pub use built_in::{
    ADMIN_MAY_ENABLE, ALL_DOMAINS, APP_PASSWORDS, BANS, CREDENTIALS_USED, DECLARATIONS, EMAIL,
    ENTRY_UUID, IDENTITY, INVITATION, KICKED, LDAP_READERS, MANAGES, PUBLIC_KEYS, SECRET_NAME,
    TOKENS, TOTP,
};
pub use field::{Field, LoginRole, Role, Type};
pub use file_names::{RESERVED_FILE_PREFIX, is_file_name};
pub use index::Index;
pub use schema::{Known, Place, Schema};
pub use values::{Right, parse_date, parse_network, parse_size, parse_thousandths};
