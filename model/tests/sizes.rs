//! What the view learns of an instance type's real size.

use std::sync::Arc;

use tenon_model::*;

const GIB: i64 = 1 << 30;

fn view() -> ClusterView {
    let sized = |name: &str, memory: i64| {
        let size = Resources::new(4000, memory * GIB, 50);
        InstanceType { name: name.into(), capacity: size.clone(), allocatable: size, ..InstanceType::default() }
    };
    let catalog = Catalog { types: vec![sized("a", 16), sized("b", 16), sized("c", 32)], ..Catalog::default() };
    let mut view = ClusterView::new(Arc::default(), Arc::new(catalog));
    view.put(class("default", None));
    view.put(class("other", None));
    view
}

fn class(name: &str, max_pods: Option<i64>) -> Object {
    let kubelet = Kubelet { max_pods, ..Kubelet::default() };
    Object::NodeClass(Arc::new(NodeClass { meta: Meta::named(name), kubelet, ..NodeClass::default() }))
}

/// A node of type `a` and the default class.
fn register(view: &mut ClusterView, name: &str, allocatable: Resources, drift: Option<&str>) {
    let labels = [(keys::REGISTERED.into(), "true".into()), (keys::INSTANCE_TYPE.into(), "a".into())].into();
    let (meta, provider_id) = (Meta { labels, ..Meta::named(name) }, Some(Name::from(name)));
    let drift = drift.map(|reason| ("Drifted".into(), Condition::new(ConditionStatus::True, reason, "", Timestamp(0))));
    let conditions = Conditions(drift.into_iter().collect());
    let status = ClaimStatus { provider_id: provider_id.clone(), conditions, ..ClaimStatus::default() };
    view.put(Object::Claim(Arc::new(Claim { meta: meta.clone(), status, ..Claim::default() })));
    view.put(Object::Node(Arc::new(Node { meta, provider_id, allocatable, ..Node::default() })));
}

fn allocatable(view: &ClusterView, class: &str, instance_type: &str) -> Resources {
    view.sizer(&view.node_classes[class]).size(view.catalog.instance_type(instance_type).unwrap()).1
}

fn memories(view: &ClusterView, class: &str) -> [i64; 3] {
    ["a", "b", "c"].map(|instance_type| allocatable(view, class, instance_type).memory / GIB)
}

#[test]
fn the_least_wins_within_a_class_and_outlasts_its_node_and_a_snapshot() {
    let mut view = view();
    register(&mut view, "roomy", Resources::new(8000, 17 * GIB, 0), None);
    assert_eq!(allocatable(&view, "default", "a"), Resources::new(4000, 17 * GIB, 50));
    assert_eq!(memories(&view, "default"), [17, 16, 32]);

    register(&mut view, "cramped", Resources::new(3000, 14 * GIB, 50), None);
    view.remove(Kind::Node, &ObjectName::cluster("cramped"));
    view.remove(Kind::NodeClaim, &ObjectName::cluster("cramped"));
    let view = ClusterView::from(view.image());
    assert_eq!(allocatable(&view, "default", "a"), Resources::new(3000, 14 * GIB, 50));
    assert_eq!([memories(&view, "default"), memories(&view, "other")], [[14, 14, 32], [16, 16, 32]]);
}

#[test]
fn a_size_is_forgotten_once_new_nodes_would_boot_differently() {
    let cramped = || Resources::new(4000, 10 * GIB, 50);
    let mut view = view();
    register(&mut view, "old", cramped(), Some("NodePoolDrifted"));
    assert_eq!(memories(&view, "default")[0], 10);
    register(&mut view, "old", cramped(), Some("AMIDrift"));
    assert_eq!(memories(&view, "default")[0], 16);

    register(&mut view, "new", cramped(), None);
    view.put(class("default", Some(40)));
    register(&mut view, "new", cramped(), None);
    assert_eq!(memories(&view, "default")[0], 15, "the prediction, less the default eviction threshold");
}
