//! Links in the C example, whose calls the frozen `backend/1` table is filled with.

fn main() {
    cc::Build::new()
        .file("../../examples/c-backend/clog.c")
        .include("../../core/abi/include")
        .compile("clog");
}
