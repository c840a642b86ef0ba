//! What one target's model is doing: an exact fit goes from survey to search to its result, and
//! any of them goes on as a stream if further rows come.

use super::Settings;
use super::fit::{Fitted, Search, Survey};
use super::stream::Stream;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{Batch, Error, LinearModel, Result};

#[derive(Clone, Debug)]
pub(super) enum Phase {
    /// The stream, if there is one, gives the predictions that are asked for meanwhile.
    Survey(Box<Survey>, Option<Stream>),
    Search(Box<Search>),
    Fitted(Box<Fitted>),
    Stream(Stream),
}

impl Phase {
    pub fn survey(settings: &Settings, columns: usize) -> Self {
        Self::Survey(Survey::new(settings, columns).into(), None)
    }

    /// Learns rows of one target whose labels have been checked.
    pub fn learn(
        &mut self,
        settings: &Settings,
        batch: Batch<'_>,
        mut predicted: Option<impl FnMut(usize, f64)>,
    ) -> Result<()> {
        let wants_predictions = predicted.is_some();
        let mut report =
            |row, linear| predicted.iter_mut().for_each(|predicted| predicted(row, linear));
        match self {
            Self::Survey(survey, stream) => {
                let columns = survey.moments.columns();
                let starts_search = settings.passes.is_some() && settings.is_wide(columns);
                if stream.is_none() && (wants_predictions || starts_search) {
                    *stream = Some(Stream::new(settings, columns, batch.rows.columns().is_none())?);
                }
                let streamed =
                    stream.as_mut().map_or(Ok(()), |stream| stream.learn(settings, batch, report));
                survey
                    .add(settings, batch.slice(0..super::kept_rows(batch, &streamed)))
                    .and(streamed)
            }
            Self::Search(search) => {
                if wants_predictions {
                    let mut linear = vec![0.0; batch.rows.len()];
                    search.so_far().model()?.predict_into(batch.rows, &mut linear)?;
                    let offset = |row: usize| batch.offsets.map_or(0.0, |offsets| offsets[row]);
                    linear
                        .iter()
                        .enumerate()
                        .for_each(|(row, linear)| report(row, linear + offset(row)));
                }
                search.add(settings, batch)
            }
            Self::Fitted(fit) => {
                let mut stream = Stream::after(settings, fit)?;
                let result = stream.learn(settings, batch, report);
                if super::kept_rows(batch, &result) > 0 {
                    *self = Self::Stream(stream);
                }
                result
            }
            Self::Stream(stream) => stream.learn(settings, batch, report),
        }
    }

    pub fn model(&self, settings: &Settings) -> Result<LinearModel> {
        match self {
            Self::Survey(_, Some(stream)) | Self::Stream(stream) => stream.model(),
            Self::Survey(survey, None) => {
                let zeros = vec![0.0; survey.moments.columns()];
                let level = if settings.fit_intercept {
                    survey.null_intercept(settings.family)
                } else {
                    0.0
                };
                LinearModel::new(&zeros, &[level], &zeros)
            }
            Self::Search(search) => search.so_far().model(),
            Self::Fitted(fit) => fit.model(),
        }
    }

    pub fn grow(&mut self, settings: &Settings, columns: usize) -> Result<()> {
        match self {
            Self::Survey(survey, stream) => {
                stream.iter_mut().try_for_each(|stream| stream.grow(settings, columns))?;
                survey.moments.grow(columns);
            }
            Self::Search(_) => return Err(Error::RowsChanged),
            Self::Fitted(fit) => {
                if !fit.is_wide && settings.is_wide(columns) {
                    (fit.sums, fit.is_wide) = (None, true);
                }
                **fit = fit.remapped(
                    columns,
                    &(0..fit.survey.moments.columns() as u32).collect::<Vec<_>>(),
                )?;
            }
            Self::Stream(stream) => stream.grow(settings, columns)?,
        }
        Ok(())
    }

    pub fn remapped(&self, settings: &Settings, columns: usize, positions: &[u32]) -> Result<Self> {
        Ok(match self {
            Self::Survey(survey, _) => {
                Self::Survey(survey.remapped(columns, positions).into(), None)
            }
            Self::Search(_) => return Err(Error::RowsChanged),
            Self::Fitted(fit) => Self::Fitted(fit.remapped(columns, positions)?.into()),
            Self::Stream(stream) => Self::Stream(stream.remapped(settings, columns, positions)?),
        })
    }

    pub fn to_stream(&self, settings: &Settings) -> Result<Stream> {
        match self {
            Self::Fitted(fit) => Stream::after(settings, fit),
            Self::Stream(stream) => Ok(stream.clone()),
            _ => Err(Error::Incompatible("one of the models has not finished its passes".into())),
        }
    }

    pub fn merged(&self, settings: &Settings, other: &Self) -> Result<Self> {
        match (self, other) {
            (Self::Survey(ours, _), Self::Survey(theirs, _)) => {
                let mut survey = ours.clone();
                survey.merge(theirs);
                Ok(Self::Survey(survey, None))
            }
            (Self::Search(ours), Self::Search(theirs)) => {
                let mut search = ours.clone();
                search.merge(settings, theirs).map(|()| Self::Search(search))
            }
            _ => {
                let mut stream = self.to_stream(settings)?;
                stream.merge(settings, other.to_stream(settings)?).map(|()| Self::Stream(stream))
            }
        }
    }

    #[cfg(feature = "save")]
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        match self {
            Self::Survey(survey, stream) => {
                out.section("survey", |out| survey.snapshot(out));
                stream.iter().for_each(|stream| out.section("stream", |out| stream.snapshot(out)));
            }
            Self::Search(search) => out.section("search", |out| search.snapshot(out)),
            Self::Fitted(fit) => out.section("fit", |out| fit.snapshot(out)),
            Self::Stream(stream) => out.section("stream", |out| stream.snapshot(out)),
        }
    }

    #[cfg(feature = "save")]
    pub fn restore(state: Reader<'_>, settings: &Settings, columns: usize) -> Result<Self> {
        let stream = || Stream::restore(state.section("stream")?, settings, columns);
        Ok(if state.has("survey") {
            let survey = Survey::restore(state.section("survey")?, settings, columns)?;
            Self::Survey(survey.into(), state.has("stream").then(stream).transpose()?)
        } else if state.has("search") {
            Self::Search(Search::restore(state.section("search")?, settings, columns)?.into())
        } else if state.has("fit") {
            Self::Fitted(Fitted::restore(state.section("fit")?, settings, columns)?.into())
        } else {
            Self::Stream(stream()?)
        })
    }
}
