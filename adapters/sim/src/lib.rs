//! A simulated EC2 and a simulated cluster.
