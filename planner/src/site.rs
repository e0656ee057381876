//! The room on one node: resources, host ports and volume slots.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use tenon_model::{ClusterView, DaemonSet, Host, HostPort, OwnerKind, Pod, Resources, Taint, keys};

use crate::class::Class;
use crate::daemons;
use crate::face::{self, Face};
use crate::volumes::{ASSUMED_EBS_LIMIT, Attachment, EBS_DRIVER, Volumes};

/// The parts of the view that every site consults.
pub struct Ground<'a> {
    pub view: &'a ClusterView,
    /// In the order that they get room where not all fit: by priority, and then the smallest.
    pub daemons: Vec<&'a DaemonSet>,
    /// For each of `daemons`, in place of its template's.
    pub daemon_requests: Vec<Cow<'a, Resources>>,
    pub volumes: Volumes<'a>,
}

impl<'a> Ground<'a> {
    pub fn new(view: &'a ClusterView) -> Self {
        let mut all: Vec<_> = view.daemon_sets.values().map(|set| (&**set, daemons::requests(view, set))).collect();
        all.sort_by_key(|(set, requests)| (Reverse(set.shape.priority), requests.cpu, requests.memory));
        let (daemons, daemon_requests) = all.into_iter().unzip();
        Self { view, daemons, daemon_requests, volumes: Volumes::new(view) }
    }
}

pub struct Site<'a> {
    pub face: Face<'a>,
    pub free: Resources,
    /// The daemons still to come, as indices into [`Ground::daemons`]. Their room is already taken off.
    pub daemons: Vec<usize>,
    /// Pods whose ports and volumes are read only once a pod with some asks.
    residents: Vec<&'a Pod>,
    ports: Vec<&'a HostPort>,
    mounted: Option<BTreeSet<Attachment<'a>>>,
}

pub enum Obstacle<'a> {
    Resource { name: &'a str, need: i64, free: i64 },
    Port(&'a HostPort),
    Attachments { driver: &'a str, limit: u32 },
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Resource { name, need, free } => {
                let [need, free] = [need, free.max(0)].map(|amount| Resources::format_amount(name, amount));
                write!(f, "it needs {need} {name}, and {free} is free")
            }
            Self::Port(port) => write!(f, "host port {}/{} is taken", port.port, port.protocol),
            Self::Attachments { driver, limit } => write!(f, "the node attaches at most {limit} volumes of {driver}"),
        }
    }
}

pub fn ports_clash(a: &HostPort, b: &HostPort) -> bool {
    a.port == b.port && a.protocol == b.protocol && (a.ip.is_none() || b.ip.is_none() || a.ip == b.ip)
}

/// How many times `need` fits in `room`.
pub fn copies(need: &Resources, room: &Resources) -> u32 {
    let times = |need: i64, room: i64| if need > 0 { room.max(0) / need } else { i64::MAX };
    let core = times(need.cpu, room.cpu).min(times(need.memory, room.memory)).min(times(need.pods, room.pods));
    let core = core.min(times(need.ephemeral_storage, room.ephemeral_storage));
    let least = need.extended().fold(core, |least, (name, amount)| least.min(times(amount, room.get(name))));
    u32::try_from(least).unwrap_or(u32::MAX)
}

/// The rules that depend on the node alone: cordon, taints, selector, affinity and volume topology.
pub fn admits(face: Face, class: &Class) -> Result<(), impl Fn() -> String> {
    enum Fault {
        Cordon,
        Taint(Taint),
        Selector,
        Volume(usize),
    }
    let shape = class.shape;

    let fault = (face.is_cordoned() && !shape.tolerates(&face::cordon()))
        .then_some(Fault::Cordon)
        .or_else(|| face::untolerated(&face.taints(), &shape.tolerations, false).cloned().map(Fault::Taint))
        .or_else(|| (!face.selected_by(&shape.node_selector, &shape.node_affinity)).then_some(Fault::Selector))
        .or_else(|| class.mounts.terms.iter().position(|terms| !face.matches_any(terms)).map(Fault::Volume));
    // Plans ask this of thousands of nodes and read none of the answers, so the words are put off.
    fault.map_or(Ok(()), |fault| {
        Err(move || match &fault {
            Fault::Cordon => "the node is cordoned".to_owned(),
            Fault::Taint(taint) => format!("it does not tolerate the taint {taint}"),
            Fault::Selector => "its node selector or node affinity does not match".to_owned(),
            Fault::Volume(index) => format!("a volume needs {}", face::describe_terms(class.mounts.terms[*index])),
        })
    })
}

impl<'a> Site<'a> {
    /// A node with nothing on it but daemons to come, whose ports the caller has ruled out.
    pub fn empty(face: Face<'a>, free: Resources, daemons: Vec<usize>) -> Self {
        Self { face, free, daemons, residents: Vec::new(), ports: Vec::new(), mounted: None }
    }

    /// `free` is what the residents leave.
    pub fn on_host(host: &'a Host, free: Resources, residents: impl Iterator<Item = &'a Pod>) -> Self {
        let mut site = Self::empty(Face::Host(host), free, Vec::new());
        for pod in residents {
            site.ports.extend(&pod.shape.host_ports);
            site.residents.extend((!pod.volumes.is_empty()).then_some(pod));
        }
        site
    }

    /// Sets room aside for the daemons that should run on the host and do not yet, unless it could never hold them.
    pub fn await_daemons(&mut self, ground: &Ground<'a>, host: &Host) {
        let pods = host.bound.notable.values().chain(host.preempting.notable.values());
        let present: Vec<_> = pods.filter(|pod| pod.is_owned_by(OwnerKind::DaemonSet)).collect();
        let taints = self.face.taints();
        let mut beside_daemons = None;
        for (index, (daemon, requests)) in ground.daemons.iter().zip(&ground.daemon_requests).enumerate() {
            let is_its = |pod: &Pod| {
                pod.name.namespace == daemon.name.namespace
                    && pod.owner.as_ref().is_some_and(|owner| owner.name == daemon.name.name)
            };
            if present.iter().any(|pod| is_its(pod))
                || face::untolerated(&taints, &daemon.shape.tolerations, false).is_some()
                || !daemons::selects_host(ground.view, &daemon.shape, host)
            {
                continue;
            }
            let room = beside_daemons.get_or_insert_with(|| {
                let mut room = host.allocatable();
                present.iter().for_each(|pod| room.subtract(&pod.shape.requests));
                room
            });
            if requests.fits_in(room) {
                room.subtract(requests);
                self.free.subtract(requests);
                self.ports.extend(&daemon.shape.host_ports);
                self.daemons.push(index);
            }
        }
    }

    /// How many pods of the class the node has room for, `next` being the first.
    pub fn room(&mut self, ground: &Ground<'a>, class: &Class<'a>, next: Option<&Pod>) -> Result<u32, Obstacle<'a>> {
        let requests = &class.shape.requests;
        match copies(requests, &self.free) {
            0 => {
                let short = requests.iter().find(|(name, need)| *need > self.free.get(name));
                let (name, need) = short.unwrap_or((Resources::PODS, 1));
                Err(Obstacle::Resource { name, need, free: self.free.get(name) })
            }
            copies => Ok(copies.min(self.slots(ground, class, next)?)),
        }
    }

    /// As [`Self::room`], but for ports and volumes alone.
    pub fn slots(&mut self, ground: &Ground<'a>, class: &Class<'a>, next: Option<&Pod>) -> Result<u32, Obstacle<'a>> {
        let ports = &class.shape.host_ports;
        if let Some(port) = ports.iter().find(|port| self.ports.iter().any(|taken| ports_clash(port, taken))) {
            return Err(Obstacle::Port(port));
        }
        let Some(pod) = next.filter(|_| class.mounts.attaches) else {
            return Ok(if ports.is_empty() { u32::MAX } else { 1 });
        };
        let face = self.face;
        let mounted = self.mounted(ground);
        let mut new = ground.volumes.of_pod(pod);
        new.retain(|volume| !mounted.contains(volume));
        // kube-scheduler gives an attachment without a pod a slot of its own, even if this pod wants that very volume.
        let lingering = ground.volumes.on_node(face.name()).iter().filter(|volume| !mounted.contains(volume));
        let attached: Vec<_> = mounted.iter().chain(lingering).collect();
        for volumes in new.chunk_by(|a, b| a.driver == b.driver) {
            let driver = volumes[0].driver;
            let count = volumes.len() + attached.iter().filter(|volume| volume.driver == driver).count();
            if let Some(limit) = attach_limit(ground.view, face, driver).filter(|limit| count > *limit as usize) {
                return Err(Obstacle::Attachments { driver, limit });
            }
        }
        // The next pod has other volumes.
        Ok(1)
    }

    fn mounted(&mut self, ground: &Ground<'a>) -> &mut BTreeSet<Attachment<'a>> {
        self.mounted.get_or_insert_with(|| self.residents.iter().flat_map(|pod| ground.volumes.of_pod(pod)).collect())
    }

    /// Of the pods that it has taken.
    pub fn ebs_volumes(&self) -> u32 {
        self.mounted.iter().flatten().filter(|volume| volume.driver == EBS_DRIVER).count() as u32
    }

    /// `count` must be within what [`Self::room`] gave for `first`.
    pub fn take(&mut self, ground: &Ground<'a>, class: &Class<'a>, first: Option<&Pod>, count: u32) {
        self.free.add_times(&class.shape.requests, -i64::from(count));
        self.ports.extend(&class.shape.host_ports);
        if let Some(pod) = first.filter(|_| class.mounts.attaches) {
            self.mounted(ground).extend(ground.volumes.of_pod(pod));
        }
    }
}

/// What the node's CSINode says, or else what others of its type have said.
fn attach_limit(view: &ClusterView, face: Face, driver: &str) -> Option<u32> {
    let of_type = |class: &str| view.attach_limit(class, face.label(keys::INSTANCE_TYPE)?, driver);
    match face {
        Face::New { template, offer, .. } if driver == EBS_DRIVER => Some(template.ebs_limit(offer)),
        Face::New { template, .. } => of_type(&template.stock.class.meta.name),
        Face::Host(host) => {
            let reported = view.csi_nodes.get(face.name()).and_then(|node| node.limits.get(driver)).copied();
            if reported.is_some() || host.is_initialized() && !host.is_settling() {
                return reported;
            }
            let shown = host.claim.as_ref().and_then(|claim| of_type(&claim.spec.node_class.name));
            shown.or((driver == EBS_DRIVER).then_some(ASSUMED_EBS_LIMIT))
        }
    }
}
