//! Turns frames into batches of the model's columns, a part of a frame at a time.

mod classes;
mod codes;
mod evaluate;
mod extend;
mod fields;
mod groups;
mod ids;
mod levels;
mod matrix;
mod outcome;
mod part;

use faer::MatRef;

use self::evaluate::Evaluator;
use self::fields::Fields;
use self::levels::Levels;
pub(crate) use self::levels::spell;
pub(crate) use self::matrix::Layout;
use self::matrix::{Form, Ingredients, Matrix};
use self::part::Part;
use super::average::{Learned, MOST_AVERAGED};
use super::binding::Binding;
use super::variables::Role;
use super::{Design, Frame, Haar, Missing, Naming, Purpose, Tally};
use crate::{Batch, Error, Result};

/// In the place of a level, a key or a column: the model does not have it.
pub(crate) const UNKNOWN: u32 = u32::MAX;
/// In the same places: the row has none.
const ABSENT: u32 = UNKNOWN - 1;

/// About the most numbers that a part may have, so that memory does not follow the frame.
const PART_NUMBERS: usize = 1 << 18;
/// A part has at least this many rows, if they take at most 16 times those numbers.
const FEWEST_ROWS: usize = 256;

/// An input bound to a model: which of its fields to read, and the work space for their rows.
///
/// ```
/// use ksgd::{Frame, Kind, Options, Purpose, Regression, Roles, Schema, Text, faer};
///
/// let fields = [("town", Kind::Text), ("rooms", Kind::Number), ("price", Kind::Number)];
/// let (schema, roles) = (Schema::new("the houses", fields), Roles::default());
/// let mut model = Regression::for_schema(Options::default(), &schema, &roles)?;
/// let mut bound = model.bind_to_learn(&schema, &roles)?;
/// assert_eq!((bound.numbers(), bound.texts()), (&[1, 2][..], &[0][..]));
///
/// let numbers = faer::mat![[2.0, 200.0], [3.0, 300.0], [2.0, 250.0], [f64::NAN, 1.0]];
/// let towns = [Text { codes: &[0, 0, 1, 1], levels: &["Ames".into(), "Boone".into()] }];
/// model.learn_frame(&mut bound, &Frame::new(numbers.as_ref()).with_texts(&towns), None)?;
///
/// let summary = model.summary()?;
/// assert_eq!((summary.rows, summary.skipped), (3, 1));
/// assert_eq!(summary.columns, ["town=Boone", "rooms"]);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct ModelFrame {
    fields: Fields,
    purpose: Option<Purpose>,
    has_ids: bool,
    /// How many factors, terms and values the design had when it was bound, and how many columns.
    shape: ([usize; 3], usize),
    pub(super) new_fields: Vec<usize>,
    /// The factors whose levels are a batch's keys.
    key_factors: Vec<usize>,
    /// Whether each of the design's values is computed.
    is_computed: Vec<bool>,
    tally: Tally,

    part: Part,
    values: Vec<Vec<f64>>,
    factors: Vec<Levels>,
    matrix: Matrix,
    targets: Vec<f64>,
    weights: Vec<f64>,
    offsets: Option<Vec<f64>>,
    times: Option<Vec<f64>>,
    keys: Vec<u32>,
    groups: Vec<u32>,
    /// 0 unless rows are learned by group.
    rows_for_groups: usize,
    spare: Vec<Vec<f64>>,
}

impl ModelFrame {
    pub(super) fn new(
        design: &Design,
        binding: &Binding<'_>,
        purpose: Purpose,
        rule: Missing,
    ) -> Result<Self> {
        let fields = Fields::new(design, binding, purpose);
        let features = || fields.numbers[..fields.features].iter().map(|read| read.variable);
        let columns: Option<Vec<u32>> =
            design.numeric_columns(&fields.variables, features()).into_iter().collect();
        let range = |variable: usize| match fields.variables[variable] {
            Role::Wavelets([low, high]) => Some(low..=high),
            _ => None,
        };
        let haar = design
            .haar
            .map(|finest| Haar::new(features().filter_map(range).collect(), finest))
            .transpose()?;
        let expected = fields.features * haar.as_ref().map_or(1, Haar::features_per_column);
        let columns = columns.filter(|columns| columns.len() == expected);
        let columns = columns.ok_or_else(|| {
            Error::Columns("the model's columns are not those of its design".into())
        })?;
        let mut factors: Vec<_> = design.factors.keys().map(|_| Levels::default()).collect();
        design.factors_for(purpose).for_each(|factor| factors[factor].is_read = true);
        let keys = design.request.keys().take(if purpose == Purpose::Learn {
            usize::MAX
        } else {
            design.request.groups.len()
        });
        let matrix = Matrix::new(design, columns, haar);
        let mut is_computed = vec![false; design.values.len()];
        matrix
            .terms
            .iter()
            .flat_map(|(term, _)| &design.terms[*term].values)
            .for_each(|&x| is_computed[x] = true);
        Ok(Self {
            purpose: Some(purpose),
            has_ids: binding.schema.has_ids,
            shape: (shape_of(design), design.columns.len()),
            key_factors: keys.filter_map(|name| design.factors.get_index_of(name)).collect(),
            values: vec![Vec::new(); is_computed.len()],
            is_computed,
            tally: Tally { rule, ..Tally::default() },
            offsets: design.request.offsets().first().map(|_| Vec::new()),
            times: design
                .request
                .time
                .as_ref()
                .filter(|_| purpose == Purpose::Learn)
                .map(|_| Vec::new()),
            rows_for_groups: match purpose == Purpose::Learn && !design.request.groups.is_empty() {
                true => groups::FIRST_ROWS,
                false => 0,
            },
            fields,
            factors,
            matrix,
            ..Self::default()
        })
    }

    /// The fields that a [`Frame`] must have as its numbers, in order, as indices into the schema.
    pub fn numbers(&self) -> &[usize] {
        &self.fields.number_fields
    }

    /// The fields that it must have as its texts. A numeric field may be among them.
    pub fn texts(&self) -> &[usize] {
        &self.fields.text_fields
    }

    /// Whether the text field `index` may come as [whole numbers](Frame::with_wholes).
    pub fn takes_wholes(&self, index: usize) -> bool {
        self.fields.texts.get(index).is_some_and(|text| text.takes_wholes)
    }

    /// The fields that binding added to a model which already had columns.
    pub fn new_fields(&self) -> &[usize] {
        &self.new_fields
    }

    /// What the rows so far lacked, and what the model did not know in them.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub(crate) fn set_tally(&mut self, tally: Tally) {
        self.tally = tally;
    }

    pub(super) fn read_also(&mut self, texts: Vec<usize>) {
        self.fields.text_fields.extend(texts);
    }

    pub(crate) fn require(&self, purposes: &[Purpose]) -> Result<()> {
        let is_suited = self.purpose.is_some_and(|purpose| purposes.contains(&purpose));
        if is_suited {
            Ok(())
        } else {
            Err(Error::Columns("the input was bound for another purpose".into()))
        }
    }

    /// Checks a new frame, and returns it with NaN for the option `na`'s numbers, in `copy`.
    pub(crate) fn begin<'a>(
        &mut self,
        design: &Design,
        frame: &Frame<'a>,
        copy: &'a mut Vec<f64>,
    ) -> Result<Frame<'a>> {
        if self.shape.0 != shape_of(design) || self.shape.1 > design.columns.len() {
            return Err(Error::Columns(
                "the input was bound to another model; bind it again".into(),
            ));
        }
        frame.check(self.numbers().len(), self.texts().len())?;
        if (0..self.texts().len()).any(|x| frame.wholes(x).is_some() && !self.takes_wholes(x)) {
            return Err(Error::Columns("a field came as whole numbers, and must be text".into()));
        }
        self.fields.begin(design, frame);
        self.factors
            .iter_mut()
            .zip(design.factors.values())
            .for_each(|(x, factor)| x.begin(factor));
        let marks: Vec<f64> =
            design.request.na.iter().filter_map(|mark| mark.trim().parse().ok()).collect();
        if marks.is_empty() {
            return Ok(*frame);
        }
        for row in frame.numbers.row_iter() {
            copy.extend(
                row.iter().map(|&value| if marks.contains(&value) { f64::NAN } else { value }),
            );
        }
        Ok(frame.with_numbers(MatRef::from_row_major_slice(
            copy,
            frame.rows(),
            self.numbers().len(),
        )))
    }

    /// Reads the part of the frame that begins at row `start`, as far as the design knows it.
    pub(crate) fn read(
        &mut self,
        design: &Design,
        frame: &Frame<'_>,
        start: usize,
        layout: Layout,
    ) {
        let end = frame.rows().min(start + self.part_rows(design, frame, layout));
        let Self { fields, part, spare, .. } = self;
        part.choose(fields, frame, start..end, self.tally.rule);
        let mut rows = Evaluator { fields, frame, part, spare };
        rows.check_dates(design);
        let mut column = Vec::new();
        design.classes.iter().for_each(|classes| rows.classes(classes, &mut self.targets));
        for (index, target) in
            fields.targets.iter().enumerate().filter(|_| design.classes.is_none())
        {
            let count = fields.targets.len();
            rows.evaluate(
                target,
                &design.targets[index],
                if count == 1 { &mut self.targets } else { &mut column },
            );
            if count > 1 {
                self.targets.resize(rows.part.kept.len() * count, 0.0);
                self.targets.chunks_mut(count).zip(&column).for_each(|(row, &y)| row[index] = y);
            }
        }
        if let Some(offsets) = &mut self.offsets {
            offsets.clear();
            offsets.resize(rows.part.kept.len(), 0.0);
            for atom in design.request.offsets() {
                rows.evaluate(&atom.expression, &atom.label, &mut column);
                offsets.iter_mut().zip(&column).for_each(|(sum, offset)| *sum += offset);
            }
        }
        if let (Some(times), Some(name)) = (&mut self.times, &design.request.time) {
            times.clear();
            rows.dates(name, |moment| moment.local - moment.zone, times);
        }
        for (index, atom) in design.values.iter().enumerate().filter(|&(x, _)| self.is_computed[x])
        {
            rows.evaluate(&atom.expression, &atom.label, &mut self.values[index]);
        }
        for (levels, factor) in self.factors.iter_mut().zip(design.factors.values()) {
            levels.read(design, factor, &mut rows, self.purpose != Some(Purpose::Learn));
        }
        self.weights.clear();
        fields.weight.into_iter().for_each(|index| part.gather(frame, index, &mut self.weights));
        part.mend(fields, frame);
        if let Err(Error::Row { row, column, fault }) =
            self.matrix.expand_wavelets(part.features(fields, frame))
        {
            part.refuse_for(row, column.map(|x| fields.name(fields.numbers[x].variable)), fault);
        }
        for (term, cells) in &mut self.matrix.terms {
            cells.read(&design.terms[*term], &self.factors, &self.values, part.kept.len());
        }
        if self.has_ids {
            ids::read(&design.columns, frame, part, &mut self.matrix.sparse);
        }
    }

    fn part_rows(&self, design: &Design, frame: &Frame<'_>, layout: Layout) -> usize {
        let (new_levels, averaged) = match self.purpose {
            Some(Purpose::Learn) if design.request.formula.is_some() => {
                (frame.rows() * self.matrix.terms.len(), 0)
            }
            Some(Purpose::Learn) => {
                let levels = |x| frame.wholes(x).map_or(frame.text(x).levels.len(), <[_]>::len);
                ((0..self.fields.texts.len()).map(levels).sum(), 0)
            }
            _ => (
                0,
                design.terms.iter().map(|x| x.columns.len()).filter(|&x| x <= MOST_AVERAGED).sum(),
            ),
        };
        let length = if self.has_ids {
            1
        } else {
            self.matrix.row_length(design, layout, new_levels).max(averaged).max(1)
        };
        if !design.request.groups.is_empty() {
            return (groups::MOST_NUMBERS / length.max(design.columns.len()).max(8)).max(1);
        }
        (PART_NUMBERS / length).max(FEWEST_ROWS.min(16 * PART_NUMBERS / length)).max(1)
    }

    /// The part as a batch, and the frame's rows that it has.
    pub(crate) fn batch<'a>(
        &'a mut self,
        design: &Design,
        frame: &Frame<'a>,
        layout: Layout,
        learned: Learned,
    ) -> (Batch<'a>, &'a [usize]) {
        let Self { fields, part, matrix, factors, .. } = self;
        if self.has_ids {
            let is_numbered =
                design.columns.naming() == Naming::Positions && design.columns.len() > 0;
            let is_strict = is_numbered || design.columns.len() == crate::rows::MOST_COLUMNS;
            self.tally.unknown_ids +=
                ids::complete(&design.columns, frame, part, &mut matrix.sparse, is_strict);
            matrix.form = Form::Sparse;
        } else {
            matrix.fill(
                Ingredients { design, features: part.features(fields, frame), factors, learned },
                layout,
            );
        }
        let rows = part.kept.len();
        self.keys.clear();
        match &self.key_factors[..] {
            [] => {}
            &[factor] => self.keys.extend(&factors[factor].of_rows[..rows]),
            several => (0..rows).for_each(|row| {
                self.keys.extend(several.iter().map(|&factor| factors[factor].of_rows[row]));
            }),
        }
        Self::combine_keys(&mut self.keys, design);
        let each = if fields.targets.is_empty() { 0 } else { design.outputs().len() };
        let targets = &self.targets[..rows * each];
        let mut batch = Batch::new(matrix.rows(part.features(fields, frame)), targets);
        batch.weights = fields.weight.map(|_| &self.weights[..rows]);
        batch.offsets = self.offsets.as_ref().map(|offsets| &offsets[..rows]);
        batch.times = self.times.as_ref().map(|times| &times[..rows]);
        batch.keys = &self.keys;
        (batch, &part.kept)
    }

    /// The range of each numeric feature in the frame's usable rows.
    pub(super) fn ranges(
        &mut self,
        design: &Design,
        frame: &Frame<'_>,
    ) -> Result<Vec<(String, [f64; 2])>> {
        let mut copy = Vec::new();
        let frame = self.begin(design, frame, &mut copy)?;
        let Self { fields, part, .. } = self;
        part.choose(fields, &frame, 0..frame.rows(), self.tally.rule);
        part.mend(fields, &frame);
        let haar = Haar::fit(part.features(fields, &frame).into(), 0);
        if let Err(Error::Row { row, column, fault }) = haar {
            part.refuse(row, column.map(|x| fields.name(fields.numbers[x].variable)), fault);
        }
        part.refusal.take().map_or(Ok(()), Err)?;
        let names =
            fields.numbers.iter().map(|read| fields.variables.keys()[read.variable].clone());
        Ok(names.zip(haar?.ranges().iter().map(|range| [*range.start(), *range.end()])).collect())
    }
}

fn shape_of(design: &Design) -> [usize; 3] {
    [design.factors.len(), design.terms.len(), design.values.len()]
}
