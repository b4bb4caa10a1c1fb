//! Keeps a statically linked glibc away from name service modules.

/// Limits look-ups to the sources built into libc. Call it before any thread starts.
///
/// Static glibc crashes when it loads a module that `nsswitch.conf` names, such as `systemd`.
pub fn use_built_in_sources() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        for (database, sources) in [
            (c"passwd", c"files"),
            (c"group", c"files"),
            (c"initgroups", c"files"),
            (c"hosts", c"files dns"),
        ] {
            // SAFETY: both arguments are C strings that live for the whole program.
            unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
        }
    }
}
