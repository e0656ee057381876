//! moto behind a front that the SDK talks to. The front answers what moto lacks, and can lose a reply.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Bytes;
use axum::http::Request;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::python::python;
use super::wire::{self, Call, Reply, Server};
use crate::support::{Process, wait_for};

/// They are the same for every test, and take moto many seconds.
const FIXED: [&str; 3] =
    ["ec2:DescribeInstanceTypes", "ec2:DescribeInstanceTypeOfferings", "ec2:DescribeSpotPriceHistory"];
static FIXED_REPLIES: Mutex<BTreeMap<String, Bytes>> = Mutex::const_new(BTreeMap::new());

pub const QUEUE: &str = "interruptions";

/// What the front does in place of moto.
#[derive(Default)]
pub struct Script {
    /// The next fleet is launched, and its reply never comes.
    pub swallow_fleet: AtomicBool,
    /// Every spot quota is zero.
    pub no_spot_quota: AtomicBool,
    /// The certificate authority that EKS gives: at first that of the control plane in the same directory.
    pub authority: Mutex<String>,
}

pub struct Moto {
    pub front: Server,
    pub script: Arc<Script>,
    url: String,
    _process: Process,
}

async fn post(url: &str, service: &str, target: Option<&str>, body: Bytes) -> (u16, Bytes) {
    // moto picks the service and the region by the signature's scope.
    let scope = format!(
        "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/{service}/aws4_request, SignedHeaders=host, Signature=0"
    );
    let request = Request::post(url).header("authorization", scope);
    let request = match target {
        Some(target) => request.header("x-amz-target", target).header("content-type", "application/x-amz-json-1.0"),
        None => request.header("content-type", "application/x-www-form-urlencoded"),
    };
    let client = Client::builder(TokioExecutor::new()).build_http();
    let reply = client.request(request.body(Full::new(body)).unwrap()).await.unwrap();
    (reply.status().as_u16(), reply.into_body().collect().await.unwrap().to_bytes())
}

async fn query(url: &str, service: &str, form: &str) -> String {
    let (status, body) = post(url, service, None, form.to_owned().into()).await;
    let body = String::from_utf8_lossy(&body).into_owned();
    assert_eq!(status, 200, "{form}: {body}");
    body
}

/// The text of every element of this name.
pub fn elements<'x>(xml: &'x str, name: &str) -> Vec<&'x str> {
    xml.split(&format!("<{name}>")).skip(1).filter_map(|rest| Some(rest.split_once(&format!("</{name}>"))?.0)).collect()
}

async fn answer(call: Call, moto: String, image: String, script: Arc<Script>) -> Reply {
    let (service, _) = call.action.split_once(':').unwrap();
    let target = call.headers.get("x-amz-target").map(|target| target.to_str().unwrap());
    let forward = post(&moto, service, target, call.body.clone());
    match service {
        "eks" => wire::eks_cluster(&script.authority.lock().await),
        "pricing" => call.error(400, "AccessDeniedException"),
        "ssm" if call.json["Name"].as_str().unwrap().contains("/x86_64/standard/") => {
            json!({"Parameter": {"Value": image}}).into()
        }
        "ssm" => call.error(400, "ParameterNotFound"),
        _ if call.get("TargetCapacitySpecification.DefaultTargetCapacityType") == "spot"
            && script.no_spot_quota.load(Ordering::SeqCst) =>
        {
            call.reply("<errorSet><item><errorCode>MaxSpotInstanceCountExceeded</errorCode></item></errorSet>")
        }
        // moto gives every type one spot price. Without any, the larger types cost more, as they do on EC2.
        _ if call.is("ec2:DescribeSpotPriceHistory") && script.no_spot_quota.load(Ordering::SeqCst) => call.reply(""),
        // moto forgets the architecture that an image was registered with.
        _ if call.is("ec2:DescribeImages") => {
            let (status, body) = forward.await;
            let body =
                String::from_utf8_lossy(&body).replace("</imageId>", "</imageId><architecture>x86_64</architecture>");
            Reply::Http(status, body.into())
        }
        _ if FIXED.contains(&&*call.action) => {
            let mut replies = FIXED_REPLIES.lock().await;
            if !replies.contains_key(&call.action) {
                let (status, body) = forward.await;
                assert_eq!(status, 200, "{body:?}");
                replies.insert(call.action.clone(), body);
            }
            Reply::Http(200, replies[&call.action].clone())
        }
        _ => {
            let (status, body) = forward.await;
            if call.is("ec2:CreateFleet") && script.swallow_fleet.swap(false, Ordering::SeqCst) {
                std::future::pending::<()>().await;
            }
            Reply::Http(status, body)
        }
    }
}

impl Moto {
    /// With a queue, a role, an image, and two subnets that `manifests::class` selects.
    pub async fn start(directory: &Path) -> Self {
        let mut command = python();
        command.env_clear().env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false").args([
            "-m",
            "moto.server",
            "-H",
            "127.0.0.1",
            "-p",
            "0",
        ]);
        let mut process = Process::spawn(command, &directory.join("moto.log"));
        let url = wait_for("moto listens", async || {
            assert_eq!(process.exit_status(), None, "{}", process.log());
            Some(process.log().split_once("Running on ")?.1.split_once('\n')?.0.trim().to_owned())
        })
        .await;

        let image = query(&url, "ec2", "Action=RegisterImage&Name=node&Architecture=x86_64").await;
        let image = elements(&image, "imageId")[0].to_owned();
        let zones = "Filter.1.Name=availability-zone&Filter.1.Value.1=us-east-1a&Filter.1.Value.2=us-east-1b";
        let subnets = query(&url, "ec2", &format!("Action=DescribeSubnets&{zones}")).await;
        // moto puts a fleet's instances in the default group, whatever their template says.
        let groups = query(&url, "ec2", "Action=DescribeSecurityGroups").await;
        for id in elements(&subnets, "subnetId").into_iter().chain([elements(&groups, "groupId")[0]]) {
            query(&url, "ec2", &format!("Action=CreateTags&ResourceId.1={id}&Tag.1.Key=cluster&Tag.1.Value=test"))
                .await;
        }
        query(&url, "iam", "Action=CreateRole&RoleName=node&AssumeRolePolicyDocument=%7B%7D").await;

        let authority = Mutex::new(std::fs::read_to_string(directory.join("ca.crt")).unwrap_or_default());
        let script = Arc::new(Script { authority, ..Script::default() });
        let shared = (url.clone(), script.clone());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front =
            Server::start(listener, move |call| answer(call, shared.0.clone(), image.clone(), shared.1.clone()));
        let moto = Self { front, script, url, _process: process };
        moto.sqs("CreateQueue", json!({"QueueName": QUEUE})).await;
        moto
    }

    /// Starts an instance with the tags that Karpenter gives those of the cluster `test`, and gives its id.
    pub async fn launch_as_karpenter(&self) -> String {
        let tags = [
            ("eks:eks-cluster-name", "test"),
            ("kubernetes.io/cluster/test", "owned"),
            ("karpenter.sh/nodepool", "general"),
            ("karpenter.k8s.aws/ec2nodeclass", "default"),
        ];
        let mut form = "Action=RunInstances&ImageId=ami-1&InstanceType=m5.large&MinCount=1&MaxCount=1".to_owned();
        form += "&TagSpecification.1.ResourceType=instance";
        for (index, (key, value)) in (1..).zip(tags) {
            form += &format!("&TagSpecification.1.Tag.{index}.Key={key}&TagSpecification.1.Tag.{index}.Value={value}");
        }
        elements(&self.ec2(&form).await, "instanceId")[0].to_owned()
    }

    pub async fn ec2(&self, form: &str) -> String {
        query(&self.url, "ec2", form).await
    }

    async fn sqs(&self, action: &str, request: Value) -> Value {
        let (status, body) =
            post(&self.url, "sqs", Some(&format!("AmazonSQS.{action}")), request.to_string().into()).await;
        assert_eq!(status, 200, "{body:?}");
        serde_json::from_slice(&body).unwrap()
    }

    pub async fn enqueue(&self, body: &str) {
        let url = self.sqs("GetQueueUrl", json!({"QueueName": QUEUE})).await["QueueUrl"].take();
        self.sqs("SendMessage", json!({"QueueUrl": url, "MessageBody": body})).await;
    }

    /// The ids of the instances that are not terminated.
    pub async fn running(&self) -> Vec<String> {
        let reply = self.ec2("Action=DescribeInstances&Filter.1.Name=instance-state-name&Filter.1.Value.1=running&Filter.1.Value.2=pending").await;
        elements(&reply, "instanceId").into_iter().map(str::to_owned).collect()
    }
}
