//! What was asked and seen: jobs, meshes and traffic files.
