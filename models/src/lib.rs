//! What it is sent over: machines, fabrics and their files.
