//! `f32` and `f64` behind one trait.

use core::fmt::Debug;
use core::iter::Sum;
use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::Pod;
use pulp::Simd;

use crate::LINE_BYTES;

/// `f32` or `f64`.
pub trait Real:
    Lanewise
    + Pod
    + Debug
    + Default
    + PartialOrd
    + Send
    + Sync
    + Sum
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
{
    /// `"f32"` or `"f64"`.
    const NAME: &'static str;
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;
    /// The distance from 1 to the next number.
    const EPSILON: f64;
    /// The largest square that a long stream can keep adding up without overflow.
    const HUGE: f64;
    /// The smallest square whose reciprocal is below [`HUGE`](Self::HUGE).
    const TINY: f64 = 1.0 / Self::HUGE;
    /// The square root of [`TINY`](Self::TINY).
    const ROOT_TINY: f64;
    /// The square root of [`EPSILON`](Self::EPSILON), to two digits.
    const ROOT_EPSILON: f64;

    /// Rounds to this type.
    fn from_f64(value: f64) -> Self;
    /// Widens exactly.
    fn to_f64(self) -> f64;
    /// The absolute value.
    fn magnitude(self) -> Self;
}

/// pulp names each operation per type; this gives both types one name. Kernels use it through
/// [`Vector`](crate::Vector). It cannot be named outside the crate, which seals [`Real`].
pub trait Lanewise: Sized {
    type Lanes<S: Simd>: Pod;

    fn split<S: Simd>(slice: &[Self]) -> (&[Self::Lanes<S>], &[Self]);
    fn split_mut<S: Simd>(slice: &mut [Self]) -> (&mut [Self::Lanes<S>], &mut [Self]);
    fn lanes_splat<S: Simd>(simd: S, value: Self) -> Self::Lanes<S>;
    fn lanes_load<S: Simd>(simd: S, tail: &[Self]) -> Self::Lanes<S>;
    fn lanes_store<S: Simd>(simd: S, tail: &mut [Self], lanes: Self::Lanes<S>);
    fn lanes_sum<S: Simd>(simd: S, a: Self::Lanes<S>) -> Self;
    fn lanes_largest<S: Simd>(simd: S, a: Self::Lanes<S>) -> Self;
    fn lanes_add<S: Simd>(simd: S, x: [Self::Lanes<S>; 2]) -> Self::Lanes<S>;
    fn lanes_sub<S: Simd>(simd: S, x: [Self::Lanes<S>; 2]) -> Self::Lanes<S>;
    fn lanes_mul<S: Simd>(simd: S, x: [Self::Lanes<S>; 2]) -> Self::Lanes<S>;
    fn lanes_div<S: Simd>(simd: S, x: [Self::Lanes<S>; 2]) -> Self::Lanes<S>;
    fn lanes_max<S: Simd>(simd: S, x: [Self::Lanes<S>; 2]) -> Self::Lanes<S>;
    fn lanes_abs<S: Simd>(simd: S, x: [Self::Lanes<S>; 1]) -> Self::Lanes<S>;
    fn lanes_sqrt<S: Simd>(simd: S, x: [Self::Lanes<S>; 1]) -> Self::Lanes<S>;
    fn lanes_mul_add<S: Simd>(simd: S, x: [Self::Lanes<S>; 3]) -> Self::Lanes<S>;
    fn lanes_neg_mul_add<S: Simd>(simd: S, x: [Self::Lanes<S>; 3]) -> Self::Lanes<S>;
    fn lanes_if_greater<S: Simd>(simd: S, x: [Self::Lanes<S>; 4]) -> Self::Lanes<S>;
    fn lanes_any_greater<S: Simd>(simd: S, x: [Self::Lanes<S>; 2]) -> bool;
}

/// Whether this is the emulated 128 or 512-bit level. No constant tells the third from AVX2.
const fn is_emulated<S: Simd>() -> bool {
    S::REGISTER_COUNT < 32 && matches!(size_of::<S::f64s>(), 16 | 64)
}

/// Inlined, the emulated levels' loops over lanes would be most of the library's compile time.
#[inline(never)]
fn out_of_line<Input, Output>(operation: impl Fn(Input) -> Output, input: Input) -> Output {
    operation(input)
}

macro_rules! forward {
    ($($ours:ident = $theirs:ident[$($x:ident),*; $count:literal]),*) => {$(
        #[inline(always)]
        fn $ours<S: Simd>(simd: S, [$($x),*]: [Self::Lanes<S>; $count]) -> Self::Lanes<S> {
            if const { is_emulated::<S>() } {
                return out_of_line(|x| { let [$($x),*] = x; simd.$theirs($($x),*) }, [$($x),*]);
            }
            simd.$theirs($($x),*)
        }
    )*};
}

macro_rules! real {
    ($T:ident, $huge:literal, $root_tiny:literal, $root_epsilon:literal,
     $Lanes:ident, $split:ident, $split_mut:ident, $splat:ident,
     $load:ident, $store:ident, $sum:ident, $largest:ident, $add:ident, $sub:ident, $mul:ident,
     $div:ident, $max:ident, $and:ident, $sqrt:ident, $mul_add:ident, $neg_mul_add:ident,
     $greater:ident, $select:ident, $mask:ident, $mask_load:ident) => {
        impl Real for $T {
            const NAME: &'static str = stringify!($T);
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const EPSILON: f64 = $T::EPSILON as f64;
            const HUGE: f64 = $huge;
            const ROOT_TINY: f64 = $root_tiny;
            const ROOT_EPSILON: f64 = $root_epsilon;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $T
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn magnitude(self) -> Self {
                self.abs()
            }
        }

        impl Lanewise for $T {
            type Lanes<S: Simd> = S::$Lanes;

            #[inline(always)]
            fn split<S: Simd>(slice: &[Self]) -> (&[S::$Lanes], &[Self]) {
                S::$split(slice)
            }
            #[inline(always)]
            fn split_mut<S: Simd>(slice: &mut [Self]) -> (&mut [S::$Lanes], &mut [Self]) {
                S::$split_mut(slice)
            }
            #[inline(always)]
            fn lanes_splat<S: Simd>(simd: S, value: Self) -> S::$Lanes {
                simd.$splat(value)
            }
            #[inline(always)]
            fn lanes_load<S: Simd>(simd: S, tail: &[Self]) -> S::$Lanes {
                if const { size_of::<S::$Lanes>() < 32 } {
                    return simd.$load(tail);
                }
                // pulp's own partial load is an indirect call, which costs a narrow row a tenth of its time.
                let mask = simd.$mask(0, tail.len().min(LINE_BYTES) as _).mask();
                #[allow(unsafe_code)]
                // SAFETY: the mask has only lanes below the slice's length, and no others are read.
                unsafe {
                    simd.$mask_load(mask.into(), tail.as_ptr())
                }
            }
            #[inline(always)]
            fn lanes_store<S: Simd>(simd: S, tail: &mut [Self], lanes: S::$Lanes) {
                simd.$store(tail, lanes)
            }
            #[inline(always)]
            fn lanes_sum<S: Simd>(simd: S, a: S::$Lanes) -> Self {
                simd.$sum(a)
            }
            #[inline(always)]
            fn lanes_largest<S: Simd>(simd: S, a: S::$Lanes) -> Self {
                simd.$largest(a)
            }
            #[inline(always)]
            fn lanes_if_greater<S: Simd>(simd: S, [a, b, yes, no]: [S::$Lanes; 4]) -> S::$Lanes {
                simd.$select(simd.$greater(a, b), yes, no)
            }
            #[inline(always)]
            fn lanes_any_greater<S: Simd>(simd: S, [a, b]: [S::$Lanes; 2]) -> bool {
                let mask = simd.$greater(a, b);
                // By words this is one test of the register; by bytes it is a dozen instructions.
                match bytemuck::try_cast_slice::<_, u32>(core::slice::from_ref(&mask)) {
                    Ok(words) => words.iter().fold(0, |any, word| any | word) != 0,
                    Err(_) => bytemuck::bytes_of(&mask).iter().fold(0, |any, byte| any | byte) != 0,
                }
            }
            /// pulp's own makes its mask by a call that only link-time optimisation inlines.
            #[inline(always)]
            fn lanes_abs<S: Simd>(simd: S, [a]: [S::$Lanes; 1]) -> S::$Lanes {
                simd.$and(a, simd.$splat($T::from_bits(!(-0.0 as $T).to_bits())))
            }
            forward!(
                lanes_add = $add[a, b; 2],
                lanes_sub = $sub[a, b; 2],
                lanes_mul = $mul[a, b; 2],
                lanes_div = $div[a, b; 2],
                lanes_max = $max[a, b; 2],
                lanes_sqrt = $sqrt[a; 1],
                lanes_mul_add = $mul_add[a, b, c; 3],
                lanes_neg_mul_add = $neg_mul_add[a, b, c; 3]
            );
        }
    };
}

real! {
    f32, 1e30, 1e-15, 3.5e-4,
    f32s, as_simd_f32s, as_mut_simd_f32s, splat_f32s, partial_load_f32s,
    partial_store_f32s, reduce_sum_f32s, reduce_max_f32s, add_f32s, sub_f32s, mul_f32s, div_f32s,
    max_f32s, and_f32s, sqrt_f32s, mul_add_e_f32s, negate_mul_add_e_f32s, greater_than_f32s,
    select_f32s, mask_between_m32s, mask_load_ptr_f32s
}
real! {
    f64, 1e290, 1e-145, 1.5e-8,
    f64s, as_simd_f64s, as_mut_simd_f64s, splat_f64s, partial_load_f64s,
    partial_store_f64s, reduce_sum_f64s, reduce_max_f64s, add_f64s, sub_f64s, mul_f64s, div_f64s,
    max_f64s, and_f64s, sqrt_f64s, mul_add_e_f64s, negate_mul_add_e_f64s, greater_than_f64s,
    select_f64s, mask_between_m64s, mask_load_ptr_f64s
}
