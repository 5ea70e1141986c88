//! Plans on MPI: a library, and the program behind halocast run.
