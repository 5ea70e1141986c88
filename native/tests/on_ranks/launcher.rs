//! Starts a program under `mpiexec`, or under the command in `HALOCAST_TEST_LAUNCHER`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

/// Returns what the ranks printed. Only they see the `NAME=VALUE` settings.
pub fn launch(ranks: u32, settings: &[String], program: PathBuf, arguments: &[&str]) -> String {
    static ONE_LAUNCH_AT_A_TIME: Mutex<()> = Mutex::new(());
    let turn = ONE_LAUNCH_AT_A_TIME.lock();
    let launcher = std::env::var("HALOCAST_TEST_LAUNCHER").unwrap_or("mpiexec".into());
    let words = shlex::split(&launcher).unwrap();
    let output = Command::new(&words[0])
        .args(&words[1..])
        .args(["-n", &ranks.to_string()])
        .arg("env")
        .args(settings)
        .arg(program)
        .args(arguments)
        .envs([
            ("MPIEXEC_TIMEOUT", "600"),
            ("RAYON_NUM_THREADS", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
            ("OMPI_MCA_mpi_yield_when_idle", "1"),
            ("OMPI_MCA_hwloc_base_binding_policy", "none"),
            ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
            ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ])
        .output()
        .expect("these tests need mpiexec");
    drop(turn);
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}{stderr}");
    eprint!("{stderr}");
    stdout.into_owned()
}
