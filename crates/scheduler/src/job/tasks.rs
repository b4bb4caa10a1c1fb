//! The tasks of an array, kept as ranges so that ten million cost what ten do.

use std::ops::RangeInclusive;

use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

/// The numbers `first`, `first + step`, ... up to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskRange {
    pub first: u32,
    pub last: u32,
    pub step: u32,
}

impl TaskRange {
    /// The highest task number, and so the most tasks that an array can have.
    pub const LIMIT: u32 = 100_000_000;

    /// A job that is not an array has this one task.
    pub const ONLY: Self = Self::single(1);

    pub const fn single(task: u32) -> Self {
        Self {
            first: task,
            last: task,
            step: 1,
        }
    }

    pub fn is_valid(self) -> bool {
        1 <= self.first && self.first <= self.last && self.last <= Self::LIMIT && self.step >= 1
    }

    pub fn count(self) -> u32 {
        (self.last - self.first) / self.step + 1
    }

    pub fn contains(self, task: u32) -> bool {
        (self.first..=self.last).contains(&task) && (task - self.first).is_multiple_of(self.step)
    }

    pub fn numbers(self) -> impl Iterator<Item = u32> {
        (self.first..=self.last).step_by(self.step as usize)
    }

    pub(crate) fn number(self, position: u32) -> u32 {
        self.first + position * self.step
    }

    pub(crate) fn position(self, task: u32) -> u32 {
        (task - self.first) / self.step
    }

    pub(crate) fn positions(self) -> Positions {
        Positions(RangeSet::from_iter([0..self.count(); 1]))
    }

    /// The positions of the tasks whose numbers lie in `numbers`.
    pub(crate) fn positions_within(self, numbers: RangeInclusive<u32>) -> Positions {
        let (low, high) = (
            self.first.max(*numbers.start()),
            self.last.min(*numbers.end()),
        );
        let start = (low - self.first).div_ceil(self.step);
        let end = if high < low {
            0
        } else {
            self.position(high) + 1
        };
        Positions((start < end).then_some(start..end).into_iter().collect())
    }

    /// The positions of the tasks that `chosen` also has.
    pub(crate) fn positions_of(self, chosen: Self) -> Positions {
        let within = self.positions_within(chosen.first..=chosen.last);
        if self.step.is_multiple_of(chosen.step) {
            let aligned = within
                .first()
                .is_some_and(|at| chosen.contains(self.number(at)));
            return if aligned {
                within
            } else {
                Positions::default()
            };
        }
        within
            .iter()
            .filter(|&at| chosen.contains(self.number(at)))
            .collect()
    }

    pub(crate) fn ranges(self, positions: &Positions) -> Vec<Self> {
        let ranges = positions.0.iter().map(|range| Self {
            first: self.number(range.start),
            last: self.number(range.end - 1),
            step: self.step,
        });
        ranges.collect()
    }
}

/// Some of a job's tasks, counted from 0, so that a stepped array is still one range.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Positions(RangeSet<u32>);

impl Positions {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn len(&self) -> u32 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    pub(crate) fn first(&self) -> Option<u32> {
        self.0.first().map(|range| range.start)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(Clone::clone)
    }

    pub(crate) fn contains(&self, position: u32) -> bool {
        self.0.contains(&position)
    }

    pub(crate) fn insert(&mut self, position: u32) {
        self.0.insert(position..position + 1);
    }

    pub(crate) fn remove(&mut self, position: u32) {
        self.0.remove(position..position + 1);
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        for range in other.0.iter() {
            self.0.remove(range.clone());
        }
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        other.0.iter().any(|range| self.0.overlaps(range))
    }

    pub(crate) fn common(&self, other: &Self) -> Self {
        Self(
            self.0
                .intersection(&other.0)
                .filter(|range| !range.is_empty())
                .collect(),
        )
    }
}

impl FromIterator<u32> for Positions {
    fn from_iter<I: IntoIterator<Item = u32>>(positions: I) -> Self {
        Self(positions.into_iter().map(|at| at..at + 1).collect())
    }
}
