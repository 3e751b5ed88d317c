//! Plugins for the end-to-end tests, in one library that a test links to under each name.

mod feature;
mod malformed;
mod panicky;
