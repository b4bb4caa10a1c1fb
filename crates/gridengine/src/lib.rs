//! Grid Engine's commands and job environment.
