//! How much room a CapacityBuffer asks for.

use tenon_model::{Buffer, ClusterView, Kind, ObjectName, Workload};

use crate::class::Class;

/// A buffer larger than a whole cluster is a mistake that must not stall every plan.
const MOST_PODS: u32 = 150_000;

/// The buffers in force, each as a class.
pub fn classes(view: &ClusterView) -> impl Iterator<Item = (&ObjectName, Class<'_>)> {
    view.buffers.iter().filter(|_| view.settings.gates.capacity_buffer).filter_map(|(name, buffer)| {
        let (workload, size) = resolve(view, buffer).ok()?;
        Some((name, Class::of_buffer(view, &workload.shape, size.min(MOST_PODS))))
    })
}

/// The number of pods that the buffer keeps room for, or else a condition's reason and message.
pub fn buffer_size(view: &ClusterView, buffer: &Buffer) -> Result<u32, (&'static str, String)> {
    resolve(view, buffer).map(|(_, size)| size)
}

fn resolve<'a>(view: &'a ClusterView, buffer: &Buffer) -> Result<(&'a Workload, u32), (&'static str, String)> {
    let failed = |message: &str| ("ResolutionFailed", message.to_owned());
    if let Some(problem) = &buffer.invalid {
        return Err(failed(problem));
    }
    let source = buffer.source.as_ref().ok_or_else(|| failed("it has neither podTemplateRef nor scalableRef"))?;
    let name = ObjectName::new(buffer.name.namespace.clone(), source.name.clone());
    let workload = view.workloads.get(&(source.kind, name.clone())).ok_or_else(|| {
        let reason = if source.kind == Kind::PodTemplate { "PodTemplateNotFound" } else { "ScalableRefNotFound" };
        (reason, format!("{:?} {name} does not exist", source.kind))
    })?;
    let percentage = buffer.percentage.filter(|_| source.kind != Kind::PodTemplate);
    let share = percentage.map(|percent| (u64::from(percent) * u64::from(workload.replicas)).div_ceil(100));
    let wanted = buffer.replicas.map(u64::from).max(share);
    let within = |(name, limit): (&tenon_model::Name, &i64)| limit.checked_div(workload.shape.requests.get(name));
    let cap = buffer.limits.iter().filter_map(within).map(|pods| u64::try_from(pods).unwrap_or(0)).min();
    let size = wanted.into_iter().chain(cap).min();
    let size =
        size.ok_or_else(|| failed("it needs replicas, a percentage, or a limit on something its pod requests"))?;
    Ok((workload, u32::try_from(size).unwrap_or(u32::MAX)))
}
