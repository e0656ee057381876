//! The search for savings. An hour of one vCPU costs 4.0 cents in family c, 4.3 in m and 6.0 in r.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::*;

use crate::moves::*;
use crate::support::*;

fn web() -> PodShape {
    shape("web", 1000)
}

fn with_types(types: &[&str]) -> Cluster {
    Cluster::new(&[one_of(keys::INSTANCE_TYPE, types)])
}

fn paying_back_in(cluster: &mut Cluster, minutes: i64) {
    let disruption = DisruptionRules { payback: Some(Duration::minutes(minutes)), ..DisruptionRules::default() };
    cluster.policy("payback", NodePolicy { disruption, ..NodePolicy::default() });
}

/// The two pods of `small` fit on `large`.
fn one_too_many() -> Cluster {
    let mut cluster = with_types(&["c.xlarge", "c.4xlarge"]);
    cluster.run("large", "general c.4xlarge a", &[(13, &web())]);
    cluster.run("small", "general c.xlarge a", &[(2, &web())]);
    cluster
}

#[test]
fn a_node_whose_pods_fit_elsewhere_goes() {
    let result = one_too_many().save();
    assert_moves(&result, &["small >"]);
    assert_kept(&result, "large", KeepCause::Saving, "");
}

#[test]
fn one_node_becomes_two() {
    let mut cluster = with_types(&["c.large", "c.2xlarge", "c.4xlarge"]);
    cluster.run("old", "general c.4xlarge a", &[(5, &shape("web", 2000))]);
    assert_moves(&cluster.save(), &["old > c.2xlarge c.large"]);
}

#[test]
fn three_nodes_of_two_pools_become_two() {
    let mut cluster = with_types(&["c.4xlarge"]);
    cluster.pool("other", |pool| pool.template.requirements.push(one_of(keys::INSTANCE_TYPE, &["r.4xlarge"])));
    // No pod fits beside those of another node, and no two nodes' pods fit on one.
    paying_back_in(&mut cluster, 600);
    let job = shape("job", 5300);
    cluster.pool("other", |pool| pool.template.requirements.push(one_of(keys::ZONE, &["a"])));
    cluster.run("one", "general c.4xlarge a", &[(2, &job)]);
    cluster.run("two", "other r.4xlarge a", &[(2, &job)]);
    cluster.run("three", "other r.4xlarge a", &[(2, &job)]);
    let result = cluster.search(SearchGoal::Save, |request| request.unsettled = request.candidates.clone());
    assert_moves(&result, &["one three two > c.4xlarge c.4xlarge"]);
}

#[test]
fn two_nodes_that_save_nothing_alone_merge() {
    let mut cluster = with_types(&["c.xlarge", "c.2xlarge"]);
    cluster.policy("fees", NodePolicy { per_node_hourly_cost: Money(100_000), ..NodePolicy::default() });
    cluster.run("one", "general c.xlarge a", &[(1, &shape("web", 3000))]);
    cluster.run("two", "general c.xlarge b", &[(1, &shape("web", 3000))]);
    assert_moves(&cluster.save(), &["one two > c.2xlarge"]);
    cluster.view.policies.clear();
    assert_kept(&cluster.save(), "one", KeepCause::Saving, "nothing cheaper");
}

#[test]
fn a_move_pays_for_its_pods_within_the_pay_back_time() {
    let mut cluster = with_types(&["c.4xlarge", "m.4xlarge"]);
    cluster.run("old", "general m.4xlarge a", &[(15, &web())]);
    paying_back_in(&mut cluster, 90);
    assert_kept(
        &cluster.save(),
        "old",
        KeepCause::Saving,
        "$0.048 an hour, and take 1h45m to pay for $0.051 of evictions",
    );
    paying_back_in(&mut cluster, 120);
    assert_moves(&cluster.save(), &["old > c.4xlarge"]);

    let recent = |request: &mut SearchRequest| request.recent = vec![(name("web"), 5)];
    assert_kept(&cluster.search(SearchGoal::Save, recent), "old", KeepCause::Saving, "$0.086 of evictions");
    cluster.run("old", "general m.4xlarge a", &[(15, &PodShape { priority: 1 << 25, ..web() })]);
    assert_kept(&cluster.save(), "old", KeepCause::Saving, "$0.103 of evictions");
}

#[test]
fn an_eviction_is_valued_lower_in_a_small_pool_and_among_small_pods() {
    let valued_at = |nodes: u32, pods: u32| {
        let mut cluster = with_types(&["c.4xlarge"]);
        let pod = PodShape { requests: Resources::new(12_800 / i64::from(pods), 1, 1), ..web() };
        (0..nodes).for_each(|index| cluster.run(&format!("n{index}"), "general c.4xlarge a", &[(pods, &pod)]));
        cluster.run("old", "general c.4xlarge a", &[(1, &pod)]);
        cluster.search(SearchGoal::Save, only(&["old"])).moves[0].payback.unwrap().eviction_cost.0 / 100
    };
    assert_eq!([valued_at(20, 8), valued_at(1, 8), valued_at(9, 64)], [571, 64, 120]);
}

#[test]
fn full_nodes_of_a_large_pool_move_to_a_lower_price_for_the_same_room() {
    let mut cluster = with_types(&["c.4xlarge"]);
    (0..12).for_each(|index| cluster.run(&format!("n{index}"), "general c.4xlarge a", &[(32, &shape("web", 500))]));
    assert_moves(&cluster.search(SearchGoal::Save, only(&["n0"])), &[]);
    cluster.pool("general", |pool| drop(pool.template.requirements.remove(0)));
    let result = cluster.search(SearchGoal::Save, only(&["n0"]));
    assert_eq!(result.moves[0].nodes[0].offering.capacity_type, CapacityType::Spot);
}

#[test]
fn a_move_is_not_made_if_kube_scheduler_could_strand_a_pod() {
    // On paper the small pods fill `tight`, and the large one goes to `roomy`. kube-scheduler prefers `roomy` for all.
    let mut cluster = with_types(&["c.2xlarge"]);
    cluster.run("old", "general c.2xlarge a", &[(2, &web()), (1, &shape("large", 5000))]);
    cluster.run("roomy", "general c.2xlarge a", &[(1, &shape("fixed", 3000))]);
    cluster.run("tight", "general c.2xlarge a", &[(1, &shape("fixed", 6000))]);
    let result = cluster.search(SearchGoal::Save, only(&["old"]));
    assert_moves(&result, &[]);
    cluster.run("roomy", "general c.2xlarge a", &[(1, &shape("fixed", 1000))]);
    assert_moves(&cluster.search(SearchGoal::Save, only(&["old"])), &["old >"]);
}

#[test]
fn a_held_node_need_only_hold_what_the_open_ones_do_not() {
    let mut cluster = with_types(&["c.2xlarge", "c.4xlarge"]);
    cluster.run("old", "general c.4xlarge a", &[(4, &web()), (1, &shape("large", 7000))]);
    cluster.run("other", "general c.2xlarge a", &[(1, &shape("fixed", 4000))]);
    assert_moves(&cluster.search(SearchGoal::Save, only(&["old"])), &["old > c.2xlarge"]);
    cluster.settings().placement = Placement::Scheduler;
    assert_kept(
        &cluster.search(SearchGoal::Save, only(&["old"])),
        "old",
        KeepCause::Saving,
        "not to strand pod default/large",
    );
}

#[test]
fn reserved_room_is_not_taken() {
    let keeps =
        |cluster: &Cluster, cause| assert_kept(&cluster.search(SearchGoal::Save, only(&["small"])), "small", cause, "");
    let mut cluster = one_too_many();
    let unsettled =
        |request: &mut SearchRequest| (request.unsettled, request.candidates) = (names(&["large"]), names(&["small"]));
    assert_moves(&cluster.search(SearchGoal::Save, unsettled), &[]);
    cluster.pending(1, &shape("late", 3000));
    keeps(&cluster, KeepCause::Saving);
    cluster.view.nominate(&HostId::Claim("large".into()), [&name("late-0")], Timestamp(0));
    keeps(&cluster, KeepCause::Saving);

    let mut cluster = one_too_many();
    let workload = Workload { name: name("web"), replicas: 9, shape: Arc::new(web()), ..Workload::default() };
    cluster.view.put(Object::Workload(ObjectKind::Deployment, Arc::new(workload)));
    cluster.settings().gates.capacity_buffer = true;
    let source = Some(BufferSource { kind: ObjectKind::Deployment, name: "web".into() });
    let buffer = |replicas| CapacityBuffer {
        name: name("spare"),
        source: source.clone(),
        replicas,
        ..CapacityBuffer::default()
    };
    cluster.view.put(Object::Buffer(Arc::new(buffer(Some(2)))));
    keeps(&cluster, KeepCause::Buffer);
    cluster.view.put(Object::Buffer(Arc::new(buffer(Some(1)))));
    assert_moves(&cluster.save(), &["small >"]);
}

#[test]
fn a_move_waits_while_kube_scheduler_could_give_its_pods_the_room_of_others() {
    let mut cluster = one_too_many();
    cluster.run("awaited", "general c.4xlarge a", &[(1, &web())]);
    cluster.pending(1, &shape("late", 15_000));
    cluster.view.nominate(&HostId::Claim("awaited".into()), [&name("late-0")], Timestamp(0));
    assert_kept(&cluster.search(SearchGoal::Save, only(&["small"])), "small", KeepCause::Saving, "room that is kept");
    cluster.running("late-0", &shape("late", 15_000), "awaited");
    assert_moves(&cluster.search(SearchGoal::Save, only(&["small"])), &["small >"]);
}

#[test]
fn an_empty_node_is_not_free() {
    let mut cluster = with_types(&["c.xlarge"]);
    cluster.run("empty", "general c.xlarge a", &[]);
    cluster.run("used", "general c.xlarge a", &[(2, &web())]);
    assert_moves(&cluster.search(SearchGoal::Save, only(&["used"])), &["used >"]);
    cluster.pool("general", |pool| pool.consolidate_after = Some(Duration::ZERO));
    assert_kept(&cluster.search(SearchGoal::Save, only(&["used"])), "used", KeepCause::Saving, "nothing cheaper");
}

#[test]
fn a_pool_stays_at_its_minimum() {
    let mut cluster = one_too_many();
    cluster.policy("bounds", NodePolicy { min_replicas: Some(2), ..NodePolicy::default() });
    assert_kept(&cluster.save(), "small", KeepCause::Minimum, "NodePool general is at its minimum");
    cluster.pool("general", |pool| pool.template.requirements.truncate(1));
    assert_moves(&cluster.search(SearchGoal::Save, only(&["small"])), &["small > c.large"]);
}

#[test]
fn a_limit_does_not_count_the_old_node_and_a_maximum_does() {
    let mut cluster = Cluster::new(&[]);
    cluster.run("old", "general c.4xlarge a", &[(3, &web())]);
    cluster.pool("general", |pool| pool.limits.extend([("cpu".into(), 16_000), (NodePool::NODES.into(), 1)]));
    assert_moves(&cluster.save(), &["old > c.xlarge"]);
    cluster.policy("shared", NodePolicy { limits: [("cpu".into(), 16_000)].into(), ..NodePolicy::default() });
    assert_moves(&cluster.save(), &["old > c.xlarge"]);
    cluster.policy("bounds", NodePolicy { max_replicas: Some(1), ..NodePolicy::default() });
    assert_kept(&cluster.save(), "old", KeepCause::Limit, "maxReplicas");
}

#[test]
fn a_full_node_stays_in_its_pool_of_higher_weight() {
    let mut cluster = with_types(&["c.4xlarge"]);
    cluster.pool("prepaid", |pool| {
        pool.template.requirements.push(one_of(keys::INSTANCE_TYPE, &["r.4xlarge"]));
        (pool.weight, pool.limits) = (100, [("cpu".into(), 16_000)].into());
    });
    cluster.run("old", "prepaid r.4xlarge a", &[(15, &web())]);
    assert_kept(&cluster.save(), "old", KeepCause::Saving, "nothing cheaper");
    cluster.pool("prepaid", |pool| pool.limits.clear());
    cluster.policy("bounds", NodePolicy { max_replicas: Some(1), ..NodePolicy::default() });
    assert_kept(&cluster.save(), "old", KeepCause::Saving, "nothing cheaper");
    cluster.pool("prepaid", |pool| pool.weight = 0);
    assert_moves(&cluster.save(), &["old > c.4xlarge"]);
}

/// Four nodes use up the limit, and each leaves 0.7 CPUs unused.
fn at_its_limit() -> Cluster {
    let mut cluster = with_types(&["c.large", "c.xlarge", "c.2xlarge"]);
    cluster.pool("general", |pool| pool.limits.extend([("cpu".into(), 8000)]));
    (0..4).for_each(|index| cluster.run(&format!("n{index}"), "general c.large a", &[(1, &shape("web", 1300))]));
    paying_back_in(&mut cluster, 1);
    cluster
}

#[test]
fn as_few_small_nodes_are_merged_as_make_room_for_the_pending_pods() {
    let mut cluster = at_its_limit();
    assert_moves(&cluster.save(), &[]);
    cluster.pending(1, &shape("late", 1300));
    assert_moves(&cluster.save(), &["n0 n1 > c.xlarge"]);
    cluster.pending(2, &shape("late", 1300));
    assert_moves(&cluster.save(), &["n0 n1 n2 n3 > c.2xlarge"]);
    let result = cluster.search(SearchGoal::Save, |request| request.allowances[0].1 = 1);
    assert_eq!((moves(&result), &result.moves[0].later), (vec!["n0 > c.2xlarge".into()], &names(&["n1", "n2", "n3"])));
}

#[test]
fn a_merge_beyond_the_allowance_goes_in_steps_where_the_request_permits_and_the_limits_have_room() {
    let mut cluster = with_types(&["r.xlarge", "c.4xlarge"]);
    // No node has room for a fourth pod.
    for name in ["n0", "n1", "n2", "n3"] {
        cluster.run(name, "general r.xlarge a", &[(3, &shape("web", 1200))]);
    }
    paying_back_in(&mut cluster, 600);
    let search = |cluster: &Cluster, pools: &[&str]| {
        cluster.search(SearchGoal::Save, |request| (request.allowances[0].1, request.in_steps) = (1, names(pools)))
    };
    assert_moves(&search(&cluster, &[]), &[]);
    let result = search(&cluster, &["general"]);
    let [first] = &result.moves[..] else { panic!("{:#?}", outline(&result)) };
    assert_eq!((first.claims.len(), first.later.len(), first.nodes[0].pods.len()), (1, 3, 3));

    cluster.pool("general", |pool| _ = pool.limits.insert(NodePool::NODES.into(), 4));
    assert_moves(&search(&cluster, &["general"]), &[]);
}

#[test]
fn no_merge_lets_pending_pods_displace_those_of_another_workload() {
    let mut cluster = at_its_limit();
    cluster.pending(9, &shape("late", 1300));
    assert_moves(&cluster.save(), &[]);
}

#[test]
fn a_pod_that_fits_nowhere_else_is_named() {
    let mut cluster = Cluster::new(&[]);
    let tied = PodShape { node_selector: labels(&[(keys::HOSTNAME, "old")]), ..shape("tied", 100) };
    cluster.run("old", "general c.4xlarge a", &[(1, &tied), (1, &web())]);
    assert_kept(
        &cluster.save(),
        "old",
        KeepCause::Unplaceable,
        "pod default/tied-old-0 fits on no other node: pool general",
    );
    cluster.run("old", "general c.4xlarge a", &[(1, &PodShape { resource_claims: true, ..tied })]);
    assert_kept(&cluster.save(), "old", KeepCause::Unplaceable, "resource claims");
}

#[test]
fn a_preference_that_holds_is_not_given_up() {
    let preferred_anti_affinity = vec![Weighted { weight: 1, term: near(keys::HOSTNAME, "shy") }];
    let shy = PodShape { preferred_anti_affinity, ..shape("shy", 500) };
    let mut cluster = with_types(&["c.large"]);
    cluster.run("one", "general c.large a", &[(1, &shy)]);
    cluster.run("two", "general c.large a", &[(1, &shy)]);
    assert_moves(&cluster.save(), &[]);
    cluster.settings().preference_policy = PreferencePolicy::Ignore;
    assert_moves(&cluster.save(), &["one >"]);
}

fn preferring_spread(key: &str) -> PodShape {
    let spread = TopologySpread {
        topology_key: key.into(),
        max_skew: 1,
        min_domains: None,
        required: false,
        selector: near(key, "web").selector,
        honor_node_affinity: true,
        honor_taints: false,
    };
    PodShape { spreads: vec![spread], ..web() }
}

fn preferring_distance(key: &str, app: &str, from: &str) -> PodShape {
    PodShape { preferred_anti_affinity: vec![Weighted { weight: 100, term: near(key, from) }], ..shape(app, 1000) }
}

#[test]
fn a_zonal_preference_that_is_partly_met_gets_no_worse() {
    for pod in [preferring_spread(keys::ZONE), preferring_distance(keys::ZONE, "web", "web")] {
        let mut cluster = with_types(&["c.2xlarge"]);
        cluster.run("one", "general c.2xlarge a", &[(3, &pod)]);
        cluster.run("two", "general c.2xlarge b", &[(3, &pod)]);
        assert_kept(&cluster.save(), "two", KeepCause::Unplaceable, "preferred spread or anti-affinity");
        cluster.run("three", "general c.2xlarge b", &[(1, &pod)]);
        assert_eq!(cluster.save().moves.iter().flat_map(|it| &it.claims).count(), 1);
    }
}

#[test]
fn a_pod_that_stays_keeps_its_preference() {
    for key in [keys::HOSTNAME, keys::ZONE] {
        let mut cluster = with_types(&["c.2xlarge"]);
        cluster.run("quiet", "general c.2xlarge a", &[(1, &preferring_distance(key, "shy", "web"))]);
        cluster.run("loud", "general c.2xlarge b", &[(2, &web())]);
        assert_kept(&cluster.search(SearchGoal::Save, only(&["loud"])), "loud", KeepCause::Unplaceable, key);
        cluster.settings().preference_policy = PreferencePolicy::Ignore;
        assert_moves(&cluster.search(SearchGoal::Save, only(&["loud"])), &["loud >"]);
    }
}

#[test]
fn a_preferred_spread_over_nodes_keeps_two_of_them_and_not_one_for_each_pod() {
    let mut cluster = with_types(&["c.2xlarge"]);
    (0..5).for_each(|it| {
        cluster.run(&format!("n{it}"), "general c.2xlarge a", &[(1, &preferring_spread(keys::HOSTNAME))])
    });
    let result = cluster.save();
    let (old, new) = result.moves.iter().fold((0, 0), |(old, new), it| (old + it.claims.len(), new + it.nodes.len()));
    assert_eq!(5 - old + new, 2, "{:#?}", outline(&result));
}

#[test]
fn pods_that_must_share_a_node_move_together() {
    let mut cluster = Cluster::new(&[]);
    cluster.run(
        "old",
        "general r.4xlarge a",
        &[(3, &PodShape { affinity: vec![near(keys::HOSTNAME, "web")], ..web() })],
    );
    assert_moves(&cluster.save(), &["old > c.xlarge"]);
}

#[test]
fn balanced_weighs_the_share_saved_against_the_share_disrupted() {
    let mut cluster = with_types(&["c.4xlarge", "m.4xlarge", "r.4xlarge"]);
    paying_back_in(&mut cluster, 600);
    cluster.run("old", "general m.4xlarge a", &[(3, &shape("job", 5000))]);
    assert_moves(&cluster.save(), &["old > c.4xlarge"]);
    cluster.pool("general", |pool| pool.consolidation_policy = ConsolidationPolicy::Balanced);
    assert_kept(&cluster.save(), "old", KeepCause::Saving, "scores 0.06 where 0.50 is needed");
    cluster.run("crowded", "general c.4xlarge a", &[(160, &shape("tiny", 100))]);
    assert_moves(&cluster.save(), &["old > c.4xlarge"]);
    cluster.pool("general", |pool| pool.consolidation_policy = ConsolidationPolicy::WhenEmpty);
    assert_kept(&cluster.save(), "old", KeepCause::Setting, "WhenEmpty");
}

fn with_spot(node: &str) -> Cluster {
    let mut cluster = Cluster::new(&[]);
    cluster.pool("general", |pool| pool.template.requirements.clear());
    cluster.run("old", node, &[(1, &web())]);
    cluster
}

#[test]
fn spot_replaces_spot_behind_its_gate_and_with_fifteen_types() {
    let mut cluster = with_spot("general g.4xlarge c spot");
    assert_kept(&cluster.save(), "old", KeepCause::Setting, "SpotToSpotConsolidation");
    cluster.settings().gates.spot_to_spot = true;
    assert_eq!(cluster.save().moves[0].nodes[0].options.len(), 15);
    cluster.pool("general", |pool| pool.template.requirements.push(with_min_values(exists(keys::INSTANCE_TYPE), 17)));
    assert_eq!(cluster.save().moves[0].nodes[0].options.len(), 17);

    let mut cluster = with_spot("general c.2xlarge a spot");
    cluster.settings().gates.spot_to_spot = true;
    assert_kept(&cluster.save(), "old", KeepCause::Saving, "needs 15 cheaper types");
}

#[test]
fn spot_nodes_are_merged_into_fewer_without_the_gate() {
    let mut cluster = Cluster::new(&[]);
    cluster.pool("general", |pool| pool.template.requirements.clear());
    for node in ["one", "two", "three"] {
        cluster.run(node, "general r.large a spot", &[(1, &web())]);
    }
    paying_back_in(&mut cluster, 600);
    let result = cluster.save();
    assert!(matches!(&result.moves[..], [it] if it.claims.len() == 3 && it.nodes.len() == 1), "{result:#?}");
    assert_eq!(result.moves[0].nodes[0].offering.capacity_type, CapacityType::Spot);
}

#[test]
fn a_merge_of_small_nodes_has_longer_to_pay_back_than_unused_room() {
    let mut cluster = with_types(&["c.large", "c.4xlarge"]);
    for node in 0..12 {
        cluster.run(&format!("small-{node}"), "general c.large a", &[(1, &shape("web", 1100))]);
    }
    let payback = cluster.save().moves[0].payback.unwrap();
    assert_eq!(payback.basis, Some(PaybackBasis::CheaperRoom));
    assert!((Duration::minutes(100)..Duration::minutes(480)).contains(&payback.within), "{payback:?}");
}

#[test]
fn a_replacement_is_pinned_to_its_capacity_type() {
    let capacity_types = |cluster: &Cluster| {
        let claim = claim_of(&cluster.view, &cluster.save().moves[0].nodes[0], "new");
        let options = tenon_planner::launch_options(&cluster.view, &claim).unwrap();
        options.iter().map(|it| it.offering.capacity_type).collect::<BTreeSet<_>>()
    };
    let mut cluster = with_spot("general c.4xlarge a");
    assert_eq!(capacity_types(&cluster), [CapacityType::Spot].into());
    let reservation = Some(Reservation { id: "cr-1".into(), kind: ReservationKind::Default, instances: 1 });
    let reserved = Offering { zone: "b".into(), capacity_type: CapacityType::Reserved, price: Money(0), reservation };
    Arc::make_mut(&mut cluster.view.catalog).types[0].offerings.push(reserved);
    assert_eq!(capacity_types(&cluster), [CapacityType::Reserved].into());
}

#[test]
fn a_replacement_goes_into_the_reservation_that_its_pods_select() {
    let mut cluster = Cluster::empty();
    cluster.pool("general", |pool| pool.template.requirements.clear());
    let reserved = Arc::make_mut(&mut cluster.view.catalog).types.iter_mut().find(|it| &*it.name == "r.large").unwrap();
    for id in ["cr-1", "cr-2"] {
        let reservation = Some(Reservation { id: id.into(), kind: ReservationKind::Default, instances: 1 });
        let (capacity_type, price) = (CapacityType::Reserved, Money(0));
        reserved.offerings.push(Offering { zone: "b".into(), capacity_type, price, reservation });
    }
    let elsewhere = Requirement::new(keys::RESERVATION_ID, Operator::NotIn, ["cr-1"]);
    let selective =
        PodShape { node_affinity: vec![NodeSelectorTerm { labels: vec![elsewhere], names: Vec::new() }], ..web() };
    cluster.run("old", "general c.4xlarge a", &[(1, &selective)]);
    let result = cluster.save();
    assert_eq!(result.moves.len(), 1, "{:?}", result.kept);
    assert_eq!(&*result.moves[0].nodes[0].machine.labels[keys::RESERVATION_ID], "cr-2");
}

#[test]
fn min_values_must_hold_among_the_cheaper_types() {
    let mut cluster = Cluster::new(&[with_min_values(exists(FAMILY), 4)]);
    cluster.run("old", "general c.xlarge a", &[(1, &web())]);
    assert_eq!(cluster.save().moves[0].nodes[0].options.len(), 4);
    cluster.pool("general", |pool| pool.template.requirements[1].min_values = Some(5));
    assert_kept(&cluster.save(), "old", KeepCause::Saving, "needs 5 values and has 4");
}

#[test]
fn overlays_price_the_old_node_and_the_new() {
    let mut cluster = with_types(&["c.xlarge", "m.xlarge"]);
    cluster.run("old", "general c.xlarge a", &[(3, &web())]);
    let (requirements, price) = (vec![one_of(FAMILY, &["c"])], Some(PriceChange::Add(Money(100_000))));
    cluster.view.put(Object::Overlay(Arc::new(NodeOverlay {
        meta: Meta::named("fee"),
        requirements,
        price,
        ..NodeOverlay::default()
    })));
    assert_moves(&cluster.save(), &[]);
    cluster.settings().gates.node_overlay = true;
    let result = cluster.save();
    assert_moves(&result, &["old > m.xlarge"]);
    assert_eq!(result.moves[0].payback.unwrap().hourly_savings, Money(88_000));
}

#[test]
fn a_validated_group_is_planned_again_without_what_no_longer_pays() {
    let mut cluster = one_too_many();
    cluster.run("full", "general c.xlarge a", &[(4, &web())]);
    let group = |request: &mut SearchRequest| {
        (request.groups, request.candidates) = (vec![names(&["full", "small"])], Vec::new());
    };
    let result = cluster.search(SearchGoal::Save, group);
    assert_moves(&result, &["small >"]);
    assert_kept(&result, "full", KeepCause::Saving, "nothing cheaper");
}

#[test]
fn a_budget_goes_to_the_best_saving() {
    let mut cluster = with_types(&["c.4xlarge"]);
    for (node, pods) in [("a", 3), ("b", 1), ("c", 9), ("d", 9)] {
        cluster.run(node, "general c.4xlarge a", &[(pods, &web())]);
    }
    let result = cluster.search(SearchGoal::Save, |request| request.allowances[0].1 = 1);
    assert_moves(&result, &["b >"]);
    assert_kept(&result, "c", KeepCause::Budget, "NodePool general");
}

#[test]
fn a_round_reaches_every_node_of_a_large_cluster() {
    let mut cluster = with_types(&["c.large"]);
    (0..700).for_each(|index| cluster.run(&format!("n{index}"), "general c.large a", &[(1, &shape("web", 1500))]));
    let (mut cursor, mut seen, mut searches) = (None, BTreeSet::new(), 0);
    while searches == 0 || cursor.is_some() {
        let result = cluster.search(SearchGoal::Save, |request| request.cursor = cursor.take());
        assert!(result.kept.len() < 400);
        seen.extend(result.kept.into_iter().map(|it| it.claim));
        (cursor, searches) = (result.cursor, searches + 1);
    }
    assert_eq!((seen.len(), searches), (700, 3));

    cluster.run("z", "general c.large a", &[(1, &shape("web", 400))]);
    assert_moves(&cluster.save(), &["z >"]);
}
