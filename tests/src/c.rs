//! Compiling C against what rosterd ships.

use std::path::PathBuf;

use crate::{Site, built, root, run};

impl Site {
    /// Compiles a file of the repository, with every warning an error.
    pub fn compile(&self, source: &str, output: &str, flags: &str) -> PathBuf {
        let flags = format!("{flags} -o {output} -Wall -Wextra -Wconversion -Werror");
        run(self.program("cc", &[]).arg(root().join(source)).args(flags.split_whitespace()), b"")
            .ok();
        self.path(output)
    }

    /// Installs the C API below the site, and compiles a program with what pkg-config says.
    pub fn compile_with_api(&self, source: &str, flags: &str) -> PathBuf {
        self.write(
            "include/rosterd.h",
            std::fs::read(root().join("core/capi/include/rosterd.h")).unwrap(),
        );
        let pc = self.write(
            "lib/pkgconfig/rosterd.pc",
            std::fs::read(root().join("core/capi/rosterd.pc")).unwrap(),
        );
        drop(std::os::unix::fs::symlink(built("librosterd.so"), self.path("lib/librosterd.so")));
        let api = run(self.program("pkg-config", &["--cflags", "--libs"]).arg(pc), b"").ok();
        self.compile(
            source,
            "program",
            &format!("{flags} {api} -pthread -Wl,-rpath,{}", self.path("lib").display()),
        )
    }
}
