//! The reduced objects that decisions use, and the cluster view.
