//! From a pending pod to an instance and back, also across a lost reply.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use super::moto::{Moto, elements};
use super::{run, tenon};
use crate::cluster::*;
use crate::manifests::*;
use crate::support::{wait_for, wait_until};

const CLASS: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses/default";
const USER_DATA: &str = "#!/bin/bash\necho private-user-data\n";

/// There is no kubelet to end its pods, so they need no time to.
fn app(name: &str) -> Value {
    with(deployment(name, 1, "1500m"), "spec.template.spec.terminationGracePeriodSeconds", 0.into())
}

fn instance_id(claim: &Value) -> &str {
    text(&claim["status"]["providerID"]).rsplit('/').next().unwrap_or_default()
}

/// Waits for a launched claim that is none of these.
async fn await_launch(cluster: &Cluster, besides: &[&Value]) -> Value {
    wait_for("a claim is launched", async || {
        let is_new = |claim: &Value| besides.iter().all(|known| name(known) != name(claim));
        cluster.list(CLAIMS).await.into_iter().find(|claim| !instance_id(claim).is_empty() && is_new(claim))
    })
    .await
}

/// Does what the instance's kubelet would, and waits until a pod is bound to the node.
async fn register(cluster: &Cluster, claim: &Value) {
    let (id, status) = (instance_id(claim), &claim["status"]);
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let node = json!({
        "metadata": {"name": id, "labels": {HOSTNAME: id}},
        "spec": {"providerID": status["providerID"], "taints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]},
        "status": {"capacity": status["capacity"], "allocatable": status["allocatable"], "conditions": ready},
    });
    cluster.create(NODES, &node).await;
    cluster.await_condition(&format!("{CLAIMS}/{}", name(claim)), "Initialized", "True").await;
    wait_until("the pod is bound", async || cluster.list(PODS).await.iter().any(|pod| node_of(pod) == id)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_gets_an_instance_that_is_replaced_on_a_spot_warning_and_goes_on_scale_down() {
    let cluster = match Cluster::start_with_upstream_crds().await {
        Some(cluster) => cluster,
        None => Cluster::start().await,
    };
    let moto = Moto::start(cluster.dir()).await;
    let mut controller = run(tenon(&moto.front.url, true), &cluster, "journal", &[]).await;
    let spot = json!([one_of("karpenter.sh/capacity-type", &["spot"]), one_of(INSTANCE_TYPE, &["m5.large"])]);
    let pool = with(small_pool("general"), "spec.template.spec.requirements", spot);
    cluster.put(&[with(class(), "spec.userData", USER_DATA.into()), pool, app("web")]);

    let first = await_launch(&cluster, &[]).await;
    assert_eq!(moto.running().await, [instance_id(&first)]);
    let instance = moto.ec2(&format!("Action=DescribeInstances&InstanceId.1={}", instance_id(&first))).await;
    let tags: Vec<_> = elements(&instance, "key").into_iter().zip(elements(&instance, "value")).collect();
    let uid = text(&first["metadata"]["uid"]);
    let namespace = cluster.get("/api/v1/namespaces/kube-system").await.unwrap();
    for tag in [
        ("tenon.sh/cluster-uid", text(&namespace["metadata"]["uid"])),
        ("kubernetes.io/cluster/test", "owned"),
        ("karpenter.sh/nodeclaim", name(&first)),
        ("tenon.sh/nodeclaim-uid", uid),
    ] {
        assert!(tags.contains(&tag), "{tag:?} in {tags:?}");
    }
    let fleet = moto.front.calls("ec2:CreateFleet").remove(0);
    let templates = moto.ec2("Action=DescribeLaunchTemplates").await;
    assert!(elements(&templates, "launchTemplateId").contains(&fleet.all("", ".LaunchTemplateId")[0]));
    let class = cluster.get(CLASS).await.unwrap();
    assert_eq!(class["status"]["amis"][0]["id"], first["status"]["imageID"]);
    let profile = &first["metadata"]["annotations"]["karpenter.k8s.aws/instance-profile-name"];
    assert!(profile.is_string() && *profile == class["status"]["instanceProfile"], "{profile}");
    assert_eq!(class["metadata"]["finalizers"], json!(["karpenter.k8s.aws/termination"]));
    register(&cluster, &first).await;

    let detail = json!({"instance-id": instance_id(&first)});
    let warning = json!({"version": "0", "source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning", "detail": detail});
    moto.enqueue(&warning.to_string()).await;
    let second = await_launch(&cluster, &[&first]).await;
    assert_ne!(label(&second, "topology.kubernetes.io/zone"), label(&first, "topology.kubernetes.io/zone"));
    register(&cluster, &second).await;
    wait_until("only the replacement runs", async || moto.running().await == [instance_id(&second)]).await;
    wait_until("the warning is deleted", async || !moto.front.calls("sqs:DeleteMessage").is_empty()).await;
    let metrics = controller.http("metrics", "/metrics");
    for series in [
        r#"karpenter_interruption_received_messages_total{message_type="spot_interrupted"}"#,
        "karpenter_interruption_message_queue_duration_seconds_count",
        r#"karpenter_cloudprovider_batcher_batch_size_count{batcher="terminate_instances"}"#,
        r#"karpenter_ec2nodeclasses_userdata_bytes{nodeclass="default"}"#,
        r#"aws_sdk_go_request_total{service="EC2",action="CreateFleet",code="200"}"#,
    ] {
        assert!(metrics.contains(&format!("\n{series} ")), "{series}");
    }

    cluster.scale("web", 0).await;
    for path in [CLAIMS, NODES] {
        wait_until(&format!("{path} is empty"), async || cluster.list(path).await.is_empty()).await;
    }
    assert!(moto.running().await.is_empty());
    cluster.kubectl(&["delete", "ec2nodeclass", "default", "--timeout=120s"]);
    assert!(elements(&moto.ec2("Action=DescribeLaunchTemplates").await, "launchTemplateName").is_empty());

    controller.stop_and_replay().await;
    let records = crate::tenon::stdout(&["journal", "show", controller.journal.to_str().unwrap(), "-o", "json"]);
    assert!(records.contains(instance_id(&second)));
    for secret in ["private-user-data", "dummy-secret-key"] {
        assert!(!records.contains(secret) && !controller.process.log().contains(secret), "{secret}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_reply_and_a_restart_end_with_one_instance_with_or_without_the_journal() {
    let cluster = Cluster::start().await;
    let moto = Moto::start(cluster.dir()).await;
    let mut controller = run(tenon(&moto.front.url, true), &cluster, "kept", &[]).await;
    cluster.put(&[class(), small_pool("general")]);
    let mut claims = Vec::new();
    for (count, journal) in [(1, "kept"), (2, "new")] {
        moto.script.swallow_fleet.store(true, Ordering::SeqCst);
        cluster.put(&[app(journal)]);
        wait_until("the instance runs", async || {
            moto.running().await.len() == count && !moto.script.swallow_fleet.load(Ordering::SeqCst)
        })
        .await;
        controller.process.kill();
        assert_eq!(cluster.list(CLAIMS).await.iter().filter(|claim| instance_id(claim).is_empty()).count(), 1);

        controller = run(tenon(&moto.front.url, true), &cluster, journal, &[]).await;
        let claim = await_launch(&cluster, &Vec::from_iter(&claims)).await;
        register(&cluster, &claim).await;
        assert!(moto.running().await.iter().any(|id| id == instance_id(&claim)));
        assert_eq!((moto.running().await.len(), moto.front.calls("ec2:CreateFleet").len()), (count, count));
        claims.push(claim);
    }
    assert!(cluster.list(CLAIMS).await.iter().all(|claim| condition(claim, "Drifted").is_null()));
    cluster.patch(CLASS, json!({"spec": {"userData": USER_DATA}})).await;
    let drifted = cluster.await_condition(&format!("{CLAIMS}/{}", name(&claims[0])), "Drifted", "True").await;
    assert_eq!(drifted["reason"], "NodeClassDrift");
    controller.stop_and_replay().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_spot_quota_a_pod_gets_an_on_demand_node_of_the_usual_size() {
    let cluster = Cluster::start().await;
    let moto = Moto::start(cluster.dir()).await;
    moto.script.no_spot_quota.store(true, Ordering::SeqCst);
    let mut controller = run(tenon(&moto.front.url, true), &cluster, "journal", &[]).await;
    let requirements = json!([
        one_of("karpenter.sh/capacity-type", &["spot", "on-demand"]),
        one_of("karpenter.k8s.aws/instance-family", &["c5", "m5", "r5", "x2iedn"]),
    ]);
    cluster.put(&[class(), with(small_pool("general"), "spec.template.spec.requirements", requirements), app("web")]);

    let claim = await_launch(&cluster, &[]).await;
    assert_eq!([label(&claim, "karpenter.sh/capacity-type"), label(&claim, INSTANCE_TYPE)], ["on-demand", "c5.large"]);
    assert_eq!(moto.front.calls("ec2:CreateFleet").len(), 2);
    controller.stop_and_replay().await;
}
