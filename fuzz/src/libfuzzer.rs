//! The calls to and from libFuzzer.

use std::ffi::{CString, c_char, c_int};
use std::process::ExitCode;
use std::sync::OnceLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

use crate::{Bench, Target, findings, mutate, tally};

static CHOSEN: OnceLock<(&Target, Bench)> = OnceLock::new();

type Callback = unsafe extern "C" fn(*const u8, usize) -> c_int;

unsafe extern "C" {
    fn LLVMFuzzerTestOneInput(bytes: *const u8, length: usize) -> c_int;
    fn LLVMFuzzerRunDriver(argc: *mut c_int, argv: *mut *mut *mut c_char, run: Callback) -> c_int;
}

/// Runs libFuzzer's loop on this thread.
pub fn drive(target: &'static Target, bench: Bench, flags: Vec<String>) -> ExitCode {
    CHOSEN.get_or_init(|| (target, bench));
    let words = [target.name.to_owned()].into_iter().chain(flags);
    let mut words: Vec<_> = words.map(|word| CString::new(word).unwrap().into_raw()).collect();
    let (mut count, mut list) = (words.len() as c_int, words.as_mut_ptr());
    // SAFETY: `list` holds `count` C strings, which are never freed.
    let status = unsafe { LLVMFuzzerRunDriver(&mut count, &mut list, LLVMFuzzerTestOneInput) };
    ExitCode::from(status as u8)
}

fuzz_target!(init: findings::note_panics(), |input: &[u8]| {
    let (target, bench) = CHOSEN.get().unwrap();
    tally::count_execution();
    findings::watch(input, || {
        let free = bench.job.budget().available();
        (target.run)(input, bench);
        assert_eq!(bench.job.budget().available(), free, "a reservation was not given back");
    });
});

fuzz_mutator!(|bytes: &mut [u8], length: usize, most: usize, seed: u32| {
    match mutate::by_token(&bytes[..length], CHOSEN.get().unwrap().0.words, seed) {
        Some(mutant) if mutant.len() <= most => {
            bytes[..mutant.len()].copy_from_slice(&mutant);
            mutant.len()
        }
        _ => fuzzer_mutate(bytes, length, most),
    }
});
