//! Tests against a real etcd, kube-apiserver, kube-controller-manager and kube-scheduler.

#[path = "../support/mod.rs"]
mod support;

mod cluster;
mod manifests;
mod rbac;
mod tenon;

mod adapters;
mod disruption;
mod features;
mod landed;
mod lifecycle;
mod live_plan;
mod moves;
mod operation;
mod termination;
mod what_if;
