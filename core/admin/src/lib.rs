//! The requests of operators, admins and users, each kept within the caller's reach.
