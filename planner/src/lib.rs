//! Pure functions that fit pods to nodes and choose the nodes to launch.
