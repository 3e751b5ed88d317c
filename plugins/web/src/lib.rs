//! Web pages for operators, admins and users.
