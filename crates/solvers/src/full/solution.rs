//! The slopes, worked out when they are first read and kept until the next row.
//!
//! Reading never changes the model: a copy is flushed, which later reads carry forward. So reads
//! are O(p²) each even between single rows, and leave no trace in the bits.

use std::sync::{Mutex, OnceLock, PoisonError};

use super::FullKsgd;
use crate::exact::{Factor, Rolling, Run, Sums};
use crate::penalty::Choice;
use crate::{Alpha, LinearModel};

/// The sums of every row, while the model's own lack some.
#[derive(Debug)]
struct Flushed {
    sums: Sums,
    /// The factor with a steady penalty.
    ridge: Option<Factor>,
    /// How many of the accumulator's pending rows they hold.
    pending: usize,
    rolling: Option<Rolling>,
}

#[derive(Debug)]
pub(super) struct Solution {
    flushed: Option<Flushed>,
    run: Run,
    pub model: LinearModel,
    pub alphas: Vec<f64>,
    /// How they were chosen, if that was from halves.
    pub choices: Vec<Choice>,
}

#[derive(Debug, Default)]
pub(super) struct Cache {
    current: OnceLock<Box<Solution>>,
    /// The last solution, whose sums and memory the next one reuses.
    stale: Mutex<Option<Box<Solution>>>,
    /// The fit under the penalty that predicts rows as they are learned.
    pub running: OnceLock<LinearModel>,
}

impl Clone for Cache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Cache {
    /// Rows are about to be added.
    #[inline]
    pub fn expire(&mut self) {
        self.running.take();
        if let Some(solution) = self.current.take() {
            self.stale = Mutex::new(Some(solution));
        }
    }

    /// The sums have changed under the pending rows.
    #[inline]
    pub fn discard(&mut self) {
        self.expire();
        if let Some(solution) = self.stale.get_mut().unwrap_or_else(PoisonError::into_inner) {
            solution.flushed = None;
        }
    }
}

impl FullKsgd {
    pub(super) fn solution(&self) -> &Solution {
        self.cache.current.get_or_init(|| {
            let stale = self.cache.stale.lock().unwrap_or_else(PoisonError::into_inner).take();
            let mut solution = stale.unwrap_or_else(|| Box::new(self.blank_solution()));
            let Solution { flushed, run, model, alphas, choices } = &mut *solution;
            let (sums, ridge) = match self.settled() {
                Some(sums) => (sums, self.ridge.factor.as_ref()),
                None => {
                    let flushed = flushed.get_or_insert_with(|| self.start_flush());
                    self.finish_flush(flushed, run);
                    (&flushed.sums, flushed.ridge.as_ref())
                }
            };
            let (penalty, settings) = (&self.penalty, &self.sums.settings);
            if let Some(halves) = self.choosing_halves() {
                *choices = halves.choose(sums, &penalty.start, penalty.alpha != Alpha::Auto);
                alphas.iter_mut().zip(&*choices).for_each(|(alpha, choice)| *alpha = choice.alpha);
                penalty.solve_chosen(settings, sums, choices, model);
            } else {
                penalty.solve(settings, sums, ridge, model, alphas);
            }
            solution
        })
    }

    /// The model's own sums, if they hold every row.
    #[inline]
    pub(super) fn settled(&self) -> Option<&Sums> {
        let is_behind =
            |sums: &Sums| self.window.as_ref().is_some_and(|(it, _)| it.count() > sums.added);
        self.sums.settled().filter(|sums| !is_behind(sums) && self.validation.ahead().is_none())
    }

    /// The sums of every row.
    pub(crate) fn all_sums(&self) -> &Sums {
        let flushed = || &self.solution().flushed.as_ref().expect("made by the solution").sums;
        self.settled().unwrap_or_else(flushed)
    }

    fn blank_solution(&self) -> Solution {
        let (columns, targets) = (self.sums.columns(), self.sums.targets());
        let model = LinearModel::zeros(columns, targets).expect("less memory than the sums have");
        Solution {
            flushed: None,
            run: Run::default(),
            model,
            alphas: vec![0.0; targets],
            choices: Vec::new(),
        }
    }

    fn start_flush(&self) -> Flushed {
        if let Some(halves) = self.validation.ahead() {
            return Flushed {
                sums: halves.without_waiting(),
                ridge: None,
                pending: 0,
                rolling: None,
            };
        }
        let (sums, rolling) =
            (self.sums.without_pending(), self.window.as_ref().map(|it| it.1.clone()));
        let renewed = || self.penalty.steady_factor(&self.sums.settings, &sums);
        let ridge = self.ridge.factor.clone().or_else(|| rolling.is_none().then(renewed)?);
        Flushed { sums, ridge, pending: 0, rolling }
    }

    fn finish_flush(&self, Flushed { sums, ridge, pending, rolling }: &mut Flushed, run: &mut Run) {
        let settings = &self.sums.settings;
        match self.window.as_ref().zip(rolling.as_mut()) {
            Some(((window, _), rolling)) => {
                let renew = |sums: &_| self.penalty.steady_factor(settings, sums);
                window.catch_up(settings, (sums, rolling), run, ridge, renew);
            }
            None => {
                *pending = match self.validation.ahead() {
                    Some(halves) => halves.add_waiting(*pending, sums, run),
                    None => self.sums.add_pending(*pending, sums, ridge.as_mut(), run),
                }
            }
        }
    }
}
