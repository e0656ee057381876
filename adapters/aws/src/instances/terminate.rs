//! Ends instances, and only this cluster's.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_sdk_ec2::types::InstanceStateName;
use futures::future::join_all;
use tenon_actors::message::Outcome;
use tenon_model::{Claim, keys};

use super::{Instances, Presence, state};
use crate::api::{Action, Api, AwsError, Cause};
use crate::tags;

impl Instances {
    pub async fn terminate(&self, id: &str, claim: Option<&Claim>) -> Result<Outcome, AwsError> {
        let listed = match self.presence(id, claim).await? {
            Presence::Gone => return Ok(Outcome::Gone),
            Presence::Forgotten => {
                // In case the empty replies were wrong. Only a claim vouches for an instance whose tags are not known.
                if claim.is_some()
                    && self.ownership.check_termination(id, None, claim).await.is_ok()
                    && let Some(Err(error)) = self.terminations.ask(id).await
                    && error.is_passing()
                {
                    return Err(error);
                }
                return Ok(Outcome::Gone);
            }
            Presence::Unknown => {
                return Ok(Outcome::Failed(format!("EC2 does not list {id}, and may not know of it yet").into()));
            }
            Presence::There(listed) => listed,
        };
        if state(&listed) == Some(&InstanceStateName::ShuttingDown) {
            return Ok(Outcome::Done);
        }
        // The tags that the IAM policy asks for, which instances of older Karpenters have too.
        let tag = |key: &str| tags::value(listed.tags(), key);
        if tag(&tags::cluster_key(&self.cluster)) != Some("owned") || tag(keys::NODE_POOL).is_none() {
            return Ok(Outcome::Refused(format!("{id} is not tagged as a node of cluster {}", self.cluster).into()));
        }
        if let Err(reason) = self.ownership.check_termination(id, Some(&*listed), claim).await {
            return Ok(Outcome::Refused(format!("{id} is kept, since it may be another cluster's: {reason}").into()));
        }
        self.terminations.ask(id).await.transpose()?;
        Ok(Outcome::Done)
    }
}

pub(super) async fn all(api: Arc<Api>, ids: Vec<String>) -> BTreeMap<String, Result<(), AwsError>> {
    let results = match send(&api, &ids).await {
        // One unknown, protected or forbidden instance fails the call for the others too.
        Err(error) if ids.len() > 1 && !matches!(error.cause, Cause::Throttled | Cause::Credentials) => {
            join_all(ids.chunks(1).map(|id| send(&api, id)).collect::<Vec<_>>()).await
        }
        result => vec![result; ids.len()],
    };
    ids.into_iter().zip(results).collect()
}

async fn send(api: &Api, ids: &[String]) -> Result<(), AwsError> {
    let request = api.ec2.terminate_instances().set_instance_ids(Some(ids.to_vec()));
    api.call(Action::TerminateInstances, || request.clone().send()).await.map(drop)
}
