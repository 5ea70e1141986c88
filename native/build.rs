//! Links the gslib benchmark, and nothing else, with the installation that `GSLIB_DIR` names.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(has_gslib)");
    println!("cargo::rerun-if-env-changed=GSLIB_DIR");
    if let Ok(directory) = std::env::var("GSLIB_DIR") {
        println!("cargo::rustc-cfg=has_gslib");
        println!("cargo::rustc-link-arg-benches={directory}/lib/libgs.a");
    }
}
