//! Runs portable kernels compiled for the widest vectors that the processor has.
//!
//! The kernels are plain Rust, which never fuses or reorders float operations, so every level
//! gives the same bits.

/// Work whose `run`, and everything hot below it, is marked `#[inline(always)]`.
pub trait Kernel {
    fn run(self);
}

/// An instruction set that this processor is known to have.
#[derive(Debug, Clone, Copy)]
pub struct Simd(Level);

#[derive(Debug, Clone, Copy)]
enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Simd {
    /// The instruction sets of this processor, narrowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            Some(Level::Portable),
            #[cfg(target_arch = "x86_64")]
            is_x86_feature_detected!("avx2").then_some(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            is_x86_feature_detected!("avx512f").then_some(Level::Avx512),
        ];
        levels.into_iter().flatten().map(Self)
    }

    pub fn widest() -> Self {
        Self::available().last().unwrap_or(Self(Level::Portable))
    }

    /// The bits in a vector.
    pub fn bits(self) -> u64 {
        match self.0 {
            Level::Portable => 128,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => 256,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => 512,
        }
    }

    #[allow(unsafe_code)]
    pub fn run(self, kernel: impl Kernel) {
        match self.0 {
            Level::Portable => kernel.run(),
            // SAFETY: only `available` makes this level, after detecting AVX2.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { run_avx2(kernel) },
            // SAFETY: only `available` makes this level, after detecting AVX-512F.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { run_avx512(kernel) },
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn run_avx2(kernel: impl Kernel) {
    kernel.run();
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn run_avx512(kernel: impl Kernel) {
    kernel.run();
}
