//! One SIMD register with arithmetic operators, and the loop that walks slices by registers.

use core::marker::PhantomData;
use core::ops::{Add, Div, Mul, Sub};

use pulp::Simd;

use crate::Real;
use crate::real::Lanewise;

/// The size of a cache line, and of the widest register.
pub const LINE_BYTES: usize = 64;

/// Rounds a count of `T` up to whole cache lines, which are whole registers at every level.
#[inline(always)]
pub const fn padded<T>(length: usize) -> usize {
    length.next_multiple_of(LINE_BYTES / size_of::<T>())
}

/// One register of `T` at the level `S`.
#[derive(Clone, Copy)]
pub struct Vector<T: Real, S: Simd>(S, T::Lanes<S>);

impl<T: Real, S: Simd> Vector<T, S> {
    /// How many numbers a register holds.
    pub const LANES: usize = size_of::<T::Lanes<S>>() / size_of::<T>();

    /// `value` in every lane.
    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self(simd, T::lanes_splat(simd, value))
    }

    /// 0 in every lane.
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self::splat(simd, T::ZERO)
    }

    /// Register number `index` of `slice`. Panics if the slice ends before that register does.
    #[inline(always)]
    pub fn load(simd: S, slice: &[T], index: usize) -> Self {
        Self(simd, T::split::<S>(slice).0[index])
    }

    /// As many numbers of `slice` as fit. Lanes past its end are 0.
    #[inline(always)]
    pub fn load_up_to(simd: S, slice: &[T]) -> Self {
        match T::split::<S>(slice) {
            ([whole, ..], _) => Self(simd, *whole),
            ([], tail) => Self(simd, T::lanes_load(simd, tail)),
        }
    }

    /// Writes register number `index` of `slice`. Panics as [`load`](Self::load) does.
    #[inline(always)]
    pub fn store(self, slice: &mut [T], index: usize) {
        T::split_mut::<S>(slice).0[index] = self.1;
    }

    /// The `N` registers of `slice` from number `first`. Panics as [`load`](Self::load) does.
    #[inline(always)]
    pub fn load_run<const N: usize>(simd: S, slice: &[T], first: usize) -> [Self; N] {
        let (mut run, lanes) = ([Self::zero(simd); N], &T::split::<S>(slice).0[first..first + N]);
        for i in 0..N {
            run[i].1 = lanes[i];
        }
        run
    }

    /// Writes the registers of `slice` from number `first`. Panics as [`load`](Self::load) does.
    #[inline(always)]
    pub fn store_run<const N: usize>(run: [Self; N], slice: &mut [T], first: usize) {
        let lanes = &mut T::split_mut::<S>(slice).0[first..first + N];
        for i in 0..N {
            lanes[i] = run[i].1;
        }
    }

    /// The number in the first lane.
    #[inline(always)]
    pub fn first(self) -> T {
        bytemuck::cast_slice(core::slice::from_ref(&self.1))[0]
    }

    /// `self · factor + term`, fused where the hardware can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0, T::lanes_mul_add(self.0, [self.1, factor.1, term.1]))
    }

    /// `term − self · factor`, fused where the hardware can.
    #[inline(always)]
    pub fn neg_mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0, T::lanes_neg_mul_add(self.0, [self.1, factor.1, term.1]))
    }

    /// `self / divisor` to within two units in the last place, for a divisor that is normal and finite.
    #[inline(always)]
    pub fn quick_div(self, divisor: Self) -> Self {
        // AVX-512 divides eight f64 in 16 cycles, but refines a 14-bit reciprocal in 4.
        #[cfg(target_arch = "x86_64")]
        if size_of::<T>() == 8
            && let Some(v4) = (&self.0 as &dyn core::any::Any).downcast_ref::<pulp::x86::V4>()
        {
            let estimate = v4.avx512f._mm512_rcp14_pd(bytemuck::cast(divisor.1));
            let estimate = Self(self.0, bytemuck::cast(estimate));
            // 1/d = estimate · (1 + e)(1 + e²) + O(e⁴)
            let error = divisor.neg_mul_add(estimate, Self::splat(self.0, T::ONE));
            let rough = self * estimate;
            let closer = rough.mul_add(error, rough);
            return closer.mul_add(error * error, closer);
        }
        self / divisor
    }

    /// The larger of each pair of lanes. What NaN gives differs between levels.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(self.0, T::lanes_max(self.0, [self.1, other.1]))
    }

    /// The absolute value of each lane.
    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(self.0, T::lanes_abs(self.0, [self.1]))
    }

    /// The square root of each lane.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0, T::lanes_sqrt(self.0, [self.1]))
    }

    /// `1 / √self` to within two units in the last place, for numbers that are normal and finite.
    #[inline(always)]
    pub fn quick_inverse_sqrt(self) -> Self {
        macro_rules! constant {
            ($value:expr) => {
                Self::splat(self.0, T::from_f64($value))
            };
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(v4) = (&self.0 as &dyn core::any::Any).downcast_ref::<pulp::x86::V4>() {
            let estimate = match size_of::<T>() {
                8 => bytemuck::cast(v4.avx512f._mm512_rsqrt14_pd(bytemuck::cast(self.1))),
                _ => bytemuck::cast(v4.avx512f._mm512_rsqrt14_ps(bytemuck::cast(self.1))),
            };
            let estimate = Self(self.0, estimate);
            // 1/√x = estimate · (1 + e/2 + 3e²/8 + 5e³/16) + O(e⁴)
            let error = (self * estimate).neg_mul_add(estimate, constant!(1.0));
            let mut series = constant!(0.5);
            if size_of::<T>() == 8 {
                series = error.mul_add(constant!(0.3125), constant!(0.375)).mul_add(error, series);
            }
            return (estimate * error).mul_add(series, estimate);
        }
        constant!(1.0) / self.sqrt()
    }

    /// `yes` in the lanes where `self > other`, and `no` in the rest.
    #[inline(always)]
    pub fn if_greater(self, other: Self, yes: Self, no: Self) -> Self {
        Self(self.0, T::lanes_if_greater(self.0, [self.1, other.1, yes.1, no.1]))
    }

    /// Whether `self > other` in any lane.
    #[inline(always)]
    pub fn any_greater(self, other: Self) -> bool {
        T::lanes_any_greater(self.0, [self.1, other.1])
    }

    /// `value` in every lane of a register of the same level.
    #[inline(always)]
    pub fn constant(self, value: T) -> Self {
        Self::splat(self.0, value)
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn sum(self) -> T {
        T::lanes_sum(self.0, self.1)
    }

    /// The largest lane. What NaN gives differs between levels.
    #[inline(always)]
    pub fn largest(self) -> T {
        T::lanes_largest(self.0, self.1)
    }

    /// The sum of the lanes of four accumulators.
    #[inline(always)]
    pub fn sum_of([a, b, c, d]: [Self; 4]) -> T {
        ((a + b) + (c + d)).sum()
    }
}

impl<S: Simd> Vector<f64, S> {
    /// Changes the bits of each lane. pulp has no 64-bit shifts, but the compiler finds them.
    #[inline(always)]
    pub(crate) fn map_bits(mut self, change: impl Fn(u64) -> u64) -> Self {
        for bits in bytemuck::cast_slice_mut(core::slice::from_mut(&mut self.1)) {
            *bits = change(*bits);
        }
        self
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $lanes:ident),*) => {$(
        impl<T: Real, S: Simd> $Trait for Vector<T, S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, T::$lanes(self.0, [self.1, other.1]))
            }
        }
    )*};
}
operators!(Add add lanes_add, Sub sub lanes_sub, Mul mul lanes_mul, Div div lanes_div);

/// A position in [`for_each_vector`]: a whole register, or the tail that fills part of one.
#[derive(Clone, Copy)]
pub struct At<T, S> {
    simd: S,
    register: usize,
    is_tail: bool,
    /// Which of the unrolled copies of the body this is; it indexes independent accumulators.
    pub copy: usize,
    element: PhantomData<T>,
}

impl<T: Real, S: Simd> At<T, S> {
    /// The numbers of `slice` here. Lanes past its end are 0.
    #[inline(always)]
    pub fn load(self, slice: &[T]) -> Vector<T, S> {
        if self.is_tail {
            Vector(self.simd, T::lanes_load(self.simd, T::split::<S>(slice).1))
        } else {
            Vector::load(self.simd, slice, self.register)
        }
    }

    /// [`load`](Self::load) from a slice of `f32`.
    #[inline(always)]
    pub(crate) fn load_f32(self, slice: &[f32]) -> Vector<T, S> {
        let lanes = Vector::<T, S>::LANES;
        let tail;
        let narrow: &[f32] = if self.is_tail {
            tail = [f32::lanes_load(self.simd, &slice[self.register * lanes..])];
            bytemuck::cast_slice(&tail)
        } else {
            &slice[self.register * lanes..][..lanes]
        };
        let mut wide = Vector::<T, S>::zero(self.simd);
        let numbers: &mut [T] = bytemuck::cast_slice_mut(core::slice::from_mut(&mut wide.1));
        for lane in 0..lanes {
            numbers[lane] = T::from_f64(narrow[lane].into());
        }
        wide
    }

    /// Whether the slices end within this register.
    #[inline(always)]
    pub(crate) fn is_tail(self) -> bool {
        self.is_tail
    }

    /// The register's number, for slices padded to whole registers: they need no masked tail.
    #[inline(always)]
    pub fn register(self) -> usize {
        self.register
    }

    /// Writes the numbers of `slice` here.
    #[inline(always)]
    pub fn store(self, slice: &mut [T], value: Vector<T, S>) {
        if self.is_tail {
            T::lanes_store(self.simd, T::split_mut::<S>(slice).1, value.1);
        } else {
            value.store(slice, self.register);
        }
    }

    /// Starts fetching this position of a row that will be read next.
    #[inline(always)]
    pub fn prefetch(self, next_row: *const T) {
        prefetch(next_row.wrapping_add(self.register * Vector::<T, S>::LANES));
    }
}

/// Calls `body` at each register of slices of `length` numbers, `UNROLL` at a time, then at the tail.
///
/// Every slice used in the body must have exactly that length. Cut it to `[..length]` first, which
/// also removes the bounds checks from the loop.
#[inline(always)]
pub fn for_each_vector<T: Real, S: Simd, const UNROLL: usize>(
    simd: S,
    length: usize,
    mut body: impl FnMut(At<T, S>),
) {
    let at = |register, copy| At { simd, register, is_tail: false, copy, element: PhantomData };
    let registers = length / Vector::<T, S>::LANES;
    let mut index = 0;
    while UNROLL > 1 && index + UNROLL <= registers {
        for copy in 0..UNROLL {
            body(at(index + copy, copy));
        }
        index += UNROLL;
    }
    while index < registers {
        body(at(index, 0));
        index += 1;
    }
    if !length.is_multiple_of(Vector::<T, S>::LANES) {
        body(At { is_tail: true, ..at(registers, 0) });
    }
}

/// Hints that the cache line at `address` will be read soon. Any address is allowed.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    prefetch_into::<T, 2>(address);
}

/// [`prefetch`] into the cache of level 1 or 2.
#[inline(always)]
pub(crate) fn prefetch_into<T, const CACHE: u8>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: SSE is part of x86-64, and a prefetch neither faults nor reads for the program.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match CACHE {
            1 => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            _ => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
