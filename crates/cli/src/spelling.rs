//! Finds names and levels that were typed again in another way.

use foldhash::HashMap;

/// Some texts, whatever their letter case, their padding and a full stop at their end.
pub struct Spellings {
    /// `None` where two texts differ in nothing else.
    places: HashMap<String, Option<usize>>,
    /// The first two that do.
    pub first_clash: Option<[usize; 2]>,
}

impl Spellings {
    pub fn of<'a>(texts: impl Iterator<Item = &'a String>) -> Self {
        let (mut places, mut first_clash) = (HashMap::default(), None);
        for (index, text) in texts.enumerate() {
            let clash = |earlier: &mut Option<usize>| {
                first_clash = first_clash.or(earlier.take().map(|earlier| [earlier, index]));
            };
            places.entry(folded(text)).and_modify(clash).or_insert(Some(index));
        }
        Self { places, first_clash }
    }

    /// The place of the one text that is spelled like this.
    pub fn find(&self, text: &str) -> Option<usize> {
        *self.places.get(&folded(text))?
    }
}

fn folded(text: &str) -> String {
    let text = text.trim();
    text.strip_suffix('.').filter(|rest| !rest.is_empty()).unwrap_or(text).to_lowercase()
}
