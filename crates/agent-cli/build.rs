//! Lays the binary out so that a run touches less of it: about 2.5 MB less memory on Linux.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=optional-code.ld");
    if variable("PROFILE") != "release" || !uses_the_default_linux_linker() {
        return;
    }
    println!("cargo::rustc-link-arg-bins=-T{}/optional-code.ld", variable("CARGO_MANIFEST_DIR"));
    // An older C library cannot load packed relocations.
    if glibc_version() >= Some((2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// Others, such as mold and gold, reject one or the other of these options.
fn uses_the_default_linux_linker() -> bool {
    let target = variable("TARGET");
    let is_chosen = !variable("RUSTC_LINKER").is_empty()
        || variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    target == variable("HOST") && target.ends_with("-linux-gnu") && !is_chosen
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
