//! A target whose values are classes. Two classes make one target of the learner, which is 1 for
//! the positive class. More make one target each, against the rest.

use super::spelling::{level_of, listed, natural_order};
use super::{Design, Kind, Roles, Schema, Set};
use crate::glm::Relabel;
use crate::{Error, Family, Fault, Options, Result};

/// Each class has a model of its own.
const MOST_CLASSES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Classes {
    /// In natural order unless they are fixed, so that of two the second is positive.
    labels: Set<String>,
    /// Whether the target is read as text.
    pub is_text: bool,
    /// Whether a third label is a class. Among plain numbers it is more likely a mistake.
    takes_many: bool,
    /// Whether the option `classes` gave them.
    is_fixed: bool,
    /// With over two classes, the name of each one's target.
    targets: Vec<String>,
}

fn label_of(number: f64) -> String {
    (number + 0.0).to_string()
}

impl Classes {
    fn new(target: &str, is_text: bool, takes_many: bool, fixed: &[String]) -> Result<Self> {
        let as_number = |label: &String| match (label.trim().parse(), label.to_lowercase().as_str())
        {
            (Ok(number), _) => Ok(label_of(number)),
            (_, word @ ("false" | "true")) => Ok(label_of((word == "true").into())),
            _ => Err(Error::option(
                "classes",
                format!("the target is numeric, and {label:?} is not"),
            )),
        };
        let tidy = |label: &String| {
            if is_text { Ok(level_of(label).to_owned()) } else { as_number(label) }
        };
        let labels: Set<String> = fixed.iter().map(tidy).collect::<Result<_>>()?;
        if labels.len() != fixed.len() || fixed.len() == 1 || fixed.len() > MOST_CLASSES {
            return Err(Error::option(
                "classes",
                format!("must be 2 to {MOST_CLASSES} different labels"),
            ));
        }
        let classes = Self { is_text, takes_many, is_fixed: !fixed.is_empty(), ..Self::default() };
        Ok(classes.with_labels(target, labels))
    }

    fn with_labels(&self, target: &str, mut labels: Set<String>) -> Self {
        if !self.is_fixed {
            labels.sort_by(|one, other| natural_order(one).cmp(&natural_order(other)));
        }
        let targets =
            labels.iter().filter(|_| labels.len() > 2).map(|label| format!("{target}={label}"));
        Self { targets: targets.collect(), labels, ..*self }
    }

    /// The labels, with a stand-in for the other one while only one has been seen.
    pub fn labels(&self) -> Vec<String> {
        match self.labels.first().map(String::as_str).filter(|_| self.labels.len() < 2) {
            _ if self.labels.len() >= 2 => self.labels.iter().cloned().collect(),
            None | Some("0" | "1") => vec!["0".into(), "1".into()],
            Some(only) => vec![only.into(), format!("not {only}")],
        }
    }

    /// The learner's target that is 1 for this class, or of two classes its complement.
    fn source_of(&self, label: &str) -> Option<Relabel> {
        Some(match (self.labels.get_index_of(label)?, self.labels.len()) {
            (class, 3..) => Relabel::Same(class),
            (1, _) => Relabel::Same(0),
            (_, 1) if label == "1" => Relabel::Same(0),
            _ => Relabel::Complement(0),
        })
    }

    /// Where each target of `wider` comes from.
    pub fn sources_of(&self, wider: &Self) -> Vec<Relabel> {
        let labels = &wider.labels;
        match labels.len() {
            3.. => labels
                .iter()
                .map(|label| self.source_of(label).unwrap_or(Relabel::Absent))
                .collect(),
            _ if self
                .labels
                .iter()
                .all(|label| self.source_of(label) == wider.source_of(label)) =>
            {
                vec![Relabel::Same(0)]
            }
            _ => vec![Relabel::Complement(0)],
        }
    }

    /// A copy that also has these labels, as far as it can take them. `None` if none is new.
    fn widened(&self, target: &str, new: impl IntoIterator<Item = String>) -> Option<Self> {
        let most = if self.takes_many { MOST_CLASSES } else { 2 };
        let mut labels = self.labels.clone();
        for label in new.into_iter().filter(|_| !self.is_fixed) {
            if labels.len() < most {
                labels.insert(label);
            }
        }
        (labels.len() > self.labels.len()).then(|| self.with_labels(target, labels))
    }

    pub(super) fn with_texts<'a>(
        &self,
        target: &str,
        cells: impl Iterator<Item = &'a str>,
    ) -> Option<Self> {
        self.widened(
            target,
            cells.map(level_of).filter(|cell| !self.labels.contains(*cell)).map(String::from),
        )
    }

    /// Whole numbers are labels, and a share between 0 and 1 implies those two.
    pub(super) fn with_numbers(
        &self,
        target: &str,
        values: impl Iterator<Item = f64>,
    ) -> Option<Self> {
        let (mut known, mut new) = (self.numbers(), Vec::new());
        for value in values.filter(|value| value.is_finite()) {
            let is_share = value > 0.0 && value < 1.0;
            for number in if is_share { [0.0, 1.0] } else { [value; 2] } {
                if !known.contains(&number) && number.fract() == 0.0 && known.len() < MOST_CLASSES {
                    known.push(number);
                    new.push(label_of(number));
                }
            }
        }
        self.widened(target, new)
    }

    /// The labels of a numeric target.
    pub(super) fn numbers(&self) -> Vec<f64> {
        self.labels.iter().map(|label| label.parse().unwrap_or(f64::NAN)).collect()
    }

    pub(super) fn find(&self, cell: &str) -> Option<usize> {
        self.labels.get_index_of(level_of(cell))
    }

    pub fn count(&self) -> usize {
        self.labels.len()
    }

    /// Appends the learner's targets for a row of this class.
    pub(super) fn push_targets(&self, class: usize, out: &mut Vec<f64>) {
        match self.labels.len() {
            1 => out.push(f64::from(self.labels[0] == "1")),
            2 => out.push(class as f64),
            count => out.extend((0..count).map(|other| f64::from(other == class))),
        }
    }

    /// Why a cell is no class.
    pub(super) fn refusal(&self, cell: &str, number: Option<f64>) -> String {
        let labels = listed(self.labels.iter().map(String::as_str));
        match number {
            Some(number) if number.fract() != 0.0 => {
                Fault::OutOfRange(number, Family::Binomial).to_string()
            }
            _ if self.labels.len() == MOST_CLASSES => {
                format!("the target has over {MOST_CLASSES} classes")
            }
            Some(_) if !self.takes_many && !self.is_fixed => {
                format!(
                    "the target is {cell}, and the two classes are {labels}; for more, read it as `text`"
                )
            }
            _ => format!("the target is {cell:?}, which is none of the classes {labels}"),
        }
    }

    #[cfg(feature = "save")]
    pub(super) fn write(&self, out: &mut crate::save::Writer<'_>) {
        out.value("labels", &self.labels);
        out.value("text", self.is_text);
        out.value("many", self.takes_many);
        out.value("fixed", self.is_fixed);
    }

    #[cfg(feature = "save")]
    pub(super) fn read(saved: crate::save::Reader<'_>, target: &str) -> Result<Self> {
        let (is_text, takes_many, is_fixed) =
            (saved.value("text")?, saved.value("many")?, saved.value("fixed")?);
        Ok(Self { is_text, takes_many, is_fixed, ..Self::default() }
            .with_labels(target, saved.value("labels")?))
    }
}

impl Design {
    /// The names of the learner's targets.
    #[inline]
    pub fn outputs(&self) -> &[String] {
        self.classes
            .as_ref()
            .map(|classes| &classes.targets[..])
            .filter(|all| !all.is_empty())
            .unwrap_or(&self.targets)
    }

    /// Gives a lone target classes if it is text, which also sets the family, or if that is binomial.
    pub(super) fn find_classes(
        &mut self,
        schema: &Schema<'_>,
        roles: &Roles,
        options: &mut Options,
    ) -> Result<()> {
        let written = self.request.targets().first().map(|atom| atom.expression.as_variable());
        let field = written.unwrap_or(Some(&self.targets[0])).and_then(|name| schema.find(name));
        let Some(field) = field.filter(|_| self.targets.len() == 1) else {
            return match options.classes.is_empty() {
                true => Ok(()),
                false => Err(Error::option("classes", "it needs one target that is a column")),
            };
        };
        let is_asked = schema.present(&roles.text).contains(&field);
        let is_text =
            schema.kinds[field] == Kind::Text && !schema.present(&roles.numeric).contains(&field);
        let is_class = is_text || is_asked || !options.classes.is_empty();
        match options.family {
            Family::Gaussian if is_class => options.family = Family::Binomial,
            Family::Binomial => {}
            _ if options.classes.is_empty() => return Ok(()),
            family => return Err(Error::option("classes", format!("family {family} has none"))),
        }
        let takes_many = is_text || is_asked || schema.has_ids;
        let is_text = (is_text || is_asked) && !schema.has_ids;
        self.classes = Some(Classes::new(&self.targets[0], is_text, takes_many, &options.classes)?);
        Ok(())
    }

    /// Takes the option `classes`, for a model that no table has defined. Over two of them may have
    /// come as one name each.
    pub fn fix_classes(&mut self, options: &mut Options) -> Result<()> {
        let count = options.classes.len();
        if count > 2 && self.targets.len() == count && self.request.targets().is_empty() {
            self.targets = vec!["y".into()];
        }
        match (&self.targets[..], options.family) {
            _ if count == 0 => {}
            ([target], Family::Gaussian | Family::Binomial) => {
                self.classes = Some(Classes::new(target, true, true, &options.classes)?);
                options.family = Family::Binomial;
            }
            _ => return Err(Error::option("classes", "it needs one target, of family binomial")),
        }
        Ok(())
    }

    /// The learner's targets for a row of this class, if it is one.
    pub fn targets_of_class(&self, label: &str) -> Option<Vec<f64>> {
        let (classes, mut targets) = (self.classes.as_ref()?, Vec::new());
        classes.push_targets(classes.find(label)?, &mut targets);
        Some(targets)
    }

    pub fn class_index(&self, label: &str) -> Option<usize> {
        self.classes.as_ref()?.find(label)
    }

    pub fn has_text_classes(&self) -> bool {
        self.classes.as_ref().is_some_and(|classes| classes.is_text)
    }

    /// Whether a formula names a target whose classes are text.
    pub(super) fn has_labelled_target(&self) -> bool {
        self.has_text_classes() && !self.request.targets().is_empty()
    }

    /// Its classes and one more.
    pub fn classes_and(&self, label: &str) -> Result<Classes> {
        let target = &self.targets[0];
        let ours =
            self.classes.clone().map_or_else(|| Classes::new(target, true, true, &[]), Ok)?;
        let wider = ours.with_texts(target, [label].into_iter());
        wider.ok_or_else(|| Error::Columns(ours.refusal(label, None)))
    }

    /// The classes of both designs.
    pub fn classes_with(&self, other: &Self) -> Result<Option<Classes>> {
        let (Some(ours), Some(theirs)) = (&self.classes, &other.classes) else { return Ok(None) };
        let all = ours
            .widened(&self.targets[0], theirs.labels.iter().cloned())
            .unwrap_or_else(|| ours.clone());
        if ours.is_text == theirs.is_text && theirs.labels.is_subset(&all.labels) {
            return Ok(Some(all));
        }
        Err(Error::Incompatible(format!(
            "the classes are {:?} and {:?}",
            ours.labels, theirs.labels
        )))
    }
}
