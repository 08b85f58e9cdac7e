//! Keeps things that never change while the function is warm.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// It is emptied whenever it is full.
pub struct Cache<K, V> {
    capacity: usize,
    contents: Mutex<Contents<K, V>>,
}

struct Contents<K, V> {
    values: HashMap<K, V>,
    size: usize,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        let contents = Contents {
            values: HashMap::new(),
            size: 0,
        };
        Self {
            capacity,
            contents: Mutex::new(contents),
        }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.contents().values.get(key).cloned()
    }

    /// `size` is in the unit of the capacity.
    pub fn keep(&self, key: K, value: V, size: usize) {
        let mut contents = self.contents();
        if contents.size >= self.capacity {
            contents.values.clear();
            contents.size = 0;
        }
        contents.size += size;
        contents.values.insert(key, value);
    }

    fn contents(&self) -> MutexGuard<'_, Contents<K, V>> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
