//! [`Lanes`] with arithmetic, as however many registers it takes at a level.

use core::ops::{Add, Div, Mul, Sub};

use super::{LANES, Lanes};
use crate::{Simd, Vector};

#[derive(Clone, Copy)]
pub(super) struct Pack<S>(pub S, pub Lanes);

/// Applies a method of [`Vector`] to each register.
macro_rules! by_register {
    ($first:ident . $method:ident($($other:ident),*)) => {{
        let (simd, mut result) = ($first.0, Lanes::ZERO);
        for register in 0..Pack::<S>::REGISTERS {
            Vector::load(simd, &$first.1.0, register)
                .$method($(Vector::load(simd, &$other.1.0, register)),*)
                .store(&mut result.0, register);
        }
        Pack(simd, result)
    }};
}

impl<S: Simd> Pack<S> {
    const REGISTERS: usize = LANES / Vector::<f64, S>::LANES;

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self(simd, Lanes([value; LANES]))
    }

    /// `self · factor + term`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        by_register!(self.mul_add(factor, term))
    }

    /// `term − self · factor`.
    #[inline(always)]
    pub fn neg_mul_add(self, factor: Self, term: Self) -> Self {
        by_register!(self.neg_mul_add(factor, term))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        by_register!(self.sqrt())
    }

    /// `yes` in the lanes where `self > other`, and `no` in the rest.
    #[inline(always)]
    pub fn if_greater(self, other: Self, yes: Self, no: Self) -> Self {
        by_register!(self.if_greater(other, yes, no))
    }

    /// Whether any lane is above 0, where none is below.
    #[inline(always)]
    pub fn any_positive(self) -> bool {
        let mut sum = Vector::zero(self.0);
        for register in 0..Pack::<S>::REGISTERS {
            sum = sum + Vector::load(self.0, &self.1.0, register);
        }
        sum.any_greater(Vector::zero(self.0))
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident),*) => {$(
        impl<S: Simd> $Trait for Pack<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                by_register!(self.$method(other))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);
