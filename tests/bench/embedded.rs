//! A cached `get` inside the process: from C, and from a plugin in Rust.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
};

use rosterd_tests::{Site, run};

use crate::measure::{Unit, compare, time};

pub fn cached_get() {
    let (site, path) = (Site::default(), "/users/john@example.org/home");
    site.ok(&["set", path, "/srv/mail/example.org/john"]);
    site.install_probe("probe");
    let server = site.serve_config(
        "a",
        "plugin_dirs: [plugins]\nplugins: [{name: probe, listen: 'unix:a.sock'}]",
    );
    let program = site.compile_with_api("tests/bench/calls.c", "-O2");
    let from_c = || {
        run(&mut site.program(&program, &[&site.store, "get", path, "1000000"]), b"")
            .ok()
            .parse()
            .unwrap()
    };
    let mut plugin = BufReader::new(UnixStream::connect(&server.socket).unwrap());
    // Milliseconds for a million calls are nanoseconds for one.
    let from_rust = || {
        time(|| {
            writeln!(plugin.get_mut(), "repeat {path} 1000000").unwrap();
            assert_eq!((&mut plugin).lines().next().unwrap().unwrap(), "> 26000000");
        })
    };
    compare(
        "cached `rosterd_get` from C",
        "`Host::peek` from a Rust plugin",
        "≤ 3",
        Unit::Nanoseconds,
        from_c,
        from_rust,
    );
}
