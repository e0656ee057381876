//! The watcher: gathers demand into batches, and tells the others which nodes saw churn.

use serde::{Deserialize, Serialize};
use tenon_model::{Change, Host, Kind, Name, ObjectName, Pod, PodPhase, Timestamp};

use super::patches::changed_host;
use super::{Actor, Desk, Step};
use crate::message::{ActorId, Churn, Decision, Fact, Message, Provision};

#[derive(Clone, Serialize, Deserialize)]
struct Batch {
    opened: Timestamp,
    last_pod: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Watcher {
    desk: Desk<()>,
    batch: Option<Batch>,
}

impl Watcher {
    pub fn new() -> Self {
        Self { desk: Desk::new(ActorId::Watcher), batch: None }
    }

    fn open_batch(&mut self, step: &Step) -> &mut Batch {
        self.desk.visit(());
        self.batch.get_or_insert(Batch { opened: step.now, last_pod: step.now })
    }

    fn observe_pod(&mut self, name: &ObjectName, step: &mut Step) {
        let (old, new) = (step.before.pods.get(name), step.view.pods.get(name));
        let replaced = old.zip(new).is_some_and(|(old, new)| old.uid != new.uid);
        let earlier_self = old.filter(|_| !replaced).map(|pod| &**pod);
        let later_self = new.filter(|_| !replaced);

        if let Some(old) = old
            && !old.belongs_to_node()
            && (old.is_active() && !later_self.is_some_and(|pod| pod.is_active())
                || old.is_reschedulable() && !later_self.is_some_and(|pod| pod.is_reschedulable()))
        {
            churn_on(old.node.as_ref(), Churn::PodLeft(name.clone()), step);
        }
        let Some(new) = new else { return };
        if new.is_provisionable() && !earlier_self.is_some_and(Pod::is_provisionable) {
            self.open_batch(step).last_pod = step.now;
        }
        if !new.belongs_to_node() && new.phase != PodPhase::Finished {
            if earlier_self.is_none_or(|old| old.node != new.node) {
                churn_on(new.node.as_ref(), Churn::PodBound(name.clone()), step);
            }
            if new.node.is_none() && earlier_self.is_none_or(|old| old.nominated_node != new.nominated_node) {
                churn_on(new.nominated_node.as_ref(), Churn::PodNominated(name.clone()), step);
            }
        }
        if new.refuses_disruption(step.now) && earlier_self.is_some_and(|old| !old.refuses_disruption(step.now)) {
            churn_on(new.node.as_ref(), Churn::DoNotDisrupt(Some(name.clone())), step);
        }
    }

    fn observe_host(&mut self, change: &Change, step: &mut Step) {
        let Some(id) = changed_host(change, step) else { return };
        let (old, new) = (step.before.hosts.get(&id), step.view.hosts.get(&id));
        // Its pods need a new home, and its pool may be short of a node or have room under a limit.
        if old.is_some_and(|old| new.is_none_or(|new| new.is_deleting() && !old.is_deleting())) {
            self.open_batch(step);
        }
        let refuses = |host: &Host| host.node.as_ref().is_some_and(|node| node.refuses_disruption());
        if let Some(new) = new.filter(|new| refuses(new) && !old.is_some_and(|old| refuses(old))) {
            report(new, Churn::DoNotDisrupt(None), step);
        }
    }
}

fn churn_on(node: Option<&Name>, churn: Churn, step: &mut Step) {
    if let Some(host) = node.and_then(|node| step.view.host_of_node(node)) {
        report(host, churn, step);
    }
}

fn report_nominations(provision: &Provision, step: &mut Step) {
    for (id, pods) in &provision.nominations {
        let running = step.view.hosts.get(id).filter(|host| host.is_initialized());
        if let Some((host, pod)) = running.zip(pods.first()) {
            report(host, Churn::PodNominated(pod.clone()), step);
        }
    }
}

fn report(host: &Host, churn: Churn, step: &mut Step) {
    if let Some(claim) = &host.claim {
        step.decide(Decision::Churned { claim: claim.meta.name.clone(), churn });
    }
}

impl Actor for Watcher {
    type Key = ();

    fn desk(&mut self) -> &mut Desk<()> {
        &mut self.desk
    }

    fn start(&mut self, step: &mut Step) {
        self.open_batch(step);
    }

    fn visit(&mut self, (): (), step: &mut Step) {
        let Some(batch) = &self.batch else { return };
        let settings = &step.view.settings;
        let closes = (batch.last_pod + settings.batch_idle).min(batch.opened + settings.batch_max);
        if step.now < closes {
            return self.desk.visit_at((), closes);
        }
        self.batch = None;
        step.decide(Decision::BatchClosed);
    }

    fn observe(&mut self, change: &Change, step: &mut Step) {
        match change.key() {
            (Kind::Pod, name) => self.observe_pod(&name, step),
            (Kind::Node | Kind::NodeClaim, _) => self.observe_host(change, step),
            _ if super::scheduler::changes_rules(change, step) => _ = self.open_batch(step),
            _ => {}
        }
    }

    fn hear(&mut self, message: &Message, step: &mut Step) {
        match message {
            Message::Decision(Decision::OfferingsBack(_)) | Message::Fact(Fact::CatalogChanged(_)) => {
                _ = self.open_batch(step)
            }
            Message::Decision(Decision::Provisioned(provision)) => report_nominations(provision, step),
            Message::Decision(Decision::Reseated(seats)) => {
                for (pod, host) in seats.iter().filter_map(|(pod, id)| Some((pod, step.view.hosts.get(id)?))) {
                    report(host, Churn::PodNominated(pod.clone()), step);
                }
            }
            Message::Decision(Decision::CommandStarted(command)) => report_nominations(&command.provision, step),
            _ => {}
        }
    }
}
