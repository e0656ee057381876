//! What is left alone when the cluster's name may be that of another cluster.

use serde_json::json;
use tenon_actors::message::{Instance, Outcome};
use tenon_aws::ApiServer;

use crate::account::Machine;
use crate::instances::{listed, terminate};
use crate::rig::{Rig, id_of, isolated, wait_until};
use crate::wire::eks_cluster;

const CLUSTER_UID: &str = "tenon.sh/cluster-uid";

fn connect_elsewhere(rig: &Rig) {
    let server = ApiServer { url: "https://10.100.0.1/".into(), certificates: vec![b"two".to_vec()] };
    *rig.objects.api_server.lock().unwrap() = server;
}

/// An instance with the cluster's name and no claim. Without a cluster's UID it is as Karpenter launches them.
fn add_instance(rig: &Rig, like: &Instance, id: &str, cluster_uid: Option<&str>) -> Instance {
    let mut account = rig.account();
    let mut machine = Machine { id: id.into(), ..account.machines[0].clone() };
    machine.tags.retain(|key, _| !key.starts_with("tenon.sh/"));
    machine.tags.extend(cluster_uid.map(|uid| (CLUSTER_UID.to_owned(), uid.to_owned())));
    account.machines.push(machine);
    Instance { provider_id: format!("aws:///us-east-1a/{id}").into(), ..like.clone() }
}

async fn assert_kept(rig: &Rig, instance: &Instance, reason: &str) {
    let outcome = terminate(rig, instance).await;
    assert!(matches!(&outcome, Outcome::Refused(cause) if cause.contains(reason)), "{outcome:?}");
}

#[test]
fn an_instance_without_a_claim_is_collected_only_once_it_is_known_to_be_this_clusters() {
    isolated(async |mut rig| {
        connect_elsewhere(&rig);
        rig.start().await;
        let leaked = rig.add_node("web").await;
        rig.objects.claims.send_replace(Some(Default::default()));
        let karpenters = add_instance(&rig, &leaked, "i-karpenter", None);
        let namesakes = add_instance(&rig, &leaked, "i-namesake", Some("other-uid"));
        assert_eq!(listed(&rig).await, [id_of(&leaked)]);
        assert_kept(&rig, &karpenters, "another endpoint and certificate authority").await;

        // The flags may be as wrong as the name, so they do not stand in for EKS.
        rig.config.cluster_endpoint = Some("https://10.100.0.1".into());
        rig.script(|call, _| call.is("eks:DescribeCluster").then(|| call.error(403, "AccessDeniedException")));
        rig.start().await;
        assert_kept(&rig, &karpenters, "eks:DescribeCluster").await;
        assert!(rig.server.calls("ec2:TerminateInstances").is_empty());
        assert_eq!(terminate(&rig, &leaked).await, Outcome::Done);

        // During a rotation EKS lists two authorities, here "one" and "two".
        let bundle =
            ["b25l", "dHdv"].map(|it| format!("-----BEGIN CERTIFICATE-----\n{it}\n-----END CERTIFICATE-----\n"));
        rig.script(move |call, _| call.is("eks:DescribeCluster").then(|| eks_cluster(&bundle.concat())));
        rig.start().await;
        assert_eq!(listed(&rig).await, [id_of(&leaked), id_of(&karpenters)]);
        assert_eq!(terminate(&rig, &karpenters).await, Outcome::Done);
        assert_kept(&rig, &namesakes, "other-uid").await;
    });
}

#[test]
fn an_adopted_claim_vouches_for_its_instance_unless_it_was_copied_from_another_cluster() {
    isolated(async |mut rig| {
        connect_elsewhere(&rig);
        rig.start().await;
        let model = rig.add_node("web").await;
        // The account's instances date from 2020.
        let [original, copied] = [("original", 2019), ("copied", 2021)].map(|(name, year)| {
            let instance = add_instance(&rig, &model, &format!("i-{name}"), None);
            rig.edit_claim(name, |claim| {
                claim.meta.created = format!("{year}-01-01T00:00:00Z").parse().unwrap();
                claim.status.provider_id = Some(instance.provider_id.clone());
                claim.status.node_name = Some(name.into());
            });
            instance
        });
        assert_eq!(listed(&rig).await.len(), 3);
        assert_eq!(terminate(&rig, &original).await, Outcome::Done);
        rig.objects.nodes.lock().unwrap().insert("copied".into(), model.provider_id.to_string());
        assert_kept(&rig, &copied, "another cluster's").await;
        rig.objects.nodes.lock().unwrap().insert("copied".into(), copied.provider_id.to_string());
        assert_eq!(terminate(&rig, &copied).await, Outcome::Done);
    });
}

#[test]
fn a_deleted_class_leaves_the_templates_of_its_namesake_in_another_cluster() {
    isolated(async |mut rig| {
        connect_elsewhere(&rig);
        rig.start().await;
        rig.await_condition("Ready", "Ready").await;
        let mut foreign = rig.account().templates["lt-1"].clone();
        foreign.params.values_mut().filter(|it| **it == CLUSTER_UID).for_each(|key| *key = "team".into());
        rig.account().templates.insert("lt-foreign".into(), foreign);
        rig.objects.edit_class(|class| class["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into());
        rig.change_spec(json!({}));
        wait_until("the finalizer goes", || rig.objects.class().json["metadata"]["finalizers"].is_null()).await;
        assert_eq!(Vec::from_iter(rig.account().templates.keys().cloned()), ["lt-foreign"]);
    });
}
