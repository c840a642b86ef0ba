//! The instruction set, as a value.

use pulp::{Arch, Simd, WithSimd};

/// An instruction set that this CPU can run. The default is the widest one.
#[derive(Clone, Copy, Debug)]
pub struct Level(Kind);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Native(Arch),
    #[cfg(feature = "emulated")]
    Emulated128,
    #[cfg(feature = "emulated")]
    Emulated256,
    #[cfg(feature = "emulated")]
    Emulated512,
}

impl Level {
    /// The widest level of this CPU.
    #[inline]
    pub fn detect() -> Self {
        Self(Kind::Native(Arch::new()))
    }

    /// Every level that can run here, narrowest first, then those of the `emulated` feature.
    pub fn all() -> impl Iterator<Item = Self> {
        let native = [
            Some(Arch::Scalar),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            pulp::x86::V3::try_new().map(Arch::V3),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            pulp::x86::V4::try_new().map(Arch::V4),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Arch::Neon),
        ];
        let kinds = native.into_iter().flatten().map(Kind::Native);
        #[cfg(feature = "emulated")]
        let kinds = kinds.chain([Kind::Emulated128, Kind::Emulated256, Kind::Emulated512]);
        kinds.map(Self)
    }

    /// This level, or AVX2 in place of AVX-512. Four `f64` in a register of eight need masks, which
    /// make each load wait for the store before it.
    #[inline]
    #[must_use]
    pub fn up_to_256_bits(self) -> Self {
        match self.0 {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Kind::Native(Arch::V4(wide)) => Self(Kind::Native(Arch::V3(*wide))),
            _ => self,
        }
    }

    /// A short name, such as `avx2`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Kind::Native(Arch::V3(_)) => "avx2",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Kind::Native(Arch::V4(_)) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Kind::Native(Arch::Neon(_)) => "neon",
            Kind::Native(_) => "scalar",
            #[cfg(feature = "emulated")]
            Kind::Emulated128 => "emulated128",
            #[cfg(feature = "emulated")]
            Kind::Emulated256 => "emulated256",
            #[cfg(feature = "emulated")]
            Kind::Emulated512 => "emulated512",
        }
    }

    /// Runs `kernel` compiled for this level. [`dispatch!`](crate::dispatch) writes the kernel type.
    #[inline(always)]
    pub fn run<K: WithSimd>(self, kernel: K) -> K::Output {
        match self.0 {
            Kind::Native(Arch::Scalar) => run_apart(pulp::Scalar, kernel),
            Kind::Native(arch) => arch.dispatch(kernel),
            #[cfg(feature = "emulated")]
            Kind::Emulated128 => run_apart(pulp::Scalar128b, kernel),
            #[cfg(feature = "emulated")]
            Kind::Emulated256 => run_apart(pulp::Scalar256b, kernel),
            #[cfg(feature = "emulated")]
            Kind::Emulated512 => run_apart(pulp::Scalar512b, kernel),
        }
    }
}

/// Runs `kernel` in a function of its own. That keeps the levels that need no CPU feature out of
/// every caller, and gives a loop within a large kernel all the registers.
#[inline(never)]
pub(crate) fn run_apart<S: Simd, K: WithSimd>(simd: S, kernel: K) -> K::Output {
    simd.vectorize(kernel)
}

impl Default for Level {
    fn default() -> Self {
        Self::detect()
    }
}

impl PartialEq for Level {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

/// Defines a function that takes a [`Level`] first, and whose body sees it as a [`Simd`] token of
/// type `S`.
///
/// The type parameter, if there is one, is [`Real`](crate::Real); `where T: Bound` adds one bound.
///
/// Whatever the body calls with the token must be `#[inline(always)]`, closures too: code that is
/// left out of line loses the CPU features and runs an order of magnitude slower.
///
/// ```
/// use ksgd_kernels::{Level, Real, dispatch, for_each_vector};
///
/// dispatch! {
///     fn double<'a, T>(simd, x: &'a mut [T]) {
///         for_each_vector::<T, S, 1>(simd, x.len(), #[inline(always)] |at| {
///             at.store(x, at.load(x) + at.load(x));
///         });
///     }
/// }
/// let mut x = [1.0, 2.0, 3.0];
/// double(Level::detect(), &mut x);
/// assert_eq!(x, [2.0, 4.0, 6.0]);
/// ```
#[macro_export]
macro_rules! dispatch {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis fn $name:ident<$($life:lifetime),+ $(, $T:ident $(, const $N:ident: $Kind:ty)*)?>(
            $simd:ident $(, $argument:ident: $Type:ty)* $(,)?
        ) $(-> $Output:ty)? $(where $Bounded:ident: $Bound:path)? $body:block
    )*) => {$(
        $(#[$attribute])*
        #[allow(clippy::needless_lifetimes)]
        $visibility fn $name<$($life),+ $(, $T $(, const $N: $Kind)*)?>(
            level: $crate::Level $(, $argument: $Type)*
        ) $(-> $Output)? where $($T: $crate::Real,)? $($Bounded: $Bound)? {
            struct Kernel<$($life),+ $(, $T $(, const $N: $Kind)*)?>
            where $($T: $crate::Real,)? $($Bounded: $Bound)? {
                $($argument: $Type,)*
            }
            impl<$($life),+ $(, $T $(, const $N: $Kind)*)?> $crate::WithSimd
                for Kernel<$($life),+ $(, $T $(, $N)*)?>
            where $($T: $crate::Real,)? $($Bounded: $Bound)? {
                #[allow(unused_parens)]
                type Output = ($($Output)?);

                #[inline(always)]
                fn with_simd<S: $crate::Simd>(self, $simd: S) -> Self::Output {
                    let Self { $($argument,)* } = self;
                    $body
                }
            }
            level.run(Kernel$(::<$T $(, $N)*>)? { $($argument,)* })
        }
    )*};
}
