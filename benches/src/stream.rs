//! Rows that come from memory, not from a cache.

use std::hint::black_box;
use std::marker::PhantomData;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use ksgd::{Batch, Element, Level, Precision, Rows, Solver};
use ksgd_kernels::{Vector, dispatch, for_each_vector};
use ksgd_testdata::normals;

/// Several times the largest last-level cache in common use.
const POOL_BYTES: usize = 384 << 20;
/// The pool repeats after this many numbers: a prime, so that rows do not.
const DISTINCT: usize = 4_194_301;

static NUMBERS: LazyLock<Vec<f64>> = LazyLock::new(|| normals(DISTINCT, 1));
static TARGETS: LazyLock<Vec<f64>> = LazyLock::new(|| normals(DISTINCT, 2));
/// Shared by all streams, so that none reads what a rival has just brought into the cache.
static NEXT_BYTE: AtomicUsize = AtomicUsize::new(0);

/// A type with a pool of standard normal numbers.
pub trait Pooled: Element {
    /// The matching option.
    const PRECISION: Precision;

    /// The pool.
    fn pool() -> &'static [Self];

    /// A pool in which each number is like the thousand before it, as in a measured spectrum.
    fn correlated_pool() -> &'static [Self];
}

macro_rules! pooled {
    ($($T:ty: $Variant:ident),*) => {$(
        impl Pooled for $T {
            const PRECISION: Precision = Precision::$Variant;

            fn pool() -> &'static [Self] {
                static POOL: LazyLock<Vec<$T>> = LazyLock::new(|| {
                    (0..POOL_BYTES / size_of::<$T>()).map(|i| NUMBERS[i % DISTINCT] as $T).collect()
                });
                &POOL
            }

            fn correlated_pool() -> &'static [Self] {
                static POOL: LazyLock<Vec<$T>> = LazyLock::new(|| {
                    let steps = NUMBERS.iter().cycle().take(POOL_BYTES / size_of::<$T>());
                    let mut x = 0.0;
                    let mut next = |step| {
                        x = 0.999 * x + 0.0447 * step;
                        x as $T
                    };
                    steps.map(&mut next).collect()
                });
                &POOL
            }
        }
    )*};
}
pooled!(f32: F32, f64: F64);

/// An endless stream of standard normal rows and targets, in batches of a fixed size.
#[derive(Clone, Copy)]
pub struct Stream<T> {
    /// How many features a row has.
    pub columns: usize,
    /// How many rows a batch has.
    pub rows: usize,
    is_correlated: bool,
    element: PhantomData<T>,
}

impl<T: Pooled> Stream<T> {
    /// Batches of about a million numbers.
    pub fn new(columns: usize) -> Self {
        Self {
            columns,
            rows: ((1 << 20) / columns.max(16)).max(32),
            is_correlated: false,
            element: PhantomData,
        }
    }

    /// The same with batches of `rows` rows.
    pub fn with_rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    /// The same with correlated columns, whose eigenvalues fall as 1 / k².
    pub fn correlated(self) -> Self {
        Self { is_correlated: true, ..self }
    }

    /// The bytes of one row.
    pub fn row_bytes(self) -> usize {
        self.columns * size_of::<T>()
    }

    /// The features and targets of the next batch.
    pub fn slices(self) -> (&'static [T], &'static [f64]) {
        let bytes = (self.rows * self.row_bytes()).next_multiple_of(64);
        let mut start = NEXT_BYTE.load(Ordering::Relaxed);
        if start + bytes > POOL_BYTES {
            start = 0;
        }
        NEXT_BYTE.store(start + bytes, Ordering::Relaxed);
        let pool = if self.is_correlated { T::correlated_pool() } else { T::pool() };
        let x = &pool[start / size_of::<T>()..][..self.rows * self.columns];
        (x, &TARGETS[start / 64 % (DISTINCT - self.rows)..][..self.rows])
    }

    /// The next batch.
    pub fn batch(self) -> Batch<'static> {
        let (x, y) = self.slices();
        Batch::new(Rows::dense(x, self.columns).expect("whole rows"), y)
    }

    /// A runner that feeds this stream to `solver`.
    pub fn learner(self, mut solver: impl Solver + 'static) -> impl FnMut() -> usize + 'static {
        move || {
            solver.learn_batch(self.batch()).expect("finite rows");
            self.rows
        }
    }

    /// The floor: a runner that only reads the rows.
    pub fn reader(self) -> impl FnMut() -> usize + 'static {
        move || {
            black_box(sum(Level::detect(), self.slices().0));
            self.rows
        }
    }
}

dispatch! {
    fn sum<'a, T>(simd, x: &'a [T]) -> T {
        let mut sums = [Vector::zero(simd); 4];
        let ahead = x.as_ptr().wrapping_byte_add(8192);
        for_each_vector::<T, S, 4>(simd, x.len(), #[inline(always)] |at| {
            at.prefetch(ahead);
            sums[at.copy] = sums[at.copy] + at.load(x);
        });
        Vector::sum_of(sums)
    }
}
