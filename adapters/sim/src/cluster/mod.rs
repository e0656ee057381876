//! A cluster without Tenon: an API server, Kubernetes' own controllers, kubelets, and the EC2 that they run on.

mod api;
mod budgets;
mod daemons;
mod forgetting;
mod health;
mod manifests;
mod nodes;
mod pods;
mod quirks;
mod recorded;
mod release;
mod scheduling;
#[cfg(test)]
mod tests;
mod volumes;
mod workloads;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenon_actors::message::Target;
use tenon_model::{
    Change, Claim, Duration, Kind, Name, Node, Object, ObjectName, Pod, Policy, Pool, Resources, Spread, Taint,
    Timestamp,
};

use crate::agenda::Agenda;
use crate::ec2::Ec2;
use crate::report::Waits;
use crate::scenario::{PodTimes, START};
use crate::scheduler::Scheduler;
pub(crate) use quirks::label_for_volumes;
pub(crate) use scheduling::SLOWEST_BIND;

/// How long one of Kubernetes' controllers takes to act on a change.
const REACTION: Duration = Duration(30);

enum Task {
    Reconcile,
    Schedule,
    RetryUnschedulable,
    Bind(Target, Name),
    StartPod(Target),
    RemovePod(Target),
    /// By provider id.
    FollowInstance(Name),
    RemoveStartupTaints(Name),
    /// With the position of the rule.
    ChangeNewNode(Name, usize),
    StartVolumeDriver(Name),
    DeleteNode(Name),
    CollectPods(Name),
    /// Gives up the pods of a node that is still unreachable.
    Abandon(Name),
    Heal(Name),
    DeleteVolume(Name),
    Detach {
        node: Name,
        volume: Name,
    },
}

/// What is known of a pod besides its object.
#[derive(Clone)]
pub(crate) struct PodState {
    pub pod: Arc<Pod>,
    pub created: Timestamp,
    pub bound: Option<Timestamp>,
    controller: Option<usize>,
    /// The node that a DaemonSet made it for.
    pinned: Option<Name>,
}

pub(crate) struct Cluster {
    pub start: Timestamp,
    pub now: Timestamp,
    pub ec2: Ec2,
    pub pods: BTreeMap<ObjectName, PodState>,
    pub nodes: BTreeMap<Name, Arc<Node>>,
    pub claims: BTreeMap<Name, Arc<Claim>>,
    /// What watches have still to be told.
    pub changes: Vec<Change>,
    /// From creation to bind, for every pod but those of DaemonSets.
    pub waits: Waits,
    pub forgotten: forgetting::Forgotten,
    /// When a pod other than a DaemonSet's last left a node.
    pub last_departure: Timestamp,
    /// Provider ids of instances whose kubelet never comes up.
    pub broken_instances: BTreeSet<Name>,
    /// The longest that kube-scheduler may take from its choice to the bind.
    pub slowest_bind: Duration,
    /// Those that took longer than any does without faults.
    pub late_binds: u64,
    /// By workload, where they are not the usual.
    pub pod_times: BTreeMap<ObjectName, PodTimes>,
    pub quirks: quirks::Quirks,

    others: BTreeMap<(Kind, ObjectName), Object>,
    /// Bound pods, and those that a DaemonSet made for the node.
    pods_of_node: BTreeMap<Name, BTreeSet<ObjectName>>,
    /// By node: the requests of its pods, as its kubelet counts them.
    requested: HashMap<Name, Resources>,
    /// By provider id. An instance creates its Node once.
    joined: BTreeSet<Name>,
    /// By the UID of the claim.
    owned_nodes: HashMap<Name, Name>,
    /// By provider id.
    startup_taints: HashMap<Name, Vec<Taint>>,
    /// Nodes whose kubelet does not answer.
    silent_nodes: BTreeSet<Name>,
    released: BTreeMap<ObjectName, release::Released>,
    workloads: workloads::Workloads,
    budgets: budgets::Budgets,
    stale_nodes: BTreeSet<Name>,
    reconcile_due: bool,
    scheduler: Scheduler,
    schedule_due: bool,
    agenda: Agenda<Task>,
    rng: ChaCha8Rng,
}

impl Cluster {
    pub fn new(ec2: Ec2, seed: u64, default_spreads: Vec<Spread>) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut agenda = Agenda::default();
        agenda.add(START + scheduling::RETRY_PERIOD, Task::RetryUnschedulable);
        Self {
            start: START,
            now: START,
            ec2,
            pods: BTreeMap::new(),
            nodes: BTreeMap::new(),
            claims: BTreeMap::new(),
            changes: Vec::new(),
            waits: Waits::default(),
            forgotten: Default::default(),
            last_departure: START,
            broken_instances: BTreeSet::new(),
            slowest_bind: SLOWEST_BIND,
            late_binds: 0,
            pod_times: BTreeMap::new(),
            quirks: Default::default(),
            others: BTreeMap::new(),
            pods_of_node: BTreeMap::new(),
            requested: HashMap::new(),
            joined: BTreeSet::new(),
            owned_nodes: HashMap::new(),
            startup_taints: HashMap::new(),
            silent_nodes: BTreeSet::new(),
            released: BTreeMap::new(),
            workloads: Default::default(),
            budgets: Default::default(),
            stale_nodes: BTreeSet::new(),
            reconcile_due: false,
            scheduler: Scheduler::new(rng.random(), default_spreads),
            schedule_due: false,
            agenda,
            rng,
        }
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        self.agenda.next_time()
    }

    /// Does all that is due up to `now`, each thing at its own time.
    pub fn advance(&mut self, now: Timestamp) {
        while let Some(time) = self.agenda.next_time().filter(|time| *time <= now) {
            self.now = self.now.max(time);
            if let Some(task) = self.agenda.take_due(time) {
                self.run(task);
            }
        }
        self.now = now;
    }

    /// Lets the controllers and the scheduler catch up in no time, as they have when Tenon starts.
    pub fn settle(&mut self) {
        self.reconcile();
        while self.attempt() {}
    }

    fn run(&mut self, task: Task) {
        match task {
            Task::Reconcile => self.reconcile(),
            Task::Schedule => self.schedule(),
            Task::RetryUnschedulable => self.retry_unschedulable(),
            Task::Bind(pod, node) => self.finish_bind(&pod, &node),
            Task::StartPod(pod) => self.start_pod(&pod),
            Task::RemovePod(pod) => self.finish_stopping(&pod),
            Task::FollowInstance(provider_id) => self.follow_instance(&provider_id),
            Task::RemoveStartupTaints(node) => self.remove_startup_taints(&node),
            Task::ChangeNewNode(node, rule) => self.change_new_node(&node, rule),
            Task::StartVolumeDriver(node) => self.start_volume_driver(&node),
            Task::DeleteNode(node) => self.delete_node(&node),
            Task::CollectPods(node) => self.collect_pods(&node),
            Task::Abandon(node) => self.abandon(&node),
            Task::Heal(node) => self.heal(&node),
            Task::DeleteVolume(name) => _ = self.remove_other(Kind::PersistentVolume, &ObjectName::cluster(name)),
            Task::Detach { node, volume } => self.detach(&node, &volume),
        }
    }

    fn after(&mut self, delay: Duration, task: Task) {
        self.agenda.add(self.now + delay, task);
    }

    /// Every write ends here, so that the controllers and the scheduler get their turn.
    fn changed(&mut self, change: Change) {
        self.changes.push(change);
        self.request_reconcile();
        self.request_schedule();
    }

    fn request_reconcile(&mut self) {
        let has_work = !self.stale_nodes.is_empty() || self.workloads.has_work() || self.budgets.has_work();
        if has_work && !std::mem::replace(&mut self.reconcile_due, true) {
            self.after(REACTION, Task::Reconcile);
        }
    }

    fn reconcile(&mut self) {
        self.reconcile_due = false;
        for node in std::mem::take(&mut self.stale_nodes) {
            self.reconcile_taints(&node);
            self.reconcile_daemons(&node);
        }
        self.reconcile_workloads();
        self.reconcile_budgets();
    }

    fn new_uid(&mut self) -> Name {
        let hex = format!("{:032x}", self.rng.random::<u128>());
        format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]).into()
    }

    fn put_other(&mut self, object: Object) {
        if self.others.insert(object.key(), object.clone()).as_ref() != Some(&object) {
            self.scheduler.put_other(&object);
            self.changed(Change::Put(object));
        }
    }

    fn remove_other(&mut self, kind: Kind, name: &ObjectName) -> bool {
        let Some(object) = self.others.remove(&(kind, name.clone())) else { return false };
        self.scheduler.remove_other(&object);
        self.changed(Change::Removed(kind, name.clone()));
        true
    }

    pub fn other(&self, kind: Kind, name: &ObjectName) -> Option<&Object> {
        self.others.get(&(kind, name.clone()))
    }

    pub fn all_of(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        let rest = self.others.range((kind, ObjectName::default())..);
        rest.take_while(move |((own, _), _)| *own == kind).map(|(_, object)| object)
    }

    pub fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.all_of(Kind::NodePool).filter_map(|it| if let Object::Pool(pool) = it { Some(pool) } else { None })
    }

    pub fn pool(&self, name: &str) -> Option<&Arc<Pool>> {
        self.pools().find(|pool| &*pool.meta.name == name)
    }

    pub fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.all_of(Kind::NodePolicy).filter_map(|it| if let Object::Policy(own) = it { Some(own) } else { None })
    }

    /// What a list of every kind gives.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        (self.others.values().cloned())
            .chain(self.claims.values().cloned().map(Object::Claim))
            .chain(self.nodes.values().cloned().map(Object::Node))
            .chain(self.pods.values().map(|state| Object::Pod(state.pod.clone())))
    }

    /// Those without a node, DaemonSets' aside.
    pub fn waiting_pods(&self) -> impl Iterator<Item = &PodState> {
        self.pods.values().filter(|it| it.pod.node.is_none() && it.pod.is_active() && !it.pod.belongs_to_node())
    }

    /// DaemonSets' pods that have no room on their node.
    pub fn waiting_daemons(&self) -> impl Iterator<Item = &PodState> {
        self.pods.values().filter(|state| state.pod.awaited_node().is_some())
    }

    pub fn pods_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a PodState> + use<'a> {
        self.pods_for(node).filter(|state| state.pod.node.is_some())
    }

    fn pods_for<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a PodState> + use<'a> {
        self.pods_of_node.get(node).into_iter().flatten().filter_map(|name| self.pods.get(name))
    }
}

fn target_of(pod: &Pod) -> Target {
    Target { name: pod.name.clone(), uid: pod.uid.clone() }
}
