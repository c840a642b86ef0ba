//! Distinct texts, numbered in the order of their arrival.

use std::hash::BuildHasher;
use std::ops::Index;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The texts lie end to end in one string, so a new one allocates nothing and a search reads
/// little memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    text: String,
    ends: Vec<usize>,
    table: HashTable<Entry>,
    hasher: RandomState,
}

/// It keeps its hash, so the table grows without reading the texts.
#[derive(Clone, Copy, Debug)]
struct Entry {
    hash: u32,
    index: u32,
}

/// The table uses both the highest and the lowest bits.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Names {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&str> {
        (index < self.len()).then(|| &self[index])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len()).map(|index| &self[index])
    }

    #[inline]
    pub fn find(&self, name: &str) -> Option<usize> {
        self.find_hashed(self.hash(name), name)
    }

    /// The index of a name, which is added if it is new.
    pub fn insert(&mut self, name: &str) -> usize {
        let hash = self.hash(name);
        self.find_hashed(hash, name).unwrap_or_else(|| {
            let entry = Entry { hash, index: self.len() as u32 };
            self.table.insert_unique(widened(hash), entry, |entry| widened(entry.hash));
            self.text.push_str(name);
            self.ends.push(self.text.len());
            entry.index as usize
        })
    }

    /// Only a hint, which a lack of memory leaves to the names as they come.
    pub fn reserve(&mut self, more: usize) {
        let _ = self.table.try_reserve(more, |entry| widened(entry.hash));
    }

    /// Drops the names after the first `count`.
    pub fn truncate(&mut self, count: usize) {
        for index in count..self.len() {
            let hash = widened(self.hash(&self[index]));
            if let Ok(entry) = self.table.find_entry(hash, |entry| entry.index as usize == index) {
                entry.remove();
            }
        }
        self.ends.truncate(count);
        self.text.truncate(self.ends.last().copied().unwrap_or(0));
    }

    #[inline]
    fn hash(&self, name: &str) -> u32 {
        self.hasher.hash_one(name) as u32
    }

    #[inline]
    fn find_hashed(&self, hash: u32, name: &str) -> Option<usize> {
        let is_it = |entry: &Entry| entry.hash == hash && self[entry.index as usize] == *name;
        self.table.find(widened(hash), is_it).map(|entry| entry.index as usize)
    }
}

impl Index<usize> for Names {
    type Output = str;

    #[inline]
    fn index(&self, index: usize) -> &str {
        &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }
}

impl<Name: AsRef<str>> FromIterator<Name> for Names {
    fn from_iter<All: IntoIterator<Item = Name>>(all: All) -> Self {
        let mut names = Self::default();
        all.into_iter().for_each(|name| _ = names.insert(name.as_ref()));
        names
    }
}

#[cfg(feature = "save")]
impl serde::Serialize for Names {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
