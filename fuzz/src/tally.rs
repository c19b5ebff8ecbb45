//! Counts executions and CPU time across runs, ends a run when its time is used, and finds hangs.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// One input may take this many ticks of a second. A suspended process does not tick.
const PATIENCE: u32 = 60;

static EXECUTIONS: AtomicU64 = AtomicU64::new(0);

pub fn count_execution() {
    EXECUTIONS.fetch_add(1, Relaxed);
}

/// Adds to the totals in the file at `path` until its CPU time reaches `seconds`.
pub fn watch(path: PathBuf, seconds: u64) {
    let before = fs::read_to_string(&path).unwrap_or_default();
    let mut before = before.split(' ').filter_map(|word| word.parse::<u64>().ok());
    let [executions_before, seconds_before] = [(); 2].map(|()| before.next().unwrap_or(0));
    std::thread::spawn(move || {
        let (mut last, mut idle_ticks) = (0, 0);
        loop {
            std::thread::sleep(Duration::from_secs(1));
            let now = EXECUTIONS.load(Relaxed);
            let (executions, used) = (executions_before + now, seconds_before + cpu_seconds());
            fs::write(&path, format!("{executions} executions in {used} s of CPU time\n")).unwrap();
            (last, idle_ticks) = (now, if now == last { idle_ticks + 1 } else { 0 });
            if idle_ticks == PATIENCE {
                // libFuzzer saves the input in hand.
                eprintln!("one input has taken {PATIENCE} s");
                std::process::abort();
            }
            if used >= seconds {
                // SAFETY: it takes no pointer. libFuzzer answers by ending after the input in hand.
                unsafe { libc::raise(libc::SIGUSR1) };
            }
        }
    });
}

/// The user and system time of this process.
fn cpu_seconds() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as u64
}
