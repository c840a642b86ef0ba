//! Dense reduced k-SGD in a file. The stored rows are folded into the diagonal.

use super::state::{ColumnTotals, State};
use super::{ReducedKernel, ReducedOptions};
use crate::approximate::order::Order;
use crate::approximate::settings::Settings;
use crate::approximate::snapshot::{read_centre, size, sizes, write_centre, write_vector};
use crate::approximate::watchdog::Watchdog;
use crate::save::{Reader, Writer};
use crate::{Element, Result};

impl<T: Element> State<T> {
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        let settings @ Settings { columns, targets, .. } = self.settings();
        settings.write(out);
        out.value("two_loop", self.options.kernel == ReducedKernel::TwoLoop);
        write_centre(out, &self.centre);
        out.value("effective_rows", self.effective_rows);
        for (name, vectors) in [("slopes", &self.slopes), ("warm_start", &self.warm_start)] {
            if !vectors.is_empty() {
                let rows = vectors.chunks(self.stride()).flat_map(|row| &row[..columns]);
                out.rows(name, &[targets, columns], rows.map(|slope| [slope.to_f64()]));
            }
        }
        let totals: Vec<ColumnTotals> = (0..columns).map(|j| self.column_totals(j)).collect();
        write_vector(out, "prior_precision", totals.iter().map(|column| column.prior));
        write_vector(out, "folded_squares", totals.iter().map(|column| column.folded));
        write_vector(out, "squares", totals.iter().map(|column| column.squares));
        let histories = self.histories.iter();
        write_vector(
            out,
            "target_sizes",
            histories.clone().map(|past| past.watchdog.target_size()),
        );
        out.rows("target_order", &[targets, 2], histories.map(|past| past.order.sums()));
    }

    pub fn restore(settings: Settings, slopes: &[f64], state: Reader<'_>) -> Result<Self> {
        let Settings { columns, targets, .. } = settings;
        let [prior, folded, squares] = ["prior_precision", "folded_squares", "squares"]
            .map(|name| sizes(state, name, columns));
        let (prior, folded, squares) = (prior?, folded?, squares?);
        let target_sizes = sizes(state, "target_sizes", targets)?;
        let order = state.array::<f64>("target_order", &[targets, 2])?;
        let kernel =
            if state.value("two_loop")? { ReducedKernel::TwoLoop } else { ReducedKernel::Fused };
        let mut model = Self::new(columns, ReducedOptions { kernel, ..settings.into() })?;
        if let Some(start) = settings.read_warm_start(state)? {
            model.start_from(&start)?;
        }
        model.set_slopes(slopes);
        read_centre(state, &mut model.centre)?;
        model.effective_rows = size(state, "effective_rows")?;
        for j in 0..columns {
            model.set_column(
                j,
                ColumnTotals { prior: prior[j], folded: folded[j], squares: squares[j] },
            );
        }
        model.count_varied();
        for (target, history) in model.histories.iter_mut().enumerate() {
            history.watchdog = Watchdog::resumed(target_sizes[target]);
            history.order = Order::resumed([order[2 * target], order[2 * target + 1]]);
        }
        Ok(model)
    }
}
