//! CapacityBuffers.

use tenon_model::{Buffer, BufferSource, BufferStatus, Kind, ObjectName};

use super::field::Field;
use super::{meta, pool};

pub fn buffer(name: ObjectName, object: Field<'_>) -> Buffer {
    let spec = object.known(meta::OBJECT_FIELDS).get("spec").required();
    spec.known("provisioningStrategy podTemplateRef scalableRef replicas percentage limits");
    spec.get("provisioningStrategy").one_of(&[("buffer.x-k8s.io/active-capacity", ())]);
    Buffer {
        name,
        source: source(spec),
        replicas: spec.get("replicas").count(),
        percentage: spec.get("percentage").count(),
        limits: pool::limits(spec.get("limits")),
        status: BufferStatus {
            replicas: object.get("status").get("replicas").count(),
            conditions: meta::conditions(object),
        },
        invalid: object.first_fault(),
    }
}

fn source(spec: Field<'_>) -> Option<BufferSource> {
    let (template, scalable) = (spec.get("podTemplateRef"), spec.get("scalableRef"));
    spec.check(template.is_set() != scalable.is_set(), "needs exactly one of podTemplateRef and scalableRef");
    if template.is_set() {
        template.check(spec.get("replicas").is_set() || spec.get("limits").is_set(), "needs replicas or limits");
        let name = template.known("name").get("name").required().name()?;
        return Some(BufferSource { kind: Kind::PodTemplate, name });
    }
    scalable.if_set()?.known("apiGroup kind name").get("apiGroup").one_of(&[("apps", ())]);
    let kinds =
        [("Deployment", Kind::Deployment), ("StatefulSet", Kind::StatefulSet), ("ReplicaSet", Kind::ReplicaSet)];
    let kind = scalable.get("kind").required().one_of(&kinds)?;
    Some(BufferSource { kind, name: scalable.get("name").required().name()? })
}
