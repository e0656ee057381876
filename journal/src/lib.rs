//! An append-only, checksummed log of records and snapshots.
