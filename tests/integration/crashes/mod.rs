//! Killing Salaam at any moment loses nothing and repeats nothing.

mod audit;
mod chaos;
mod points;
mod world;
