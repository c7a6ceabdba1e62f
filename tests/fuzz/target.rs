//! The fuzz target for the reader that it is built under the name of.
#![no_main]

mod readers;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = readers::read(env!("CARGO_BIN_NAME"), bytes);
});
