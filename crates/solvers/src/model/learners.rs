//! The table of learners, and the choice among them.

use std::ops::{Deref, DerefMut};

use super::auto::Auto;
use super::robust::Robust;
use crate::absorb::Absorbed;
use crate::approximate::handover::merge_dense;
use crate::approximate::refined::{RefinedSketch, RefinedSparse};
use crate::glm::Glm;
use crate::learner::{Indicators, Learner, Shape};
use crate::penalty::ElasticNet;
#[cfg(feature = "save")]
use crate::save::{self, Holds, Reader, Writer};
use crate::*;

/// The options that a learner honours besides the universal ones, in groups.
pub(super) type Honoured = &'static [&'static [&'static str]];

const FORGETTING: &[&str] = &["forgetting", "half_life"];
const KALMAN: &[&str] = &["memory", "gamma", "prior", "passes"];
const STEP: &[&str] = &["eta", "decay", "decay_delay", "average_after", "rescale", "passes"];
const PROJECTION: &[&str] = &["memory", "correction", "seed"];
const QUASI_NEWTON: &[&str] = &["precision", "memory", "batch_size"];

macro_rules! learners {
    ($($Variant:ident($Type:ty) = $name:literal, $method:ident, $honoured:expr;)*) => {
        /// A learner whose type is chosen at run time.
        #[derive(Clone, Debug)]
        pub(super) enum AnyLearner {
            $($Variant(Box<$Type>),)*
        }

        /// The type of a learner.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Kind {
            $($Variant,)*
        }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$Variant),*];

            pub fn method(self) -> Method {
                [$(Method::$method),*][self as usize]
            }

            fn honoured(self) -> Honoured {
                match self {
                    $(Self::$Variant => &$honoured,)*
                }
            }

            fn build_unchecked(self, shape: Shape, options: &Options) -> Result<AnyLearner> {
                match self {
                    $(Self::$Variant => <$Type>::build(shape, options).map(AnyLearner::from),)*
                }
            }
        }

        impl AnyLearner {
            #[cfg(feature = "save")]
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$Variant(_) => Kind::$Variant,)*
                }
            }

            pub fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
                match self {
                    $(Self::$Variant(ours) => ours.remapped(columns, positions).map(Self::from),)*
                }
            }

            /// `None` if the two are of different kinds.
            fn merge_alike(&mut self, other: &Self) -> Option<Result<()>> {
                match (self, other) {
                    $((Self::$Variant(ours), Self::$Variant(theirs)) => Some(ours.merge(theirs)),)*
                    _ => None,
                }
            }

            #[cfg(feature = "save")]
            pub fn write(&self, out: &mut Writer<'_>) {
                out.value("kind", [$($name),*][self.kind() as usize]);
                self.snapshot(out);
            }

            #[cfg(feature = "save")]
            pub fn read(state: Reader<'_>) -> Result<Self> {
                match state.value("kind")? {
                    $($name => <$Type as Learner>::restore(state).map(Self::from),)*
                    other => Err(save::needs_later_release("method", other)),
                }
            }
        }

        impl Deref for AnyLearner {
            type Target = dyn Learner;

            #[inline(always)]
            fn deref(&self) -> &dyn Learner {
                match self {
                    $(Self::$Variant(learner) => &**learner,)*
                }
            }
        }

        impl DerefMut for AnyLearner {
            #[inline(always)]
            fn deref_mut(&mut self) -> &mut dyn Learner {
                match self {
                    $(Self::$Variant(learner) => &mut **learner,)*
                }
            }
        }

        $(
            impl From<$Type> for AnyLearner {
                fn from(learner: $Type) -> Self {
                    Self::$Variant(Box::new(learner))
                }
            }

            #[cfg(feature = "save")]
            impl Save for $Type {
                fn to_bytes(&self) -> Vec<u8> {
                    write_bare(self, $name)
                }

                fn from_bytes(bytes: &[u8]) -> Result<Self> {
                    match read_bare(bytes)? {
                        AnyLearner::$Variant(learner) => Ok(*learner),
                        other => Err(Error::BadModel(format!(
                            "the file holds another type of solver, of method {}", other.method()
                        ))),
                    }
                }
            }
        )*
    };
}

// The variant and its type, its name in files, its method, and the options that it honours.
learners! {
    Auto(Auto) = "auto", Auto, [];
    Full(FullKsgd) = "full", Full, [&["alpha", "standardize", "prior", "gamma", "window", "stop_trace"], FORGETTING];
    ElasticNet(ElasticNet) = "elastic-net", Full, [&["alpha", "l1_ratio", "standardize", "unpenalized", "one_se"], FORGETTING];
    Groups(Groups) = "groups", Full, [groups::HONOURED];
    Absorbed(Absorbed) = "absorbed", Full, [&["absorb"]];
    Robust(Robust) = "sandwich", Full, [&["se", "cluster"]];
    Reduced(ReducedKsgd) = "reduced", Reduced, [KALMAN, FORGETTING, &["eta", "precision"]];
    SparseReduced(RefinedSparse) = "sparse-reduced", Reduced, [KALMAN, FORGETTING, &["eta"]];
    Sketch(RefinedSketch) = "sketch", Sketch, [KALMAN, FORGETTING, &["precision"]];
    Glm(Glm) = "glm", Auto, [&["family", "alpha", "standardize", "memory", "passes"], FORGETTING];
    Sgd(Sgd) = "sgd", Sgd, [STEP, &["precision"]];
    SparseSgd(SparseSgd) = "sparse-sgd", Sgd, [STEP];
    AdaGrad(AdaGrad) = "adagrad", AdaGrad, [STEP, &["precision"]];
    SparseAdaGrad(SparseAdaGrad) = "sparse-adagrad", AdaGrad, [STEP];
    AdaFull(AdaFull) = "ada-full", AdaFull, [STEP];
    AdaLr(AdaLr) = "ada-lr", AdaLr, [STEP, PROJECTION];
    RadaGrad(RadaGrad) = "radagrad", RadaGrad, [STEP, PROJECTION];
    RadaVr(RadaVr) = "rada-vr", RadaVr, [&["eta", "rescale", "passes"], PROJECTION];
    Sqn(Sqn) = "sqn", Sqn, [STEP, QUASI_NEWTON];
    Olbfgs(Olbfgs) = "olbfgs", Olbfgs, [STEP, QUASI_NEWTON];
}

/// A bare wide solver has the file of a refined one with nothing added.
macro_rules! save_as_refined {
    ($($Solver:ty = $name:literal, $Refined:ty;)*) => {$(
        #[cfg(feature = "save")]
        impl Save for $Solver {
            fn to_bytes(&self) -> Vec<u8> {
                write_bare(self, $name)
            }

            fn from_bytes(bytes: &[u8]) -> Result<Self> {
                <$Refined>::from_bytes(bytes).map(|refined| refined.solver)
            }
        }
    )*};
}
save_as_refined! {
    SparseReducedKsgd = "sparse-reduced", RefinedSparse;
    SketchedKsgd = "sketch", RefinedSketch;
}

/// The learner that `options` ask for, on rows of this shape.
pub(super) fn choose(shape: Shape, options: &Options) -> Result<AnyLearner> {
    if options.is_grouped() {
        return Kind::Groups.build_unchecked(shape, options);
    }
    if options.asked("se").is_some() || !options.cluster.is_empty() {
        return Kind::Robust.build_unchecked(shape, options);
    }
    if options.min_rows.is_some() {
        return Err(Error::option("min_rows", "is for groups and rolling fits"));
    }
    if options.family != Family::Gaussian {
        Kind::Glm.check(options, &format!("family {}", options.family))?;
        return Kind::Glm.build_unchecked(shape, options);
    }
    if matches!(options.method, Method::Auto | Method::Full) && options.l1_ratio.is_some() {
        let options = Options {
            passes: options.passes.filter(|_| options.method == Method::Full),
            ..options.clone()
        };
        Kind::ElasticNet.check(&options, "a fit with l1_ratio")?;
        return Kind::ElasticNet.build_unchecked(shape, &options);
    }
    if options.l1_ratio.is_none() && (options.one_se || !options.unpenalized.is_empty()) {
        let name = if options.unpenalized.is_empty() { "one_se" } else { "unpenalized" };
        return Err(Error::option(name, "needs l1_ratio: 1 for the lasso, 0 for ridge"));
    }
    let kind = match options.method {
        Method::Auto | Method::Full if !options.absorb.is_empty() => {
            return match options.first_outside(&["absorb", "passes"]) {
                Some(name) => Err(Error::option(
                    "absorb",
                    format!("is for least squares with no penalty, so it cannot go with {name}"),
                )),
                None => Kind::Absorbed.build_unchecked(shape, options),
            };
        }
        // It checks the options against whichever method it runs.
        Method::Auto => return Kind::Auto.build_unchecked(shape, options),
        Method::Full => Kind::Full,
        Method::Reduced if shape.sparse => Kind::SparseReduced,
        Method::Reduced => Kind::Reduced,
        Method::Sketch => Kind::Sketch,
        Method::Sgd if shape.sparse => Kind::SparseSgd,
        Method::Sgd => Kind::Sgd,
        Method::AdaGrad if shape.sparse => Kind::SparseAdaGrad,
        Method::AdaGrad => Kind::AdaGrad,
        Method::AdaFull => Kind::AdaFull,
        Method::AdaLr => Kind::AdaLr,
        Method::RadaGrad => Kind::RadaGrad,
        Method::RadaVr => Kind::RadaVr,
        Method::Sqn => Kind::Sqn,
        Method::Olbfgs => Kind::Olbfgs,
    };
    kind.check(options, &format!("method {}", options.method))?;
    kind.build_unchecked(shape, options)
}

impl Kind {
    /// Refuses, in the name of `refuser`, any option that this kind cannot honour.
    pub fn check(self, options: &Options, refuser: &str) -> Result<()> {
        let Some(name) = options.first_outside(&self.honoured().concat()) else { return Ok(()) };
        let honours =
            |kind: &&Self| **kind != Self::Glm && kind.honoured().concat().contains(&name);
        let mut others: Vec<_> =
            Self::ALL.iter().filter(honours).map(|kind| kind.method().name()).collect();
        others.dedup();
        let rows = if others.contains(&self.method().name()) { "on these rows, " } else { "" };
        let reason = match self {
            Self::Glm => format!("{refuser} cannot honour it; it is for least squares"),
            Self::ElasticNet => format!("{refuser} cannot honour it"),
            _ => format!("{rows}{refuser} cannot honour it; it is for {}", others.join(", ")),
        };
        Err(Error::option(name, reason))
    }
}

impl AnyLearner {
    /// The learner at work: what `auto` has become, or else this one.
    pub fn active(&self) -> &dyn Learner {
        match self {
            Self::Auto(auto) => auto.active(),
            Self::Robust(robust) => robust.inner().active(),
            other => &**other,
        }
    }

    /// The learner that makes the fit: the one within a sandwich, or else this one.
    pub fn fitter(&self) -> &Self {
        if let Self::Robust(robust) = self { robust.inner() } else { self }
    }

    /// Makes it ready for rows of this shape, among whose columns are the levels of these factors.
    pub fn widen_to(
        &mut self,
        shape: Shape,
        factors: &[Indicators<'_>],
        options: &Options,
    ) -> Result<()> {
        self.note_factors(shape, factors, options).and_then(|()| self.widen(shape, options))
    }

    /// Adds what a learner of the same columns has learned.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if let Some(merged) = self.merge_alike(other) {
            return merged;
        }
        let with_dense = |sparse: &RefinedSparse, dense: &ReducedKsgd| {
            merge_dense(sparse, &dense.handover()?, dense.model()?).map(Self::from)
        };
        match (&mut *self, other) {
            (Self::SparseReduced(ours), Self::Reduced(theirs)) => {
                with_dense(ours, theirs).map(|merged| *self = merged)
            }
            (Self::Reduced(ours), Self::SparseReduced(theirs)) => {
                with_dense(theirs, ours).map(|merged| *self = merged)
            }
            (Self::Auto(ours), theirs) => ours.merge(&theirs.clone().try_into()?),
            (ours, Self::Auto(theirs)) => ours.merge(&theirs.decided()?.into_owned().into_chosen()),
            _ => Err(different_kinds()),
        }
    }
}

pub(super) fn different_kinds() -> Error {
    Error::Incompatible("the models are of different kinds; fit both with the same method, on the same kind of rows".into())
}

#[cfg(feature = "save")]
fn write_bare(learner: &dyn Learner, kind: &str) -> Vec<u8> {
    save::write(Holds::Solver, |out| {
        out.section("model", |out| learner.model().map(|model| model.write(out))).ok();
        out.section("state", |out| {
            out.section("learner", |out| {
                out.value("kind", kind);
                learner.snapshot(out);
            });
        });
    })
}

#[cfg(feature = "save")]
fn read_bare(bytes: &[u8]) -> Result<AnyLearner> {
    let document = save::open(bytes, Holds::Solver)?.document;
    AnyLearner::read(document.root().section("state")?.section("learner")?)
}
