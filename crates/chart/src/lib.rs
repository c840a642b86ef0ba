//! Line charts, scatter plots and intervals as SVG.
//!
//! ```
//! use ksgd_chart::{Axis, Chart, Series};
//!
//! let chart = Chart {
//!     title: "Learning curve".into(),
//!     x: Axis::log("rows read"),
//!     y: Axis::linear("mean squared error"),
//!     series: vec![Series::new("sgd", [(10.0, 4.0), (100.0, 2.5), (1000.0, 2.0)])],
//! };
//! assert!(chart.to_svg()?.contains("rows read"));
//! # Ok::<(), std::io::Error>(())
//! ```

mod axis;
mod intervals;

use std::io;

pub use axis::Axis;
pub use intervals::{Estimate, IntervalChart};
use plotters::coord::Shift;
use plotters::coord::ranged1d::ValueFormatter;
use plotters::prelude::*;

const PLOT_SIZE: (u32, u32) = (660, 440);
const FONT: &str = "sans-serif";
const LEGEND_TOP: i32 = 52;
const LEGEND_LINE: i32 = 21;
/// Paul Tol's colour-blind-safe hues, the most distinct first.
const COLOURS: [u32; 12] = [
    0x0077BB, 0xCC3311, 0x009988, 0xEE7733, 0x332288, 0xEE3377, 0x33BBEE, 0x999933, 0x882255,
    0x117733, 0x777777, 0x000000,
];

/// One line.
#[derive(Clone, Debug)]
pub struct Series {
    /// Its entry in the legend.
    pub name: String,
    /// `(x, y)` in order. Points that an axis cannot show, such as NaN, are left out.
    pub points: Vec<(f64, f64)>,
    /// Whether it is a reference to compare with, drawn dashed.
    pub dashed: bool,
    /// Whether the points are drawn as dots, with no line.
    pub dots: bool,
    /// Whether it only marks a place, in grey.
    pub is_guide: bool,
}

impl Series {
    /// A solid line.
    pub fn new(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self {
            name: name.into(),
            points: points.into_iter().collect(),
            dashed: false,
            dots: false,
            is_guide: false,
        }
    }

    /// The same line, dashed.
    #[must_use]
    pub fn dashed(self) -> Self {
        Self { dashed: true, ..self }
    }

    /// The same line, dashed and grey.
    #[must_use]
    pub fn guide(self) -> Self {
        Self { is_guide: true, ..self.dashed() }
    }

    /// The same points as dots.
    #[must_use]
    pub fn dots(self) -> Self {
        Self { dots: true, ..self }
    }
}

/// Lines on one pair of axes, with a legend beside them.
#[derive(Clone, Debug)]
pub struct Chart {
    /// The heading.
    pub title: String,
    /// The horizontal axis.
    pub x: Axis,
    /// The vertical axis.
    pub y: Axis,
    /// The lines.
    pub series: Vec<Series>,
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

impl Chart {
    /// The chart as an SVG document. All text stays text, whatever characters it has.
    ///
    /// # Errors
    /// If the drawing library fails.
    pub fn to_svg(&self) -> io::Result<String> {
        Self::stacked_svg(std::slice::from_ref(self))
    }

    /// The charts, one below another, as one SVG document.
    ///
    /// # Errors
    /// If the drawing library fails.
    pub fn stacked_svg(charts: &[Self]) -> io::Result<String> {
        let names = charts.iter().flat_map(|chart| &chart.series).map(|series| &series.name);
        let longest = names.map(|name| name.chars().count()).max().unwrap_or(0);
        let lines = charts.iter().map(|chart| chart.series.len()).max().unwrap_or(0);
        let width = PLOT_SIZE.0 + 50 + 7 * longest.min(60) as u32;
        let height = PLOT_SIZE.1.max((LEGEND_TOP + LEGEND_LINE * lines as i32) as u32);
        let mut svg = String::new();
        let draw = |page: Area<'_>| {
            let areas = page.split_evenly((charts.len(), 1));
            charts.iter().zip(areas).try_for_each(|(chart, area)| chart.draw(area))?;
            page.present()
        };
        let size = (width, height * charts.len() as u32);
        draw(SVGBackend::with_string(&mut svg, size).into_drawing_area())
            .map_err(io::Error::other)?;
        Ok(svg)
    }

    fn draw(&self, area: Area<'_>) -> Drawn {
        area.fill(&WHITE)?;
        area.draw(&Text::new(printable(&self.title), (20, 12), (FONT, 20)))?;
        let (plot, legend) = area.split_horizontally(PLOT_SIZE.0);
        self.draw_plot(&plot)?;
        for (index, series) in self.series.iter().enumerate() {
            let y = LEGEND_TOP + LEGEND_LINE * index as i32;
            let pieces: &[_] =
                if series.dashed { &[(0, 7), (11, 18), (22, 28)] } else { &[(0, 28)] };
            if series.dots {
                legend.draw(&Circle::new((14, y), 2, dot(index)))?;
            }
            for &(from, to) in pieces.iter().filter(|_| !series.dots) {
                legend.draw(&PathElement::new([(from, y), (to, y)], self.stroke(index)))?;
            }
            legend.draw(&Text::new(printable(&series.name), (36, y - 5), (FONT, 15)))?;
        }
        Ok(())
    }

    fn stroke(&self, index: usize) -> ShapeStyle {
        if self.series[index].is_guide { BLACK.mix(0.7).stroke_width(1) } else { stroke(index) }
    }

    fn draw_plot(&self, area: &Area<'_>) -> Drawn {
        let placed = |series: &Series| -> Vec<(f64, f64)> {
            let place = |&(x, y): &(f64, f64)| self.x.place(x).zip(self.y.place(y));
            series.points.iter().filter_map(place).collect()
        };
        let lines: Vec<_> = self.series.iter().map(placed).collect();
        let x = self.x.span(lines.iter().flatten().map(|point| point.0));
        let y = self.y.span(lines.iter().flatten().map(|point| point.1));
        let ticks = y.key_points(11).into_iter().map(|place| y.format_ext(&place).len() as u32);
        let longest = ticks.max().unwrap_or(0);
        let mut chart = ChartBuilder::on(area)
            .margin(16)
            .margin_top(44)
            .x_label_area_size(44)
            .y_label_area_size(70 + 10 * longest.saturating_sub(6))
            .build_cartesian_2d(x.clone(), y.clone())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style((FONT, 15))
            .x_desc(printable(&self.x.label))
            .y_desc(printable(&self.y.label))
            .draw()?;
        for (index, line) in lines.iter().enumerate() {
            for piece in y.visible_pieces(line) {
                match piece[..] {
                    _ if self.series[index].dots => {
                        chart.draw_series(piece.iter().map(|&at| Circle::new(at, 2, dot(index))))
                    }
                    [only] => chart.draw_series([Circle::new(only, 3, stroke(index).filled())]),
                    _ if self.series[index].dashed => {
                        chart.draw_series(DashedLineSeries::new(piece, 7, 4, self.stroke(index)))
                    }
                    _ => chart.draw_series(LineSeries::new(piece, stroke(index))),
                }?;
            }
        }
        Ok(())
    }
}

fn stroke(index: usize) -> ShapeStyle {
    let [_, red, green, blue] = COLOURS[index % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue).stroke_width(2)
}

fn dot(index: usize) -> ShapeStyle {
    stroke(index).color.mix(0.4).filled()
}

/// The backend escapes markup, but XML has no way to write these characters at all.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}'), " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn svg(name: &str, y: Axis, points: &[(f64, f64)]) -> String {
        let series = vec![Series::new(name, points.to_vec())];
        Chart { title: name.into(), x: Axis::log(name), y, series }.to_svg().unwrap()
    }

    #[test]
    fn markup_in_names_stays_text() {
        let svg = svg("<script>&\u{1}", Axis::linear("y"), &[(1.0, 1.0), (2.0, 3.0)]);
        assert_eq!(svg.matches("&lt;script&gt;&amp; ").count(), 3);
        assert!(!svg.contains("<script") && !svg.contains('\u{1}'));
    }

    #[test]
    fn the_tick_at_zero_says_zero() {
        for reach in (1..40).map(|tenths| f64::from(tenths) / 10.0) {
            let svg = svg("line", Axis::linear("y"), &[(1.0, -reach), (2.0, reach)]);
            assert!(svg.contains("\n0\n") && !svg.contains("e-1"), "{reach}");
        }
    }

    #[test]
    fn empty_flat_and_extreme_lines_are_drawn_with_axes() {
        let lines: [&[_]; 5] = [
            &[],
            &[(1.0, 0.0)],
            &[(1.0, 5.0), (2.0, 5.0 + 1e-15)],
            &[(0.0, f64::NAN), (1.0, f64::INFINITY), (2.0, -1.0)],
            &[(1.0, 1e-320), (1e300, f64::MAX), (2e300, f64::MIN)],
        ];
        for points in lines {
            for y in [Axis::linear("loss"), Axis::log("loss")] {
                let svg = svg("line", y, points);
                assert!(svg.contains("loss") && !svg.contains("NaN"), "{points:?}");
            }
        }
    }
}
