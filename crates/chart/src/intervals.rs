//! Named estimates with their intervals, one below another.

use std::io;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::{Area, Axis, Drawn, FONT, PLOT_SIZE, printable, stroke};

const LINE: u32 = 24;
/// The height of the title and of the axis.
const FRAME: u32 = 104;
const LONGEST_NAME: usize = 40;

/// One line of an [`IntervalChart`].
#[derive(Clone, Debug)]
pub struct Estimate {
    /// What is estimated.
    pub name: String,
    /// The estimate.
    pub value: f64,
    /// The ends of its interval, if it has one.
    pub interval: Option<(f64, f64)>,
    /// What is written at the line's end.
    pub note: String,
}

/// Estimates as dots on bars, beside a line at 0, or at 1 on a logarithmic axis.
#[derive(Clone, Debug)]
pub struct IntervalChart {
    /// The heading.
    pub title: String,
    /// The horizontal axis.
    pub x: Axis,
    /// From the top.
    pub estimates: Vec<Estimate>,
}

impl IntervalChart {
    /// The charts, one below another, as one SVG document. All text stays text.
    ///
    /// # Errors
    /// If the drawing library fails.
    pub fn stacked_svg(charts: &[Self]) -> io::Result<String> {
        let room = |text: fn(&Estimate) -> &String| {
            let all = charts.iter().flat_map(|chart| &chart.estimates);
            30 + 7 * all.map(|x| text(x).chars().count()).max().unwrap_or(0).min(LONGEST_NAME)
                as u32
        };
        let margins = (room(|estimate| &estimate.name), room(|estimate| &estimate.note));
        let height = |chart: &Self| FRAME + LINE * chart.estimates.len().max(1) as u32;
        let size = (margins.0 + PLOT_SIZE.0 - 160 + margins.1, charts.iter().map(height).sum());
        let draw = |page: Area<'_>| {
            let mut rest = page.clone();
            for chart in charts {
                let area;
                (area, rest) = rest.split_vertically(height(chart));
                chart.draw(&area, margins)?;
            }
            page.present()
        };
        let mut svg = String::new();
        draw(SVGBackend::with_string(&mut svg, size).into_drawing_area())
            .map_err(io::Error::other)?;
        Ok(svg)
    }

    fn draw(&self, area: &Area<'_>, (left, right): (u32, u32)) -> Drawn {
        area.fill(&WHITE)?;
        area.draw(&Text::new(printable(&self.title), (20, 12), (FONT, 20)))?;
        let ends = |x: &Estimate| {
            x.interval.into_iter().flat_map(|(low, high)| [low, high]).chain([x.value])
        };
        let values = self.estimates.iter().flat_map(ends);
        let span = self.x.span(values.filter_map(|value| self.x.place(value)).chain([0.0]));
        let (range, count) = (span.range(), self.estimates.len().max(1) as f64);
        let mut chart = ChartBuilder::on(area)
            .margin(16)
            .margin_top(44)
            .margin_left(left)
            .margin_right(right)
            .x_label_area_size(44)
            .build_cartesian_2d(span, 0.0..count)?;
        chart
            .configure_mesh()
            .disable_y_mesh()
            .max_light_lines(0)
            .x_labels(8)
            .bold_line_style(BLACK.mix(0.1))
            .label_style((FONT, 15))
            .x_desc(printable(&self.x.label))
            .draw()?;
        chart.draw_series([PathElement::new([(0.0, 0.0), (0.0, count)], BLACK)])?;
        for (line, Estimate { name, value, interval, note }) in self.estimates.iter().enumerate() {
            let y = count - line as f64 - 0.5;
            let place = |value| self.x.place(value).map(|x| (x, y));
            let bar = interval.and_then(|(low, high)| Some([place(low)?, place(high)?]));
            chart.draw_series(bar.map(|ends| PathElement::new(ends, stroke(0))))?;
            chart.draw_series(place(*value).map(|at| Circle::new(at, 4, stroke(0).filled())))?;
            for (text, x, shift, side) in
                [(name, range.start, -10, HPos::Right), (note, range.end, 10, HPos::Left)]
            {
                let style = TextStyle::from((FONT, 15)).pos(Pos::new(side, VPos::Center));
                let ((x, y), (x0, y0)) = (chart.backend_coord(&(x, y)), area.get_base_pixel());
                area.draw(&Text::new(shortened(text), (x - x0 + shift, y - y0), style))?;
            }
        }
        Ok(())
    }
}

fn shortened(text: &str) -> String {
    let cut = text.char_indices().nth(LONGEST_NAME);
    printable(&cut.map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end])))
}
