//! Builds `stand_in.cpp`, which takes the place of CUDA for the processes that are told to load it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

const SOURCE: &str = include_str!("stand_in.cpp");

/// The settings that make a process use it. `aware` makes its MPI pass for CUDA-aware.
pub fn settings(aware: bool) -> Vec<String> {
    static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();
    let directory = DIRECTORY.get_or_init(build).display();
    let others = std::env::var("LD_LIBRARY_PATH").map_or(String::new(), |list| format!(":{list}"));
    let mut settings = vec![
        format!("STAND_IN_DIRECTORY={directory}"),
        format!("LD_LIBRARY_PATH={directory}{others}"),
    ];
    if aware {
        settings.push("STAND_IN_AWARE_MPI=1".into());
        settings.push(format!("LD_PRELOAD={directory}/libcuda.so"));
    }
    settings
}

fn build() -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(env!("CARGO_CRATE_NAME"));
    std::fs::create_dir_all(&directory).unwrap();
    std::fs::write(directory.join("stand_in.cpp"), SOURCE).unwrap();
    let mut compiler = Command::new(option_env!("MPICC").unwrap_or("mpicc"));
    let options = "-std=c++17 -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX -shared -fPIC stand_in.cpp \
                   -o libcuda.so -lstdc++ -ldl";
    compiler.args(options.split(' ')).current_dir(&directory);
    assert!(compiler.status().unwrap().success());
    for name in ["libnvrtc.so", "libnccl.so.2"] {
        if !directory.join(name).exists() {
            std::os::unix::fs::symlink("libcuda.so", directory.join(name)).unwrap();
        }
    }
    directory
}
