//! Whether MPI can read and write a GPU's memory. One that cannot would crash on the first message.

use std::ffi::c_int;

use libloading::os::unix::Library;

use super::CudaError;
use crate::{Error, mpi};

/// Asks the MPI library, which must be running.
pub fn require_aware_mpi() -> Result<(), Error> {
    let is_set = |name: &str| std::env::var(name).is_ok_and(|value| value.trim() == "1");
    let verdict = judge(&mpi::library_version()?, query, is_set);
    Ok(verdict.map_err(CudaError::UnawareMpi)?)
}

/// The answer of Open MPI, of MPICH from 4.0 and of MVAPICH. Other libraries lack the function.
fn query() -> Option<bool> {
    let process = Library::this();
    // SAFETY: every library that has the function declares it like this.
    unsafe {
        let query = process.get::<unsafe extern "C" fn() -> c_int>("MPIX_Query_cuda_support");
        Some(query.ok()?() == 1)
    }
}

fn judge(
    library: &str,
    query: impl FnOnce() -> Option<bool>,
    is_set: impl Fn(&str) -> bool,
) -> Result<(), &'static str> {
    let (aware, otherwise) = match library.to_uppercase().contains("CRAY MPICH") {
        // With the variable set and no GPU transport linked, MPI_Init has already ended the job.
        true => (
            is_set("MPICH_GPU_SUPPORT_ENABLED"),
            "Cray MPICH needs MPICH_GPU_SUPPORT_ENABLED=1, and a craype-accel module when linking",
        ),
        false => match query() {
            Some(aware) => (aware, "MPIX_Query_cuda_support returns 0"),
            None => (
                is_set("HALOCAST_CUDA_AWARE_MPI"),
                "it has no MPIX_Query_cuda_support (if you know better, set HALOCAST_CUDA_AWARE_MPI=1)",
            ),
        },
    };
    aware.then_some(()).ok_or(otherwise)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_librarys_own_word_or_the_users_counts() {
        const CRAY: &str = "MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)";
        let (cray_switch, own_switch) = ("MPICH_GPU_SUPPORT_ENABLED", "HALOCAST_CUDA_AWARE_MPI");
        for (library, answer, set, refusal) in [
            ("Open MPI v5.0.7", Some(true), "", None),
            ("Open MPI v4.1.4", Some(false), own_switch, Some("returns 0")),
            ("MPICH 4.0.2", Some(false), cray_switch, Some("returns 0")),
            (CRAY, None, cray_switch, None),
            (CRAY, Some(true), own_switch, Some(cray_switch)),
            ("Intel(R) MPI Library", None, cray_switch, Some(own_switch)),
            ("Intel(R) MPI Library", None, own_switch, None),
        ] {
            match (judge(library, || answer, |name| name == set), refusal) {
                (Ok(()), None) => {}
                (Err(reason), Some(words)) if reason.contains(words) => {}
                (verdict, _) => panic!("{library} with {set}: {verdict:?}"),
            }
        }
    }
}
