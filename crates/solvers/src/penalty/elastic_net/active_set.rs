//! The elastic net on a working set of columns, by an active-set method.
//!
//! With the signs of the non-zero slopes fixed, the objective is a quadratic, and one Newton step
//! minimises it. The step stops where a slope would change sign, and that column leaves; a column
//! that breaks the optimality conditions enters. Unlike coordinate descent, this does not stall on
//! collinear columns.

use faer::MatRef;
use ksgd_kernels::{Level, blas};

use super::cholesky::Cholesky;

/// The optimality conditions hold to this share of the terms that a gradient is the sum of.
const TOLERANCE: f64 = 1e-14;
/// How many whole Newton steps may refine one solution.
const REFINEMENTS: usize = 3;
/// With a ridge part, more columns than this enter through one blocked factorisation.
const MANY_ENTERING: usize = 64;

/// The objective is `‖y − X b‖² / 2 + l1 Σ |s b| + l2 Σ (s b)² / 2`, for the columns' scales `s`.
#[derive(Clone, Copy)]
pub(super) struct Strengths {
    pub l1: f64,
    pub l2: f64,
}

struct Member {
    column: usize,
    scale: f64,
    /// Its products with the members, with itself as a norm, and with the target.
    products: Vec<f64>,
    norm: f64,
    correlation: f64,
    slope: f64,
    /// The sign that the slope has or is to take; 0 while the column is not active.
    sign: f64,
}

pub(super) struct ActiveSet {
    level: Level,
    target_norm: f64,
    members: Vec<Member>,
    /// The active members, in the order of the factor of their `X'X + l2 diag(s²)`.
    active: Vec<usize>,
    factor: Cholesky,
    factored_l2: f64,
}

impl ActiveSet {
    pub fn new(level: Level, target_norm: f64) -> Self {
        let (members, active, factor) = Default::default();
        Self { level, target_norm, members, active, factor, factored_l2: 0.0 }
    }

    /// The working set.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.column)
    }

    /// The columns whose slope is not 0, with their slopes.
    pub fn slopes(&self) -> impl Iterator<Item = (usize, f64)> {
        self.active.iter().map(|&i| (self.members[i].column, self.members[i].slope))
    }

    /// Adds `columns` to the working set. Each has a column of `products`: those with the earlier
    /// members, with the new ones, and last with the target.
    pub fn extend(&mut self, columns: &[usize], scales: &[f64], products: MatRef<'_, f64>) {
        let (known, count) = (self.members.len(), self.members.len() + columns.len());
        for (member, row) in self.members.iter_mut().zip(products.row_iter()) {
            member.products.extend(row.iter());
        }
        for ((i, &column), own) in (known..).zip(columns).zip(products.col_iter()) {
            self.members.push(Member {
                column,
                scale: scales[column],
                products: own.iter().take(count).copied().collect(),
                norm: own[i].sqrt(),
                correlation: own[count],
                slope: 0.0,
                sign: 0.0,
            });
        }
    }

    /// The gradient of a column of norm 1 is known to this much.
    pub fn rounding(&self) -> f64 {
        let terms = self.active.iter().map(|&i| self.members[i].slope.abs() * self.members[i].norm);
        TOLERANCE * (self.target_norm + terms.sum::<f64>())
    }

    /// Moves from the last solution to the one at these strengths.
    pub fn solve(&mut self, strengths: Strengths) {
        if strengths.l2 != self.factored_l2 {
            self.factorise(strengths.l2);
        }
        let mut gradient = vec![0.0; self.members.len()];
        self.descend(strengths, &mut gradient);
        // Each round lowers the objective, so only rounding could make the rounds go on for ever.
        for _ in 0..100 + 20 * self.members.len() {
            if !(self.admit(strengths, &gradient) && self.descend(strengths, &mut gradient)) {
                break;
            }
        }
        self.deactivate(|member| member.slope == 0.0);
    }

    fn hessian(&self, i: usize, j: usize) -> f64 {
        let member = &self.members[j];
        member.products[i] + if i == j { self.factored_l2 * member.scale.powi(2) } else { 0.0 }
    }

    fn factorise(&mut self, l2: f64) {
        self.factored_l2 = l2;
        let entry = |i: usize, j: usize| self.hessian(self.active[i], self.active[j]);
        self.factor = Cholesky::new(self.level, self.active.len(), entry);
    }

    /// Writes `X'(y − X b)`.
    fn write_gradient(&self, gradient: &mut [f64]) {
        gradient.iter_mut().zip(&self.members).for_each(|(g, member)| *g = member.correlation);
        for member in self.active.iter().map(|&i| &self.members[i]) {
            blas::axpy(self.level, -member.slope, &member.products, gradient);
        }
    }

    /// Minimises over the active columns, leaves the gradient there, and says whether it moved.
    fn descend(&mut self, Strengths { l1, l2 }: Strengths, gradient: &mut [f64]) -> bool {
        let (mut whole_steps, mut has_moved) = (0, false);
        self.write_gradient(gradient);
        while whole_steps < REFINEMENTS {
            let excess = |&i: &usize| {
                let Member { scale, slope, sign, .. } = self.members[i];
                gradient[i] - scale * (l1 * sign + l2 * scale * slope)
            };
            let (mut step, rounding): (Vec<f64>, _) =
                (self.active.iter().map(excess).collect(), self.rounding());
            if step
                .iter()
                .zip(&self.active)
                .all(|(x, &i)| x.abs() <= rounding * self.members[i].norm)
            {
                break;
            }
            self.factor.solve(self.level, &mut step);
            // How much of the step takes each slope to 0.
            let reach = |member: &Member, change: f64| {
                let crosses = l1 * member.scale > 0.0 && member.sign * change < 0.0;
                if crosses { (member.slope / change).abs() } else { f64::INFINITY }
            };
            let reaches = self.active.iter().zip(&step).map(|(&i, &x)| reach(&self.members[i], x));
            let length = reaches.fold(1.0, f64::min);
            for (&i, &change) in self.active.iter().zip(&step) {
                let member = &mut self.members[i];
                if reach(member, change) <= length {
                    (member.slope, member.sign) = (0.0, 0.0);
                } else {
                    member.slope += length * change;
                }
            }
            self.deactivate(|member| member.sign == 0.0);
            whole_steps += usize::from(length == 1.0);
            if length > 0.0 {
                has_moved = true;
                self.write_gradient(gradient);
            }
        }
        has_moved
    }

    fn deactivate(&mut self, leaves: impl Fn(&Member) -> bool) {
        for place in (0..self.active.len()).rev() {
            if leaves(&self.members[self.active[place]]) {
                self.members[self.active.remove(place)].sign = 0.0;
                self.factor.remove(place);
            }
        }
    }

    /// Activates the columns that break the optimality conditions, and says whether there are any.
    fn admit(&mut self, Strengths { l1, l2 }: Strengths, gradient: &[f64]) -> bool {
        let violation = |i: usize| {
            let member = &self.members[i];
            (gradient[i].abs() - l1 * member.scale) / member.norm
        };
        let least = 4.0 * self.rounding();
        let is_entering = |&i: &usize| self.members[i].sign == 0.0 && violation(i) > least;
        let mut entering: Vec<usize> = (0..self.members.len()).filter(is_entering).collect();
        entering.sort_by(|&i, &j| violation(j).total_cmp(&violation(i)));
        if l2 > 0.0 && entering.len() > MANY_ENTERING.max(self.active.len() / 8) {
            entering.iter().for_each(|&i| self.members[i].sign = gradient[i].signum());
            self.active.extend(&entering);
            self.factorise(l2);
            return true;
        }
        for (rank, &i) in entering.iter().enumerate() {
            self.active.push(i);
            let row = self.active.iter().map(|&j| self.hessian(j, i)).collect();
            let is_independent = self.factor.push(self.level, row);
            // A dependent column enters alone. The step then runs along the null direction, until
            // the column that it replaces has left.
            if is_independent || rank == 0 {
                self.members[i].sign = gradient[i].signum();
            }
            if !is_independent {
                break;
            }
        }
        self.deactivate(|member| member.sign == 0.0);
        !entering.is_empty()
    }
}
