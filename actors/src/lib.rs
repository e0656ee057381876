//! The messages, the five actors, their hosting and replay.
