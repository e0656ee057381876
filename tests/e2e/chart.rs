//! The chart and the manifests that are rendered from it.

use std::fs;

use serde_json::{Value, json};

use crate::cluster::*;
use crate::release::{CHART, Release, may};
use crate::support::tools::{helm, output_of};
use crate::support::{ControlPlane, wait_for};

fn run_helm(args: &str) -> Result<String, String> {
    let home = tempfile::tempdir().unwrap();
    output_of(helm(home.path()).current_dir(env!("CARGO_MANIFEST_DIR")).args(args.split_whitespace()))
}

#[test]
fn it_lints_and_refuses_bad_values_by_name() {
    let everything = "serviceMonitor.enabled=true,prometheusRule.enabled=true,grafanaDashboard.enabled=true";
    for values in ["cloud=sim", "settings.clusterName=a,dryRun=true,journal.persistence.enabled=false"] {
        run_helm(&format!("lint --strict deploy/chart --set {values},{everything}")).unwrap();
    }
    for (values, complaint) in [
        ("cloud=aws", "settings.clusterName"),
        ("disruption=some", "disruption"),
        ("settings.clusterNmae=a", "clusterNmae"),
        ("journal.maxAge=7d", "maxAge"),
        ("serviceAccount.create=false", "serviceAccount.name"),
    ] {
        let error = run_helm(&format!("template deploy/chart --set cloud=sim,{values}")).unwrap_err();
        assert!(error.contains(complaint), "{values}: {error}");
    }
    // This is what YAML makes of `disruption: off`.
    assert!(run_helm("template deploy/chart --set cloud=sim,disruption=false").unwrap().contains("--disruption=off"));
}

#[test]
fn the_plain_manifests_are_what_the_command_at_their_top_renders() {
    let content = |text: &str| -> Vec<String> {
        text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')).map(str::to_owned).collect()
    };
    let files: Vec<_> = fs::read_dir(format!("{CHART}/../manifests")).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let command = text.lines().find_map(|line| line.strip_prefix("# helm ")).unwrap();
        assert_eq!(content(&text), content(&run_helm(command).unwrap()), "render {file:?} again");
    }
    let chart = fs::read_to_string(format!("{CHART}/Chart.yaml")).unwrap();
    assert!(chart.contains(concat!("\nappVersion: ", env!("CARGO_PKG_VERSION"), "\n")));
}

#[tokio::test]
async fn it_installs_under_the_restricted_profile_and_leaves_installed_crds_alone() {
    let plane = ControlPlane::start().await;
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let pools = format!("{crds}/nodepools.karpenter.sh");
    // As another version of Karpenter's would be.
    plane.apply(&fs::read_to_string(format!("{CHART}/crds/nodepools.yaml")).unwrap().replace("Ready", "Fine"));
    let installed = plane.get(&pools).await.unwrap()["spec"].take();
    plane.kubectl(&["label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce=restricted"]);

    let run = |args: &str| {
        let mut helm = helm(plane.dir());
        output_of(helm.arg("--kubeconfig").arg(&plane.kubeconfig).args(["-n", "kube-system"]).args(args.split(' ')))
    };
    let create_only = if run("version --short").unwrap().starts_with("v3") { "" } else { "--server-side=false " };
    run(&format!(
        "install tenon {CHART} {create_only}--set settings.clusterName=a,dryRun=true,grafanaDashboard.enabled=true"
    ))
    .unwrap();
    assert_eq!(plane.get(&pools).await.unwrap()["spec"], installed);
    assert_eq!(plane.list(crds).await.len(), fs::read_dir(format!("{CHART}/crds")).unwrap().count());
    let pods = wait_for("the one replica of a dry run is admitted", async || {
        Some(plane.list("/api/v1/namespaces/kube-system/pods").await).filter(|pods| pods.len() == 1)
    })
    .await;
    assert_eq!(pods[0]["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    assert_eq!(plane.list("/api/v1/namespaces/kube-system/persistentvolumeclaims").await.len(), 1);

    let verbs = async || -> Vec<Value> {
        let role = plane.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/tenon").await.unwrap();
        items(&role["rules"]).iter().flat_map(|rule| items(&rule["verbs"]).to_vec()).collect()
    };
    let lease_role = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/roles/tenon-lease";
    assert!(verbs().await.iter().all(|verb| ["get", "list", "watch"].contains(&text(verb))));
    assert_eq!(plane.get(lease_role).await, None);
    run(&format!("upgrade tenon {CHART} --reuse-values --set dryRun=false,disruption=empty")).unwrap();
    assert!(verbs().await.contains(&json!("delete")) && plane.get(lease_role).await.is_some());
    let replicas = plane.get("/apis/apps/v1/namespaces/kube-system/statefulsets/tenon").await.unwrap();
    assert_eq!(replicas["spec"]["replicas"], 2);
    run("uninstall tenon").unwrap();
    assert!(plane.list(crds).await.iter().all(|crd| crd["metadata"]["deletionTimestamp"].is_null()));
    assert_eq!(plane.get(&pools).await.unwrap()["spec"], installed);

    let optional: [&[&str]; 2] = [&["create", "pods", "--subresource=binding"], &["patch", "pods"]];
    for (values, granted) in
        [("", [false, false]), (",placement=bind", [true, false]), (",rbac.surge=true", [false, true])]
    {
        let release = Release::grant(&plane, &[format!("--set=cloud=sim{values}")]);
        assert_eq!(optional.map(|what| may(&plane, &release.name, what)), granted, "{values}");
        assert!(
            !may(&plane, &release.name, &["get", "secrets"]) && !may(&plane, &release.name, &["patch", "leases/other"])
        );
    }
    for file in fs::read_dir(format!("{CHART}/../manifests")).unwrap() {
        plane.kubectl(&["apply", "--dry-run=server", "-f", file.unwrap().path().to_str().unwrap()]);
    }
}
