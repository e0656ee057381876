//! Listing and terminating, against replies that lag, lie by omission, or fail for one instance.

use std::time::Duration;

use futures::future::join_all;
use tenon_actors::message::{CloudEffect, Instance, Outcome};

use crate::account::Machine;
use crate::rig::{Rig, id_of, isolated, wait_until};

pub async fn listed(rig: &Rig) -> Vec<String> {
    match rig.perform(CloudEffect::ListInstances).await {
        Outcome::Instances(instances) => instances.iter().map(id_of).collect(),
        other => panic!("{other:?}"),
    }
}

pub async fn terminate(rig: &Rig, instance: &Instance) -> Outcome {
    rig.perform(CloudEffect::Terminate { provider_id: instance.provider_id.clone() }).await
}

#[test]
fn only_this_clusters_instances_are_listed_or_terminated() {
    isolated(async |mut rig| {
        rig.start().await;
        let own = rig.add_node("web").await;
        let model = rig.account().machines[0].clone();
        let (mut of_another_cluster, mut of_a_node_group) = (model.tags.clone(), model.tags.clone());
        of_another_cluster.insert("eks:eks-cluster-name".into(), "other".into());
        of_another_cluster.remove("kubernetes.io/cluster/test");
        of_a_node_group.retain(|key, _| !key.starts_with("karpenter."));
        for (id, tags) in [("i-other", of_another_cluster), ("i-group", of_a_node_group)] {
            rig.account().machines.push(Machine { id: id.into(), tags, ..model.clone() });
            let foreign = Instance { provider_id: format!("aws:///us-east-1a/{id}").into(), ..own.clone() };
            assert!(matches!(terminate(&rig, &foreign).await, Outcome::Refused(_)));
        }
        assert_eq!(listed(&rig).await, [id_of(&own)]);
        assert!(rig.server.calls("ec2:TerminateInstances").is_empty());
    });
}

#[test]
fn not_found_means_gone_only_for_an_old_instance() {
    isolated(async |mut rig| {
        rig.account().lagging = true;
        rig.start().await;
        let young = rig.add_node("web").await;
        // A new leader knows its age only from the claim.
        for _ in 0..2 {
            assert!(matches!(terminate(&rig, &young).await, Outcome::Failed(_)));
            assert_eq!(listed(&rig).await, [id_of(&young)]);
            rig.start().await;
        }
        rig.edit_claim("web", |claim| claim.meta.created = claim.meta.created - tenon_model::Duration::minutes(6));
        assert_eq!(terminate(&rig, &young).await, Outcome::Gone);
        assert!(listed(&rig).await.is_empty());
    });
}

#[test]
fn an_empty_or_broken_reply_loses_no_instance() {
    isolated(async |mut rig| {
        rig.config.consistency_window = Duration::ZERO;
        rig.start().await;
        let old = rig.add_node("web").await;
        rig.script(|call, _| call.is("ec2:DescribeInstances").then(|| call.reply("<reservationSet/>")));
        assert_eq!(listed(&rig).await, [id_of(&old)]);
        assert!(matches!(terminate(&rig, &old).await, Outcome::Failed(_)));

        rig.script(|call, _| match call.get("NextToken") {
            "" => call.is("ec2:DescribeInstances").then(|| call.reply("<nextToken>2</nextToken>")),
            _ => Some(call.error(500, "InternalError")),
        });
        assert!(matches!(rig.perform(CloudEffect::ListInstances).await, Outcome::Failed(_)));
    });
}

#[test]
fn terminations_go_in_batches_and_a_protected_instance_holds_up_no_other() {
    isolated(async |mut rig| {
        rig.start().await;
        let names: Vec<_> = (0..12).map(|index| format!("n{index}")).collect();
        let instances = join_all(names.iter().map(|name| rig.add_node(name))).await;
        let protected = id_of(&instances[0]);
        rig.script(move |call, _| {
            let refused = call.is("ec2:TerminateInstances") && call.all("InstanceId.", "").contains(&&*protected);
            refused.then(|| call.error(400, "OperationNotPermitted"))
        });
        let outcomes = join_all(instances.iter().map(|instance| terminate(&rig, instance))).await;
        assert!(matches!(&outcomes[0], Outcome::Refused(cause) if cause.contains("OperationNotPermitted")));
        assert!(outcomes[1..].iter().all(|outcome| *outcome == Outcome::Done), "{outcomes:?}");
        assert!(rig.server.calls("ec2:DescribeInstances").len() < instances.len());
        assert!(rig.server.calls("ec2:TerminateInstances").iter().any(|call| call.all("InstanceId.", "").len() > 1));

        assert_eq!(terminate(&rig, &instances[1]).await, Outcome::Done);
        rig.account().machines.iter_mut().for_each(|machine| machine.state = "terminated");
        assert_eq!(terminate(&rig, &instances[1]).await, Outcome::Gone);
    });
}

#[test]
fn an_instance_is_named_after_its_node() {
    isolated(async |mut rig| {
        rig.hurry();
        rig.start().await;
        let instance = rig.add_node("web").await;
        rig.edit_claim("web", |claim| claim.status.node_name = Some("ip-10-0-0-1".into()));
        wait_until("it is tagged", || !rig.server.calls("ec2:CreateTags").is_empty()).await;
        let call = rig.server.calls("ec2:CreateTags").remove(0);
        assert_eq!((call.get("ResourceId.1"), call.all("Tag.", "")), (&*id_of(&instance), vec!["Name", "ip-10-0-0-1"]));
    });
}

#[test]
fn an_instance_that_ec2_has_forgotten_is_terminated_to_be_sure_and_then_gone() {
    isolated(async |mut rig| {
        rig.config.consistency_window = Duration::ZERO;
        rig.start().await;
        let old = rig.add_node("web").await;
        rig.script(|call, _| call.is("ec2:DescribeInstances").then(|| call.reply("<reservationSet/>")));
        for _ in 0..2 {
            assert!(matches!(terminate(&rig, &old).await, Outcome::Failed(_)));
        }
        assert_eq!(terminate(&rig, &old).await, Outcome::Gone);
        assert_eq!(rig.account().machines[0].state, "shutting-down");
    });
}
