//! The diagonal in a model file.

use super::centring::Centred;
use super::{Column, Diagonal, PRIORS, Totals, lanes};
use crate::Result;
use crate::glm::stream::mixture::Mixture;
use crate::save::{Reader, Writer, damaged};

impl Diagonal {
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        let (columns, count) = (|| self.columns.iter(), self.columns.len());
        out.rows("slopes", &[count, PRIORS], columns().map(|column| column.slopes));
        out.rows("evidence", &[count, PRIORS], columns().map(|column| column.evidence));
        out.rows("scales", &[count], columns().map(|column| [column.scale]));
        out.rows("counts", &[count], columns().map(|column| [column.count]));
        out.rows("intercepts", &[2, PRIORS], [self.intercepts, self.curvatures]);
        out.rows("centred", &[self.centred.len()], self.centred.iter().map(|it| [it.index]));
        out.rows("centres", &[self.centred.len()], self.centred.iter().map(|it| [it.centre]));
        let Totals { rows, weight, non_zeros, targets } = self.totals;
        out.array("totals", &[6], &[rows, weight, non_zeros, targets, self.unit, self.shards]);
        out.value("rows", self.rows);
        self.mixture.snapshot(out);
    }

    pub fn restore(state: Reader<'_>, count: usize) -> Result<Self> {
        let (slopes, scales) = (
            state.array::<f64>("slopes", &[count, PRIORS])?,
            state.array::<f64>("scales", &[count])?,
        );
        let (evidence, counts) = (
            state.array::<f32>("evidence", &[count, PRIORS])?,
            state.array::<u32>("counts", &[count])?,
        );
        let (levels, totals) =
            (state.array::<f64>("intercepts", &[2, PRIORS])?, state.array::<f64>("totals", &[6])?);
        let shape = state.shape::<1>("centred")?;
        let (mut indices, centres) =
            (state.array::<u32>("centred", &shape)?, state.array::<f64>("centres", &shape)?);
        let mut model = Self {
            intercepts: lanes(|l| levels[l]),
            curvatures: lanes(|l| levels[PRIORS + l]),
            centred: indices
                .iter()
                .zip(centres)
                .map(|(&index, centre)| Centred::new(index, centre))
                .collect(),
            mixture: Mixture::restore(state)?,
            totals: Totals {
                rows: totals[0],
                weight: totals[1],
                non_zeros: totals[2],
                targets: totals[3],
            },
            rows: state.value("rows")?,
            unit: totals[4],
            shards: totals[5],
            ..Self::default()
        };
        model.grow(count)?;
        for (j, column) in model.columns.iter_mut().enumerate() {
            let (slopes, evidence) =
                (lanes(|l| slopes[j * PRIORS + l]), lanes(|l| evidence[j * PRIORS + l]));
            *column = Column { slopes, evidence, scale: scales[j], count: counts[j], mark: 0 };
        }
        indices.sort_unstable();
        let is_sound = indices.is_sorted_by(|a, b| a < b)
            && indices.last().is_none_or(|&last| (last as usize) < count && model.rows > 0)
            && totals.iter().chain(&scales).chain(&model.curvatures).all(|&size| size >= 0.0)
            && evidence.iter().all(|&size| size >= 0.0)
            && model.rows < 1 << 62;
        if is_sound { Ok(model) } else { Err(damaged()) }
    }
}
